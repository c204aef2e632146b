"""Which images have a true result. A free molecule keeps its result when it is turned."""

import numpy as np

from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.rigid import rotation_onto
from mlpexplorer.search.true_calculator import Call, is_at


def turned(call: Call, onto: np.ndarray) -> Call:
    """The call moved rigidly, forces and all, to fit the positions `onto`."""
    rotation = rotation_onto(call.positions, onto)
    positions = (call.positions - call.positions.mean(0)) @ rotation + onto.mean(0)
    return Call(positions, call.energy, call.forces @ rotation)


def known_images(freedom: Freedom, calls: list[Call], band: np.ndarray) -> dict[int, Call]:
    def shapes(positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions - positions.mean(1, keepdims=True), axis=2)

    images, known = freedom.positions(band), {}
    alike = (
        np.abs(shapes(images)[:, None] - shapes(np.array([call.positions for call in calls]))).max(2) < 1e-5
    )
    for image, index in np.argwhere(alike).tolist():
        call = calls[index]
        if freedom.turns and not is_at(call, images[image]):
            call = turned(call, images[image])
        if is_at(call, images[image]):
            known[image] = call
    return known
