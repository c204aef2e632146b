"""VASP's vasprun.xml, and the ML_AB in which it collects the DFT frames for its force field."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mlpexplorer.data.outputs.atom_types import element_number
from mlpexplorer.data.outputs.vasp import ScfLimits, electronic_state, from_kbar, real, without_potential
from mlpexplorer.data.parsing.atom_counts import check_count
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import PERIODIC, Step, UnfinishedError
from mlpexplorer.data.parsing.stresses import KBAR, tensors
from mlpexplorer.data.parsing.tables import CutShortError, ends_mid_row, numbers_in, occurrences
from mlpexplorer.errors import InputError

_FREE, _EXTRAPOLATED = b'name="e_fr_energy">', b'name="e_0_energy">'
_RULE = re.compile(rb"\n[ \t]*+[*=]{5,}+[ \t]*+(?=\n)")  # between the sections of an ML_AB


def read_vasprun(request: Request) -> Iterator[Step]:
    """Yield each <calculation>. The steps that a force field predicted stand outside those.

    No XML parser is used: it would spend its time on the eigenvalues, and stop at the end of a killed job.
    """
    text = request.data()
    runs = [*occurrences(text, b"<modeling>"), len(text)]
    for start, stop in pairwise(runs):
        yield from _run(request, text[start:stop])
    if text.rfind(b"</modeling>", runs[-2] if len(runs) > 1 else 0) < 0:
        raise UnfinishedError("the file ends before the run does")


def _run(request: Request, text: bytes) -> Iterator[Step]:
    starts = occurrences(text, b"<calculation>")
    head = text[: starts[0]] if starts else text
    # Each type's row has its count, element, mass, valence and title.
    rows = _between(head, b'<array name="atomtypes"', b"</array>").split(b"<rc>")[1:]
    types = [re.findall(rb"<c>([^<]*)", row) for row in rows]
    if not types or any(len(row) < 2 for row in types):
        raise InputError("It ends before VASP lists its atoms, or is no vasprun.xml.")
    counts = [int(row[0]) for row in types]
    check_count(request, sum(counts), len(text))
    numbers = np.repeat([_element(row) for row in types], counts)
    # The first NELM among the parameters is that of the SCF. A later one belongs to the response functions.
    settings = head[max(head.find(b"<parameters>"), 0) :]
    nelm, ediff, electrons, pressure = (
        _setting(settings, n) for n in (b"NELM", b"EDIFF", b"NELECT", b"PSTRESS")
    )
    limits = ScfLimits(nelm, ediff, real(_between(head, b'name="version"', b".").partition(b">")[2]))
    valences = [real(row[3]) for row in types if len(row) > 3]
    state = electronic_state(counts, valences, electrons, _setting(settings, b"NUPDOWN", -1))
    frozen = None
    if not request.for_training and (flags := _between(head, b'name="selective"', b"</varray>")):
        frozen = np.reshape(re.findall(rb"(?<=[\s>])[TF](?=[\s<])", flags), (len(numbers), 3)) == b"F"
    done = 0
    for start, stop in pairwise([*starts, len(text)]):
        end = text.find(b"</calculation>", start, stop)
        block = text[start : stop if end < 0 else end]
        scf, _, rest = block.partition(b"<structure")  # a response calculation goes on after the results
        if not (total := _between(rest, b"<energy>", b"</energy>")):
            continue
        step = _structure(rest, numbers)
        step.frozen, (step.charge, step.multiplicity) = frozen, state
        history = [_value(scf, at, _FREE) for at in occurrences(scf, _FREE)]
        step.failure = limits.failure(len(history), list(np.diff(history[-2:])))
        volume = abs(np.linalg.det(np.asarray(step.cell)))
        # Here, unlike in the OUTCAR, the energy includes PV. Before VASP 6, its e_0_energy is wrong.
        free = _value(total, total.find(_FREE), _FREE) - pressure * KBAR * volume
        smearing = _value(scf, scf.rfind(_EXTRAPOLATED), _EXTRAPOLATED) - history[-1] if history else 0
        step.energies = {"energy": free + np.nan_to_num(smearing), "free_energy": free}
        if forces := _vectors(rest, b"forces"):
            step.forces = numbers_in(forces, step.positions.size, "forces").reshape(-1, 3)
        if stress := _vectors(rest, b"stress"):
            step.stress = -KBAR * tensors(numbers_in(stress, 9, "stress"), 1)[0]
        done += 1
        yield step
    if not done and not request.for_training and (first := re.search(rb'name="(?:initial|final)pos"', text)):
        (step := _structure(text[first.end() :], numbers)).frozen = frozen
        yield step


def _element(row: list[bytes]) -> int:
    """Some versions cut the symbol short, as Xe to "X" and Zr to "r", so the title of the potential leads."""
    title = row[4].split() if len(row) > 4 else []
    return element_number(without_potential((title[1] if len(title) > 1 else row[1]).decode().strip()))


def _structure(text: bytes, numbers: np.ndarray) -> Step:
    cell = numbers_in(_vectors(text, b"basis"), 9, "cell").reshape(3, 3)
    scaled = numbers_in(_vectors(text, b"positions"), 3 * len(numbers), "positions").reshape(-1, 3)
    return Step(numbers, scaled @ cell, cell, PERIODIC)


def _between(text: bytes, opening: bytes, closing: bytes) -> bytes:
    start = text.find(opening)
    end = text.find(closing, start + len(opening)) if start >= 0 else -1
    return text[start + len(opening) : end] if end >= 0 else b""


def _vectors(text: bytes, name: bytes) -> bytes:
    rows = _between(text, b'<varray name="%s"' % name, b"</varray>").partition(b">")[2]
    return rows.replace(b"<v>", b" ").replace(b"</v>", b" ")


def _value(text: bytes, at: int, name: bytes) -> float:
    return real(text[at + len(name) : text.find(b"<", at)]) if at >= 0 else np.nan


def _setting(text: bytes, name: bytes, default: float = 0) -> float:
    found = _between(text, b'name="%s">' % name, b"<")
    return real(found) if found else default


def read_ml_ab(request: Request) -> Iterator[Step]:
    head, *blocks = request.data().split(b"Configuration num.")
    stressed = False
    for at, block in enumerate(blocks):
        try:
            step = _configuration(request, block)
            if at + 1 == len(blocks) and stressed and (step.stress is None or ends_mid_row(block)):
                raise InputError("It has no whole stress.")
        except InputError as error:
            if at + 1 == len(blocks):
                raise CutShortError(f"i{str(error)[1:].rstrip('.')}") from None
            raise InputError(f"In frame {at} (counting from 0): {error}") from None
        stressed = step.stress is not None
        yield step
    if (stated := re.search(rb"number of configurations\s+-+\s+(\d{1,12})", head)) and int(stated[1]) > len(
        blocks
    ):
        raise CutShortError(f"it has {len(blocks):,} of its {int(stated[1]):,} configurations")


def _configuration(request: Request, block: bytes) -> Step:
    sections = {}
    for section in _RULE.split(block)[1:]:
        title, _, body = section.lstrip().partition(b"\n")
        sections[title.partition(b"(")[0].strip()] = body.partition(b"\n")[2]  # after the dashes
    words = sections.get(b"Atom types and atom numbers", b"").split()
    if not words or len(words) % 2 or not all(count.isdigit() and len(count) < 12 for count in words[1::2]):
        raise InputError("It has no list of atom types and their numbers.")
    counts = [int(count) for count in words[1::2]]
    check_count(request, size := sum(counts), len(block))
    numbers = np.repeat([element_number(without_potential(word.decode())) for word in words[::2]], counts)

    def values(count: int, *titles: bytes) -> np.ndarray:
        body = next((sections[title] for title in titles if title in sections), b"")
        return numbers_in(body, count, titles[0].decode().lower())

    positions = values(3 * size, b"Atomic positions", b"Wycoff positions").reshape(size, 3)
    step = Step(numbers, positions, values(9, b"Primitive lattice vectors").reshape(3, 3), PERIODIC)
    step.energies = {"energy": float(values(1, b"Total energy")[0])}
    step.forces = values(3 * size, b"Forces").reshape(size, 3)
    stress = [
        word for word in sections.get(b"Stress", b"").split() if not word.isalpha() and word.strip(b"-")
    ]
    step.stress = from_kbar([real(word) for word in stress[:6]])  # in a joined file, a header follows
    return step
