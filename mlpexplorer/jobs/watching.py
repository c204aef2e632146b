"""Following a run folder that another process writes."""

from functools import lru_cache
from pathlib import Path

from mlpexplorer.data.parsing.journal_lines import LEARNING
from mlpexplorer.errors import InputError
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.runs.journal import NAME, find_runs, read_header, read_journal
from mlpexplorer.search.result import Search

Stamp = tuple[int, int] | None


def stamp(folder: Path) -> Stamp:
    """The size and time of a run's journal, which change with every record. None if it has no journal."""
    try:
        status = (folder / NAME).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _is_of_kind(folder: Path, kind: str) -> bool:
    """Only the start of the header is read, so that listing many runs is quick."""
    try:
        with (folder / NAME).open("rb") as file:
            return f'"kind": "{kind}"'.encode() in file.read(200)
    except OSError:
        return False


def is_study(folder: Path) -> bool:
    return _is_of_kind(folder, "curves")


def is_learning(folder: Path) -> bool:
    return _is_of_kind(folder, LEARNING)


def runs_in(folder: Path | None, studies: bool = False, learning: bool = False) -> list[Path]:
    """The searches, or else the runs of that kind, in a served folder. No link out of it is followed."""
    if folder is None:
        return []
    return [
        run
        for run in find_runs(folder)
        if (is_study(run), is_learning(run)) == (studies, learning)
        and (run / NAME).resolve().is_relative_to(folder.resolve())
    ]


def current_learning(folder: Path) -> LearningRun | None:
    """The run of active learning as it stands now, or None before its journal has a whole line."""
    return _load_learning(folder, now) if (now := stamp(folder)) else None


@lru_cache(maxsize=4)
def _load_learning(folder: Path, _: Stamp) -> LearningRun | None:
    return LearningRun.load(folder) if read_header(folder) else None


def current_search(folder: Path) -> Search | None:
    """The search as it stands now, or None while it has no iteration yet."""
    return _load(folder, now) if (now := stamp(folder)) else None


@lru_cache(maxsize=8)  # pages that show the same run share it
def _load(folder: Path, _: Stamp) -> Search | None:
    if is_study(folder):
        raise InputError(f"{folder} holds a study of learning curves, not a search.")
    if is_learning(folder):
        raise InputError(f"{folder} holds a run of active learning, not a search. mx.ActiveLearner shows it.")
    try:
        search = Search.load(folder)
    except InputError:
        if any(record.get("record") == "start" for record in read_journal(folder)):
            return Search.load(folder)  # it is damaged, unless it has started this very moment
        return None
    return search if search.iterations or search.status != "unfinished" else None


class SearchFolder:
    """The folder of a search that a page follows."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():  # an empty one will do: a run writes its journal after its first call
            raise InputError(f"There is no run folder {path}.")
        self.path = path
        self._absolute = path.absolute()
        self._seen: Stamp = None

    def news(self) -> Search | None:
        """The search, if it has changed since the last look."""
        if (now := stamp(self._absolute)) == self._seen:
            return None
        self._seen = now
        return current_search(self._absolute)
