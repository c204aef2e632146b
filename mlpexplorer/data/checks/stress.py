"""Checking the sign and unit of stresses against the energies, directly or through the forces."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase.stress import voigt_6_to_full_3x3_stress

from mlpexplorer.data.checks.clues import GOOD_EVIDENCE, STILL_POSSIBLE, WRONG_SIGN, misfit
from mlpexplorer.data.checks.neighbours import shortest_images, spread_over
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.options import NONE, spell
from mlpexplorer.data.units import STRESS
from mlpexplorer.errors import InputError

_FRAMES, _PAIRS = 500, 100  # to sample
# For the trapezoid rule to hold between two frames: the strain, and the longest step of an atom in Å.
_STRAINS, _LONGEST_STEP, _NO_STEP = (1e-4, 0.06), 0.25, 1e-4
_FEWEST_PAIRS, _ENOUGH_PAIRS, _AGREEING = (
    2,
    8,
    0.25,
)  # the last is the relative scatter allowed to enough pairs
_FEWEST_FRAMES, _MIN_CORRELATION = 5, 0.7  # for the pair model to stand in for such pairs
_WORK_SCATTER, _MODEL_SCATTER = 0.08, 0.45  # of the logarithm of the ratio, among sound data sets
_UNEXPLAINED, _UNUSUAL = 10.0, 1.0  # the costs of stresses in no unit at all, and in another than claimed
_HIGHEST, _HIGHEST_SCATTER = 3.0, 0.4  # eV/Å³, or 500 GPa: the typical stress of even a planet's core


@dataclass(frozen=True)
class StressUnit:
    """A value of `stress_unit`, or else the size in eV/Å³ of the file's energy per length cubed."""

    name: str | None
    own: float = 1.0
    fixed: bool = False  # by the program that wrote the file, so that no other unit is worth a thought

    def factors(self, volumes: np.ndarray) -> np.ndarray:
        """Return what turns this unit into eV/Å³ with ASE's sign, for cells of these volumes in Å³."""
        if self.name is None:
            return np.full(len(volumes), self.own)
        unit = self.name.removeprefix("minus-")
        divisors = np.where(volumes > 0, volumes, np.nan) if "virial" in unit else np.ones(len(volumes))
        return STRESS[unit] * (1 if unit == self.name else -1) / divisors

    def convert(self, frames: Dataset) -> np.ndarray | None:
        return None if self.name == NONE else frames.stresses * self.factors(frames.volumes)[:, None]


class _Measurement(NamedTuple):
    """The factors that the stresses of some frames need, in order to fit the energies."""

    volumes: np.ndarray
    factors: np.ndarray
    scatter: float

    def ratio(self, unit: StressUnit) -> float:
        return float(np.median(self.factors / unit.factors(self.volumes)))


def check_stresses(
    frames: Dataset, claimed: StressUnit, model: PairModel | None, force: float, warnings: list[str]
) -> None:
    """Raise an InputError if the evidence is against the stresses' sign or unit, or warn if the user gave it.

    The frames are in eV and Å but for their stresses. `force` turns the model's forces into eV/Å.
    """
    frames = frames[np.flatnonzero(_has_stress(frames))[:_FRAMES]]
    if claimed.name == NONE or not len(frames):
        return
    assert frames.stresses is not None
    sizes, volumes = np.abs(frames.stresses).max(1), frames.volumes
    measured = _by_work(frames) or (_by_model(model, force) if model and model.trusted else None)

    def typical(unit: StressUnit) -> float:
        return float(np.median(sizes * np.abs(unit.factors(volumes))))

    def cost(unit: StressUnit) -> float:
        total = misfit(typical(unit), _HIGHEST_SCATTER, 0, _HIGHEST)
        if measured:
            total += misfit(abs(ratio := measured.ratio(unit)), measured.scatter) + WRONG_SIGN * (ratio < 0)
        return total

    if cost(claimed) <= GOOD_EVIDENCE:
        return
    costs = {name: cost(StressUnit(name)) + _UNUSUAL for unit in STRESS for name in (unit, f"minus-{unit}")}
    if cost(claimed) - min(*costs.values(), _UNEXPLAINED) <= GOOD_EVIDENCE:
        return
    reason = f"Its stresses are about {typical(claimed) / STRESS['GPa']:,.0f} GPa, which no solid bears."
    remedy = f"Look up their unit and sign, and pass {spell(stress_unit='UNIT')}, such as GPa or minus-kbar."
    if measured:
        reason = f"Its energies and forces ask for {measured.ratio(claimed):.3g} times its stresses."
        remedy = _remedies(costs)
    if not (claimed.name or claimed.fixed):
        raise InputError(f"{reason} {remedy} To leave the stresses out, pass {spell(stress_unit=NONE)}.")
    warnings.append(f"{reason} They are read as {'you said' if claimed.name else 'they stand'}.")


