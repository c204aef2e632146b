"""VASP's OUTCAR. Only the few blocks that are needed are looked at, by searching back from each energy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mlpexplorer.data.outputs.atom_types import element_number
from mlpexplorer.data.outputs.vasp import ScfLimits, electronic_state, from_kbar, real
from mlpexplorer.data.parsing.atom_counts import check_count
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import PERIODIC, Step, UnfinishedError
from mlpexplorer.data.parsing.tables import lines_after, numbers_in, occurrences
from mlpexplorer.errors import InputError

_COUNTS = b"ions per type ="  # once in each run
_END = b"FREE ENERGIE OF THE ION-ELECTRON SYSTEM"  # of each ionic step
_CELL = b"direct lattice vectors"
_ITERATION = b"- Iteration "
_ENERGIES = re.compile(rb"[^=]*TOTEN *= *(\S+) eV(?:[^>]{0,300}>0\) *= *(\S+)\s)?")
_PARAMETERS = 8000  # bytes after the counts, in which VASP lists NELM and NELECT


@dataclass
class _Run:
    """The header of one run. Joined files hold several."""

    numbers: np.ndarray
    limits: ScfLimits
    state: tuple[float | None, float | None]


def read_outcar(request: Request) -> Iterator[Step]:
    """Yield the steps that DFT calculated, and not those that a machine-learned force field predicted."""
    text = request.data()
    headers = occurrences(text, _COUNTS)
    if not headers:
        raise InputError("It ends before VASP lists its atoms, or is no OUTCAR.")
    starts = [0, *(max(text.find(b" POTCAR:", *pair), pair[0]) for pair in pairwise(headers)), len(text)]
    done = bare = predicted = 0
    unfinished = False
    for header, (start, stop) in zip(headers, pairwise(starts), strict=True):
        if unfinished:
            request.notes.append(f"The run that ends before frame {done} did not finish its last step.")
        run = _header(request, text, start, header)
        begin = cell = header
        for end in occurrences(text, _END, header, stop):
            cell = max(cell, text.rfind(_CELL, begin, end))
            table = text.rfind(b"TOTAL-FORCE", begin, end)
            if text.endswith(b"ML ", 0, end):
                predicted += 1
            elif table < 0:  # with NWRITE=0, only the last step has its positions
                bare += 1
            elif energies := _ENERGIES.match(text, end, stop):
                step = _step(text, run, cell, table, slice(begin, end), energies)
                step.failure = _failure(text, run.limits, text.rfind(_ITERATION, header, end), end)
                if not request.for_training:
                    step.magmoms = _moments(text, begin, table, len(run.numbers))
                done += 1
                yield step
            else:
                break
            begin = end
        # A response calculation goes on iterating after its energy, and so only the timings show the end.
        unfinished = text.rfind(b"General timing", begin, stop) < 0 < text.find(_ITERATION, begin, stop)
    if bare and done:
        request.notes.append(f"Steps for which VASP printed no positions and forces are left out: {bare:,}.")
    if predicted and not done:
        raise InputError("All its steps were predicted by VASP's force field, and none calculated by DFT.")
    if unfinished:
        raise UnfinishedError("VASP began this step and did not finish it")
    if not done:
        raise InputError("It has no ionic step with positions, forces and an energy.")


def scf_failures(text: bytes) -> dict[int, str]:
    """Return why the SCF failed, by ionic step of one run. That shows even if the atoms cannot be read."""
    limits = _limits(text, 0, max(text.find(_COUNTS), 0))
    reasons = (_failure(text, limits, text.rfind(_ITERATION, 0, end), end) for end in occurrences(text, _END))
    return {step: reason for step, reason in enumerate(reasons) if reason}


def _limits(text: bytes, start: int, header: int) -> ScfLimits:
    parameters = text[header : header + _PARAMETERS]
    version = text.rfind(b" vasp.", 0, header) if start else text.find(b" vasp.", 0, header + _PARAMETERS)
    return ScfLimits(
        _setting(parameters, rb"NELM += *(\d+)") or _setting(text[start:header], rb"NELM *= *(\d+)"),
        _setting(parameters, rb"EDIFF += *(\S+)"),
        _setting(text[version : version + 10], rb"vasp\.(\d+)"),
    )


def _header(request: Request, text: bytes, start: int, header: int) -> _Run:
    parameters = text[header : header + _PARAMETERS]
    listed = parameters[len(_COUNTS) :].partition(b"\n")[0].rstrip()
    counts = [int(word) for word in listed.split()]
    total = re.compile(rb"NIONS = *(\d+)").search(text, max(header - 2000, start), header)
    if total and sum(counts) != int(total[1]):  # counts of 1,000 and more fill their four columns
        counts = [int(n) for n in re.findall(rb"[ \d]{3}\d", listed[len(listed) % 4 :])]
    # The potentials are listed, and then each again above its own details. The POTCAR may hold spare ones.
    titles = [lines_after(text, at, 0, 1) for at in occurrences(text, b" POTCAR:", start, header)]
    if not 0 < len(counts) <= len(titles) or (total and sum(counts) != int(total[1])):
        raise InputError("Its counts of atoms do not fit its potentials. Read the vasprun.xml instead.")
    check_count(request, sum(counts), len(text))
    elements = [_element(title) for title in titles[: len(counts)]]
    listed = lines_after(parameters, parameters.find(b"  ZVAL   ="), 0, 1)
    valences = [float(valence) for valence in re.findall(rb"\d+\.\d\d", listed)]
    electrons = _setting(parameters, rb"NELECT += *(\S+)")
    state = electronic_state(counts, valences, electrons, _setting(parameters, rb"NUPDOWN *= *(\S+)", -1))
    return _Run(np.repeat(elements, counts), _limits(text, start, header), state)


def _setting(text: bytes, pattern: bytes, default: float = 0) -> float:
    return real(found[1]) if (found := re.search(pattern, text)) else default


def _element(title: bytes) -> int:
    """Find the element in a title such as "PAW_PBE Cu_pv 06Sep2000", or "PAW H.75"."""
    found = re.search(rb"\s([A-Z][a-z]?)(?![A-Za-z])", title)
    return element_number((found[1] if found else title).decode(errors="replace").strip())


def _step(text: bytes, run: _Run, cell: int, table: int, span: slice, energies: re.Match[bytes]) -> Step:
    size = len(run.numbers)
    if not text.startswith(_CELL, cell):
        raise InputError("It prints no lattice vectors before its forces.")
    rows = numbers_in(lines_after(text, table, 2, size), 6 * size, "table of forces").reshape(size, 6)
    # A component of 100 Å, or of -10 Å, touches the one before it.
    vectors = re.sub(rb"(\.\d{9})(?=-|\d+\.)", rb"\1 ", lines_after(text, cell, 1, 3)).splitlines()
    vectors = [b" ".join(line.split()[:3]) for line in vectors]
    step = Step(run.numbers, rows[:, :3], numbers_in(b" ".join(vectors), 9, "cell").reshape(3, 3), PERIODIC)
    step.forces, (step.charge, step.multiplicity) = rows[:, 3:], run.state
    # After a dispersion correction, more columns may follow each energy.
    step.energies = {"energy": real(energies[2] or energies[1]), "free_energy": real(energies[1])}
    if (at := text.rfind(b"  in kB ", span.start, table)) >= 0:
        line = re.sub(rb"(\.\d{5})(?=-|\d+\.)", rb"\1 ", lines_after(text, at + 7, 0, 1))
        step.stress = from_kbar([real(word) for word in line.split()])
    return step


def _failure(text: bytes, limits: ScfLimits, last: int, end: int) -> str:
    """Judge the SCF by its last iteration, which starts at `last`."""
    if last < 0 or not (found := re.compile(rb"[^(\n]*\( *(\d+)\)").match(text, last)):
        return ""
    iterations = int(found[1])
    if (at := text.find(b"aborting loop", last, end)) >= 0 and b"not reached" in lines_after(text, at, 0, 1):
        return limits.reason(iterations)
    changes = []
    if (at := text.find(b"total energy-change", last, end)) >= 0:  # and that of the band energy
        changes = re.findall(rb"[^\s()]+", lines_after(text, at, 0, 1).partition(b":")[2])
    return limits.failure(iterations, [real(change) for change in changes])


def _moments(text: bytes, begin: int, end: int, size: int) -> np.ndarray | None:
    """Read the local moments that LORBIT prints: one for each atom, or three if they are not collinear."""
    columns = []
    for axis in b"xyz":
        if (at := text.rfind(b"magnetization (%c)" % axis, begin, end)) >= 0:
            columns.append([real(row.split()[-1]) for row in lines_after(text, at, 4, size).splitlines()])
    return None if not columns else np.transpose(columns) if len(columns) == 3 else np.array(columns[0])
