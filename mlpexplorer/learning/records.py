"""A run's state as typed records, and the rounds that a journal of them tells."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import Outcome, SinglePoint, outcome_of
from mlpexplorer.runs.journal import Record
from mlpexplorer.search.records import decode, encode

# Why a frame is labelled: to check earlier data, to get a first model, as uncertain, or to measure the error.
Role = Literal["repeat", "start", "pick", "test"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Walk:
    """Some frames of one trajectory on a model.

    Attributes:
        start: The index of the structure that it descends from.
        temperature: In K.
        hot: Whether it ran above the wanted temperatures, to meet rare frames sooner.
        femtoseconds: Each frame's time since the round began, shaped (frames,).
        positions: In Å, shaped (frames, atoms, 3).
        cells: In Å, shaped (frames, 3, 3).
        energies: The model's, in eV.
        uncertainties: Of each atom, shaped (frames, atoms).
        calibrated: True if those are deviations of a force component in eV/Å. A model without such gives how
            far each atom's surroundings lie from any in training, which has no unit.
        restarts: How often it reached a frame that the model could not be trusted with, and began again.
    """

    start: int
    temperature: float
    hot: bool
    femtoseconds: np.ndarray
    positions: np.ndarray
    cells: np.ndarray
    energies: np.ndarray
    uncertainties: np.ndarray
    calibrated: bool
    restarts: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """A frame to label, with what the model predicted before it knew the answer.

    Attributes:
        structure: The frame.
        role: "pick" for an uncertain frame, and "test" for one that was drawn at random to measure the error.
            "start" is a distorted starting structure, and "repeat" a frame of the earlier data.
        walk: The index of the round's walk that it comes from, or None.
        frame: Its index in that walk, or None.
        weight: For a test, the number of the round's frames that it stands for.
        off_path: Whether it comes from a band on the model whose top is far from the search's path.
        energy: The model's energy in eV, or None before there was a model.
        forces: The model's forces in eV/Å, or None.
    """

    structure: Atoms
    role: Role
    walk: int | None = None
    frame: int | None = None
    weight: int = 1
    off_path: bool = False
    energy: float | None = None
    forces: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Place:
    """Where a walker stands between two rounds."""

    walker: int
    positions: np.ndarray
    cell: np.ndarray


@dataclass(eq=False, kw_only=True)
class LearningRound:
    """Dynamics on one model, and the true calls that followed.

    Attributes:
        frames: The number of frames that the model was trained on; 0 before there was one.
        walks: Its trajectories.
        requests: The frames to label.
        outcomes: The results so far, by the index of the request.
        numbers: The number of each of those calls in the whole run, from 1.
        places: Where the next round's walkers go on from.
    """

    frames: int
    walks: list[Walk]
    requests: list[Request]
    places: list[Place]
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    numbers: dict[int, int] = field(default_factory=dict)

    def record(self) -> Record:
        """The plan as the journal keeps it."""
        parts = {name: list(map(encode, getattr(self, name))) for name in ("walks", "requests", "places")}
        return {"record": "round", "frames": self.frames} | parts

    @classmethod
    def of(cls, record: Record) -> Self:
        """Read a plan from the journal's `record`."""
        return cls(
            frames=record["frames"],
            walks=[decode(Walk, each) for each in record["walks"]],
            requests=[decode(Request, each) for each in record["requests"]],
            places=[decode(Place, each) for each in record["places"]],
        )

    def answered(self, *roles: Role) -> list[tuple[Request, SinglePoint]]:
        """The requests in these `roles`, or in any, that have a result."""
        pairs = ((self.requests[index], outcome) for index, outcome in sorted(self.outcomes.items()))
        return [
            (request, call)
            for request, call in pairs
            if isinstance(call, SinglePoint) and (not roles or request.role in roles)
        ]

    @property
    def restarts(self) -> int:
        """How often the dynamics at the wanted temperatures left what the model could be trusted with."""
        return sum(walk.restarts for walk in self.walks if not walk.hot)


class LearningHistory:
    """All that the records of a run say, read in one pass."""

    def __init__(self, records: list[Record]) -> None:
        self.rounds: list[LearningRound] = []
        self.given: list[Record] = []  # labelled frames that the user had already
        self.fits: list[Record] = []
        self.fitted = False  # whether the last fit has seen every result
        self.verdict: Record | None = None  # unless the run has gone on since
        self.forgiven = 0  # the rounds before the last verdict, whose failures may have been mended
        self.target: float | None = None
        self.calls = 0  # failed ones included
        self._asked: dict[bytes, tuple[LearningRound, int]] = {}
        for record in records:
            self.target = record.get("target", self.target)
            match record["record"]:
                case "given":
                    self.given += record["frames"]
                case "fit":
                    self.fits, self.fitted = [*self.fits, record], True
                case "round":
                    self._begin(LearningRound.of(record))
                case "verdict":
                    self.verdict, self.forgiven = record, len(self.rounds)
                case "call" | "failure" if "check" not in record:
                    self._attach(record["structure"], outcome_of(record))

    def _begin(self, new: LearningRound) -> None:
        self.rounds.append(new)
        self._asked |= {_key(each.structure): (new, index) for index, each in enumerate(new.requests)}
        self.verdict = None

    def _attach(self, structure: Atoms, outcome: Outcome) -> None:
        each, index = self._asked[_key(structure)]  # a submitted job may be corrected rounds later
        if index not in each.numbers:
            each.numbers[index] = self.calls = self.calls + 1
        each.outcomes[index], self.verdict = outcome, None
        self.fitted &= not isinstance(outcome, SinglePoint)


def _key(atoms: Atoms) -> bytes:
    return atoms.numbers.tobytes() + atoms.positions.tobytes()
