"""Where true calls run: in this process, or on an executor's workers."""

import copy
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.geometry import find_mic

from mlpexplorer.calculators import programs
from mlpexplorer.calculators.folders import calculations_in, new_folder, working_in
from mlpexplorer.calculators.source import CalculatorSource, display_name, parts_of, resolve_calculator
from mlpexplorer.calculators.true_calculator import (
    Evaluator,
    Failure,
    Geometry,
    Outcome,
    SinglePoint,
    fields_at,
    same_system,
    structure_at,
)
from mlpexplorer.data.checks.torque import has_net_torque
from mlpexplorer.data.dataset import stored_results
from mlpexplorer.descriptors.superposition import superpose
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.runs.ranks import on_first_rank

WANTS_STRESS = "wants_stress"  # in a structure's `info`; some codes compute a stress only on request
MAX_DISPLACEMENT = 1e-3  # Å; less would mistake the rounding in an output for a relaxation
BALANCED = 0.01  # of the forces' norm; a larger net force shows an external field, which may exert a torque


def evaluator_for(
    source: CalculatorSource, calculator: Any, template: Atoms, executor: Any, run_folder: Path | None
) -> Evaluator:
    """Return what runs the calls, here or on the executor. `calculator` was made from `source`."""
    parent = calculations_in(run_folder, calculator)
    if executor is None:
        return InProcessEvaluator(calculator, template, parent)
    return ExecutorEvaluator(source, template, executor, parent)


class InProcessEvaluator:
    """Runs the calls one after another in this process.

    If `parent` is given, each call writes in a new folder under it. `shared` says that other calls run at
    the same time.
    """

    def __init__(
        self, calculator: Any, template: Atoms, parent: Path | None = None, shared: bool = False
    ) -> None:
        programs.prepare(calculator)
        self._calculator, self._parts, self._template = calculator, parts_of(calculator), template
        self._parent, self._shared = parent, shared
        self._previous: Path | None = None  # the last call's folder, if that call succeeded
        self._last: Geometry = template

    def __call__(self, geometries: Sequence[Geometry]) -> Iterator[Outcome]:
        for geometry in geometries:
            if not same_system(geometry, self._last):  # the last wave functions would not fit
                programs.recover(self._calculator)
                self._previous = None
            self._last = geometry
            outcome = self._in_own_folder(geometry) if self._parent else self._single_point(geometry)
            if isinstance(outcome, Failure):
                programs.recover(self._calculator)
            yield outcome

    def _in_own_folder(self, geometry: Geometry) -> Outcome:
        folder = on_first_rank(new_folder, self._parent)
        previous, self._previous = self._previous, None
        try:
            with working_in(self._calculator, folder, previous, self._shared, self._wants_stress(geometry)):
                outcome = self._single_point(geometry)
        except InputError as error:
            raise InputError(str(error) + f" Its files are in {folder}." * folder.exists()) from None
        if not on_first_rank(folder.exists):  # the calculator wrote nothing
            return outcome
        if isinstance(outcome, Failure):
            return replace(outcome, message=f"{outcome.message} Its files are in {folder}.")
        self._previous = folder
        return replace(outcome, folder=f"{folder.parent.name}/{folder.name}")

    def _wants_stress(self, geometry: Geometry) -> bool:
        asked = isinstance(geometry, Atoms) and geometry.info.get(WANTS_STRESS, False)
        return asked and programs.gives_stress(self._calculator)

    def _single_point(self, geometry: Geometry) -> Outcome:
        atoms, asked = (structure_at(self._template, geometry) for _ in range(2))
        place = fields_at(geometry)
        name, start = display_name(self._calculator), time.perf_counter()
        try:
            atoms.calc = self._calculator  # where some refuse an element
            if self._wants_stress(geometry):
                with suppress(PropertyNotImplementedError):  # energies and forces will do
                    atoms.get_stress()  # first, since it brings the forces along
            forces = np.array(atoms.get_forces(apply_constraint=False), float)
            energy = programs.free_energy(atoms.calc, atoms.get_potential_energy(apply_constraint=False))
            computed = [atoms, *map(programs.computed_geometry, self._parts)]
            fault = self._unconverged() or _fault_in(atoms, energy, forces)
        except InputError:
            raise
        except Exception as error:  # each code fails in its own way
            cause = self._unconverged() or f"{type(error).__name__}: {error}"
            return Failure(message=f"{name} failed: {cause.rstrip('.: ')}.", **place)
        moved = max(_displacement(each, asked) for each in computed)
        if moved > MAX_DISPLACEMENT:
            raise InputError(
                f"{name} changed the geometry by {moved:.3f} Å, so its result is for another one. "
                "Take any relaxation or dynamics out of its settings."
            )
        if fault:
            return Failure(message=f"{name} failed: {fault.rstrip('. ')}.", **place)
        seconds = round(time.perf_counter() - start, 4)
        return SinglePoint(
            energy=energy, forces=forces, seconds=seconds, stress=stress_in(atoms, geometry), **place
        )

    def _unconverged(self) -> str | None:
        return next(filter(None, map(programs.unconverged, self._parts)), None)


