"""Which methods to try before any fit, mostly after Pinheiro et al., Chem. Sci. 12, 14396 (2021)."""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlpexplorer.advice import PRETRAINED
from mlpexplorer.advice.fixed_models import fixed_choices
from mlpexplorer.advice.from_study import interpolate_time
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.registry import working_methods
from mlpexplorer.settings import whole

TIMINGS = Path(__file__).with_name("timings.json")  # on ethanol, from benchmarks/curves_report.py
_ETHANOL_ATOMS = 9
_CUTOFF = 5.0  # Å within which neighbours are counted, as is typical of the local methods
_SAMPLED_FRAMES = 5  # on which they are counted; more make the advice slower
_FEWEST_NEIGHBOURS = 0.5  # as a share of ethanol's; with fewer, a fit gets no quicker
# The powers that the time of a fit grows with.
_BY_FRAMES = {("kernel", False): 2.0, ("kernel", True): 1.0, ("network", True): 0.6}  # by family and locality
_BY_ATOMS = {True: 2.0, False: 0.5}  # of a global method, with and without forces
_BY_NEIGHBOURS = 0.5  # of a local method
_LEAST_SPREAD = 2  # the factor on each side of an estimated time; a smaller one would hold less often
_TRIAL_ATOMS = 600  # in each of the two fits that choose the share of a baseline
_CALL_GROWTH = {"xtb": 2.0}  # the power of the atoms that a call grows with; for a network it is 1
_MOST_ATOMS = 5_000_000  # over the frames that stand in for a planned data set, which are held in memory
_BYTES_PER_PROCESS = 0.3e9  # for Python and torch


@dataclass(frozen=True)
class Branch:
    """The methods to try for one kind of labels, on more than `frames[0]` and up to `frames[1]` frames."""

    forces: bool
    frames: tuple[float, float]
    methods: tuple[str, ...]
    reason: str
    # A "fallback" applies only where the paper's first choice cannot take the data.
    source: Literal["measured", "paper", "fallback"] = "paper"


# In order of preference. Where docs/benchmarks.md differs from the paper, the reason says what we measured.
FLOWCHART = [
    Branch(True, (0, 10_000), ("auto",),
           "our most accurate method on the 50 to 1000 frames that we measured, and the slowest", "measured"),
    Branch(False, (50_000, math.inf), ("ani",),
           "above 50,000 energies a kernel matrix costs too much; we did not measure so many"),
    Branch(False, (0, 50_000), ("kreg", "krr-cm"),
           "quick on energies alone; on ethanol, gap-soap, pkreg and ani were slower and more accurate"),
    Branch(False, (0, 1000), ("gap-soap",),
           "the most accurate on up to 1000 energies of ethanol, but slower than a global kernel"),
    Branch(False, (0, math.inf), ("ani",),
           "a local network, whose cost grows gently with the frames", "fallback"),
    Branch(True, (0, 1000), ("sgdml",),
           "the quickest on up to 250 frames of ethanol, where gap-soap and pkreg had lower force errors"),
    Branch(True, (0, 1000), ("gap-soap",), "a local kernel, which learns from few frames", "fallback"),
    Branch(True, (1000, math.inf), ("ani",),
           "it matched sgdml in less time on 1000 frames of ethanol, and its time grows more slowly"),
    Branch(True, (0, 1000), ("ani",), "a local network, whose cost grows gently", "fallback"),
    Branch(True, (1000, math.inf), ("physnet",),
           "sometimes ahead of ani in the paper; on up to 1000 frames, ours was slower and no more accurate"),
    Branch(True, (10_000, math.inf), ("dpmd",),
           "in the paper it needs this many frames; ours was near ani's force error from 50 on, and slower"),
    Branch(False, (50_000, math.inf), ("physnet", "dpmd"),
           "other networks for so many frames; on 1000 energies of ethanol they had twice ani's error"),
]  # fmt: skip

# What docs/benchmarks.md found about methods where the flowchart passes them over, by whether forces count.
_FINDINGS = {
    False: {
        "pkreg": "the most accurate global kernel on 1000 energies of ethanol",
        "gap-soap": "the most accurate on up to 1000 energies of ethanol; we did not measure more",
    },
    True: {
        "pkreg": "lower force errors than sgdml on 50 to 1000 frames of ethanol, and slower",
        "gap-soap": "lower force errors than sgdml on 50 to 1000 frames of ethanol, and slower",
        "ace": "quick to fit and to run, and the one that LAMMPS runs",
        "bpnn": "as accurate and as quick as ani on 1000 frames of ethanol",
        "dpmd": "within 30% of ani's force error on 50 to 1000 frames of ethanol, in over twice the time",
    },
}


