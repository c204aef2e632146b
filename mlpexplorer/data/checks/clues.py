"""Each piece of evidence about units, as a cost that it gives to any way of reading the file.

A cost is minus the logarithm of a likelihood, so costs add, and a difference of 4.6 means odds of 100 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, log
from typing import NamedTuple

import numpy as np

from mlpexplorer.data.checks.bonds import energy_spread
from mlpexplorer.data.checks.compositions import compositions
from mlpexplorer.data.checks.energy_force_consistency import Work, model_ratio, work_ratio
from mlpexplorer.data.checks.pair_model import PairModel, Stiffness
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY, LENGTH, Units, force_factor

# The Thomas-Fermi energy of a neutral atom with the Scott and Schwinger terms, in eV. From H to Kr it is
# within about 1% of an all-electron calculation, or 0.1 Hartree.
_Z = np.arange(119.0)
_ATOMIC_ENERGIES = -(0.768745 * _Z ** (7 / 3) - _Z**2 / 2 + 0.2699 * _Z ** (5 / 3)) * ENERGY["Hartree"]
# What counts as an all-electron energy. Wider bounds match more methods, but also more numbers by chance.
_ESTIMATE_ERROR = 0.015  # relative, of the Thomas-Fermi energies
_BINDING = 0.06 * ENERGY["Hartree"]  # eV per atom that bonds may add
_MATCHING_SHARE = 0.7  # of the frames
# xTB's energies of bound H, C, N and O in eV. For some molecules they add up to all-electron ones in Rydberg.
_XTB_ENERGIES, _XTB_ERROR = np.full(119, np.nan), 0.05
_XTB_ENERGIES[[1, 6, 7, 8]] = -13.5, -58, -78, -110
_LOWEST = 1.6  # times the estimate; relativity adds up to a quarter, and nothing else lowers an energy so far

GOOD_EVIDENCE = 3.5  # by which another reading must beat the one claimed
STILL_POSSIBLE = 4.6  # a reading this near the best is a candidate
_IMPOSSIBLE = 30.0
_BY_CHANCE = 5.0  # for valence energies in one unit to equal all-electron ones in another
WRONG_SIGN = 15.0
# One measurement in a hundred errs four times as much as expected, so that no single one outvotes all others.
_RARELY, _WIDER = 0.01, 4.0
# The scatter of the logarithm of each measure among sound data sets. It grows with the measure's own error.
_HYDRIDE_SCATTER, _STIFFNESS_SCATTER, _PER_STIFFNESS_ERROR = 0.08, 0.4, 2.5
_SCF_NOISE = 1e-5  # eV; at the end of a relaxation, the energy changes by no more
_SPREAD_SCATTER, _FORCE_SCATTER = 0.4, 0.3
_WIDEST_VARIATION, _VARIED_FRAMES = 3.0, 1000  # eV per atom between typical frames, and how many to sample
_STRONGEST_FORCE = 7.0  # eV/Å, on a typical atom; no bond pulls with much over 10


class Reading(NamedTuple):
    """One way to read a file's numbers."""

    energy: str
    length: str
    force: str
    gradients: bool
    per_atom: bool = False  # the energies are divided by the number of atoms

    @property
    def units(self) -> Units:
        return Units(self.energy, self.length, self.force)

    @property
    def work_unit(self) -> float:
        """Force times length, in the unit of the energy."""
        return force_factor(self.force) * LENGTH[self.length] / ENERGY[self.energy]


@dataclass(frozen=True)
class Clue:
    """What a reading costs, and the objection to a costly one, which follows "then" in a message."""

    cost: Callable[[Reading], float]
    objection: Callable[[Reading], str]


def misfit(ratio: float, scatter: float, low: float = 1.0, high: float = 1.0) -> float:
    """Return the cost of a ratio that should lie in a range, give or take `scatter` in its logarithm."""
    deviation = log(max(low / ratio, ratio / high, 1)) / scatter
    near, far = deviation**2 / 2, (deviation / _WIDER) ** 2 / 2 - log(_RARELY / _WIDER)
    return min(min(near, far) - log(1 + exp(-abs(near - far))), _IMPOSSIBLE)


def gather_clues(frames: Dataset, length: str, model: PairModel | None) -> tuple[list[Clue], Clue | None]:
    """Return all the clues, and the one among them that holds the forces against the energies.

    The frames are in Å, to which they were converted from `length`. Their labels are as in the file.
    """
    clues, atoms = _total_energy_clues(frames), float(np.median(frames.sizes))
    stiffness = model.stiffness() if model else None
    consistency, sign = None, stiffness.multiple if stiffness and not stiffness.at_least else None
    if model and (work := work_ratio(frames) or model_ratio(model)):
        clues.append(consistency := _work_clue(work, LENGTH[length], atoms))
        sign = work.ratio
    if sign:
        clues.append(_sign_clue(sign))
    if stiffness:
        clues.append(_stiffness_clue(stiffness))
    elif model and (force := model.typical_force()):
        clues.append(_force_clue(force))
    if not (stiffness and consistency) and (spread := energy_spread(frames)):
        clues.append(_spread_clue(*spread, atoms))
    if not stiffness and (variation := _energy_variation(frames)):
        clues.append(_variation_clue(variation))
    return clues, consistency


