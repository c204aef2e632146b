"""The total charge and spin: gathering them from wherever they are stated, and passing them on."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.identity import Identity, all_parameters, identity, parameters_of
from mlpexplorer.calculators.source import (
    display_name,
    is_a,
    is_gpaw,
    is_network,
    is_pyscf_adapter,
    parts_of,
    wrapped_by,
)
from mlpexplorer.errors import InputError

# The keywords that each code has for the charge and the spin.
KEYWORDS = {
    "Aims": ("charge", "fixed_spin_moment"),
    "CP2K": ("charge", "multiplicity"),
    "Espresso": ("tot_charge", "tot_magnetization"),
    "Gaussian": ("charge", "mult"),
    "GPAW": ("charge", None),
    "NWChem": ("charge", None),
    "ORCA": ("charge", "mult"),
    "Psi4": ("charge", "multiplicity"),
    "PySCF": ("charge", "multiplicity"),
    "QChem": ("charge", "multiplicity"),
    "TBLite": ("charge", "multiplicity"),
    "Turbomole": ("total charge", "multiplicity"),
    "Vasp": ("charge", "nupdown"),
}
_COUNT_UNPAIRED = ("fixed_spin_moment", "tot_magnetization", "nupdown")  # these are 2S, and the rest 2S + 1
_READ_ARRAYS = ("Gaussian", "PySCF", "TBLite")  # without a keyword, they add up initial charges and moments
_READ_MOMENTS = ("GPAW", "NWChem", "Vasp", "Espresso", "Aims", "Psi4")  # as the guess of their SCF
_BUILT_IN = ("PySCF", "TBLite")  # the codes that we set up, and that would silently assume a state
_ADAPTER = "PySCF's own adapter"  # which has our class's name, and takes the state from its molecule alone
# A network ignores a state if its energies agree this well. Less would mistake single precision for a change.
_SAME_ENERGY, _SAME_RELATIVE = 1e-4, 3e-7  # eV, and as a share of the energy


class ElectronicState(NamedTuple):
    """The total charge and the spin multiplicity. Each is None if nothing states it."""

    charge: float | None = None
    multiplicity: int | None = None  # 2S + 1

    def otherwise(self, other: "ElectronicState") -> "ElectronicState":
        """Fill in what is not stated from the other state."""
        return other._replace(**self.stated())

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def non_default(self) -> dict[str, Any]:
        """Return what differs from a neutral singlet, which every calculator assumes."""
        return {name: value for name, value in self.stated().items() if value != (name == "multiplicity")}

    def announcement(self) -> str:
        if not self.stated():
            return "No charge or spin is stated, so the calculator's defaults hold."
        return f"Running with {self}."

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:g}" for name, value in self.stated().items())


def checked_state(charge: Any = None, multiplicity: Any = None) -> ElectronicState:
    if charge is not None and not (_is_number(charge) and abs(charge) < 1e6):
        raise InputError(f"The charge must be a number, not {charge!r}.")
    if multiplicity is not None and not (_is_number(multiplicity) and multiplicity in range(1, 10_000)):
        raise InputError(f"The multiplicity is 2S + 1, so it cannot be {multiplicity!r}.")
    return ElectronicState(
        charge if charge is None else int(charge) if charge == int(charge) else float(charge),
        multiplicity if multiplicity is None else int(multiplicity),
    )


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def agree(claims: Mapping[str, ElectronicState]) -> ElectronicState:
    """Merge states that are keyed by where they are stated, and refuse any that contradict each other."""
    state = {}
    for name in ElectronicState._fields:
        made = {where: claim.stated()[name] for where, claim in claims.items() if name in claim.stated()}
        if len(set(made.values())) > 1:
            listed = ", and ".join(f"{value:g} in {where}" for where, value in made.items())
            raise InputError(f"The {name} is given in ways that disagree: {listed}.")
        state[name] = next(iter(made.values()), None)
    return ElectronicState(**state)


def state_in_info(atoms: Atoms) -> ElectronicState:
    """Read the state in `atoms.info`. MACE and fairchem call the multiplicity `spin`, and 0 is unset."""
    info = atoms.info
    return agree(
        {
            'info["multiplicity"]': checked_state(info.get("charge"), info.get("multiplicity")),
            'info["spin"]': checked_state(multiplicity=info.get("spin") or None),
        }
    )


def state_in_arrays(atoms: Atoms) -> ElectronicState:
    """Sum the initial charges and magnetic moments. A sum of zero states nothing."""
    charge = round(float(atoms.get_initial_charges().sum()), 3)
    unpaired = round(float(np.linalg.norm(atoms.get_initial_magnetic_moments().sum(0))))
    return checked_state(charge or None, unpaired + 1 if unpaired else None)


def state_in_settings(named: Identity) -> ElectronicState:
    """Read each of charge and spin from the outermost calculator that has a keyword for it."""
    state = ElectronicState()
    for settings in all_parameters(named):
        for charge, spin in KEYWORDS.values():
            number: Any = settings.get(spin or "")
            offset = int(spin in _COUNT_UNPAIRED)
            whole = _is_number(number) and number == round(number) and number + offset >= 1
            total = settings[charge] if _is_number(settings.get(charge)) else None
            state = state.otherwise(checked_state(total, number + offset if whole else None))
    return state


def keywords_for(code: str, state: ElectronicState) -> dict[str, Any]:
    """Return the keywords that give this state to the code of this name. A neutral singlet needs none."""
    charge, spin = {name.lower(): keys for name, keys in KEYWORDS.items()}.get(code.lower(), (None, None))
    given = state.non_default()
    keywords = {charge: given.get("charge")}
    if "multiplicity" in given:
        keywords[spin] = given["multiplicity"] - (spin in _COUNT_UNPAIRED)
    return {key: value for key, value in keywords.items() if key and value is not None}


def with_state(atoms: Atoms, state: ElectronicState) -> Atoms:
    """Return a copy whose `info` has this state, in place of what a file said."""
    changed = atoms.copy()
    changed.calc = atoms.calc  # an output's converged moments are read from it later
    changed.info |= state.stated()
    if state.multiplicity is not None and "spin" in changed.info:
        changed.info["spin"] = state.multiplicity
    return changed


def settle_state(atoms: Atoms, calculator: Any, strict: bool = True) -> ElectronicState:
    """Put the state on `atoms` in each form that the calculator reads, or refuse what would not reach it.

    A guide need not be `strict`, since it may ignore the charge and still be of use.
    """
    codes = [part for part in parts_of(calculator) if not (wrapped_by(part) and _ignores_state(part))]
    for code in codes:
        _check_tblite(code)
    own = state_in_settings(identity(calculator))
    stated = agree({"the structure": state_in_info(atoms), "the calculator": own})
    ignores_state = all(map(_ignores_state, codes))
    state = stated if ignores_state else _completed(stated, atoms, codes)
    if strict:
        _check_reach(atoms, state, own, codes)
    electrons = atoms.numbers.sum() - (state.charge or 0)
    if not (ignores_state or atoms.pbc.any() or electrons % 1):
        if state.multiplicity and not _is_possible(electrons, state.multiplicity):
            origin = ", which the initial magnetic moments add up to. Pass multiplicity= (--multiplicity)"
            raise InputError(
                f"{electrons:g} electrons cannot have multiplicity {state.multiplicity}"
                f"{'' if stated.multiplicity else origin}."
            )
        if strict and any(_code_name(code) in _BUILT_IN for code in codes):
            check_unambiguous(atoms, state)
        if state.charge is not None and all(_code_name(code) in (None, *_READ_ARRAYS) for code in codes):
            state = state.otherwise(ElectronicState(multiplicity=lowest_multiplicity(atoms, state.charge)))
    cheap = all(is_network(code) or _ignores_state(code) or wrapped_by(code) for code in codes)
    if strict and cheap and any(map(is_network, codes)):
        ignored = _ignored_by(calculator, atoms, state, own)
        if "multiplicity" in ignored and not stated.multiplicity:  # the moments were only a guess
            state = state._replace(multiplicity=None)
            del ignored["multiplicity"]
        if ignored:
            raise _refusal(ignored, calculator, _neutral_remedy(lowest_multiplicity(atoms, 0)))
    _apply_state(atoms, state, own, codes)
    return state


def check_unambiguous(molecule: Atoms, state: ElectronicState) -> None:
    """Refuse a molecule without a stated charge or spin that could be either an ion or a radical."""
    if molecule.numbers.sum() % 2 and not state.stated():
        raise InputError(
            f"{molecule.get_chemical_formula()} has an odd number of electrons if it is neutral, and no "
            "charge or spin is stated. Pass charge=-1 (--charge -1) or the like for an ion, or "
            "multiplicity=2 (--multiplicity 2) for a radical."
        )


def _completed(state: ElectronicState, atoms: Atoms, codes: list[Any]) -> ElectronicState:
    """Fill in the state from the initial charges and moments, where their sums stand for the system's."""
    sums, names = state_in_arrays(atoms), {_code_name(code) for code in codes}
    if names & {*_READ_ARRAYS}:
        return state.otherwise(sums)
    if atoms.pbc.any():
        return state
    if sums.charge and not sums.charge % 1:
        state = state.otherwise(ElectronicState(sums.charge))
    if names & {*_READ_MOMENTS} or not sums.multiplicity:
        return state
    # A calculator that we do not know may take the moments as a guess, which need not fit.
    fits = _is_possible(atoms.numbers.sum() - (state.charge or 0), sums.multiplicity)
    return state.otherwise(sums._replace(charge=None)) if fits or names != {None} else state


