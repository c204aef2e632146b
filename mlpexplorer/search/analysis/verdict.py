"""From the findings to barriers and rates, with a note on each that is withheld or in doubt."""

from dataclasses import replace
from typing import Any

import numpy as np
from ase import Atoms, units

from mlpexplorer.data.structures import name_atoms, placed
from mlpexplorer.descriptors.bonds import NONMETALS, changed_bonds
from mlpexplorer.search.analysis.bonding import SAME_ENERGY, UNBOUND
from mlpexplorer.search.analysis.result import GAS, HARMONIC, Analysis
from mlpexplorer.search.analysis.separation import Separated, multiplicity_of
from mlpexplorer.search.analysis.survey import Findings, Survey, call_of
from mlpexplorer.search.analysis.thermo import Activation, Species, activation
from mlpexplorer.search.analysis.tunnelling import eckart_factor
from mlpexplorer.search.analysis.vibrator import Modes, scaled
from mlpexplorer.search.geometry.symmetry import is_chiral
from mlpexplorer.search.levels import Level

FRAMES, SWING = 20, 0.4  # of the animation, and in Å how far it moves an atom
DOUBT = 0.02  # eV in the free energy, from which a doubt gets a note
FLOPPY = 0.5  # Å; a mode in which heat moves an atom further, as a root mean square, is hardly harmonic
TRAVEL = 0.5  # Å; an atom that moves further on the way to the saddle belongs in a partial Hessian
OWN_REACTANTS = "Give both to `analyse` as reactants=, each with its own calculator."
BARRIERS = "zero_point_barrier", "enthalpy_barrier", "entropy_barrier", "free_energy_barrier"


