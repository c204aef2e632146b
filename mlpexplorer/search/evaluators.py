"""Where true calls run: in this process, or on an executor's workers."""

import copy
import tempfile
from collections.abc import Iterator
from concurrent.futures import as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.data.structures import placed
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.search.calculators import CalculatorSource, resolve_calculator
from mlpexplorer.search.true_calculator import Call, Failure, Outcome

CALCULATIONS = "calculations"


def single_point(atoms: Atoms) -> Outcome:
    positions, name = atoms.positions.copy(), type(atoms.calc).__name__
    try:
        forces = np.array(atoms.get_forces(apply_constraint=False), float)
        energy = atoms.get_potential_energy(apply_constraint=False)
    except Exception as error:  # each code fails in its own way
        return Failure(positions, f"{name} failed: {type(error).__name__}: {str(error).rstrip('. ')}.")
    # Asking for a free energy that is not there would make some calculators run again.
    energy = float(getattr(atoms.calc, "results", {}).get("free_energy", energy))
    if not np.isfinite([energy, forces.sum()]).all():
        return Failure(positions, f"{name} failed: its energy or forces are not finite numbers.")
    return Call(positions, energy, forces)


class InProcess:
    def __init__(self, calculator: Any, template: Atoms) -> None:
        self._atoms = template.copy()  # one object throughout, so that a DFT code can reuse its density
        self._atoms.calc = calculator

    def __call__(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        for positions in geometries:
            self._atoms.positions = positions
            outcome = single_point(self._atoms)
            if isinstance(outcome, Failure) and hasattr(self._atoms.calc, "reset"):
                self._atoms.calc.reset()  # a diverged density is no guess for the next geometry
            yield outcome


class Pooled:
    """Each call gets a calculator and a directory of its own. With no run folder, these are temporary."""

    def __init__(self, source: CalculatorSource, template: Atoms, executor: Any, folder: Path | None) -> None:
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
        self._template, self._executor = template, executor
        self._parent = folder.resolve() / CALCULATIONS if folder else None

    def __call__(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        futures, lost = [], None
        try:
            for positions in geometries:
                task = self._source, placed(self._template, positions), self._parent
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


def _on_worker(source: CalculatorSource, atoms: Atoms, parent: Path | None) -> Outcome:
    atoms.calc = resolve_calculator(copy.deepcopy(source))  # threads would share the one that was sent
    with ExitStack() as stack:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
            number = len(list(parent.iterdir())) + 1
            atoms.calc.directory = Path(tempfile.mkdtemp(prefix=f"{number:04}-", dir=parent))
        else:
            atoms.calc.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return single_point(atoms)
