"""One user's jobs and files. They outlive the page that started them."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from mlpexplorer.data.files import replacing, writing_to
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Job, Pool

MOST_STORED = 10 * 10**9  # bytes, over all users
# Ended jobs are remembered for so many users and seconds. Each keeps its result on disk until then.
_MOST_KEPT, _KEPT_FOR = 200, 24 * 3600
_MEMORY = "forms.json"
_FOLDER_NAME = r"\w[\w .,+()=-]{0,59}"

_open: WeakValueDictionary[Path, "Workspace"] = WeakValueDictionary()
_kept: dict["Workspace", float] = {}


def work_folder() -> Path:
    return Path(os.environ.get("MLPEXPLORER_WORK") or "runs/lab").absolute()


class Workspace:
    """A user's folder, and their latest job of each kind. The folder is made when it is first needed."""

    def __init__(self, name: str = "notebook") -> None:
        self.folder = work_folder() / name
        self.jobs: dict[str, Job] = {}
        self.revision = 0  # rises when a folder is renamed or deleted
        self._memory: dict[str, Any] = {}
        self._memory_file: Path | None = None  # a notebook's pages open as their arguments say

    @classmethod
    def of(cls, secret: str) -> "Workspace":
        """The workspace of whoever knows this secret. The folder's name does not give the secret away."""
        fresh = cls(hashlib.sha256(secret.encode()).hexdigest()[:16])
        fresh._memory_file = fresh.folder / _MEMORY
        with suppress(OSError, ValueError, TypeError):  # a first visit, or a damaged file
            fresh._memory = dict(json.loads(fresh._memory_file.read_bytes()))
        return _open.setdefault(fresh.folder, fresh)

    def recall(self, name: str, default: Any = None) -> Any:
        """What `remember` was last given under this name."""
        return self._memory.get(name, default)

    def remember(self, name: str, value: Any) -> None:
        """Keeps a value that JSON can hold. A browser's workspace keeps it over a restart of the server."""
        value = json.loads(json.dumps(value))
        if self._memory.get(name) == value:
            return
        self._memory[name] = value
        if self._memory_file:
            with suppress(OSError, InputError):  # one can look at runs without a folder to write to
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with replacing(self._memory_file) as draft:
                    draft.write_text(json.dumps(self._memory), encoding="utf-8")

    @property
    def busy(self) -> bool:
        return any(job.active for job in self.jobs.values())

    def running(self, kind: str) -> bool:
        return kind in self.jobs and self.jobs[kind].active

    def start(self, kind: str, pool: Pool, task: Callable[..., Any], *arguments: Any, about: Any) -> Job:
        """Start a job. If one of this kind is running, a brief job replaces it, and a long one is refused."""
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
        """Make a new, empty folder, if the quota has room for `size` more bytes."""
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
        """The folders of a section, newest first."""
        return sorted(self.folder.glob(f"{section}/*/"), key=lambda path: -path.stat().st_mtime)

    def owns(self, folder: Path) -> bool:
        """Whether it is one that `new_folder` has made."""
        return folder.is_dir() and folder.resolve().parent.parent == self.folder.resolve()

    def is_in_use(self, folder: Path) -> bool:
        return any(self.jobs[kind].active for kind in self._jobs_in(folder))

    def rename(self, folder: Path, name: str) -> Path:
        """Renames one of the user's own folders, and returns its new path."""
        if not re.fullmatch(_FOLDER_NAME, name := name.strip()):
            raise InputError("A name has up to 60 letters, digits, spaces and simple marks, such as - and +.")
        if name == folder.name:
            return folder
        if (target := folder.with_name(name)).exists():
            raise InputError(f"The name {name} is taken.")
        with self._changing(folder):
            return folder.rename(target)

    def delete(self, folder: Path) -> None:
        with self._changing(folder):
            shutil.rmtree(folder)

    def _jobs_in(self, folder: Path) -> list[str]:
        folder = folder.absolute()
        return [kind for kind, job in self.jobs.items() if any(p.is_relative_to(folder) for p in job.paths)]

    @contextmanager
    def _changing(self, folder: Path) -> Iterator[None]:
        """Refuses a folder that must stay as it is, and afterwards forgets the jobs that wrote there."""
        if not self.owns(folder):
            raise InputError(f"{folder.name} is not among your own folders.")
        if self.is_in_use(folder):
            raise InputError(f"A job is working in {folder.name}. Wait for it, or stop it.")
        with writing_to(folder):
            yield
        self.revision += 1
        for kind in self._jobs_in(folder):
            del self.jobs[kind]

    def plain(self, message: object) -> str:
        """The message without the server's paths. An uploaded file is called what its owner calls it."""
        own = rf"{re.escape(str(self.folder))}/(uploads/[\w-]+/?|\w+/)"
        other = r"(?<![^\s'\"(])/(?:[^\s/]+/)+(?=[^\s/])"
        return re.sub(f"{own}|{other}", "", str(message)).lstrip(": ")

    @staticmethod
    def shown(path: Path) -> str:
        """The path as one would type it where the server or the notebook runs."""
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a running job's draft
                total += Path(parent, name).lstat().st_size
    return total
