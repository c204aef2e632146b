"""All that an analysis needs true calls for: the modes, both descents, and any separated reactants."""

from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint, labelled
from mlpexplorer.search.analysis.bonding import SAME_ENERGY, is_apart, is_state, pieces
from mlpexplorer.search.analysis.descent import Descent, pushes
from mlpexplorer.search.analysis.first_format import stored_descents, stored_modes
from mlpexplorer.search.analysis.hessian import measure_modes
from mlpexplorer.search.analysis.passage import Passage
from mlpexplorer.search.analysis.rounds import Rounds, Task, name_of, together
from mlpexplorer.search.analysis.separation import Separated, separate
from mlpexplorer.search.analysis.vibrator import Modes, Vibrator
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.levels import Level
from mlpexplorer.search.result import Search


def call_of(atoms: Atoms) -> SinglePoint:
    return SinglePoint(
        atoms.positions, atoms.get_potential_energy(), atoms.get_forces(apply_constraint=False)
    )


@dataclass(frozen=True, eq=False)
class Reactant:
    """The state that a rate counts from."""

    level: Level
    parts: list[np.ndarray]  # the atoms of its bonded pieces, largest first
    modes: Modes | None  # None if a piece is too far from the rest to vibrate against it
    separated: Separated | str | None  # for two gases: they on their own, or why that cannot be had


@dataclass(frozen=True, eq=False)
class Findings:
    modes: Modes  # of the saddle
    descents: list[Atoms]  # on the reactant's side first
    reached: list[bool]  # whether they are the minima before and after the saddle
    reactant: Reactant


@dataclass(frozen=True, eq=False)
class Survey:
    """`members` are the atoms that vibrate."""

    search: Search
    passage: Passage
    space: FreeCoordinates
    members: np.ndarray
    molecule: bool  # whether it turns freely, apart from any constraints
    given: Separated | None = None  # the user's own reactants

    @property
    def gas(self) -> bool:
        """Whether it is a free molecule, all of whose atoms vibrate."""
        return self.space.rotates and len(self.members) == len(self.space.origin)

    def vibrator(self, atoms: Atoms) -> Vibrator:
        return Vibrator(atoms, self.members, np.arange(len(atoms)), self.molecule)

    def findings(self, rounds: Rounds) -> Task[Findings]:
        passage = self.passage
        (modes, sides), reactant = yield from together(
            self._saddle(rounds), self._reactant(rounds, passage.reactant)
        )
        descents, reached = max(
            ((each, self._reached(each)) for each in self._orders(sides)), key=lambda pair: sum(pair[1])
        )
        depth = descents[0].get_potential_energy() - passage.reactant.atoms.get_potential_energy()
        well = Level("the well before the saddle", descents[0], passage.reactant.energy + depth)
        if passage.after and not reached[0] and depth < -SAME_ENERGY and not self._reached(descents[::-1])[1]:
            reactant = yield from self._reactant(rounds, well)
        elif (
            reached[0]
            and passage.before is passage.reactant
            and depth < 0
            and reactant.modes
            and reactant.modes.imaginary
        ):
            # The given state is no minimum, and the descent has found a true one with its bonds.
            modes_there = yield from self._modes(rounds, well.atoms)
            if not modes_there.imaginary and len(parts := pieces(well.atoms)) == len(reactant.parts):
                reactant = replace(reactant, level=well, parts=parts, modes=modes_there)
        return Findings(modes, descents, reached, reactant)

    def _orders(self, sides: list[Atoms]) -> list[list[Atoms]]:
        """Both orders of the two sides, with the one that geometry suggests first."""
        ends = [level.atoms.positions for level in (self.passage.before, self.passage.after) if level]

        def misfit(order: list[Atoms]) -> float:
            return sum(map(self.space.distance, (each.positions for each in order), ends))

        return sorted([sides, sides[::-1]], key=misfit)

    def _reached(self, descents: list[Atoms]) -> list[bool]:
        before, space = self.passage.before.atoms, self.space
        if self.passage.after is None:
            return [is_state(descents[0], before, descents[1], space)]
        after = self.passage.after.atoms
        return [is_state(descents[0], before, after, space), is_state(descents[1], after, before, space)]

    def _modes(self, rounds: Rounds, atoms: Atoms) -> Task[Modes]:
        centre, vibrator = call_of(atoms), self.vibrator(atoms)
        return (
            stored_modes(rounds.true, centre, vibrator)
            or (yield from measure_modes(rounds, centre, [vibrator]))[0]
        )

    def _saddle(self, rounds: Rounds) -> Task[tuple[Modes, list[Atoms]]]:
        passage, saddle = self.passage, self.passage.saddle.atoms
        modes = yield from self._modes(rounds, saddle)
        ends = stored_descents(rounds.true, call_of(saddle), self.space)
        if ends is None:
            minima = [call_of(level.atoms) for level in (passage.before, passage.after) if level]
            known = list(map(call_of, self.search.evaluated))
            descent = Descent(rounds, saddle, self.space, self.search.fmax, known, minima)
            # A mode's sign is left to rounding, so the first steps are a plan too.
            name = f"pushes {name_of(saddle.positions, self.members)}"
            starts = rounds.planned(name, lambda: pushes(call_of(saddle), modes, self.space))
            ends = yield from together(*(descent.beside(call_of(saddle), start) for start in starts))
        return modes, [labelled(saddle, end) for end in ends]

    def _reactant(self, rounds: Rounds, level: Level) -> Task[Reactant]:
        atoms, parts = level.atoms, pieces(level.atoms)
        bound = not any(is_apart(atoms, part) and self.space.moving[part].all() for part in parts[1:])
        modes, separated = yield from together(
            self._modes(rounds, atoms) if bound else None,
            separate(rounds, atoms, parts, self.search.fmax)
            if self.gas and len(parts) == 2 and not self.given
            else None,
        )
        return Reactant(level, parts, modes, self.given or separated)