def _remedies(costs: dict[str, float]) -> str:
    ranked = sorted(costs, key=costs.__getitem__)
    if (best := costs[ranked[0]]) > _UNEXPLAINED:
        return "No unit explains that."
    left = [spell(stress_unit=name) for name in ranked if costs[name] < best + STILL_POSSIBLE]
    if len(left) == 1:
        return f"Pass {left[0]}."
    return f"The numbers leave several candidates. Look up which holds, and pass {'; or '.join(left)}."


def _has_stress(frames: Dataset) -> np.ndarray:
    assert frames.stresses is not None
    stressed = np.isfinite(frames.stresses).all(1) & frames.stresses.any(1)
    return stressed & np.isfinite(frames.volumes)


def _by_work(frames: Dataset) -> _Measurement | None:
    """Hold the work of the stresses against the energy changes between frames whose cells differ a little."""
    pairs = set()
    for a in spread_over(len(frames), _PAIRS):
        peers = np.flatnonzero(frames.systems == frames.systems[a])
        strains = np.abs(np.linalg.inv(frames.cells[a]) @ frames.cells[peers] - np.eye(3)).max((1, 2))
        strains[strains < _STRAINS[0]] = np.inf
        if strains.min() < _STRAINS[1]:
            pairs.add(tuple(sorted([a, peers[strains.argmin()]])))
    found = [row for pair in sorted(pairs) if (row := _strain_work(frames[list(pair)]))]
    if len(found) < _FEWEST_PAIRS:
        return None
    # Where the work nearly cancels, the ratio is all error.
    _, volumes, factors = np.transpose(sorted(found, reverse=True)[: max(_FEWEST_PAIRS, len(found) // 2)])
    # A virial needs a factor that goes with the volume.
    spread = min(
        np.quantile(np.abs(x / (np.median(x) or np.inf) - 1), 0.75) for x in (factors, factors * volumes)
    )
    sure = spread < _AGREEING * min(1, len(found) / _ENOUGH_PAIRS)
    return _Measurement(volumes, factors, _WORK_SCATTER + float(spread)) if sure else None


def _strain_work(two: Dataset) -> tuple[float, float, float] | None:
    """Return the size of the stresses' work, the mean volume, and the energy left to it over that work."""
    assert two.stresses is not None and two.energies is not None
    cell, volumes = two.cells.mean(0), two.volumes
    fractions = two.positions.reshape(2, -1, 3) @ np.linalg.inv(two.cells)
    steps = shortest_images((fractions[1] - fractions[0]) @ cell, cell, two.pbc[0])
    if np.linalg.norm(steps, axis=1).max() > (_NO_STEP if two.forces is None else _LONGEST_STEP):
        return None
    strain = np.linalg.solve(cell, two.cells[1] - two.cells[0])
    work = np.sum(voigt_6_to_full_3x3_stress(volumes @ two.stresses) * strain) / 2
    left = two.energies[1] - two.energies[0] + (0 if two.forces is None else np.sum(two.forces * steps) / 2)
    return (abs(work), volumes.mean(), left / work) if work and left else None


def _by_model(model: PairModel, force: float) -> _Measurement | None:
    """Hold the stresses against the shear that the forces imply. A pair model says little about pressure."""
    frames, _, virials = model.energies_and_virials()
    usable = _has_stress(frames)
    assert frames.stresses is not None
    volumes = frames.volumes[usable]
    _, systems, counts = np.unique(frames.systems[usable], return_inverse=True, return_counts=True)
    # The model misses a constant stress, such as a surface's, so only changes within a system count.
    centring = np.eye(len(systems)) - (systems[:, None] == systems) / counts[systems]
    implied = centring @ _shear(force * virials[usable] / volumes[:, None, None])
    stated = centring @ _shear(voigt_6_to_full_3x3_stress(frames.stresses[usable]))
    norms = np.linalg.norm([implied, stated], axis=2)
    sheared = (norms > 1e-3 * norms.max(1, keepdims=True, initial=0)).all(0)
    if sheared.sum() < _FEWEST_FRAMES:
        return None
    cosine = np.mean(np.sum(implied * stated, 1)[sheared] / norms[:, sheared].prod(0))
    factors = np.sign(cosine) * norms[0, sheared] / norms[1, sheared]
    return _Measurement(volumes[sheared], factors, _MODEL_SCATTER) if abs(cosine) > _MIN_CORRELATION else None


def _shear(tensors: np.ndarray) -> np.ndarray:
    return (tensors - np.trace(tensors, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3).reshape(-1, 9)
