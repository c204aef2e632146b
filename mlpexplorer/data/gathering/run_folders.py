"""The true calls of a search, from the journal in its run folder."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.checks.jumps import jumps_among
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.journal_lines import LEARNING, SEARCHES, read_lines
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.errors import InputError

RUN = "run folder"  # as a format
LEARNT = "data.xyz"  # the frames that active learning trains on, in its folder


@dataclass(frozen=True, eq=False)
class _Call:
    positions: np.ndarray
    energy: float
    forces: np.ndarray


def kind_of(folder: Path) -> str | None:
    """Return the kind of run whose journal is in this folder."""
    with closing(read_lines(folder)) as lines:
        return next((line.record.get("kind") for line in lines), None)


def read_run(folder: Path, options: ReadOptions) -> Contents:
    """Read what `Search.evaluated` gives. The folder's trajectories also hold predictions."""
    if kind_of(folder) == LEARNING:
        raise InputError(f"Its active learning has not written {LEARNT} yet.")
    if kind_of(folder) not in SEARCHES:
        raise InputError("It is the folder of a study or an analysis, and not of a search. Name the data.")
    lines = read_lines(folder)
    header, calls, ends = next(lines).record, dict[int, _Call](), []
    template = header["initial"]
    for record, *_ in lines:
        if record["record"] == "start":
            ends = record["ends"]
        elif record["record"] == "call":  # a corrected result takes the place of the one it replaces
            call = _Call(record["positions"], record["energy"], record["forces"])
            calls[record.get("replaces", len(calls))] = call
            limits.check_atoms(len(calls) * len(template))
    if not calls:
        raise InputError("Its search has no finished call yet.")
    others = [call for step, call in calls.items() if step not in ends]
    jumps = jumps_among([*(calls[end] for end in ends), *others], len(ends))

    positions = np.array([call.positions for call in calls.values()], float)
    geometry = Dataset.from_structures([template] * len(calls))
    geometry = replace(geometry, positions=positions.reshape(geometry.positions.shape))
    contents = Contents(geometry, format=RUN, stated={"energy": "eV", "length": "Angstrom"})
    contents.description = f"true calls of {header['calculator']['class']}"
    if options.kind("energy"):
        contents.energies["energy"] = np.array([call.energy for call in calls.values()], float)
    if options.kind("forces"):
        contents.forces["forces"] = np.concatenate([call.forces for call in calls.values()])
    for step, call in calls.items():
        if call in jumps:
            contents.unconverged[step] = f"an energy jumps by {jumps[call]:+.2f} eV against its neighbours"
    return contents