def _is_possible(electrons: float, multiplicity: int) -> bool:
    return multiplicity <= electrons + 1 and (electrons + multiplicity) % 2 == 1


def lowest_multiplicity(atoms: Atoms, charge: float | None) -> int:
    return 1 if atoms.pbc.any() else 1 + round(atoms.numbers.sum() - (charge or 0)) % 2


def _code_name(code: Any) -> str | None:
    if is_pyscf_adapter(code):
        return _ADAPTER
    return "GPAW" if is_gpaw(code) else next((name for name in KEYWORDS if is_a(code, name)), None)


def _ignores_state(code: Any) -> bool:
    """Return whether it is one of ours or ASE's that reads neither charge nor spin from the atoms."""
    module = type(code).__module__
    return not _code_name(code) and module.startswith(("ase.calculators.", "mlpexplorer.potentials."))


def _neutral_remedy(multiplicity: int) -> str:
    return (
        f"If it is made or set up for this state, pass charge=0, multiplicity={multiplicity} "
        f"(--charge 0 --multiplicity {multiplicity})."
    )


def _refusal(state: dict[str, Any], calculator: Any, remedy: str) -> InputError:
    return InputError(f"The {ElectronicState(**state)} would not reach {display_name(calculator)}. {remedy}")


def _not_in_keywords(state: ElectronicState, own: ElectronicState) -> dict[str, Any]:
    return {name: value for name, value in state.non_default().items() if name not in own.stated()}