def stress_in(computed: Atoms, geometry: Geometry) -> np.ndarray | None:
    """Return the stress that came with a result, if it was asked for at a whole structure."""
    stress = stored_results(computed).get("stress") if isinstance(geometry, Atoms) else None
    return np.array(stress, float) if stress is not None and np.isfinite(stress).all() else None


def _fault_in(atoms: Atoms, energy: float, forces: np.ndarray) -> str | None:
    if forces.shape != atoms.positions.shape:  # ASE stops at a row that it cannot read
        return f"it gave {forces.size} force components for {len(atoms)} atoms"
    if not np.isfinite([energy, forces.sum()]).all():
        return "its energy or forces are not finite numbers"
    free = not atoms.pbc.any() and np.linalg.norm(forces.sum(0)) < BALANCED * np.linalg.norm(forces)
    if free and has_net_torque(atoms.positions, forces):
        return "its forces would turn the molecule, so they belong to another orientation or an outside field"
    return None


def _displacement(computed: Atoms | None, template: Atoms) -> float:
    """Return how far a code has moved the atoms or the cell, in Å.

    It may wrap and shift the atoms, and turn a molecule. A result for a part of the system is not compared.
    """
    if not isinstance(computed, Atoms) or not np.array_equal(computed.numbers, template.numbers):
        return 0.0
    positions = template.positions
    strain = np.abs(computed.cell.array - template.cell.array)[template.pbc].max(initial=0)
    if np.array_equal(computed.positions, positions):
        return strain
    if not computed.pbc.any():
        return np.linalg.norm(superpose(computed.positions, positions) - positions, axis=1).max()
    moves = computed.positions - positions
    return max(strain, find_mic(moves - moves[0], computed.cell, computed.pbc)[1].max())


class ExecutorEvaluator:
    """Runs the calls on workers, each with its own calculator. With no `parent`, folders are temporary."""

    def __init__(self, source: CalculatorSource, template: Atoms, executor: Any, parent: Path | None) -> None:
        if hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor(pure=False)
        if not hasattr(executor, "submit"):
            raise InputError(
                f"executor takes a concurrent.futures.Executor, not a {type(executor).__name__}."
            )
        try:
            self._source = copy.deepcopy(source)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"This calculator cannot be copied to workers ({error}). Pass a function that makes one."
            ) from error
        self._template, self._executor, self._parent = template, executor, parent

    def __call__(self, geometries: Sequence[Geometry]) -> Iterator[Outcome]:
        futures, lost = [], None
        try:
            for geometry in geometries:
                task = self._source, self._template, geometry, self._parent
                futures.append(self._executor.submit(_on_worker, *task))
            for future in as_completed(futures):
                if future.cancelled() or future.exception():
                    lost = future
                else:
                    yield future.result()
            if lost:  # only now, so that the others' results are kept
                lost.result()
        except InputError:
            raise
        except Exception as error:
            raise CalculatorError(f"The executor lost a call: {type(error).__name__}: {error}") from error
        finally:
            for future in futures:
                future.cancel()


def _on_worker(source: CalculatorSource, template: Atoms, geometry: Geometry, parent: Path | None) -> Outcome:
    calculator = resolve_calculator(copy.deepcopy(source))  # threads would share the one that was sent
    with ExitStack() as stack:
        parent = parent or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return next(InProcessEvaluator(calculator, template, parent, shared=True)([geometry]))
