"""The option --scheduler. Dask is an extra, so it is imported only here and only when asked for."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

from mlpexplorer.errors import InputError


def executor_at(address: str | None) -> AbstractContextManager[Any]:
    """Gives None for no address."""
    if not address:
        return nullcontext()
    if not find_spec("distributed"):
        raise InputError('--scheduler needs Dask. Install it with: pip install "dask[distributed]"')
    from mlpexplorer.benchmark.cluster import connect

    return connect(address)