def _check_reach(atoms: Atoms, state: ElectronicState, own: ElectronicState, codes: list[Any]) -> None:
    """Refuse a state that a code would not be told. `own` is what the calculator's keywords state."""
    missing = _not_in_keywords(state, own)
    if missing and all(map(_ignores_state, codes)):
        raise _refusal(missing, codes[0], _neutral_remedy(1))
    for code in codes:
        if (name := _code_name(code)) and name not in _READ_ARRAYS:
            needed = keywords_for(name, ElectronicState(**missing))
            if "nelect" in parameters_of(code):  # VASP's own way to state a charge
                needed.pop("charge", None)
            if needed:
                raise _refusal(
                    missing, code, f"Give it {', '.join(f'{k}={v:g}' for k, v in needed.items())}."
                )
        if name == "GPAW" and missing.get("multiplicity", 1) > lowest_multiplicity(atoms, state.charge):
            _check_gpaw_moment(code, atoms, missing["multiplicity"])


def _check_gpaw_moment(gpaw: Any, atoms: Atoms, multiplicity: int) -> None:
    """Check that GPAW holds the sum of the initial moments, since it has no keyword for the spin."""
    occupations, spin = parameters_of(gpaw).get("occupations"), {"multiplicity": multiplicity}
    if not (isinstance(occupations, dict) and occupations.get("fixmagmom")):
        raise _refusal(spin, gpaw, "Add 'fixmagmom': True to its occupations.")
    if _has_magnetic_order(atoms) and state_in_arrays(atoms).multiplicity != multiplicity:
        raise _refusal(spin, gpaw, f"Make the initial magnetic moments add up to {multiplicity - 1}.")


