"""A folder of its own for each call, so that no call can read or overwrite another's files."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ase.io.espresso import Namelist
from ase.parallel import paropen

from mlpexplorer.calculators.identity import parameters_of
from mlpexplorer.calculators.source import is_a, is_gpaw, parts_of
from mlpexplorer.data.files import writing_to
from mlpexplorer.runs.ranks import on_first_rank

CALCULATIONS = "calculations"
# Wave functions and densities. They are large, so they move on from one call to the next.
RESTART_FILES = (
    "WAVECAR", "CHGCAR", "*.save", "*.gbw", "*.chk", "*.DM", "*.csc", "*.movecs", "*_WFK", "*.check",
    "charges.bin",
)  # fmt: skip
_VASP_INPUTS = ("WAVECAR", "CHGCAR", "vdw_kernel.bindat")  # which no setting names
_SCRIPTS = (".py", ".sh", ".pl")
_RESIDENT = ("SocketIOCalculator", "CP2K")  # one process serves all their calls, in one directory


def calculations_in(run_folder: Path | None, calculator: Any) -> Path | None:
    """Return the parent of the calls' folders: in the run folder, or else in the program's directory."""
    programs = [part for part in _writers(calculator) if hasattr(part, "command") or hasattr(part, "profile")]
    home = run_folder or next((Path(part.directory) for part in programs), None)
    return home and home.resolve() / CALCULATIONS


def _writers(calculator: Any, opaque: tuple[str, ...] = ()) -> list[Any]:
    """List the calculators that have a directory, other than the classes in `opaque`."""
    return [
        part
        for part in parts_of(calculator, opaque)
        if isinstance(getattr(part, "directory", None), str | Path) and not is_a(part, *opaque)
    ]


def new_folder(parent: Path) -> Path:
    """Make the next numbered folder. This is safe when several workers ask at once."""
    with writing_to(parent):
        parent.mkdir(parents=True, exist_ok=True)
        numbers = [int(each.name) for each in parent.iterdir() if each.name.isdecimal()]
        for number in count(max(numbers, default=0) + 1):
            with suppress(FileExistsError):
                (folder := parent / f"{number:04}").mkdir()
                break
    return folder


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def working_in(
    calculator: Any, folder: Path, previous: Path | None, shared: bool, stress: bool
) -> Iterator[None]:
    """Send the calculator's files to `folder`, and restore the user's object afterwards.

    The wave functions in `previous` become the guess. `shared` says that other calls run at the same time,
    and `stress` that this one should give a stress.
    """
    with ExitStack() as stack:
        stack.callback(on_first_rank, remove_if_empty, folder)
        if previous:
            on_first_rank(_move_restart_files, previous, folder)
        for number, part in enumerate(_writers(calculator, () if shared else _RESIDENT)):
            name = "" if part is calculator else f"{number}-{type(part).__name__}"
            home = Path(part.directory).resolve()
            on_first_rank(_copy_inputs, part, home, folder / name)
            stack.callback(on_first_rank, remove_if_empty, folder / name)
            _redirect(part, home, folder / name, stack)
            if is_a(part, "Espresso"):
                _swap(stack, part, "parameters", _pw_parameters(part, home, folder / name, shared, stress))
        for number, part in enumerate(filter(is_gpaw, parts_of(calculator))):
            log = stack.enter_context(paropen(folder / f"gpaw{number or ''}.txt", "w", encoding="utf-8"))
            _swap(stack, part.log, "fd" if "fd" in vars(part.log) else "_fd", log)
        yield


def _swap(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    """Set an attribute until the stack closes."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _move_restart_files(previous: Path, folder: Path) -> None:
    with writing_to(folder):
        for pattern in RESTART_FILES:
            for file in list(previous.rglob(pattern)):
                (target := folder / file.relative_to(previous)).parent.mkdir(parents=True, exist_ok=True)
                file.rename(target)


def _copy_inputs(part: Any, home: Path, folder: Path) -> None:
    """Copy the files that the program would have found at `home`: VASP's, and those its settings name."""
    with writing_to(folder):
        folder.mkdir(exist_ok=True)
        texts = [
            value for key, value in parameters_of(part).items() if isinstance(value, str) and key != "txt"
        ]
        named = re.findall(r"\w[\w./+-]{,200}\.\w{1,20}", " ".join(texts)) if hasattr(part, "profile") else []
        for name in [*named, *_VASP_INPUTS * is_a(part, "Vasp")]:
            if ".." not in name and (home / name).is_file() and not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(home / name, folder / name)


def _redirect(part: Any, home: Path, folder: Path, stack: ExitStack) -> None:
    if is_a(part, "PureDFTD3"):  # ASE hands it the whole path, which may be too long for its Fortran
        scratch = stack.enter_context(TemporaryDirectory())
        stack.callback(shutil.copytree, scratch, folder, dirs_exist_ok=True)
        folder = Path(scratch)
    _swap(stack, part, "directory", folder if isinstance(part.directory, Path) else str(folder))
    runner = getattr(part, "profile", part)
    if isinstance(getattr(runner, "command", None), str):
        _swap(stack, runner, "command", _with_absolute_paths(runner.command, home))


def _with_absolute_paths(command: str, home: Path) -> str:
    """Make the relative names of programs and scripts in a command absolute."""

    def absolute(word: re.Match[str]) -> str:
        file = home / word[0]
        runs = file.suffix in _SCRIPTS or ("/" in word[0] and os.access(file, os.X_OK))
        return shlex.quote(str(file)) if runs and file.is_file() else word[0]

    return re.sub(r"(?<!\S)[\w.][\w./+-]*(?!\S)", absolute, command)


def _pw_parameters(espresso: Any, home: Path, folder: Path, shared: bool, stress: bool) -> dict[str, Any]:
    """Return a copy of the parameters, which ASE rewrites, that prints forces and has no relative path."""
    namelists = Namelist(espresso.parameters.get("input_data"))
    namelists.to_nested("pw")
    settings = parameters_of(espresso)
    control = {
        "tprnfor": True,
        "pseudo_dir": str(home / settings.get("pseudo_dir", espresso.profile.pseudo_dir)),
    } | ({"tstress": True} if stress else {})
    for key in {"outdir", "wfcdir"} & set(settings) if shared else ():
        if Path(settings[key]).is_absolute() or ".." in settings[key]:
            with writing_to(scratch := home / settings[key]):
                scratch.mkdir(parents=True, exist_ok=True)  # pw.x makes only the last level
            control[key] = str(scratch / "-".join(folder.parts[-4:]))
    kept = {key: value for key, value in espresso.parameters.items() if key not in control}
    return kept | {"input_data": {**namelists, "control": {**namelists["control"], **control}}}
