"""Active learning as a planner of the search's loop: fit, explore, ask for true calls, and judge.

All its state is in the journal and the last model, so it resumes from any record.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.calculators.true_calculator import Failure, Outcome, TrueCalculator, is_at, outcome_of
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.learning.exploration import Explorer
from mlpexplorer.learning.options import LearningOptions
from mlpexplorer.learning.records import LearningRound, Request
from mlpexplorer.learning.result import DATA_FILE, MODEL_FILE, LearningRun, Score, force_rmse
from mlpexplorer.learning.seeds import Seeds
from mlpexplorer.potentials.base import Method, Potential
from mlpexplorer.potentials.loading import load_model
from mlpexplorer.runs.journal import Record
from mlpexplorer.runs.ranks import on_first_rank
from mlpexplorer.search.folder.checks import SAME_SCF, result_gap

_FIRST_CALLS = 6  # before any dynamics; fewer give a model whose walkers are soon lost
_GROWTH = 0.3  # of the calls so far, in a round. Less picks better, and spends more time on fits
_TEST_ONE_IN = 8  # calls of a round, for the learning curve
_FINAL_TESTS, _FEWEST_TESTS = 5, 3  # in a round of tests alone; fewer cannot confirm a target
_RETUNE = 2  # a fit starts afresh once the frames have grown by this factor
_BARREN_ROUNDS, _BARREN_START = 2, 3  # rounds in a row with no result, or first calls, that stop a run


class Learner(NamedTuple):
    """What fits the models."""

    method: Method
    baseline: CalculatorSource | None  # if it has no name


@dataclass(eq=False)
class LearningLoop:
    true: TrueCalculator
    seeds: Seeds
    options: LearningOptions
    learner: Learner
    least_batch: int
    model: Potential | None = None

    def run(self) -> LearningRun:
        journal = self.true.journal
        return LearningRun(journal.header, journal.records, journal.folder, self.model, self.learner.baseline)

    def waiting(self) -> list[Atoms]:
        run = self.run()
        if not run.rounds or run.history.forgiven == len(run.rounds):
            return []
        last = run.rounds[-1]
        left = [each.structure for index, each in enumerate(last.requests) if index not in last.outcomes]
        return left[: max(self.options.max_calls - run.calls, 0)]

    def log_line(self, outcome: Outcome) -> str:
        last = self.run().rounds[-1]
        index = next(index for index, each in enumerate(last.requests) if is_at(outcome, each.structure))
        request = last.requests[index]
        line = f"call {last.numbers[index]:3}  {request.role:6}"
        if isinstance(outcome, Failure):
            return f"{line}  {outcome.message}"
        line += f"  true {outcome.energy:12.4f} eV"
        if request.forces is not None:
            line += f"  force error {force_rmse([(request, outcome)]):.3f} eV/Å after {last.frames} frames"
        return line + f"  in {outcome.folder}" * bool(outcome.folder)

    def advance(self) -> Record | None:
        """Journal the next round, or else return the verdict."""
        self._check_given(run := self.run())
        if self._covered(run) and not (run.history.fitted and on_first_rank(self._has_model, run)):
            self.true.journal.append(on_first_rank(self._fit, run))
        record = on_first_rank(self._next_record, self.run())
        if record["record"] == "verdict":
            return record
        self.true.journal.append(record | {"target": self.options.target})
        return None

    def _check_given(self, run: LearningRun) -> None:
        for _, again in (pair for each in run.rounds for pair in each.answered("repeat")):
            stored = outcome_of(run.history.given[0] | {"record": "call"})
            assert not isinstance(stored, Failure)
            if gap := result_gap(stored, again, *SAME_SCF):
                raise InputError(
                    f"The earlier results come from another calculator or other settings: at the first of "
                    f"them, {gap}. Use the same calculator in a new folder, or leave them out."
                )

    def _covered(self, run: LearningRun) -> bool:
        """Whether each starting composition has a result, so that a model can explore from all."""
        done = {each.structure.numbers.tobytes() for r in run.rounds for each, _ in run.sound(r, "start")}
        return all(start.atoms.numbers.tobytes() in done for start in self.seeds.starts)

    def _has_model(self, run: LearningRun) -> bool:
        return bool(self.model or (run.folder and (run.folder / MODEL_FILE).exists()))

    def _last_model(self, run: LearningRun) -> Potential:
        if not self.model:
            assert run.folder
            method, baseline = self.learner
            self.model = load_model(
                run.folder / MODEL_FILE, method.device, method=type(method), baseline=baseline
            )
        return self.model

    def _fit(self, run: LearningRun) -> Record:
        began, data, (method, baseline) = time.perf_counter(), run.data, self.learner
        assert data
        if run.folder:
            write_dataset(
                data, run.folder / DATA_FILE, description=f"true calls of {run.calculator['class']}"
            )
        # Settings that were tuned on far fewer frames, such as a baseline's share, are chosen again.
        tuned_on = max((fit["frames"] for fit in run.history.fits if fit["fresh"]), default=0)
        fresh = len(data) >= _RETUNE * tuned_on or not self._has_model(run)
        start = None if fresh else self._last_model(run)
        if start:
            start.trained_on = None  # `data` has those frames, less any that were corrected since
        self.model = method.fit(data, baseline=baseline, start=start)
        if run.folder:
            self.model.save(run.folder / MODEL_FILE)
        seconds = round(time.perf_counter() - began, 2)
        return {"record": "fit", "frames": len(data), "fresh": fresh, "seconds": seconds}

    def _next_record(self, run: LearningRun) -> Record:
        options, left = self.options, self.options.max_calls - run.calls
        score = run.score(run.rounds[-1]) if run.rounds else None
        promising = bool(score and score.force_rmse <= options.target and not score.restarts)
        # A score that chose its own moment would flatter, so a round of fresh tests alone must confirm it.
        confirming = bool(score) and not run.rounds[-1].answered("pick")
        confirmed = bool(score and promising and confirming and score.tests >= _FEWEST_TESTS)
        barrier, doubtful = self._barrier(run) if confirmed or left <= 0 else ("", False)
        if confirmed and not doubtful:
            return self._verdict(
                "converged", f"The target of {options.target:g} eV/Å is reached.", score, barrier
            )
        recent = run.rounds[run.history.forgiven :]
        if cause := self._breakdown(run, recent):
            return self._verdict("failed", cause, None)
        if left <= 0:
            missed = f"was not {'confirmed' if promising else 'reached'} in"
            text = f"The target of {options.target:g} eV/Å {missed}" if options.target else "It made all"
            text += f" {run.calls} true call{'s' * (run.calls > 1)}; raise max_calls (--max-calls) to go on."
            verdict = self._verdict("out-of-calls", text, run.curve[-1] if run.curve else None, barrier)
            return verdict | {"doubtful": doubtful}

        random = np.random.default_rng([options.seed, len(run.rounds)])
        explorer = Explorer(self.seeds, options, run.history, random)
        if self.seeds.given and not any(each.answered("repeat") for each in run.rounds):
            request = Request(structure=run.history.given[0]["structure"], role="repeat")
            return LearningRound(frames=0, walks=[], requests=[request], places=[]).record()
        if not self._covered(run):
            count = max(len(self.seeds.starts), min(_FIRST_CALLS, left // 2))
            return explorer.first_round(min(count, left)).record()
        assert isinstance(run.data, Dataset)
        picks, tests = self._sizes(run.calls, left, promising and not confirming)
        if tests == left > _FEWEST_TESTS and self._barrier(run)[1]:  # the last chance to close a false path
            picks, tests = 1, tests - 1
        return explorer.next_round(self._last_model(run), run.data, picks, tests).record()

    def _barrier(self, run: LearningRun) -> tuple[str, bool]:
        """Say what the model makes of the reaction that seeded it, and whether that is in doubt."""
        if not ((reaction := self.seeds.reaction) and run.data and run.history.fits):
            return "", False
        return reaction.judgement(reaction.bands(self._last_model(run), run.data))

    def _sizes(self, spent: int, left: int, confirm: bool) -> tuple[int, int]:
        """Return the numbers of picks and of tests. The last calls are kept for a round of tests alone."""
        kept = min(_FINAL_TESTS, -(-self.options.max_calls // 4))
        if confirm or left <= kept + 1:
            return 0, min(left, _FINAL_TESTS + (left == _FINAL_TESTS + 1))
        size = max(self.options.batch or max(round(_GROWTH * spent), self.least_batch), 2)
        if left - kept < (1 if self.options.batch else 1.4) * size:
            size = left - kept
        tests = max(size // _TEST_ONE_IN, 1)
        return size - tests, tests

    def _breakdown(self, run: LearningRun, recent: list[LearningRound]) -> str | None:
        """Say why the calculator needs mending, if the last rounds have brought nothing."""
        # One that has never worked gets no second round, unless the first was too small to tell.
        hopeless = not any(each.answered() for each in run.rounds) and run.calls >= _BARREN_START
        last = recent[-(needed := 1 if hopeless else _BARREN_ROUNDS) :]
        stuck = not self._covered(run) and any(
            len(run.sound(each)) < len(each.requests) for each in last[-1:]
        )
        if len(last) < needed or not (stuck or not any(map(run.sound, last))):
            return None
        return (
            f"The calculator keeps failing. {' '.join(run.warnings)} "
            "Once it is mended, the same run goes on from the calls that have finished."
        )

    def _verdict(self, status: str, text: str, score: Score | None, barrier: str = "") -> Record:
        if score:
            text += (
                f" On {score.tests} frame{'s' * (score.tests > 1)} from its dynamics that it had not seen, "
                f"the model of {score.frames} frame{'s' * (score.frames > 1)} had a force RMSE of "
                f"{score.force_rmse:.3g} eV/Å."
            )
            if score.restarts:
                text += " Its dynamics left what it can be trusted with, so the true error may be larger."
        elif status != "failed":
            text += " No call was left to test on, so the error is unknown."
        text = f"{text} {barrier}".strip()
        return {"record": "verdict", "status": status, "message": text, "target": self.options.target}