def _has_magnetic_order(atoms: Atoms) -> bool:
    """Return whether the user has set a solid's magnetic moments, which must then be left alone."""
    return bool(atoms.pbc.any() and atoms.has("initial_magmoms"))


def _ignored_by(network: Any, atoms: Atoms, state: ElectronicState, own: ElectronicState) -> dict[str, Any]:
    """Return what a pretrained network ignores of the state, found by cheap calls with and without it."""
    plain = {"charge": 0, "multiplicity": lowest_multiplicity(atoms, state.charge)}
    to_test = {name: value for name, value in _not_in_keywords(state, own).items() if value != plain[name]}

    def energy(**changes: Any) -> float:
        trial = atoms.copy()
        _apply_state(trial, state._replace(**changes), own, [network])
        try:
            return network.get_potential_energy(trial)
        except Exception:  # the search's first call reports it
            return np.nan
        finally:
            forget()

    def forget() -> None:
        for part in parts_of(network):  # a change of `info` does not empty ASE's cache
            part.results = {}

    if not to_test:
        return {}
    forget()
    given = energy()
    return {
        name: value
        for name, value in to_test.items()
        if np.isclose(energy(**{name: plain[name]}), given, rtol=_SAME_RELATIVE, atol=_SAME_ENERGY)
    }


def _apply_state(atoms: Atoms, state: ElectronicState, own: ElectronicState, codes: list[Any]) -> None:
    atoms.info |= state.stated()
    heaviest = np.arange(len(atoms)) == atoms.numbers.argmax()  # on one atom, the sum stays exact
    arrays = ElectronicState(0, 1)._replace(**state_in_arrays(atoms).stated())
    sums = any(_code_name(code) in _READ_ARRAYS for code in codes)
    if state.charge not in (None, arrays.charge) and (sums or own.charge is None):
        atoms.set_initial_charges(heaviest * float(state.charge or 0))
    if state.multiplicity is not None:
        atoms.info["spin"] = state.multiplicity
        may_change = sums or not (own.multiplicity or _has_magnetic_order(atoms))
        if state.multiplicity != arrays.multiplicity and may_change:
            atoms.set_initial_magnetic_moments(None)
            atoms.set_initial_magnetic_moments(heaviest * (state.multiplicity - 1.0))


def _check_tblite(code: Any) -> None:
    """Refuse a misspelt keyword, which tblite would silently ignore."""
    if is_a(code, "TBLite") and (unknown := sorted(set(code.parameters) - set(code.default_parameters))):
        known = ", ".join(sorted(code.default_parameters))
        raise InputError(f"tblite would ignore the parameter {unknown[0]!r}. It takes: {known}.")
