"""What a run has learnt, read from the same records whether it is in memory, finished or still running."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.calculators.true_calculator import Failure, SinglePoint, labelled, outcome_of
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import parsing
from mlpexplorer.data.gathering.run_folders import LEARNT
from mlpexplorer.data.parsing.journal_lines import LEARNING
from mlpexplorer.errors import InputError
from mlpexplorer.learning.records import LearningHistory, LearningRound, Request
from mlpexplorer.learning.weighting import thermal_weights
from mlpexplorer.runs.journal import Record, read_journal

if TYPE_CHECKING:
    from mlpexplorer.potentials.base import Potential

MODEL_FILE, DATA_FILE = FILES = "model.mlp", LEARNT
UNFINISHED = "The run is still going, or was interrupted."
_HUGE_FORCE = 100.0  # eV/Å; such a frame would outweigh all others in a fit
# An energy is odd if the model missed it by so many eV, plus the work of the missed forces over so many Å.
_ODD_ENERGY, _ODD_REACH = 0.5, 2.0
_ODD_FACTOR = 10  # and by so many times what it typically missed in this round, and in the one before
_USUAL_MISS = 0.1  # eV; a model that typically misses by more cannot judge the calculator


class Score(NamedTuple):
    """A model's errors on frames that were drawn at random from its dynamics, before it saw them.

    Attributes:
        calls: The true calls before these.
        frames: The number of frames that the model was trained on.
        tests: The number of test frames.
        force_rmse: In eV/Å per component.
        energy_rmse: In eV per atom.
        restarts: How often the dynamics had to start again. If ever, the errors may be too low.
    """

    calls: int
    frames: int
    tests: int
    force_rmse: float
    energy_rmse: float
    restarts: int


def force_rmse(pairs: list[tuple[Request, SinglePoint]]) -> float:
    squares = [np.mean((call.forces - each.forces) ** 2) for each, call in pairs]
    return float(np.average(squares, weights=[each.weight * len(call.forces) for each, call in pairs]) ** 0.5)


def _misses(each: LearningRound) -> dict[SinglePoint, float]:
    """Return how far each true energy lies above the model's."""
    return {call: call.energy - asked.energy for asked, call in each.answered() if asked.energy is not None}


def _faults(each: LearningRound, before: LearningRound) -> dict[SinglePoint, str]:
    """Say which results of a round must not be trained on, and why."""
    found, misses, earlier = {}, _misses(each), list(_misses(before).values())
    for request, call in each.answered():
        if (largest := np.abs(call.forces).max()) > _HUGE_FORCE:
            found[call] = f"has a force of {largest:.3g} eV/Å"
            continue
        missed = misses.get(call, 0)
        if not missed or request.off_path:  # in a false valley, the model's energy is the odd one
            continue
        if abs(missed) < _ODD_ENERGY + _ODD_REACH * np.linalg.norm(call.forces - request.forces):
            continue
        # A model that misses other energies too is itself at fault, and needs this frame.
        witnesses = earlier, [miss for other, miss in misses.items() if other is not call]
        usual = max(np.median(np.abs(group)) if len(group) > 1 else np.inf for group in witnesses)
        if usual < min(abs(missed) / _ODD_FACTOR, _USUAL_MISS):
            found[call] = f"lies {missed:+.2f} eV off where its forces put it, as in another electronic state"
    return found


