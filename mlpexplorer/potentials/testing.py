"""The contract that every method must keep, as a check that needs no test framework."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.stress import voigt_6_to_full_3x3_stress
from scipy.spatial.transform import Rotation

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method, Potential, Step
from mlpexplorer.potentials.loading import load_model
from mlpexplorer.potentials.prediction import Prediction
from mlpexplorer.potentials.registry import check_plug_in, is_built_in, make_method, method_class
from mlpexplorer.settings import settings_of

# Tolerances in eV and eV/Å. Each leaves room for rounding, and for little else.
SAME_RESULT = 1e-6  # one result, reached by two different sums
SAME_SUM = 1e-8  # the same arithmetic, done again
SUPERCELL = 1e-5  # a sum over twice the atoms
FINITE_DIFFERENCE = 1e-4
SHIFTED_ENERGIES = 1e-3  # a second fit, to energies that have lost five digits


def check_method(
    method: type[Method] | Method | str, /, *, batch_force_tolerance: float = SAME_RESULT, **settings: Any
) -> None:
    """Check that a method keeps the contract of all potentials, by a few fits to 40 small frames or fewer.

    Forces must be the gradient of the energy. Predictions must respect rigid motions and mirror images, and
    for a local method also the order of atoms and periodic images. A stress must be the gradient by strain.
    Batches, single frames, the calculator and a saved model must agree, a seed must repeat a fit, and a fit
    must stop when asked to.

    Args:
        method: The method's class, which need not be registered, or a method, or its name.
        batch_force_tolerance: How far forces may differ between a batch and a single frame, in eV/Å. A nearly
            singular kernel amplifies rounding, and may need more than the default.
        **settings: Settings for every fit, such as a few epochs to keep the check short.

    Raises:
        AssertionError: The method breaks a rule. The message names the first one, and says how.
    """
    contract = Contract(make_method(method, **settings), batch_force_tolerance)
    for rule in rules_for(type(contract.method)):
        contract.check(rule)


def labelled(frames: Sequence[Atoms]) -> Dataset:
    """Label frames with ASE's EMT calculator."""
    for frame in frames:
        frame.calc = EMT()
        frame.get_forces()
    return Dataset.from_labelled(frames)


def rattled(templates: Sequence[Atoms], count: int, seed: int, spread: float = 0.04) -> Dataset:
    """Make labelled frames from each template in turn, with random displacements of `spread` Å."""
    random = np.random.default_rng(seed)
    frames = [templates[index % len(templates)].copy() for index in range(count)]
    for frame in frames:
        frame.positions += random.normal(0, spread, frame.positions.shape)
    return labelled(frames)


@cache
def molecules(count: int = 40, seed: int = 0) -> Dataset:
    """Make frames of formaldehyde."""
    return rattled([molecule("H2CO")], count, seed)


@cache
def mixed(count: int = 16, seed: int = 0) -> Dataset:
    """Make frames of two cells smaller than any cutoff, a slab without a third cell vector, and a trimer."""
    alloy = bulk("Cu", cubic=True, a=3.8)
    alloy.symbols[0] = "Au"
    slab = Atoms("CuAu", [(0, 0, 0), (1.35, 1.35, 1.9)], cell=[2.7, 2.7, 0], pbc=[True, True, False])
    trimer = Atoms("Cu2Au", [(0, 0, 0), (2.4, 0, 0), (1.2, 2.2, 0)])
    return rattled([alloy, bulk("Cu") * (2, 1, 1), slab, trimer], count, seed)


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def _assert_close(what: str, left: Any, right: Any, tolerance: float) -> None:
    _require(
        np.shape(left) == np.shape(right), f"The {what} have shapes {np.shape(left)}, {np.shape(right)}."
    )
    gap = np.abs(np.subtract(left, right)).max()
    _require(gap <= tolerance, f"The {what} differ by {gap:.2g}, and {tolerance:g} is allowed.")