class Verdict:
    """Collects the notes while it works out the values."""

    def __init__(self, survey: Survey, findings: Findings, temperature: float) -> None:
        self._survey, self._found, self._temperature = survey, findings, temperature
        self._saddle, self._reactant = survey.passage.saddle.atoms, findings.reactant
        self._notes: list[str] = []

    def analysis(self, calls: int) -> Analysis:
        survey, found, reactant = self._survey, self._found, self._reactant
        self._judge_sides()
        partial = len(survey.members) < survey.space.moving.sum()
        if partial:
            self._judge_members()
        values = self._rates()
        apart = reactant.separated.modes if isinstance(reactant.separated, Separated) else []
        initial = [
            value for each in ([reactant.modes] if reactant.modes else apart) for value in each.energies
        ]
        swing = np.sin(2 * np.pi * np.arange(FRAMES) / FRAMES)[:, None, None] * scaled(
            found.modes.motions[0], SWING
        )
        return Analysis(
            frequencies=found.modes.energies / units.invcm,
            initial_frequencies=np.sort(initial) / units.invcm,
            animation=[placed(self._saddle, self._saddle.positions + move) for move in swing],
            descents=found.descents,
            connects=all(found.reached),
            step=survey.passage.step,
            reactant=reactant.level.name,
            indices=survey.members.tolist() if partial else None,
            thermochemistry=GAS if survey.gas else HARMONIC,
            temperature=self._temperature,
            calls=calls,
            notes=self._notes + survey.passage.notes,
            **values,
        )

    def _judge_sides(self) -> None:
        passage, found, space = self._survey.passage, self._found, self._survey.space
        ends = [level for level in (passage.before, passage.after) if level]
        for end, side, reached in zip(ends, found.descents, found.reached, strict=False):
            excess = side.get_potential_energy() - end.atoms.get_potential_energy()
            if not reached:
                self._notes.append(
                    f"Neither side leads down to {_called(end)}. The minimum on its side has "
                    f"{_changes(end.atoms, side)}, differs by {excess:+z.3f} eV, and has an atom "
                    f"{space.distance(side.positions, end.atoms.positions):.2f} Å away. "
                    "Another saddle on the way may be higher."
                )
            elif abs(excess) > SAME_ENERGY:
                self._notes.append(
                    f"The saddle leads down to the bonds of {_called(end)} in another shape, which "
                    f"differs by {excess:+.3f} eV."
                    + " A rate from that shape would be slower."
                    * (excess < 0 and end is self._reactant.level)
                )
        if max(space.force_at(call_of(side)) for side in found.descents) > self._survey.search.fmax:
            self._notes.append("A descent ends where the force is still over fmax, so it is no minimum.")
        if (well := self._reactant.level) is not passage.reactant:
            self._notes.append(
                f"The barriers and rates count from {well.name}, which lies "
                f"{passage.reactant.energy - well.energy:.3f} eV below {_called(passage.reactant)}"
                + ". That has imaginary modes, so it is no minimum" * found.reached[0]
                + "."
            )

    def _judge_members(self) -> None:
        space, start = self._survey.space, self._reactant.level.atoms
        points = space.coordinates(np.array([start.positions, self._saddle.positions]))
        far = np.linalg.norm(space.vectors(space.superposed(*points) - points[1]), axis=1) > TRAVEL
        if len(left := np.setdiff1d(np.flatnonzero(far), self._survey.members)):
            self._notes.append(
                f"The indices leave out {name_atoms(start, left.tolist())}, which the reaction moves by over "
                f"{TRAVEL:g} Å. The frequencies and the free energy may be far off."
            )

    def _rates(self) -> dict[str, Any]:
        """The fields of the Analysis that can be had."""
        modes, reactant = self._found.modes, self._reactant
        if self._survey.search.barrier is None:
            self._notes.append("The search has no barrier, so there is no rate.")
            return {}
        if modes.imaginary != 1:
            remedy = "If the extra ones are small, search again with a smaller fmax."
            if not modes.imaginary:
                remedy = "The atoms that vibrate must include all that react."
            self._notes.append(
                f"The saddle has {modes.imaginary} imaginary modes, where a rate needs 1. {remedy}"
            )
            return {}
        saddle = Species.of(self._saddle, self._saddle.get_potential_energy(), modes, self._survey.gas)
        values: dict[str, Any] = {}
        if (first := self._first_order(saddle)) and reactant.modes:
            well = Species(reactant.level.atoms.get_potential_energy(), reactant.modes.energies)
            values["rate"] = activation(replace(saddle, molecule=None), [well], self._temperature).rate
            values["eyring_rate"] = first.rate
        values["bimolecular"] = second = self._second_order(saddle)
        if main := first if reactant.modes else second:
            values |= {name: getattr(main, name) for name in BARRIERS}
            values["symmetry_numbers"] = main.symmetry_numbers or None
        if known := first or second:
            values["tunnelling"] = self._tunnelling(known.zero_point_barrier - known.barrier)
            values["mirror_saddle"] = self._has_mirror_saddle()
        return values

    def _first_order(self, saddle: Species) -> Activation | None:
        level, modes, parts = self._reactant.level, self._reactant.modes, self._reactant.parts
        name = _called(level)
        if modes is None:
            self._notes.append(
                f"A piece of {name} is over {UNBOUND:g} Å from the rest, so there is no first-order rate."
            )
            return None
        if modes.imaginary:
            self._notes.append(
                f"There is no first-order rate, since {name} has the imaginary "
                f"mode{'s' * (modes.imaginary > 1)} "
                + ", ".join(f"{-value / units.invcm:.0f}i" for value in modes.energies[: modes.imaginary])
                + " 1/cm. Search again with a smaller fmax and relax_ends=True (--relax-ends)."
            )
            return None
        well = Species.of(level.atoms, level.atoms.get_potential_energy(), modes, self._survey.gas)
        found = activation(saddle, [well], self._temperature)
        if (force := self._survey.space.force_at(call_of(level.atoms))) > self._survey.search.fmax:
            self._notes.append(f"The force on {name} is {force:.2g} eV/Å, and its frequencies assume none.")
        if found.free_energy_barrier < units.kB * self._temperature:
            self._notes.append("ΔG‡ is under kT, so the rate is no more than a sign that the step is fast.")
        loose = [part for part in parts[1:] if np.isin(level.atoms.numbers[part], NONMETALS).all()]
        if loose and not (self._survey.gas and self._reactant.separated):
            self._notes.append(
                f"No bond holds {level.atoms.symbols[loose[0]].get_chemical_formula()} in {name}. The rate "
                "counts from it as it lies, and has none of the entropy of a free molecule."
            )
        self._judge_modes("ΔG‡", [modes])
        return found

    def _second_order(self, saddle: Species) -> Activation | None:
        apart, atoms = self._reactant.separated, self._reactant.level.atoms
        if apart is None:
            return None
        if isinstance(apart, str):
            names = " and ".join(atoms.symbols[part].get_chemical_formula() for part in self._reactant.parts)
            self._notes.append(f"There is no second-order rate for {names}. {apart} {OWN_REACTANTS}")
            return None
        if apart.given:
            saddle = replace(saddle, multiplicity=multiplicity_of(self._saddle))
        found = activation(saddle, apart.species, self._temperature)
        if found.rate is None:
            self._notes.append(
                "There is no second-order rate: Eyring's would outrun the collisions, which then set it."
            )
        elif found.zero_point_barrier < 0:
            self._notes.append(
                "The saddle lies below the separated reactants. The second-order rate holds only if their "
                "complex loses its energy to a gas or a solvent before it reacts."
            )
        if multiplicity_of(self._saddle) > 1 and not apart.given:
            self._notes.append("The second-order rate assumes that one of the two reactants is a singlet.")
        self._judge_modes("ΔG‡ from the separated reactants", apart.modes)
        return found

    def _judge_modes(self, what: str, reactants: list[Modes]) -> None:
        saddle, temperature = self._found.modes, self._temperature
        doubts = np.concatenate(
            [saddle.doubts(temperature)[1:], *(each.doubts(temperature) for each in reactants)]
        )
        if (doubt := 2 * np.linalg.norm(doubts)) > DOUBT:
            self._notes.append(
                f"{what} is uncertain by {doubt:.2g} eV, from the scatter of the forces along soft modes. "
                "A tighter SCF may help."
            )

        thermal = units.kB * temperature

        def stiffening(modes: Modes) -> float:
            least = thermal * (np.linalg.norm(modes.motions, axis=2).max(1) / FLOPPY) ** 2
            raised = replace(modes, curvatures=np.maximum(modes.curvatures, least))
            stiff, real = (Species(0.0, each.energies[modes.imaginary :]) for each in (raised, modes))
            return activation(stiff, [real], temperature).free_energy_barrier

        if abs(shift := stiffening(saddle) - sum(map(stiffening, reactants))) > DOUBT / 2:
            self._notes.append(
                f"{what} rests on modes so soft that heat moves atoms by over {FLOPPY:g} Å, and those are "
                f"hardly harmonic. Held to that, they would change it by {shift:+.3f} eV."
            )

    def _tunnelling(self, zero_point_shift: float) -> float | None:
        """The product's vibrations are not known, so both sides take the reactant's zero-point energy."""
        top = self._saddle.get_potential_energy() + zero_point_shift
        forward, reverse = (top - side.get_potential_energy() for side in self._found.descents)
        factor = eckart_factor(forward, reverse, -self._found.modes.energies[0], self._temperature)
        if factor is None:
            self._notes.append("It is too cold for a tunnelling factor: nothing passes over the barrier.")
        return factor

    def _has_mirror_saddle(self) -> bool:
        """A chiral reactant has only one of the two saddles before it."""
        atoms = self._reactant.level.atoms
        return self._survey.gas and is_chiral(self._saddle) and not is_chiral(atoms)


def _called(level: Level) -> str:
    return f"the {level.name.lower()} state" if level.name in ("Initial", "Final") else level.name


def _changes(state: Atoms, found: Atoms) -> str:
    broken, formed = changed_bonds(state, found.positions)
    if not broken and not formed:
        return "the same bonds"
    if len(broken) + len(formed) > 2:
        return "other bonds"
    return " and ".join(
        f"{word} bond between {name_atoms(state, pair)}"
        for word, pairs in (("no", broken), ("a", formed))
        for pair in pairs
    )
