"""The fits that a call asks for, and which of them a study still lacks."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np

from mlpexplorer.curves.datasets import SplitDataset
from mlpexplorer.curves.limits import Limits
from mlpexplorer.curves.method_specs import code_digest, is_ours
from mlpexplorer.curves.scores import OUT_OF_TIME
from mlpexplorer.curves.selection import SAMPLINGS
from mlpexplorer.curves.store import KEY, StoredStudy
from mlpexplorer.diagnostics.stability import Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.runs.journal import Record
from mlpexplorer.settings import changed_settings, one_of, settings_of, whole

MOST_FITS = 100_000  # in one call; more is taken for a typing mistake
_SEED_STRIDE = 1000  # studies of different seeds share no fit's seed, up to this many repeats

Orders = dict[tuple[str, str, int], np.ndarray]  # by data set, sampling and repeat


@dataclass(frozen=True, eq=False)
class Fit:
    """One method on one training set: a row of the study's table."""

    dataset: SplitDataset
    label: str
    method: Method
    sampling: str
    size: int
    repeat: int
    order: np.ndarray  # the repeat's training frames, of which this fit takes the first `size`
    stability: Conditions | None = None

    @property
    def key(self) -> tuple[Any, ...]:
        return self.dataset.name, self.label, self.method.forces, self.sampling, self.size, self.repeat

    @property
    def frames(self) -> np.ndarray:
        return np.concatenate([self.order[: self.size], self.dataset.split.isolated])

    def record(self, limits: Limits) -> Record:
        given = json.loads(json.dumps(asdict(self.method)))
        about = {"record": "fit", "family": self.method.family, "given": given}
        about |= {} if is_ours(self.method) else {"code": code_digest(type(self.method))}
        about |= _stated(self.stability)
        return about | dict(zip(KEY, self.key, strict=True)) | asdict(limits)

    def is_done(self, row: Record | None, limits: Limits, retry: bool) -> bool:
        """Whether the stored row can stay. A failure can, unless it is retried or its budget has grown."""
        record = self.record(limits)
        if row is None or row.get("code") != record.get("code"):
            return False
        # A setting that is newer than the row counts as left at its default.
        changed = changed_settings(self.method)
        stated = {
            name: value for name, value in record["given"].items() if name in row["given"] or name in changed
        }
        # One that the method now chooses by itself had a default then, as the row's label shows.
        chosen = {name: None for name, value in stated.items() if value is None}
        if row["given"] | chosen != stated:
            return False
        budget = {"timeout": "max_seconds", "memory": "max_memory"}.get(row["status"])
        if self.stability and row["status"] == "ok":
            if "stability" not in row:  # no model is kept, so it is fitted again
                return False
            budget = "max_seconds" if row.get("stability_reason") == OUT_OF_TIME else None
        if budget and (getattr(limits, budget) or np.inf) > (row[budget] or np.inf):
            return False
        return row["status"] == "ok" or not (retry or row["status"] == "lost")


@dataclass(frozen=True)
class StudyPlan:
    """What one call of `learning_curves` asks for. The methods are by their labels."""

    methods: dict[str, Method]
    sizes: list[int]
    repeats: int
    forces: bool | Literal["both"]
    samplings: list[str]
    stability: Conditions | None = None

    def __post_init__(self) -> None:
        one_of("forces", self.forces, (True, False, "both"))
        if not self.samplings or not set(self.samplings) <= set(SAMPLINGS):
            raise InputError(f"sampling is one or more of {', '.join(SAMPLINGS)}, not {self.samplings}.")
        if (count := len(self.methods) * len(self.sizes) * self.repeats) > MOST_FITS:
            raise InputError(f"That would be {count:,} fits, and the limit is {MOST_FITS:,}.")

    def fits(self, datasets: list[SplitDataset], orders: Orders, seed: int) -> Iterator[Fit]:
        """All fits, with the small sizes first, so that a study that is cut short still has curves."""
        for size, repeat, dataset, sampling in product(
            self.sizes, range(self.repeats), datasets, self.samplings
        ):
            for label, method in self.methods.items():
                can = method.uses_forces(dataset.data)
                for forces in sorted({False, can} if self.forces == "both" else {can and bool(self.forces)}):
                    seeded = replace(method, forces=forces, seed=method.seed + _SEED_STRIDE * seed + repeat)
                    order = orders[dataset.name, sampling, repeat]
                    yield Fit(dataset, label, seeded, sampling, size, repeat, order, self.stability)

    def record(self, datasets: list[SplitDataset], limits: Limits) -> Record:
        """The record of this call, with all that a script needs to make it again."""
        methods = [
            label
            if is_ours(method)
            else {"module": type(method).__module__, "class": type(method).__name__}
            | {"settings": changed_settings(method)}
            for label, method in self.methods.items()
        ]
        call: Record = {"record": "call", "datasets": [each.name for each in datasets], "methods": methods}
        call |= {"labels": list(self.methods), "sizes": self.sizes, "sampling": self.samplings}
        call |= {"repeats": self.repeats, "forces": self.forces} | asdict(limits) | _stated(self.stability)
        return json.loads(json.dumps(call))  # as it will be read back, so that the two compare equal


def _stated(stability: Conditions | None) -> Record:
    return {"stability": asdict(stability)} if stability else {}


def checked_stability(given: Any, study: StoredStudy | None = None) -> Conditions | None:
    """The run that the argument `stability` asks for. A study has one, so that all its times compare."""
    if given is None or given is False:
        return None
    known = settings_of(Conditions)
    if given is not True and not (isinstance(given, Mapping) and given.keys() <= known.keys()):
        raise InputError(f"stability is True, or a dict with any of {', '.join(known)}, not {given!r}.")
    stored = study and study.stability
    asked = replace(stored or Conditions(), **{} if given is True else given)
    if stored and asked != stored:
        raise InputError(f"The study scores stability over {stored}, and cannot add runs of {asked}.")
    return asked


def checked_sizes(sizes: Any) -> list[int]:
    given = sizes if isinstance(sizes, Iterable) else [sizes]
    listed = sorted({whole("Each size", size, 2) for size in given})
    if not listed:
        raise InputError("Give at least one training size.")
    return listed
