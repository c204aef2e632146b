"""True calls in rounds: tasks run side by side, and each round holds all the calls that they wait for."""

import zlib
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from mlpexplorer.calculators.true_calculator import Failure, SinglePoint, TrueCalculator, is_at
from mlpexplorer.errors import CalculatorError
from mlpexplorer.runs.ranks import on_first_rank

# It yields the geometries that it needs, and goes on once they have results.
type Task[Value] = Generator[list[np.ndarray], None, Value]


def together(*tasks: Task[Any] | None) -> Task[list[Any]]:
    """One task that gives the values of all. None stands for a task that is not needed."""
    values, running = [None] * len(tasks), {number: task for number, task in enumerate(tasks) if task}
    while running:
        geometries = []
        for number, task in list(running.items()):
            try:
                geometries += next(task)
            except StopIteration as stop:
                values[number] = stop.value
                del running[number]
        if running:
            yield geometries
    return values


def name_of(*arrays: np.ndarray) -> str:
    """A name for a plan that rests on these stored numbers."""
    return f"{zlib.crc32(b''.join(np.asarray(each, '<f8').tobytes() for each in arrays)):08x}"


class Unavailable(Exception):
    """A value that the analysis can do without cannot be had. The message says why."""


class Rounds:
    """Runs tasks on the true calculator, and keeps their plans in its journal.

    Without `retry`, an expendable call that the journal shows to have failed is not asked for again.
    """

    def __init__(self, true: TrueCalculator, log: Callable[[str], None], retry: bool) -> None:
        self.true, self._log = true, log
        self._expendable: list[np.ndarray] = []
        self._failures = [
            Failure(record["positions"], record["message"])
            for record in true.journal.records
            if record["record"] == "failure" and not retry
        ]

    def planned(self, name: str, plan: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        """The geometries of `plan`, which runs only once.

        A resumed analysis then asks for the very same geometries, whatever the machine or the release.
        """
        journal = self.true.journal
        record = next((each for each in journal.records if each.get("name") == name), None)
        if record is None:
            journal.append({"record": "plan", "name": name, "geometries": on_first_rank(plan)})
            record = journal.records[-1]
        return list(record["geometries"])

    def results(self, geometries: list[np.ndarray], expendable: bool = False) -> Task[list[SinglePoint]]:
        """A failed call stops the analysis until it resumes. An `expendable` one raises Unavailable."""
        missing = [each for each in geometries if not self.true.finished(each)]
        if expendable:
            self._expendable += missing
            self._check(missing)
        if missing:
            yield missing
            self._check([each for each in missing if not self.true.finished(each)])
        return self.true.require(geometries)

    def _check(self, geometries: list[np.ndarray]) -> None:
        for failure in self._failures:
            if any(is_at(failure, each) for each in geometries):
                raise Unavailable(failure.message)

    def run[Value](self, task: Task[Value]) -> Value:
        while True:
            try:
                geometries = next(task)
            except StopIteration as stop:
                return stop.value
            self._log(
                f"Analysis: {len(self.true.calls)} true calls done, and {len(geometries)} more in this round."
            )
            failures = [each for each in self.true.attempt(geometries) if isinstance(each, Failure)]
            self._failures += failures
            for failure in failures:
                if not any(is_at(failure, each) for each in self._expendable):
                    folder = self.true.journal.folder
                    kept = f" The finished calls are kept in {folder}." * bool(folder and self.true.calls)
                    raise CalculatorError(failure.message + kept)
