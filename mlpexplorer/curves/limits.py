"""What each fit of a study may use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The cores of one fit, and its budgets of time and memory. None means no budget."""

    threads: int = 1
    max_seconds: float | None = None  # for each of the training, the prediction and any dynamics
    max_memory: float | None = None  # GB