def _total_energy_clues(frames: Dataset) -> list[Clue]:
    assert frames.energies is not None
    estimates = np.add.reduceat(_ATOMIC_ENERGIES[frames.numbers], frames.starts).clip(max=-1)
    ratios = frames.energies / estimates
    tolerance = _ESTIMATE_ERROR + np.median(_BINDING * frames.sizes / -estimates)
    too_low = [unit for unit in ENERGY if np.mean(ratios * ENERGY[unit] > _LOWEST) > 0.5]
    below = Clue(
        lambda reading: _IMPOSSIBLE * (reading.energy in too_low),
        lambda _: "its energies lie far below the all-electron energy of the atoms",
    )
    for unit, factor in ENERGY.items():
        if np.mean(np.abs(ratios * factor - 1) < tolerance) > _MATCHING_SHARE:
            by_xtb = np.add.reduceat(_XTB_ENERGIES[frames.numbers], frames.starts)
            like_xtb = np.mean(np.abs(frames.energies / by_xtb - 1) < _XTB_ERROR) > _MATCHING_SHARE
            return [below, _all_electron_clue(unit, {unit, "eV"} if like_xtb else {unit})]
    return [below]


def _all_electron_clue(unit: str, matching: set[str]) -> Clue:
    return Clue(
        lambda reading: _BY_CHANCE * (reading.energy not in matching or reading.per_atom),
        lambda _: f"it is by chance that its energies are those of an all-electron calculation in {unit}",
    )


def _work_clue(work: Work, length: float, atoms: float) -> Clue:
    def ratio(reading: Reading) -> float:
        return abs(work.ratio) * length * (atoms if reading.per_atom else 1) / reading.work_unit

    def cost(reading: Reading) -> float:
        noise = _SCF_NOISE / (work.change * max(ENERGY[reading.energy], 1))
        return misfit(ratio(reading), work.scatter + noise, work.lowest)

    return Clue(
        cost, lambda reading: f"its energies change by {ratio(reading):.3g} times the work of its forces"
    )


def _sign_clue(sign: float) -> Clue:
    return Clue(
        lambda reading: WRONG_SIGN * (reading.gradients != (sign < 0)),
        lambda reading: "its {} have the sign of {}".format(
            *(("gradients", "forces") if reading.gradients else ("forces", "gradients"))
        ),
    )


def _stiffness_clue(stiffness: Stiffness) -> Clue:
    scatter = _HYDRIDE_SCATTER if stiffness.of_hydrides else _STIFFNESS_SCATTER
    scatter += _PER_STIFFNESS_ERROR * stiffness.error

    def ratio(reading: Reading) -> float:
        return abs(stiffness.multiple) * force_factor(reading.force)

    return Clue(
        lambda reading: misfit(ratio(reading), scatter, low=not stiffness.at_least),
        lambda reading: f"its bonds are {_times(ratio(reading), 'stiffer', 'softer')} than usual",
    )


def _force_clue(force: float) -> Clue:
    return Clue(
        lambda reading: misfit(force * force_factor(reading.force), _FORCE_SCATTER, 0, _STRONGEST_FORCE),
        lambda reading: (
            f"its typical force is {force * force_factor(reading.force):.0f} eV/Å, which no bond exerts"
        ),
    )


def _spread_clue(spread: float, highest: float, atoms: float) -> Clue:
    def ratio(reading: Reading) -> float:
        return spread * ENERGY[reading.energy] * (atoms if reading.per_atom else 1)

    return Clue(
        lambda reading: misfit(ratio(reading), _SPREAD_SCATTER, 1.0, highest),
        lambda reading: f"its energies vary {_times(ratio(reading), 'more', 'less')} than its bonds explain",
    )


def _energy_variation(frames: Dataset) -> float:
    """Return the median change of the energy per atom between frames of one formula, or 0 for too few."""
    assert frames.energies is not None
    # Dimers are squeezed at will.
    frames = frames[np.flatnonzero(frames.sizes > 2)[:_VARIED_FRAMES]]
    if len(frames) < 4 or frames.energies is None:
        return 0.0
    formulas = compositions(frames)
    order = np.argsort(formulas, kind="stable")
    changes = np.diff((frames.energies / frames.sizes)[order])[np.diff(formulas[order]) == 0]
    return float(np.median(np.abs(changes))) if len(changes) > 2 else 0.0


def _variation_clue(variation: float) -> Clue:
    return Clue(
        lambda reading: misfit(variation * ENERGY[reading.energy], _FORCE_SCATTER, 0, _WIDEST_VARIATION),
        lambda reading: f"its energies vary by {variation * ENERGY[reading.energy]:,.0f} eV per atom",
    )


def _times(ratio: float, more: str, less: str) -> str:
    factor = max(ratio, 1 / ratio)
    return f"{factor:,.{int(factor < 10)}f} times {more if ratio > 1 else less}"
