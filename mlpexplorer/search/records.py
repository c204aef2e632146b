"""A search's state as typed records, and the history that a journal of them tells."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

import numpy as np

from mlpexplorer.calculators.identity import Identity
from mlpexplorer.calculators.true_calculator import Outcome, SinglePoint, calls_in, is_at, outcome_of
from mlpexplorer.runs.journal import Record
from mlpexplorer.search.geometry.plane import Plane


@dataclass(frozen=True, eq=False, kw_only=True)
class Start:
    """The true end points that a search counts from, and its first path."""

    ends: list[int]  # their places among the journal's calls
    calls: int  # spent on the end points, their relaxation included
    notes: list[str]
    fmax: float
    path: np.ndarray | None  # (images, atoms, 3); None for a search from one structure
    plane: Plane | None
    relax_ends: bool | str | None = None  # format 1 has this in the header
    settled: bool = True  # False if a relaxation stopped short


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    """What was known, before a round of calls, of the geometries to evaluate and any shown with them."""

    positions: np.ndarray  # (geometries, atoms, 3)
    energies: np.ndarray  # eV above the initial state
    sigmas: np.ndarray
    forces: np.ndarray  # with no constraint applied
    true: list[int]  # the geometries whose values are not predictions
    asked: list[int]  # those to evaluate
    image: int  # the one that matters most
    reason: str
    surface: np.ndarray | None  # the surrogate on the start's Plane


@dataclass(frozen=True, eq=False)
class GuideCalls:
    """Results of a guide, kept so that a resumed search need not get them again."""

    name: str
    zero: float  # its energy of the initial state, which tells it from another guide
    positions: np.ndarray  # (calls, atoms, 3)
    energies: np.ndarray
    forces: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class PlannedStep:
    """A plan, written down before its calls are made."""

    snapshot: Snapshot = field(metadata={"key": "band"})
    state: Record = field(metadata={"key": "memory"})  # the goal's own typed state, encoded
    fmax: float
    guide_calls: int = 0
    guided: GuideCalls | None = None
    end: int | None = None  # 0 or 1 in the relaxation of that end point


@dataclass(frozen=True, eq=False)
class Stations:
    """The true minima that cut a path into legs, and each leg's saddle, by their places among the calls."""

    minima: list[int]  # between the ends
    saddles: list[int]  # −1 for a leg that has none, or whose saddle was not needed
    resolved: list[bool]  # whether the leg is one elementary step


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """Why a search stopped, and where. It stands as long as `fmax`, `images` and `verify` are the same."""

    status: str
    message: str
    notes: list[str]
    snapshot: Snapshot | None = field(metadata={"key": "band"})  # None if an end could not be relaxed
    fmax: float
    images: int | None = None
    verify: str | None = None
    guide_calls: int = 0
    guided: GuideCalls | None = None
    leads_back: bool | None = None  # whether a saddle found from one structure leads down to it
    examined: bool = False  # format 1 looked at neither that, nor the curvature of a minimum
    stations: Stations | None = None  # of a converged band; formats 1 and 2 looked for no intermediates


def encode(typed: Any) -> Record:
    """The fields of a dataclass as a journal keeps them."""
    values = {key: getattr(typed, name) for name, key, _ in _layout(typed.__class__)}
    return {key: encode(value) if is_dataclass(value) else value for key, value in values.items()}


def decode[Typed](kind: Callable[..., Typed], record: Record) -> Typed:
    """The inverse of `encode`. Fields that an earlier format lacks take their defaults."""
    return kind(
        **{
            name: decode(inner, record[key]) if inner and record[key] is not None else record[key]
            for name, key, inner in _layout(kind)
            if key in record
        }
    )


@cache
def _layout(kind: Any) -> list[tuple[str, str, Any]]:
    """For each field: its name, its key in the journal, and its class if that is a dataclass too."""
    hints = get_type_hints(kind)
    return [
        (
            each.name,
            each.metadata.get("key", each.name),
            next(filter(is_dataclass, (hints[each.name], *get_args(hints[each.name]))), None),
        )
        for each in fields(kind)
    ]


def record_for(typed: Start | PlannedStep | Result) -> Record:
    if isinstance(typed, PlannedStep):
        return {"record": "step" if typed.end is None else "relax", **encode(typed)}
    return {"record": "start" if isinstance(typed, Start) else "result", **encode(typed)}


@dataclass
class Round:
    """A step with the outcomes that have come in for it."""

    step: PlannedStep
    start: Start | None  # the end points that it was planned from
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by image, in the order of their arrival
    closed: bool = False  # a result was written after it
    outdated: bool = False  # the end points were settled anew after it


class History:
    """All that the records of a search's journal say, read in one pass."""

    def __init__(self, header: Record, records: list[Record]) -> None:
        self.calls = calls_in(records)
        self.calculator: Identity = header.get("calculator", {})  # with any accepted change of settings
        self.start: Start | None = None  # the latest
        self.result: Result | None = None  # unless the search has gone on since
        self.confirmed = 0  # the records up to the last converged result, unless that has been overturned
        self.fmax, self.guide_calls = np.nan, 0
        self.guided: list[GuideCalls] = []
        self.automatic: list[str | None] = []  # the guide that "auto" chose, once it has
        self.attempts = 0  # true calls, failed ones included
        self._rounds: list[Round] = []
        remaining = iter(self.calls)
        made = relied_on = 0  # calls: so far, and up to the confirmed result
        for count, record in enumerate(records, 1):
            kind = record["record"]
            made += kind == "call" and "replaces" not in record
            if record.get("status") == "converged":
                self.confirmed, relied_on = count, made
            elif record.get("status") == "no-barrier" or record.get("replaces", made) < relied_on:
                self.confirmed = 0
            if kind == "calculator":
                self.calculator = record["calculator"]
            elif kind == "guide":
                self.automatic.append(record["name"])
            elif kind != "check" and "check" not in record:
                self.result = None
                self.fmax = record.get("fmax", self.fmax)
                self.guide_calls += record.get("guide_calls", 0)
                self.guided += [decode(GuideCalls, record["guided"])] if record.get("guided") else []
                if kind in ("step", "relax"):
                    self._rounds.append(Round(decode(PlannedStep, record), self.start))
                elif kind in ("start", "result"):
                    self._close(decode(Start, record) if kind == "start" else decode(Result, record))
                elif kind in ("call", "failure") and "replaces" not in record:
                    self._attach(next(remaining) if kind == "call" else outcome_of(record))

    def rounds(self, end: int | None = None) -> list[Round]:
        """Those of the search itself, or those that relaxed end point `end`."""
        return [each for each in self._rounds if each.step.end == end]

    def _close(self, typed: Start | Result) -> None:
        if isinstance(typed, Start):
            self.start = typed
        else:
            self.result = typed
        for each in self._rounds:
            each.closed, each.outdated = True, each.outdated or isinstance(typed, Start)

    def _attach(self, outcome: Outcome) -> None:
        self.attempts += 1
        for each in reversed(self._rounds):  # a submitted job may come in after the search has gone on
            snapshot = each.step.snapshot
            if images := [index for index in snapshot.asked if is_at(outcome, snapshot.positions[index])]:
                if not isinstance(each.outcomes.get(images[0]), SinglePoint):
                    each.outcomes[images[0]] = outcome
                return


def outcomes_of(rounds: list[Round]) -> list[Outcome]:
    return [outcome for each in rounds for outcome in each.outcomes.values()]


def calls_of(rounds: list[Round]) -> list[SinglePoint]:
    return [outcome for outcome in outcomes_of(rounds) if isinstance(outcome, SinglePoint)]