def advise(data: Dataset, size: int | None = None, forces: bool = True) -> pd.DataFrame:
    """Say which methods to try on this data, and what a fit would cost, without fitting any.

    Args:
        data: Frames with energies.
        size: The number of frames like these to plan for; by default as many as there are.
        forces: Whether to train on forces, where the data has them.

    Returns:
        One row for each method, those to try first. `advice` is "try", "possible" or "no", with a `reason`.
        `seconds` is a fit's time on one core, from `seconds_low` to `seconds_high`, scaled from stored
        timings. `memory_gb` is the least that the fit needs. A further row that names a `baseline` is for
        its method on top of that calculator, or with the method "pretrained" for the calculator as it is.
        `baseline_seconds` is what that adds to each prediction of a frame.
    """
    if not isinstance(data, Dataset) or data.energies is None or not len(data := data.labelled()):
        raise InputError("Advice needs a Dataset with energies, as read_dataset gives.")
    size = len(data) if size is None else whole("size", size, 2)
    if size != len(data):
        if size * data.sizes.mean() > max(_MOST_ATOMS, len(data.numbers)):
            raise InputError(f"Advice can plan for {_MOST_ATOMS:,} atoms over all frames, and no more.")
        data = data[np.linspace(0, len(data) - 1, size).round().astype(int)]
    methods = working_methods(forces=forces)
    obstacles = {name: method.why_unsupported(data) for name, method in methods.items()}
    forces = forces and data.flat_forces is not None
    branches = [b for b in FLOWCHART if b.forces == forces and b.frames[0] < size <= b.frames[1]]
    first = next(branch for branch in branches if branch.source == "paper").methods[0]
    reasons: dict[str, str] = {}
    for branch in branches:
        if obstacles[first] or branch.source != "fallback":
            reason = f"{first} cannot take this data; " * (branch.source == "fallback") + branch.reason
            reasons |= {name: reason for name in branch.methods if name not in reasons}
    rows: list[list[Any]] = []
    for name in sorted(dict.fromkeys([*reasons, *methods]), key=lambda name: bool(obstacles[name])):
        if obstacle := obstacles[name]:
            rows.append([name, "no", obstacle, *[math.nan] * 4, None, 0.0])
            continue
        usable = methods[name].usable(data)
        memory = (_BYTES_PER_PROCESS + methods[name].memory(usable)) / 1e9
        costs = [*estimate_seconds(methods[name], forces, size, usable), memory]
        advice = "try" if name in reasons else "possible"
        rows.append([name, advice, (_FINDINGS[forces] | reasons).get(name, ""), *costs, None, 0.0])
    fixed = _fixed_rows(data, forces, methods[rows[0][0]], rows[0])
    rows = sorted([*fixed, *rows], key=lambda row: ["try", "possible", "no"].index(row[1]))
    columns = ["method", "advice", "reason", "seconds", "seconds_low", "seconds_high", "memory_gb"]
    table = pd.DataFrame(rows, columns=[*columns, "baseline", "baseline_seconds"])
    return table.assign(baseline=pd.Series([row[-2] for row in rows], dtype=object))  # None, as `train` takes


def _fixed_rows(data: Dataset, forces: bool, method: Method, plain: list[Any]) -> list[list[Any]]:
    """The rows of pretrained potentials and baselines. `plain` is the row of the first `method` by itself."""
    rows, atoms = [], float(data.sizes.mean())
    for name, corrected, advice, reason in fixed_choices(data, forces):
        call = call_seconds(name, atoms)
        if not corrected:
            rows.append([PRETRAINED, advice, reason, 0.0, 0.0, 0.0, math.nan, name, call])
        elif advice == "no":
            rows.append([method.name, advice, reason, *[math.nan] * 4, name, call])
        elif plain[1] != "no":
            trial = estimate_seconds(method, forces, min(len(data), math.ceil(_TRIAL_ATOMS / atoms)), data)
            seconds = np.add(plain[3:6], 2 * np.array(trial)) + len(data) * np.nan_to_num(call)
            rows.append([method.name, advice, reason, *seconds, plain[6], name, call])
    return rows


def call_seconds(calculator: str, atoms: float) -> float:
    """The time of one call of a named calculator on one core, or NaN if it was not measured."""
    measured = _timings("calls", "atoms").query("calculator == @calculator")
    if measured.empty:
        return math.nan
    growth = _CALL_GROWTH.get(calculator, 1.0)
    return interpolate_time(measured.atoms.to_numpy(), measured.seconds.to_numpy(), atoms, growth)


def estimate_seconds(method: Method, forces: bool, size: int, like: Dataset) -> tuple[float, float, float]:
    """The time to fit `size` frames like these, and its range, which is wider far from ethanol."""
    timings = _timings("fits", "size")
    measured = timings[(timings.method == method.name) & (timings.forces == forces)]
    if measured.empty:
        return math.nan, math.nan, math.nan
    frames, atoms = float(size), float(like.sizes.mean()) / _ETHANOL_ATOMS
    if method.local:  # what counts is the atoms over all frames, and the neighbours of each
        sample = like[np.linspace(0, len(like) - 1, min(len(like), _SAMPLED_FRAMES)).astype(int)]
        neighbours = len(neighbour_list(sample, _CUTOFF)) / len(sample.numbers)
        frames *= atoms
        scale = max(neighbours / (_ETHANOL_ATOMS - 1), _FEWEST_NEIGHBOURS) ** _BY_NEIGHBOURS
    else:
        scale = atoms ** _BY_ATOMS[forces]
    sizes, growth = measured["size"].to_numpy(), _BY_FRAMES[method.family, method.local]
    seconds = scale * interpolate_time(sizes, measured.seconds.to_numpy(), frames, growth)
    seconds *= min(1, frames / sizes[0]) ** (growth / 2)
    factor = _LEAST_SPREAD * (max(frames / sizes[-1], sizes[0] / frames, 1) * max(scale, 1 / scale)) ** 0.5
    return seconds, seconds / factor, seconds * factor


@cache
def _timings(kind: str, order: str) -> pd.DataFrame:
    return pd.DataFrame(json.loads(TIMINGS.read_text(encoding="utf-8"))[kind]).sort_values(order)