class LearningRun:
    """The result of `active_learn`, or of `load` on its folder.

    Attributes:
        status (str): "converged", "out-of-calls", "failed" or "unfinished".
        message (str): What was measured, and why the run stopped.
        calls (int): True single points, failed ones included.
        starts (list[Atoms]): The structures that the dynamics began from.
        rounds (list[LearningRound]): The dynamics and the calls of each round.
        temperature (tuple[float, ...]): The one in K, or the lowest and the highest.
        pressure (float | None): In GPa.
        method (str): The name of the method.
        target (float | None): The force RMSE that it is to reach, in eV/Å. None before the first round.
        folder (Path | None): The run folder.
    """

    def __init__(
        self,
        header: Record,
        records: list[Record],
        folder: Path | None = None,
        model: "Potential | None" = None,
        baseline: CalculatorSource | None = None,
    ) -> None:
        """Read the `header` and the `records` of the journal in `folder`. Users call `load` instead.

        The `model` is read from there, with its `baseline`, unless it is given.
        """
        self.history = history = LearningHistory(records)
        self.folder, self._model, self._baseline = folder, model, baseline
        self.starts, self.rounds, self.calls = header["starts"], history.rounds, history.calls
        self.choices, self.calculator = header["choices"], header["calculator"]
        self.temperature = tuple(map(float, self.choices["temperature"]))
        self.pressure, self.method = self.choices["pressure"], self.choices["method"]
        verdict = history.verdict or {"status": "unfinished", "message": UNFINISHED}
        self.status, self.message, self.target = verdict["status"], verdict["message"], history.target

    @classmethod
    def load(cls, folder: str | os.PathLike[str], baseline: CalculatorSource | None = None) -> Self:
        """Open the run in a `folder`, also while it is being written. `baseline` is as for `load`."""
        header, *records = read_journal(folder) or [{}]
        if header.get("kind") != LEARNING:
            raise InputError(f"{folder} holds no run of active learning.")
        with parsing(f"The run in {folder} is damaged"):
            return cls(header, records, Path(folder), baseline=baseline)

    @property
    def converged(self) -> bool:
        """Whether fresh test frames have confirmed the target."""
        return self.status == "converged"

    @property
    def fell_short(self) -> bool:
        """Whether it stopped on failures, short of a target that was set, or with its barrier in doubt."""
        missed = bool(self.target or (self.history.verdict or {}).get("doubtful"))
        return self.status == "failed" or (self.status == "out-of-calls" and missed)

    @cached_property
    def model(self) -> "Potential | None":
        """The latest potential, or None before any. Once the run has stopped, it has seen all of `data`."""
        if self._model or not (self.history.fits and self.folder):
            return self._model
        from mlpexplorer.potentials.loading import load_model

        model = load_model(self.folder / MODEL_FILE, baseline=self._baseline)
        model.trained_on = self.data if self.history.fitted else None
        return model

    @cached_property
    def _left_out(self) -> dict[SinglePoint, str]:
        pairs = zip(self.rounds, [*self.rounds[:1], *self.rounds], strict=False)
        return {call: why for pair in pairs for call, why in _faults(*pair).items()}

    def sound(self, each: LearningRound, *roles: Any) -> list[tuple[Request, SinglePoint]]:
        """The requests of the round `each` in some `roles` with their results, less any left out."""
        return [pair for pair in each.answered(*roles) if pair[1] not in self._left_out]

    @cached_property
    def data(self) -> Dataset | None:
        """Every true result that is trained on, after any earlier data. None before the first."""
        calls = [outcome_of(record | {"record": "call"}) for record in self.history.given]
        calls += [call for each in self.rounds for _, call in self.sound(each, "start", "pick", "test")]
        frames = [labelled(self.starts[0], call) for call in calls if isinstance(call, SinglePoint)]
        if not frames:
            return None
        data = Dataset.from_labelled(frames)
        return replace(data, weights=thermal_weights(data, self.starts, self.rounds))

    def score(self, each: LearningRound) -> Score | None:
        """The errors on the test frames of the round `each`, or None if none has a result."""
        if not (pairs := self.sound(each, "test")):
            return None
        errors = [(call.energy - (request.energy or 0)) / len(call.forces) for request, call in pairs]
        energy = float(np.average(np.square(errors), weights=[each.weight for each, _ in pairs]) ** 0.5)
        before = min(each.numbers.values()) - 1
        return Score(before, each.frames, len(pairs), force_rmse(pairs), energy, each.restarts)

    @cached_property
    def curve(self) -> list[Score]:
        """The learning curve: a score for each round that has test frames."""
        return list(filter(None, map(self.score, self.rounds)))

    @property
    def force_rmse(self) -> float | None:
        """The error on the last test frames in eV/Å per component, or None if there were none.

        It was measured before they joined the training frames, so `model` should be a little better.
        """
        return self.curve[-1].force_rmse if self.curve else None

    @cached_property
    def warnings(self) -> list[str]:
        """Calls that failed, and results that were left out or lack a stress."""
        found, failed = [], {}
        for each in self.rounds:
            for index, outcome in each.outcomes.items():
                if isinstance(outcome, Failure):
                    failed[each.numbers[index]] = outcome.message
                elif fault := self._left_out.get(outcome):
                    where = f" (in {outcome.folder})" * bool(outcome.folder)
                    found.append(f"Call {each.numbers[index]}{where} {fault}, so it was left out.")
        if failed:
            numbers = ", ".join(map(str, sorted(failed)))
            found.append(f"No result came from call {numbers}. {failed[max(failed)]}")
        if self.pressure is not None and self.data and self.data.stresses is None:
            found.append("The calls gave no stress, so the volume is poorly learnt. Have them compute it.")
        return found

    def frames_of(self, each: LearningRound, walk: int) -> list[Atoms]:
        """The kept frames of one `walk` of the round `each`, as structures."""
        found = each.walks[walk]
        frames = [self.starts[found.start].copy() for _ in found.energies]
        for atoms, positions, cell in zip(frames, found.positions, found.cells, strict=True):
            atoms.positions, atoms.cell = positions, cell
        return frames

    def summary(self) -> dict[str, Any]:
        """The plain values that `--json` prints."""
        names = "converged status message calls force_rmse target temperature pressure method warnings"
        more = {"frames": len(self.data or ()), "curve": [score._asdict() for score in self.curve]}
        return {name: getattr(self, name) for name in names.split()} | more

    def __repr__(self) -> str:
        error = "" if self.force_rmse is None else f"force RMSE {self.force_rmse:.3g} eV/Å, "
        return f"<LearningRun {self.status}: {error}{self.calls} true calls>"
