"""Which calculator or pretrained potential suits some data, as it is or as a baseline to learn on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.named import CALCULATORS
from mlpexplorer.data.boxes import unbox
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.bonds import NONMETALS
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.potentials.baseline.evaluation import FixedModel

_XTB = "xtb"
FEW_FRAMES = 1000  # up to which xTB is advised; on more, calling it in every step buys less
_MOST_ATOMS = 100  # in a molecule for xTB, whose time grows with the cube of its size
_SAME = 5e-3  # eV or eV/Å, within which a label is xTB's own


class FixedChoice(NamedTuple):
    """A calculator to learn on top of if `corrected`, and otherwise to use with no fit."""

    name: str
    corrected: bool
    advice: str
    reason: str


def fixed_choices(data: Dataset, forces: bool) -> Iterator[FixedChoice]:
    """xTB for molecules, and one pretrained potential that knows the elements, an installed one if any is."""
    molecules = not unbox(data).pbc.any()
    symbols = list(Atoms(np.unique(data.numbers)).symbols)
    if molecules and not CALCULATORS[_XTB].lacks(symbols) and 1 < data.sizes.max() <= _MOST_ATOMS:
        yield FixedChoice(_XTB, True, *_on_xtb(data, forces))
    suited = [
        name
        for name, entry in CALCULATORS.items()
        if entry.weights and entry.elements and not entry.lacks(symbols)
        if entry.systems == ("molecular" if molecules else "periodic")
        if "charge" in entry.honours or data.charges is None or not np.nan_to_num(data.charges).any()
    ]
    if suited:
        name = max(suited, key=lambda name: CALCULATORS[name].installed)
        title, missing = CALCULATORS[name].title, _missing(name)
        as_it_is = f"{title} needs no labels, but has its own level of theory; test it as a reference"
        yield FixedChoice(name, False, "possible", as_it_is + missing)
        corrected = f"learns the difference from {title}, and held-out frames decide how much of it to keep"
        yield FixedChoice(name, True, "possible", corrected + missing)


def _missing(name: str) -> str:
    return "" if CALCULATORS[name].installed else f"; needs pip install {CALCULATORS[name].requirement}"


def _on_xtb(data: Dataset, forces: bool) -> tuple[str, str]:
    """The advice and its reason. One call shows whether xTB runs, and whether the labels are its own."""
    gain = "GFN2-xTB as a baseline at least halved auto's force error on 50 frames of seven organic molecules"
    if missing := _missing(_XTB):
        return "possible", gain + missing
    frame = data[[int(data.sizes.argmax())]]
    try:
        found = FixedModel(_XTB).predict(frame)
    except (InputError, CalculatorError) as error:
        return "no", f"xTB cannot be the baseline. {error}"
    # Forces tell even where the energies have been shifted, unless the frame is a minimum.
    tells = frame.flat_forces is not None and np.abs(frame.flat_forces).max() > 10 * _SAME
    true, own = (frame.flat_forces, found.flat_forces) if tells else (frame.energies, found.energies)
    if np.abs(own - true).max() < _SAME:
        return "no", "The labels are GFN2-xTB's own, so on top of it there is nothing to learn."
    as_measured = forces and len(data) <= FEW_FRAMES and np.isin(data.numbers, NONMETALS).all()
    return "try" if as_measured else "possible", gain
