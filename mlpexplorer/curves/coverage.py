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


def lacking_fits(study: StoredStudy, call: Record, *again: str) -> set[tuple[object, ...]]:
    """The keys of a call's fits that are not stored, lack its dynamics, or have a status to run `again`."""

    def stands(fit: Record) -> bool:
        unscored = call.get("stability") and fit["status"] == "ok" and "stability" not in fit
        return fit["status"] not in again and not unscored

    return fits_of(study, call) - {tuple(fit[name] for name in KEY) for fit in study.fits if stands(fit)}


def unfinished_calls(study: StoredStudy) -> list[Record]:
    return [call for call in study.calls if lacking_fits(study, call, "lost")]


def count_unfinished(study: StoredStudy) -> int:
    """The fits that were asked for and have not ended, because the study was stopped or is still running."""
    return len({key for call in study.calls for key in lacking_fits(study, call, "lost")})
