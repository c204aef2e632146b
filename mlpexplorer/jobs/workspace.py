"""One user's jobs and files. They outlive the page that started them."""

import hashlib
import os
import re
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Job, Pool

MOST_STORED = 10 * 10**9  # bytes, over all users
_MOST_KEPT, _KEPT_FOR = 200, 24 * 3600  # users whose ended jobs are remembered, and seconds

_open: WeakValueDictionary[Path, "Workspace"] = WeakValueDictionary()
_kept: dict["Workspace", float] = {}


def work_folder() -> Path:
    return Path(os.environ.get("MLPEXPLORER_WORK") or "runs/lab").absolute()


class Workspace:
    """It has one job of each kind at a time. Its folder is made when there is something to keep."""

    def __init__(self, name: str = "notebook") -> None:
        self.folder = work_folder() / name
        self.jobs: dict[str, Job] = {}

    @classmethod
    def of(cls, secret: str) -> "Workspace":
        """The same for all who know the secret, which the folder's name does not give away."""
        fresh = cls(hashlib.sha256(secret.encode()).hexdigest()[:16])
        return _open.setdefault(fresh.folder, fresh)

    @property
    def busy(self) -> bool:
        return any(job.active for job in self.jobs.values())

    def running(self, kind: str) -> bool:
        return kind in self.jobs and self.jobs[kind].active

    def start(self, kind: str, pool: Pool, task: Callable[..., Any], *arguments: Any, about: Any) -> Job:
        """A brief job takes the place of the one before it. A long one does not."""
        if self.running(kind):
            if not pool.seconds:
                raise InputError("That is running already. Wait for it, or stop it.")
            self.jobs[kind].stop()
        self.jobs[kind] = Job(pool, task, *arguments, about=about)
        _kept.pop(self, None)
        _kept[self] = now = time.monotonic()
        for age, (other, used) in enumerate(reversed(list(_kept.items()))):
            if (age >= _MOST_KEPT or now - used > _KEPT_FOR) and not other.busy:
                del _kept[other]
        return self.jobs[kind]

    def stop(self, kind: str) -> None:
        if kind in self.jobs:
            self.jobs[kind].stop()

    def new_folder(self, section: str, title: str, size: int = 0) -> Path:
        """An empty one that nothing else has, with room for `size` bytes."""
        stem = re.sub(r"[^A-Za-z0-9]+", "-", title)[:60].strip("-") or "run"
        try:
            if _bytes_in(self.folder.parent) + size > MOST_STORED:
                raise InputError(
                    f"The work folder would pass its limit of {MOST_STORED / 1e9:g} GB. Clear old files out "
                    f"of {self.shown(self.folder.parent)}."
                )
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folders = (self.folder / section / f"{stem}-{number}" for number in count(1))
            folder = next(each for each in folders if not each.exists())
            folder.mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.shown(self.folder.parent)}: {error.strerror}. "
                "Set MLPEXPLORER_WORK to another folder."
            ) from error
        return folder

    def folders(self, section: str) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob(f"{section}/*/"), key=lambda path: -path.stat().st_mtime)

    def plain(self, message: object) -> str:
        """With each uploaded file called by its own name."""
        return re.sub(rf"{re.escape(str(self.folder))}/uploads/[\w-]+/?", "", str(message)).lstrip(": ")

    @staticmethod
    def shown(path: Path) -> str:
        """As one would type it where the server or the notebook runs."""
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += Path(parent, name).lstat().st_size
            except FileNotFoundError:  # a running job's draft
                continue
    return total
