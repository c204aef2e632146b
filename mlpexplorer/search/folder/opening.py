"""The true calculator of a run folder: here, on an executor, or as jobs that the user submits."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ase import Atoms

from mlpexplorer.calculators.evaluators import evaluator_for
from mlpexplorer.calculators.folders import CALCULATIONS, remove_if_empty
from mlpexplorer.calculators.identity import differences, identity
from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.calculators.true_calculator import Evaluator, Outcome, SinglePoint, TrueCalculator, is_at
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Journal, Record, open_journal
from mlpexplorer.runs.ranks import is_first_rank
from mlpexplorer.search.external import External, JobRequests
from mlpexplorer.search.folder.checks import check_calculator, repeated
from mlpexplorer.search.records import History


@contextmanager
def true_calculator(
    source: CalculatorSource,
    calculator: Any,
    template: Atoms,
    executor: Any,
    folder: str | os.PathLike[str] | None,
    header: Record,
    check_folder: Callable[[Journal, Record], None],
) -> Iterator[TrueCalculator]:
    """Hold the folder, unless `check_folder` refuses it. `calculator` was made from `source`."""
    with open_journal(folder, header) as journal, ExitStack() as stack:
        check_folder(journal, header)
        if journal.folder and is_first_rank():
            stack.callback(_remove_empty_folders, journal.folder / CALCULATIONS)
        evaluator: Evaluator
        if isinstance(calculator, External):
            evaluator = JobRequests(calculator, template, journal)
        else:
            evaluator = evaluator_for(source, calculator, template, executor, journal.folder)
        yield TrueCalculator(evaluator, journal)


def check_same_calculator(true: TrueCalculator, calculator: Any, log: Callable[[str], object]) -> None:
    """Settings that changed and give the same results, such as a mended SCF, are noted in the journal."""
    journal, evaluator = true.journal, true.evaluator
    history = History(journal.header, journal.records)
    stored, current = history.calculator, identity(calculator)
    changed = bool(differences(stored, current))
    if true.calls:
        log(f"Resuming from {len(true.calls)} finished single points in {journal.folder}.")
    if isinstance(evaluator, JobRequests):
        if not changed:  # all that can be known of submitted jobs is their template
            return
        evaluator.check_none_open()
    if true.calls:
        call = _call_to_repeat(history)

        def repeat() -> Outcome:
            if isinstance(evaluator, JobRequests):
                return evaluator.repeated(call, current)
            log("One call at a stored geometry checks that the calculator is the same.")
            return repeated(evaluator, call)

        try:
            whose = f"{journal.folder} holds a {'run' if call.structure else 'search'} with"
            check_calculator(stored, calculator, call, repeat, whose, journal.folder)
        except InputError as error:
            raise InputError(f"{error} Its results are unchanged; use another folder.") from None
    if changed:
        journal.append({"record": "calculator", "calculator": current})


def _call_to_repeat(history: History) -> SinglePoint:
    """The one that a barrier rests on, or else the latest."""
    last = history.result.snapshot if history.result else None
    found = [call for call in history.calls if last and is_at(call, last.positions[last.image])]
    return (found or history.calls)[-1]


def _remove_empty_folders(calculations: Path) -> None:
    """A killed run leaves the folder of its last call, also if the calculator writes no files."""
    for folder in [*calculations.glob("*"), calculations]:
        remove_if_empty(folder)
