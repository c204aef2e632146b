"""What a search must reach, and what it may spend."""

from dataclasses import dataclass

from mlpexplorer.errors import InputError
from mlpexplorer.settings import one_of, positive, whole

MAX_IMAGES = 201


@dataclass(frozen=True)
class SearchOptions:
    """The arguments of `ml_neb` that steer the loop and the goals, checked."""

    fmax: float
    max_calls: int
    images: int = 15
    verify: str = "saddle"
    evaluate: str | int = "one"
    relax_ends: bool | str = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "relax_ends", one_of("relax_ends", self.relax_ends, ("auto", True, False)))
        whole("max_calls", self.max_calls)
        # As plain numbers, which a journal keeps exactly.
        object.__setattr__(self, "fmax", positive("fmax", self.fmax))
        object.__setattr__(self, "images", whole("images, with both end points,", self.images, 3, MAX_IMAGES))
        one_of("verify", self.verify, ("saddle", "steps", "band"))
        if self.evaluate not in ("one", "band") and not (
            isinstance(self.evaluate, int) and self.evaluate > 0
        ):
            raise InputError(f'evaluate is "one", "band" or a number of images, not {self.evaluate!r}.')

    @property
    def batch(self) -> int:
        """The most images that one iteration evaluates."""
        return int({"one": 1, "band": MAX_IMAGES}.get(str(self.evaluate), self.evaluate))
