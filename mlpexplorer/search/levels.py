"""The true minima and saddles along a reaction, and the elementary steps between them."""

from dataclasses import dataclass
from itertools import accumulate

from ase import Atoms


@dataclass(frozen=True, eq=False)
class Level:
    """One state in a level diagram.

    Attributes:
        name: "Initial", "Final", "Saddle" or "Intermediate", numbered where there are several.
        atoms: Its structure, with the true energy and forces.
        energy: In eV above the initial state.
        is_saddle: Whether it is a saddle, and neither an end nor an intermediate.
        joined: False if lesser wells and saddles may lie between it and the level before.
    """

    name: str
    atoms: Atoms
    energy: float
    is_saddle: bool = False
    joined: bool = True


@dataclass(frozen=True, eq=False)
class ElementaryStep:
    """The way from one minimum to the next. Each structure has its true energy and forces.

    Attributes:
        initial: The state that it starts from.
        final: The state that it leads to.
        saddle: None if the energy only falls or only rises, as when two reactants form a complex.
    """

    initial: Atoms
    final: Atoms
    saddle: Atoms | None

    @property
    def reaction_energy(self) -> float:
        """The energy of `final` above that of `initial`, in eV."""
        return self.final.get_potential_energy() - self.initial.get_potential_energy()

    @property
    def barrier(self) -> float:
        """The energy of the step's highest point above that of `initial`, in eV."""
        if self.saddle is None:
            return max(self.reaction_energy, 0.0)
        return self.saddle.get_potential_energy() - self.initial.get_potential_energy()

    def __repr__(self) -> str:
        height = "no saddle" if self.saddle is None else f"barrier {self.barrier:.4f} eV"
        return f"<ElementaryStep: {height}, reaction energy {self.reaction_energy:z.4f} eV>"


def levels_of(legs: list[ElementaryStep], resolved: list[bool]) -> list[Level]:
    """The states of consecutive `legs` in order. A leg that is not `resolved` may hide further steps."""
    zero, saddles = legs[0].initial.get_potential_energy(), [leg.saddle for leg in legs if leg.saddle]
    levels = [Level("Initial", legs[0].initial, 0.0)]
    for number, (leg, joined) in enumerate(zip(legs, resolved, strict=True), 1):
        if leg.saddle:
            name = f"Saddle {sum(each.is_saddle for each in levels) + 1}" if len(saddles) > 1 else "Saddle"
            levels.append(Level(name, leg.saddle, leg.saddle.get_potential_energy() - zero, True, joined))
        name = "Final" if leg is legs[-1] else "Intermediate" + f" {number}" * (len(legs) > 2)
        levels.append(Level(name, leg.final, leg.final.get_potential_energy() - zero, False, joined))
    return levels


def largest_rise(levels: list[Level]) -> float:
    """In eV, from any minimum to a later saddle."""
    floors = accumulate((level.energy for level in levels), min)
    return max(level.energy - floor for level, floor in zip(levels, floors, strict=True) if level.is_saddle)
