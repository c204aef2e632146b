"""Which guide a search takes: the user's, or with "auto" one that is far cheaper than the calculator."""

from dataclasses import dataclass

from ase import Atoms

from mlpexplorer.calculators.electrons import ElectronicState, settle_state
from mlpexplorer.calculators.named import CALCULATORS, canonical, check_elements, guides_for, named_calculator
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import CalculatorSource, display_name, extrapolating, resolve_calculator
from mlpexplorer.calculators.true_calculator import Failure, SinglePoint
from mlpexplorer.errors import InputError
from mlpexplorer.runs.ranks import agreed
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.guide import Guide

# A search calls its guide ten to twenty times for each true call that it saves, and fits more often.
FAR_SLOWER, SLOW = 20, 0.25  # times the guide's time, and seconds
MOST_ATOMS = 300  # beyond which a call of xTB takes many seconds, and a search needs hundreds


@dataclass(frozen=True)
class GuideMaker:
    atoms: Atoms  # the initial state
    space: FreeCoordinates
    molecule: bool
    state: ElectronicState

    def make(self, source: CalculatorSource | str) -> Guide:
        """Refuses a guide that does not know the system."""
        atoms = self.atoms.copy()
        if isinstance(source, str):
            name = canonical(source)
            check_elements(name, atoms.symbols.species())
            calculator = named_calculator(name, self.state)
            if self.molecule and name in CALCULATORS and CALCULATORS[name].systems == "molecular":
                atoms.pbc = False  # the box of a plane-wave code is no part of the molecule
        else:
            calculator = extrapolating(resolve_calculator(source))
            name = display_name(calculator)
        check_settings(calculator)
        settle_state(atoms, calculator, strict=False)
        guide = Guide(name, calculator, atoms, self.space)
        # One that fails in another way, as an SCF may, is merely done without.
        if isinstance(outcome := guide.at(atoms.positions), Failure) and "NotImplemented" in outcome.message:
            raise InputError(f"The guide cannot take the initial state. {outcome.message}")
        return guide

    def choose(self, ends: list[SinglePoint], seconds: float) -> Guide | None:
        """The best guide that works at the `ends`, if a true call of so many `seconds` is far slower."""
        if seconds < SLOW or len(self.atoms) > MOST_ATOMS:
            return None
        for name in guides_for(self.atoms, self.molecule):
            try:
                guide = self.make(name)
            except InputError:
                continue
            outcomes = [guide.at(end.positions) for end in ends]
            times = [each.seconds for each in outcomes if isinstance(each, SinglePoint)]
            if len(times) == len(ends):
                return guide if agreed(seconds > FAR_SLOWER * min(times)) else None
        return None
