"""Checking the sign and unit of stresses against the energies, directly or through the forces."""

import numpy as np
from ase.stress import voigt_6_to_full_3x3_stress

from mlpexplorer.data.checks.clues import GOOD_EVIDENCE, STILL_POSSIBLE, misfit
from mlpexplorer.data.checks.neighbours import shortest_images, spread_over
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.options import NONE, spell
from mlpexplorer.data.units import STRESS, stress_factors
from mlpexplorer.errors import InputError

_FRAMES, _PAIRS = 500, 100  # to sample
# For the trapezoid rule to hold between two frames: the strain, and the longest step of an atom in Å.
_STRAINS, _LONGEST_STEP = (1e-4, 0.06), 0.25
_FEWEST_PAIRS, _AGREEING = 2, 0.25  # relative scatter of their ratios
_FEWEST_FRAMES, _MIN_CORRELATION = 3, 0.7  # for the pair model to stand in for such pairs
_WORK_SCATTER, _MODEL_SCATTER = 0.08, 0.45  # of the logarithm of the ratio, among sound data sets
_WRONG_SIGN, _UNEXPLAINED, _UNUSUAL = 15.0, 10.0, 1.0
# eV/Å³, or 500 and 3,000 GPa: the typical pressure and shear stress of even a hard case, and their scatter.
_HIGHEST, _HIGHEST_SCATTER = 3.0, 0.4


def convert_stresses(
    frames: Dataset, own: float, given: str | None, model: PairModel | None, force: float, warnings: list[str]
) -> np.ndarray | None:
    """Return the stresses in eV/Å³, or raise an InputError if the evidence is against their sign or unit.

    Args:
        frames: The frames in eV and Å, but with their stresses as in the file.
        own: The file's unit of energy per its unit of length cubed, in eV/Å³.
        given: The user's `stress_unit`, which makes any objection a warning.
        model: The pair model of the file's forces.
        force: The factor that turns the model's forces into eV/Å.
        warnings: The list to add a warning to.
    """
    if frames.stresses is None or given == NONE:
        return None
    volumes = np.abs(np.linalg.det(frames.cells))
    claimed = stress_factors(given, volumes) if given else np.full(len(frames), own)
    usable = np.flatnonzero(_has_stress(frames))
    if len(usable):
        sample = usable[:_FRAMES]
        _check(frames[sample], claimed[sample], given, model, force, warnings)
    return frames.stresses * claimed[:, None]


def _has_stress(frames: Dataset) -> np.ndarray:
    assert frames.stresses is not None and frames.energies is not None
    stressed = np.isfinite(frames.stresses).all(1) & frames.stresses.any(1) & ~np.isnan(frames.energies)
    return stressed & frames.pbc.any(1) & (np.abs(np.linalg.det(frames.cells)) > 0)


def _check(
    frames: Dataset,
    claimed: np.ndarray,
    given: str | None,
    model: PairModel | None,
    force: float,
    warnings: list[str],
) -> None:
    assert frames.stresses is not None
    volumes, sizes = np.abs(np.linalg.det(frames.cells)), np.abs(frames.stresses).max(1)
    measured = _by_work(frames) or (_by_model(model, force) if model and model.trusted else None)

    def ratio(unit: str | None) -> float:
        """Return the stress that the energies ask for, over that in this unit."""
        assert measured
        known, needed, _ = measured
        factors = stress_factors(unit, known) if unit else claimed[0]
        return float(np.median(needed / factors))

    def typical(unit: str | None) -> float:
        return float(np.median(sizes * np.abs(stress_factors(unit, volumes) if unit else claimed)))

    def cost(unit: str | None) -> float:
        size = misfit(typical(unit), _HIGHEST_SCATTER, 0, _HIGHEST)
        return size + (
            misfit(abs(ratio(unit)), measured[2]) + _WRONG_SIGN * (ratio(unit) < 0) if measured else 0
        )

    costs = {unit: cost(unit) + _UNUSUAL for name in STRESS for unit in (name, f"minus-{name}")}
    best = min(costs.values())
    if cost(given) - min(best, _UNEXPLAINED) <= GOOD_EVIDENCE:
        return
    reason = f"Its stresses are about {typical(given) / STRESS['GPa']:,.0f} GPa, which no solid bears."
    if measured:
        reason = f"Its energies and forces ask for {ratio(given):.3g} times its stresses."
    left = [unit for unit in sorted(costs, key=costs.__getitem__) if costs[unit] < best + STILL_POSSIBLE]
    remedy = f"Pass {spell(stress_unit=left[0])}."
    if best > _UNEXPLAINED:
        remedy = "No unit explains that."
    elif not measured:
        remedy = (
            f"Look up their unit and sign, and pass {spell(stress_unit='UNIT')}, such as GPa or minus-kbar."
        )
    elif len(left) > 1:
        remedy = f"Look up which holds: {'; or '.join(spell(stress_unit=unit) for unit in left)}."
    if given:
        warnings.append(f"{reason} They are read as you said.")
        return
    raise InputError(f"{reason} {remedy} To leave the stresses out, pass {spell(stress_unit=NONE)}.")