def assert_same(left: Prediction, right: Prediction, tolerance: float = SAME_RESULT) -> None:
    _assert_close("energies", left.energies, right.energies, tolerance)
    _assert_close("forces", left.flat_forces, right.flat_forces, tolerance)
    if left.stresses is not None and right.stresses is not None:
        _assert_close("stresses", np.nan_to_num(left.stresses), np.nan_to_num(right.stresses), tolerance)


def assert_conservative(potential: Potential, atoms: Atoms, step: float = 1e-3) -> None:
    """Compare the forces with a fourth-order central difference along random directions."""
    forces = potential.predict(atoms).forces[0]
    _require(np.abs(forces).max() > FINITE_DIFFERENCE, "The forces on a distorted structure are all zero.")
    for direction in np.random.default_rng(0).normal(size=(3, *forces.shape)):
        direction /= np.linalg.norm(direction)
        moved = [atoms.copy() for _ in range(4)]
        for frame, multiple in zip(moved, (-2, -1, 1, 2), strict=True):
            frame.positions += multiple * step * direction
        slope = potential.predict(moved).energies @ [1, -8, 8, -1] / (12 * step)
        _assert_close("forces and finite differences", -slope, (forces * direction).sum(), FINITE_DIFFERENCE)


def assert_stress(potential: Potential, atoms: Atoms, step: float = 2e-4) -> None:
    """Compare the stress with a fourth-order central difference along random strains."""
    stresses = potential.predict(atoms).stresses
    _require(stresses is not None, "A crystal has no stress.")
    virial = voigt_6_to_full_3x3_stress(stresses)[0] * atoms.get_volume()
    for strain in np.random.default_rng(0).normal(size=(3, 3, 3)):
        moved = [atoms.copy() for _ in range(4)]
        for frame, multiple in zip(moved, (-2, -1, 1, 2), strict=True):
            frame.set_cell(atoms.cell @ (np.eye(3) + multiple * step * strain), scale_atoms=True)
        slope = potential.predict(moved).energies @ [1, -8, 8, -1] / (12 * step)
        _assert_close("virials and finite differences", slope, (virial * strain).sum(), FINITE_DIFFERENCE)


