"""ML-NEB: a climbing-image band on a learned surface, checked by the true calculator."""

import os
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real

from mlpexplorer.data.structures import Structure, read_frames, read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import open_journal
from mlpexplorer.search.calculators import CalculatorSource, reconcile_tblite, resolve_calculator
from mlpexplorer.search.end_points import prepare_route
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.identity import check_folder, header_for
from mlpexplorer.search.loop import Loop
from mlpexplorer.search.path import IMAGES
from mlpexplorer.search.result import SADDLE_FILE, Search
from mlpexplorer.search.start import start_record
from mlpexplorer.search.true_calculator import TrueCalculator

MAX_IMAGES = 201


def ml_neb(
    initial: Structure,
    final: Structure,
    calculator: CalculatorSource,
    *,
    fmax: float = 0.05,
    folder: str | os.PathLike[str] | None = None,
    max_calls: int = 100,
    images: int = IMAGES,
    path: Sequence[Structure] | str | os.PathLike[str] | None = None,
    relax_ends: bool = False,
    log: Callable[[str], None] | None = None,
) -> Search:
    """Find the saddle between two minima in as few true calls as possible.

    Args:
        initial, final: ase.Atoms or files. They are not changed.
        calculator: an ASE calculator, or a function of no arguments that makes one.
        fmax: the largest true force on an atom at the saddle, in eV/Å.
        folder: keeps every call on disk. Calling again with the same folder resumes.
        max_calls: true calls between the end points, those of earlier runs in `folder` included.
        images: the size of the returned band, end points included.
        path: structures, or a file of them, that the first path passes through.
        relax_ends: minimise both end points first.
        log: gets a line of text for each call and each note, as `print` would.
    """
    _check_options(fmax, max_calls, images)
    if isinstance(path, str | os.PathLike):
        path = read_frames(path)
    via = None if path is None else [read_structure(each) for each in path]
    route = prepare_route(read_structure(initial), read_structure(final), via)
    calculator, atoms = resolve_calculator(calculator), route.waypoints[0]
    reconcile_tblite(calculator, atoms)
    header, freedom = header_for(route.waypoints, calculator, relax_ends), Freedom(atoms, route.molecule)
    say = log or (lambda line: None)

    with open_journal(folder, header) as journal:
        check_folder(journal, header)
        true = TrueCalculator(calculator, atoms, journal)
        if true.calls:
            say(f"Resuming from {len(true.calls)} finished single points in {folder}.")
        start = next((record for record in journal.records if record["record"] == "start"), None)
        if start is None:
            start = start_record(true, route, freedom, fmax, relax_ends, say)
            journal.append(start)
        for note in start["notes"]:
            say(f"Note: {note}")
        for warning in start["warnings"]:
            if log:
                log(f"Warning: {warning}")
            else:
                warnings.warn(warning, stacklevel=2)

        search = Search(journal.header, journal.records, journal.folder)
        spent = search.status == "out-of-calls" and search.calls >= max_calls
        if not ((search.converged or spent) and search.fmax == fmax and len(search.images) == images):
            if journal.folder:  # it met an earlier fmax, and the journal still has it
                (journal.folder / SADDLE_FILE).unlink(missing_ok=True)
            journal.append(Loop(true, atoms, freedom, fmax).run(max_calls, images, say))
            search = Search(journal.header, journal.records, journal.folder)
        if journal.folder:
            search.write(journal.folder)
    return search


def _check_options(fmax: float, max_calls: int, images: int) -> None:
    if not isinstance(fmax, Real) or not 0 < fmax < float("inf"):
        raise InputError(f"fmax must be a positive force in eV/Å, not {fmax!r}.")
    if not isinstance(max_calls, Integral) or max_calls < 1:
        raise InputError(f"max_calls must be a whole number of at least 1, not {max_calls!r}.")
    if not isinstance(images, Integral) or not 3 <= images <= MAX_IMAGES:
        raise InputError(
            f"images counts both end points, and must be from 3 to {MAX_IMAGES}, not {images!r}."
        )