def _by_work(frames: Dataset) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Hold the work of the stresses against the energy changes between frames whose cells differ a little.

    Returns the volumes of some frames, the factors that their stresses need, and the scatter of those.
    """
    assert frames.stresses is not None and frames.energies is not None
    volumes, inverses = np.abs(np.linalg.det(frames.cells)), np.linalg.inv(frames.cells)
    stresses, positions = (
        voigt_6_to_full_3x3_stress(frames.stresses),
        np.split(frames.positions, frames.starts[1:]),
    )
    found = {}
    for a in spread_over(len(frames), _PAIRS):
        peers = np.flatnonzero(frames.systems == frames.systems[a])
        strains = np.abs(inverses[a] @ frames.cells[peers] - np.eye(3)).max((1, 2))
        strains[strains < _STRAINS[0]] = np.inf
        b = peers[strains.argmin()]
        if strains.min() > _STRAINS[1] or (b, a) in found:
            continue
        cell = (frames.cells[a] + frames.cells[b]) / 2
        steps = shortest_images(
            (positions[b] @ inverses[b] - positions[a] @ inverses[a]) @ cell, cell, frames.pbc[a]
        )
        if np.linalg.norm(steps, axis=1).max() > (1e-4 if frames.forces is None else _LONGEST_STEP):
            continue
        strain = np.linalg.solve(cell, frames.cells[b] - frames.cells[a])
        work = np.sum((volumes[a] * stresses[a] + volumes[b] * stresses[b]) * strain) / 2
        moved = 0 if frames.forces is None else np.sum((frames.forces[a] + frames.forces[b]) * steps) / 2
        rest = frames.energies[b] - frames.energies[a] + moved
        if work and rest:
            found[a, b] = (volumes[a] + volumes[b]) / 2, rest / work, abs(work)
    if len(found) < _FEWEST_PAIRS:
        return None
    # Where the work nearly cancels, the ratio is all error.
    largest = sorted(found.values(), key=lambda row: -row[2])[: max(_FEWEST_PAIRS, len(found) // 2)]
    known, needed, _ = np.transpose(largest)
    # A virial needs a factor that goes with the volume.
    spread = min(
        np.quantile(np.abs(x / (np.median(x) or np.inf) - 1), 0.75) for x in (needed, needed * known)
    )
    sure = spread < _AGREEING * min(1, len(found) / 8)
    return (known, needed, _WORK_SCATTER + float(spread)) if sure else None


def _by_model(model: PairModel, force: float) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Return the same from the shear that the forces imply. A pair model says little about the pressure."""
    frames, _, virials = model.energies_and_virials()
    usable = _has_stress(frames)
    assert frames.stresses is not None
    volumes = np.abs(np.linalg.det(frames.cells[usable]))
    implied = _shear(force * virials[usable] / volumes[:, None, None])
    stated = _shear(voigt_6_to_full_3x3_stress(frames.stresses[usable]))
    norms = np.linalg.norm([implied, stated], axis=2)
    sheared = (norms > 1e-3 * norms.max(1, keepdims=True, initial=0)).all(0)
    if sheared.sum() < _FEWEST_FRAMES:
        return None
    cosines = np.sum(implied * stated, 1)[sheared] / norms[:, sheared].prod(0)
    if abs(cosines.mean()) < _MIN_CORRELATION:
        return None
    return volumes[sheared], np.sign(cosines.mean()) * norms[0, sheared] / norms[1, sheared], _MODEL_SCATTER


def _shear(tensors: np.ndarray) -> np.ndarray:
    return (tensors - np.trace(tensors, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3).reshape(-1, 9)