@contextmanager
def _refused(cause: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        _require(cause in str(error), f"The refusal does not mention {cause!r}: {error}")
    else:
        raise AssertionError(f"An InputError that mentions {cause!r} was due, and none was raised.")


Rule = Callable[["Contract"], None]


class Contract:
    """One method under test, with the fits and the unseen frames that the rules share."""

    def __init__(self, method: Method, batch_force_tolerance: float = SAME_RESULT) -> None:
        self.method, self.batch_force_tolerance = method, batch_force_tolerance
        self.molecules, self.mixed = molecules(3, seed=1), mixed(4, seed=1)

    @cached_property
    def model(self) -> Potential:
        return self.method.fit(molecules())

    @cached_property
    def periodic_model(self) -> Potential:
        return self.method.fit(mixed())

    def check(self, rule: Rule) -> None:
        try:
            rule(self)
        except Exception as error:
            cause = error if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
            words = rule.__name__.replace("_", " ")
            raise AssertionError(
                f'{type(self.method).__name__} breaks the rule "{words}". {cause}'
            ) from error


_RULES: list[tuple[Rule, Callable[[type[Method]], bool]]] = []


def rules_for(method: type[Method]) -> Iterator[Rule]:
    return (rule for rule, applies in _RULES if applies(method))


def _rule(applies: Callable[[type[Method]], bool] = lambda method: True) -> Callable[[Rule], None]:
    """Add a function to the contract. Its name is the rule, as a failure quotes it."""
    return lambda rule: _RULES.append((rule, applies))


@_rule()
def the_class_is_complete_and_has_its_own_name(case: Contract) -> None:
    kind = type(case.method)
    if not (is_built_in(getattr(kind, "name", "")) and method_class(kind.name) is kind):
        check_plug_in(kind)


@_rule()
def bad_settings_are_refused(case: Contract) -> None:
    for name in settings_of(type(case.method)):
        with _refused(name):
            make_method(case.method, **{name: -1})


@_rule()
def forces_are_the_gradient_of_the_energy(case: Contract) -> None:
    assert_conservative(case.model, case.molecules[0])


@_rule()
def energies_alone_are_fitted_or_refused(case: Contract) -> None:
    method = replace(case.method, forces=False)
    if method.needs_forces:
        with _refused("needs forces"):
            method.fit(molecules())
    else:
        assert_conservative(method.fit(molecules()), case.molecules[0])


@_rule()
def rigid_motion_keeps_the_energy_and_turns_the_forces(case: Contract) -> None:
    atoms, rotation = case.molecules[0], Rotation.from_rotvec([0.4, -1.9, 0.8])
    before = case.model.predict(atoms)
    atoms.positions = rotation.apply(atoms.positions) + np.array([3.0, -7.0, 11.0])
    assert_same(case.model.predict(atoms), replace(before, flat_forces=rotation.apply(before.flat_forces)))


@_rule(lambda method: method.mirror)
def a_mirror_image_has_the_same_energy(case: Contract) -> None:
    atoms = case.molecules[0]
    before = case.model.predict(atoms)
    atoms.positions *= -1
    assert_same(case.model.predict(atoms), replace(before, flat_forces=-before.flat_forces))


@_rule()
def a_molecule_cut_by_a_large_box_is_the_same_molecule(case: Contract) -> None:
    atoms = case.molecules[0]
    boxed = Atoms(atoms.numbers, atoms.positions % 30, cell=[30, 30, 30], pbc=True)
    assert_same(case.model.predict(boxed), case.model.predict(atoms))


@_rule()
def a_batch_agrees_with_the_calculator_on_single_frames(case: Contract) -> None:
    batch, calculator = case.model.predict(case.molecules), case.model.calculator()
    for atoms, energy, forces in zip(case.molecules, batch.energies, batch.forces, strict=True):
        atoms.calc = calculator
        _assert_close("energies", atoms.get_potential_energy(), energy, SAME_RESULT)
        _assert_close("forces", atoms.get_forces(), forces, case.batch_force_tolerance)


@_rule()
def a_saved_model_predicts_and_refuses_the_same(case: Contract) -> None:
    with TemporaryDirectory() as folder:
        case.model.save(path := Path(folder, "model.mlp"))
        loaded = load_model(path, case.method.device, method=type(case.method))
    _require(loaded.method == case.model.method, f"{case.model.method} came back as {loaded.method}.")
    assert_same(loaded.predict(case.molecules), case.model.predict(case.molecules), SAME_SUM)
    for potential in loaded, case.model:
        with _refused("S"):
            potential.predict(Atoms("SCH2", molecule("H2CO").positions))


@_rule()
def a_seed_repeats_a_fit(case: Contract) -> None:
    again = case.method.fit(molecules())
    assert_same(again.predict(case.molecules), case.model.predict(case.molecules), SAME_SUM)


@_rule()
def a_fit_stops_when_asked_and_gives_a_usable_model(case: Contract) -> None:
    steps: list[Step] = []

    def stop(step: Step) -> bool:
        steps.append(step)
        return True

    stopped = case.method.fit(molecules(), stop)
    _require(len(steps) <= 1, f"It reported {len(steps)} steps, though progress returned True at the first.")
    assert_conservative(stopped, case.molecules[0])


@_rule()
def large_total_energies_keep_their_precision(case: Contract) -> None:
    shift, data = 1e5, molecules()
    assert data.energies is not None
    shifted = case.method.fit(replace(data, energies=data.energies - shift)).predict(case.molecules)
    expected = case.model.predict(case.molecules).energies
    _assert_close("energies", shifted.energies + shift, expected, SHIFTED_ENERGIES)


@_rule()
def calculators_tell_different_fits_apart(case: Contract) -> None:
    other = case.method.fit(molecules(8, seed=2), lambda step: True)
    parameters = case.model.calculator().parameters
    _require(other.calculator().parameters != parameters, "Fits to different data have the same arrays.")
    _require(case.model.calculator().parameters == parameters, "The arrays change from call to call.")


@_rule(lambda method: method.local)
def a_local_model_takes_any_atom_order(case: Contract) -> None:
    atoms, order = case.molecules[0], [2, 0, 3, 1]
    before = case.model.predict(atoms)
    assert_same(
        case.model.predict(Atoms(atoms[order])), replace(before, flat_forces=before.flat_forces[order])
    )


@_rule(lambda method: method.local)
def a_mixed_periodic_batch_agrees_with_single_frames(case: Contract) -> None:
    model = case.periodic_model
    batch = model.predict(case.mixed)
    for atoms, energy, forces in zip(case.mixed, batch.energies, batch.forces, strict=True):
        single = model.predict(atoms)
        _assert_close("energies", single.energies[0], energy, SAME_RESULT)
        _assert_close("forces", single.flat_forces, forces, case.batch_force_tolerance)


@_rule(lambda method: method.local)
def periodic_forces_are_the_gradient_of_the_energy(case: Contract) -> None:
    for crystal_or_slab in case.mixed[0], case.mixed[2]:
        assert_conservative(case.periodic_model, crystal_or_slab)


@_rule(lambda method: method.local)
def the_stress_is_the_gradient_by_strain(case: Contract) -> None:
    model = case.periodic_model
    if (stresses := model.predict(case.mixed).stresses) is None and not is_built_in(case.method.name):
        return  # a plug-in need not give one
    for index in 0, 1:
        assert_stress(model, case.mixed[index])
    assert stresses is not None
    _assert_close("stresses", stresses[1], model.predict(case.mixed[1]).stresses[0], SAME_RESULT)  # type: ignore[index]
    _require(np.isnan(stresses[2:]).all(), "A frame without a volume has a stress.")


@_rule(lambda method: method.local)
def atoms_that_are_pushed_together_repel(case: Contract) -> None:
    model, frames = case.periodic_model, [case.mixed[0] for _ in range(3)]
    for atoms, distance in zip(frames, (1.6, 1.1, 0.6), strict=True):
        atoms.set_distance(0, 1, distance, fix=0)
    energies = model.predict([case.mixed[0], *frames]).energies
    _require(
        (np.diff(energies) > 0).all(), f"As Cu nears Au, the energy goes through {energies.round(1)} eV."
    )
    assert_conservative(model, frames[0])


@_rule(lambda method: method.local)
def periodic_images_are_the_same_crystal(case: Contract) -> None:
    model, atoms, shifted = case.periodic_model, case.mixed[0], case.mixed[0]
    cell = model.predict(atoms)
    shifted.positions[1] += 3 * atoms.cell[0] - 2 * atoms.cell[2]
    assert_same(model.predict(shifted), cell)
    doubled = replace(cell, energies=2 * cell.energies, flat_forces=np.tile(cell.flat_forces, (2, 1)))
    assert_same(model.predict(atoms * (2, 1, 1)), doubled, SUPERCELL)


@_rule(lambda method: not method.local)
def a_global_model_refuses_other_structures(case: Contract) -> None:
    atoms = case.molecules[0]
    crystal = Atoms(atoms.numbers, atoms.positions, cell=[3.5, 3.5, 3.5], pbc=True)
    for structure, cause in (atoms[::-1], "atom order"), (atoms[:3], "composition"), (crystal, "periodic"):
        with _refused(cause):
            case.model.predict(Atoms(structure))
    with _refused(case.method.name):
        case.method.fit(mixed())
