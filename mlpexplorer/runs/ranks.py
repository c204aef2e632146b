"""Under MPI, as with GPAW, every rank runs the user's script. The first one decides and writes."""

from collections.abc import Callable
from typing import Any

from ase import parallel


def is_first_rank() -> bool:
    return bool(parallel.world.rank == 0)


def log_once(log: Callable[[str], object] | None, line: str) -> None:
    if log and is_first_rank():
        log(line)


def on_first_rank[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Every rank must come here, and gets the first one's result or exception."""
    return parallel.parallel_function(lambda: function(*arguments))()


def agreed[Result](value: Result) -> Result:
    """The first rank's value. Rounding may differ between nodes, and their geometries must not."""
    return on_first_rank(lambda: value)
