"""The interface between the loop and a goal, which sees the calls so far and names the next points."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.surrogate.model import Model
from mlpexplorer.search.surrogate.options import SurrogateOptions

Reason = Literal[
    "start", "explore", "rival", "top", "unsure", "curvature", "ridge", "verify", "descend", "retreat",
    "check", "well", "minimum", "recheck", "lesser", "converged", "no-barrier",
]  # fmt: skip


class Waystations(NamedTuple):
    """The true minima that cut a path into legs, each leg's saddle, and whether it is one elementary step."""

    minima: list[SinglePoint]
    saddles: list[SinglePoint | None]
    resolved: list[bool]


@dataclass(frozen=True)
class SearchVerdict:
    """Why a search stops."""

    status: str
    message: str
    notes: list[str] = field(default_factory=list)
    leads_back: bool | None = None  # whether a saddle found from one structure leads down to it
    stations: Waystations | None = None


class ShownPath(NamedTuple):
    """Frames for the stepper to show around a plan's points. The loop only stores them."""

    frames: np.ndarray  # (frames, size)
    places: tuple[int, ...]  # of the plan's points among them


class SearchPlan(NamedTuple):
    model: Model  # which predicted the points
    points: np.ndarray  # (points, size), in free coordinates, the most wanted first
    reason: Reason
    state: Any  # a dataclass that the goal gets back for its next plan, also after a restart
    shown: ShownPath | None = None
    verdict: SearchVerdict | None = None  # if given, it is about the first point, and nothing is evaluated

    @property
    def frames(self) -> np.ndarray:
        return self.shown.frames if self.shown else self.points


class Goal(Protocol):
    """What a search looks for: the top of a band, a minimum, or a saddle near one structure."""

    @property
    def state_type(self) -> type: ...

    def plan(self, calls: list[SinglePoint], state: Any, surrogate: SurrogateOptions) -> SearchPlan:
        """`state` is that of the last plan, or None at first."""

    def alternatives(self, plan: SearchPlan) -> list[Any]:
        """Other states to set out from than that of the first `plan`, if a guide makes it cheap."""

    def final(self, plan: SearchPlan) -> SearchPlan:
        """The plan that the search stopped on, as the result should show it."""
