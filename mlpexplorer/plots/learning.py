"""A run of active learning as one sequence of frames, and its numbers in tables and words."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import Failure
from mlpexplorer.learning.records import LearningRound, Request, Walk
from mlpexplorer.learning.result import LearningRun, force_rmse
from mlpexplorer.plots.units import energy_scale

CALL_KINDS = {
    "start": "distorted start",
    "repeat": "check of earlier data",
    "pick": "uncertain pick",
    "test": "blind test",
    "failure": "failed or left out",
}
NOVELTY = "Novelty"  # what stands in for the uncertainty of a model that has none

Table = tuple[list[str], list[list[object]]]  # the titles and the rows


class Call(NamedTuple):
    """A true call. `error` is the force RMSE in eV/Å of the model that asked for it, if there was one."""

    number: int
    kind: str
    error: float | None


@dataclass(frozen=True, eq=False)
class Frame:
    """Frame `index` of a `walk`, or else the `request` for a structure that no dynamics led to."""

    round: int
    call: Call | None
    walk: Walk | None = None
    index: int = 0
    request: Request | None = None


def _calls(run: LearningRun, each: LearningRound) -> dict[int, Call]:
    """By the index of their request."""
    sound, calls = [request for request, _ in run.sound(each)], {}
    for index, outcome in each.outcomes.items():
        request = each.requests[index]
        unknown = isinstance(outcome, Failure) or request.forces is None
        error = None if unknown else force_rmse([(request, outcome)])  # type: ignore[list-item]
        calls[index] = Call(each.numbers[index], request.role if request in sound else "failure", error)
    return calls


class Timeline:
    """The kept frames of every round, walk after walk.

    Attributes:
        frames: Those frames.
        called: The indices of those that had a true call, in the order of the calls.
        calibrated: Whether the latest model's uncertainty is in eV/Å.
        largest: Each frame's largest uncertainty, or NaN where it has none of the latest model's kind.
    """

    def __init__(self, run: LearningRun) -> None:
        self.run, self.frames = run, list[Frame]()
        for number, each in enumerate(run.rounds):
            calls = _calls(run, each)
            at = {(each.requests[index].walk, each.requests[index].frame): calls[index] for index in calls}
            self.frames += [
                Frame(number, calls.get(index), request=request)
                for index, request in enumerate(each.requests)
                if request.walk is None
            ]
            self.frames += [
                Frame(number, at.get((walker, index)), walk, index)
                for walker, walk in enumerate(each.walks)
                for index in range(len(walk.energies))
            ]
        numbers = {frame.call.number: index for index, frame in enumerate(self.frames) if frame.call}
        self.called = [numbers[number] for number in sorted(numbers)]
        self.calibrated = next((frame.walk.calibrated for frame in self.frames[::-1] if frame.walk), True)
        self.largest = np.full(len(self.frames), np.nan)
        for index, frame in enumerate(self.frames):
            if frame.walk and frame.walk.calibrated == self.calibrated:
                self.largest[index] = frame.walk.uncertainties[frame.index].max()

    def atoms(self, frame: Frame) -> Atoms:
        if frame.request:
            return frame.request.structure.copy()
        assert frame.walk
        atoms = self.run.starts[frame.walk.start].copy()
        atoms.positions, atoms.cell = frame.walk.positions[frame.index], frame.walk.cells[frame.index]
        return atoms

    def caption(self, index: int, unit: str) -> str:
        frame, scale = self.frames[index], energy_scale(unit)
        atoms, text = self.atoms(frame), f"Frame {index}: round {frame.round + 1}"
        if walk := frame.walk:
            text += f", {walk.femtoseconds[frame.index]:,.0f} fs at {walk.temperature:g} K"
            values = walk.uncertainties[frame.index]
            atom = int(values.argmax())
            size = (
                f"±{scale * values[atom]:.3g} {unit}/Å" if walk.calibrated else f"novelty {values[atom]:.3g}"
            )
            text += f"; least sure of {atoms.symbols[atom]}{atom}, {size}"
        if self.run.pressure is not None:
            text += f"; {atoms.get_volume() / len(atoms):.2f} Å³ per atom"
        if call := frame.call:
            text += f". Call {call.number}: {CALL_KINDS[call.kind]}"
            text += "" if call.error is None else f", force error {scale * call.error:.3g} {unit}/Å"
        return f"{text}."


def headline(run: LearningRun, target: float | None, unit: str) -> dict[str, str]:
    """The main numbers by name."""
    scale, error = energy_scale(unit), "not tested"
    if run.curve:
        error = f"{scale * run.curve[-1].force_rmse:.3g}" + " or more" * bool(run.curve[-1].restarts)
    values = {"True calls": str(run.calls), f"Force RMSE ({unit}/Å)": error}
    return values | ({f"Target ({unit}/Å)": f"{scale * target:.3g}"} if target else {})


def curve_table(run: LearningRun, unit: str) -> Table:
    scale = energy_scale(unit)
    titles = ["Training frames", "Test frames", f"Force RMSE ({unit}/Å)", f"Energy RMSE ({unit} per atom)"]
    return [*titles, "Restarts"], [
        [
            each.frames,
            each.tests,
            f"{scale * each.force_rmse:.3g}",
            f"{scale * each.energy_rmse:.3g}",
            f"{each.restarts}, so the errors may be too low" if each.restarts else 0,
        ]
        for each in run.curve
    ]


def call_table(run: LearningRun, unit: str) -> Table:
    timeline, scale, rows = Timeline(run), energy_scale(unit), list[list[object]]()
    for index in timeline.called:
        frame = timeline.frames[index]
        assert frame.call
        number, kind, error = frame.call
        heat = f"{frame.walk.temperature:g}" if frame.walk else ""
        missed = "" if error is None else f"{scale * error:.3g}"
        rows.append([number, frame.round + 1, index, CALL_KINDS[kind], heat, missed])
    return ["Call", "Round", "Frame", "Kind", "Temperature (K)", f"Force error ({unit}/Å)"], rows


def learning_summary(run: LearningRun, unit: str = "eV", calls: bool = False) -> str:
    """The outcome and the learning curve as text, and if asked every call."""
    lines = [run.message, *run.warnings, *map(": ".join, headline(run, run.target, unit).items())]
    for titles, rows in [curve_table(run, unit), *([call_table(run, unit)] if calls else [])]:
        lines += ["", "  ".join(titles)]
        lines += [
            "  ".join(str(cell).ljust(len(title)) for cell, title in zip(row, titles, strict=True))
            for row in rows
        ]
    return "\n".join(lines)
