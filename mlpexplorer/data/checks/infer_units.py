"""Inferring a file's units and sign, by scoring every way to read it against all the evidence.

An option always wins. A unit that the file states yields only to proof, and a format's convention to good
evidence. Nothing is guessed: a message names one remedy if the evidence leaves one, and else all candidates.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

from mlpexplorer.data.checks.clues import GOOD_EVIDENCE, STILL_POSSIBLE, Clue, Reading
from mlpexplorer.data.parsing.options import ReadOptions, spell
from mlpexplorer.data.units import ENERGY, LENGTH, Units
from mlpexplorer.errors import InputError

# Differences of cost, which are logarithms of odds.
_PROOF = 7.0  # by which another reading must beat the one that the file states
_UNEXPLAINED = 12.0  # the cost of labels that are in no unit at all, or come from different calculations
_OBJECTION = 2.0  # a clue that costs more is worth a mention
# What an unusual way to write a file costs, before any evidence.
_COMMON, _UNUSUAL, _RARE = 0.7, 2.5, 5.0
_ATOMIC = "Hartree", "Rydberg"
_USUAL_FORCES = [*(f"{unit}/Angstrom" for unit in ENERGY), "eV/Bohr", "Hartree/Bohr", "Rydberg/Bohr"]
_USUAL_LENGTH = {"Hartree": "Bohr", "Rydberg": "Bohr", "kJ/mol": "nm"}
_LISTED = 8


@dataclass(frozen=True)
class Claims:
    """What is said about a file by the user, by the file, and by its format, each of which beats the next."""

    options: ReadOptions
    stated: Units
    convention: Units
    gradients: bool  # what the key or the format says

    @cached_property
    def units(self) -> Units:
        return self.options.given.otherwise(self.stated).otherwise(self.convention)

    def reading(self, energy: str | None = None, length: str | None = None) -> Reading:
        """Return how the file is read if these two units are passed as well, and nothing else."""
        energy, length = energy or self.units.energy or "eV", length or self.units.length or "Angstrom"
        gradients = self.gradients if self.options.gradients is None else self.options.gradients
        return Reading(energy, length, self.units.force or f"{energy}/{length}", gradients)

    def remedy(self, reading: Reading) -> dict[str, str | bool]:
        """Return the options that must be added or changed for the file to be read in this way."""
        claimed, changes = self.reading(), dict[str, str | bool]()
        if reading.length != claimed.length:
            changes["length_unit"] = reading.length
        if reading.energy != self.units.energy:
            changes["energy_unit"] = reading.energy
        if reading.gradients != claimed.gradients:
            changes["gradients"] = reading.gradients
        if reading.force != self.reading(reading.energy, reading.length).force:
            changes["force_unit"] = reading.force
        return changes

    def allow(self, reading: Reading) -> bool:
        """Return whether the reading agrees with the options."""
        given = self.options.given
        passed = given.energy, given.length, given.force, self.options.gradients
        return all(option in (None, value) for option, value in zip(passed, reading, strict=False))


def check_length(claims: Claims, seen: str | None, warnings: list[str]) -> str:
    """Return the length unit to go on with. `seen` is the one that the bonds show, if they do."""
    claimed = claims.reading().length
    if seen not in (None, claimed) and claims.options.given.length:
        warnings.append(f"{_other_length(seen, claimed)} It is read as you said.")
        return claimed
    return seen or claimed


def check_geometries(claims: Claims, length: str) -> None:
    """Refuse a file without labels whose lengths are not in the unit claimed."""
    if length != (claimed := claims.reading().length):
        raise InputError(
            f"{_other_length(length, claimed)} Pass {spell(length_unit=length)}. "
            f"If the file is right as it stands, pass {spell(length_unit=claimed)}."
        )


class Verdict:
    """The claimed reading of a labelled file, held against its rivals.

    `length` is the unit that the bonds show, or None if they show none.
    """

    def __init__(self, claims: Claims, clues: list[Clue], length: str | None, has_forces: bool) -> None:
        self._claims, self._clues, self._length, self._has_forces = claims, clues, length, has_forces
        # The length is judged on its own, so the labels are judged with the right one.
        self._claimed = claims.reading(length=length)

    def check(self, warnings: list[str]) -> None:
        """Raise an InputError if the evidence is against the claims, or only warn if they are the user's."""
        claims, claimed = self._claims, self._claimed
        settled = claims.units.energy and claimed.length == claims.reading().length
        if settled and self._evidence(claimed) <= GOOD_EVIDENCE:
            return
        costs, cost = self._costs, self._costs[claimed]
        allowed = {reading: costs[reading] for reading in costs if claims.allow(reading)}
        best, best_allowed = min(costs.values()), min(allowed.values())
        # If an option is the fault, no other may be offered to make up for it.
        overruled = best_allowed - min(best, _UNEXPLAINED) > _OBJECTION
        given = claims.options.given.energy
        margin = cost - min(best if overruled else best_allowed, _UNEXPLAINED)
        if settled and margin <= GOOD_EVIDENCE:
            return
        if settled and overruled and (given or best_allowed == cost):
            warnings.append(
                f"{self._objections()} {self._remedies(costs, 'It fits')} It is read as you said."
            )
        elif settled and claims.stated.energy and not given and margin <= _PROOF:
            warnings.append(f"{self._objections()} {self._remedies(costs, 'It fits')} It is read as it says.")
        else:
            raise InputError(self._refusal(costs if best < best_allowed else allowed))

    def _evidence(self, reading: Reading) -> float:
        return sum(clue.cost(reading) for clue in self._clues)

    @cached_property
    def _costs(self) -> dict[Reading, float]:
        """The cost of every reading, with that of its being unusual."""
        claims, claimed = self._claims, self._claimed
        sure = self._length or claims.options.given.length or claims.stated.length
        readings = []
        for energy, length in product(ENERGY, [claimed.length] if sure else LENGTH):
            plain = claims.reading(energy, length)
            readings.append(plain)
            if self._has_forces:
                forces = [plain.force, f"{energy}/{length}", f"{energy}/Bohr", *_USUAL_FORCES]
                readings += [Reading(energy, length, *rest) for rest in product(forces, [False, True])]
        if self._has_forces:
            readings.append(claimed._replace(per_atom=True))
        costs = {reading: self._evidence(reading) + self._oddness(reading) for reading in readings}
        return costs | {claimed: self._evidence(claimed)}

    def _oddness(self, reading: Reading) -> float:
        """Return the cost of what is unusual in a reading, such as forces and energies in unlike units."""
        claimed, atomic = self._claimed, reading.energy in _ATOMIC
        cost = _RARE * (reading.gradients != claimed.gradients) + _RARE * reading.per_atom
        if reading.length != claimed.length:
            cost += _COMMON if _USUAL_LENGTH.get(reading.energy, "Angstrom") == reading.length else _RARE
        if reading.force in (self._claims.units.force, f"{reading.energy}/{reading.length}"):
            return cost
        # People convert one label and forget the other.
        half_converted = self._claims.units.energy in (reading.energy, reading.force.rpartition("/")[0])
        if reading.force.startswith(reading.energy):
            return cost + (_COMMON if atomic else _UNUSUAL if half_converted else _RARE)
        return cost + (_UNUSUAL + 1 if half_converted else _RARE + 1)

    def _refusal(self, costs: dict[Reading, float]) -> str:
        claims, claimed, plain = self._claims, self._claimed, self._claims.reading()
        reasons, insist = [], dict[str, str | bool]()
        if claimed.length != plain.length:
            reasons.append(_other_length(claimed.length, plain.length))
            insist["length_unit"] = plain.length
        if not claims.units.energy:
            return " ".join([*reasons, "It does not state its energy unit.", self._remedies(costs, "Pass")])
        if objections := self._objections():
            reasons.append(objections)
            insist["energy_unit"] = plain.energy
            if self._has_forces:
                insist |= {"gradients": plain.gradients, "force_unit": plain.force}
        remedies = self._remedies(costs, "Pass")
        return f"{' '.join(reasons)} {remedies} If the file is right as it stands, pass {spell(**insist)}."

    def _objections(self) -> str:
        claims, claimed = self._claims, self._claimed
        against = [clue.objection(claimed) for clue in self._clues if clue.cost(claimed) > _OBJECTION]
        if not against:
            return ""
        said = claims.options.given.energy or claims.stated.energy
        claim = "It is said to be" if said else "Its format is by convention"
        units = f"{claimed.energy} and {claimed.force}" if self._has_forces else claimed.energy
        return f"{claim} in {units}, but then {', and '.join(against)}."

    def _remedies(self, costs: dict[Reading, float], verb: str) -> str:
        """Name the one reading that is left, or list them all, the likeliest first."""
        ranked = sorted(costs, key=costs.__getitem__)
        if costs[ranked[0]] > _UNEXPLAINED:
            return "No unit explains that. Are its energies and forces whole, and from one calculation?"
        left = [reading for reading in ranked if costs[reading] < costs[ranked[0]] + STILL_POSSIBLE]
        per_atom = "Its energies may be per atom, but training needs total energies. "
        note = per_atom * any(reading.per_atom for reading in left)
        remedies = [self._claims.remedy(reading) for reading in left if not reading.per_atom]
        spelled = [spell(**(remedy or {"energy_unit": self._claimed.energy})) for remedy in remedies]
        if len(left) == 1 or not spelled:
            return note.strip() or f"{verb} {spelled[0]}."
        if len(spelled) > _LISTED:
            return (
                f"{note}The numbers do not tell the units. Look them up where the labels were made, and pass "
                f"{spell(energy_unit='UNIT')}, with one of {', '.join(ENERGY)}. Add force_unit and "
                "length_unit unless forces are per Å and lengths in Å."
            )
        return (
            f"{note}The numbers leave several candidates. Look up which holds, and pass "
            f"{'; or '.join(spelled)}."
        )


def _other_length(seen: str | None, claimed: str) -> str:
    return f"Its bond lengths are in {seen}, not {claimed}."
