"""The device that a method runs on, and the memory that it has left."""

from contextlib import suppress
from pathlib import Path

import psutil

from mlpexplorer.errors import InputError

_CONTAINER = Path("/sys/fs/cgroup")


def check_device(device: str) -> None:
    import torch  # seconds to import, and browsing a study needs none of it

    try:
        torch.ones(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # varies with the back end
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise InputError(f"The device {device!r} cannot be used ({reason}). Use device='cpu'.") from error


def available_memory(device: str) -> int:
    """The bytes that a new job can take."""
    import torch

    if torch.device(device).type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free = psutil.virtual_memory().available
    # psutil sees the host, but a container such as Binder's is killed at its own limit.
    with suppress(OSError, ValueError):  # no container, or the limit is "max"
        limit = int((_CONTAINER / "memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return max(free, 0)
