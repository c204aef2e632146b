"""Which of the fits that were asked for a study lacks. Its records tell, without the data or the methods."""

from itertools import product

from mlpexplorer.curves.store import KEY, StoredStudy
from mlpexplorer.runs.journal import Record


def has_forces(study: StoredStudy, dataset: str) -> bool:
    return "flat_forces" in study.subjects[dataset]["frames"]


def fits_of(study: StoredStudy, call: Record) -> set[tuple[object, ...]]:
    """The keys of the fits that a call asks for, as `StudyPlan.fits` makes them."""
    keys: set[tuple[object, ...]] = set()
    for dataset, label in product(call["datasets"], call["labels"]):
        can = has_forces(study, dataset) and "forces=False" not in label
        ways = {False, can} if call["forces"] == "both" else {can and call["forces"]}
        keys.update(
            product([dataset], [label], ways, call["sampling"], call["sizes"], range(call["repeats"]))
        )
    return keys


def stored_fits(study: StoredStudy, *but: str) -> set[tuple[object, ...]]:
    """The keys of the stored fits, `but` for those with these statuses."""
    return {tuple(fit[name] for name in KEY) for fit in study.fits if fit["status"] not in but}


def unfinished_calls(study: StoredStudy) -> list[Record]:
    ended = stored_fits(study, "lost")
    return [call for call in study.calls if fits_of(study, call) - ended]


def count_unfinished(study: StoredStudy) -> int:
    """The fits that were asked for and have not ended, because the study was stopped or is still running."""
    asked = set[tuple[object, ...]]().union(*(fits_of(study, call) for call in study.calls))
    return len(asked - stored_fits(study, "lost"))
