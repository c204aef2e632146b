"""The conditions that a potential is to be learnt for, and what it may spend."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from mlpexplorer.errors import InputError
from mlpexplorer.settings import Settings, setting

_RUNGS = 3  # temperatures that stand for a range


@dataclass(frozen=True, kw_only=True)
class LearningOptions(Settings):
    """The arguments of `active_learn` that steer the loop. Command-line options are made from these."""

    temperature: tuple[float, ...] = setting(
        (500.0,), "temperature in K, or the lowest and the highest", within=(1, 10_000)
    )
    pressure: float | None = setting(
        None, "pressure in GPa; without one, the cell stays fixed", within=(0, 500)
    )
    max_calls: int = setting(100, "most true calls, those of earlier runs included", within=(1, 5000))
    target: float = setting(0.02, "force RMSE in eV/Å at which to stop; 0 spends every call", allow_zero=True)
    batch: int | None = setting(None, "true calls in a round; by default, more as the data grows")
    steps: int | None = setting(
        None, "steps of dynamics for each true call; fewer for large structures", within=(10, 100_000)
    )
    seed: int = setting(0, "seed of every random choice")

    def __post_init__(self) -> None:
        if isinstance(self.temperature, Real):
            object.__setattr__(self, "temperature", (self.temperature,))
        super().__post_init__()
        if len(self.temperature) > 2:
            raise InputError("temperature is one number in K, or two for the lowest and the highest.")
        object.__setattr__(self, "temperature", tuple(sorted(set(self.temperature))))

    @property
    def temperatures(self) -> list[float]:
        """Those at which the dynamics run, from the highest down."""
        low, high = self.temperature[0], self.temperature[-1]
        return np.linspace(high, low, _RUNGS if low < high else 1).tolist()
