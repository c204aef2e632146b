"""Turning a model file, or one of the sgdml package, back into a potential."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.files import check_regular, parsing
from mlpexplorer.data.parsing.packed import open_archive
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method, Potential
from mlpexplorer.potentials.baseline.model import Baseline
from mlpexplorer.potentials.krr import sgdml_file
from mlpexplorer.potentials.model_file import StoredModel, read_model
from mlpexplorer.potentials.registry import METHODS, make_method
from mlpexplorer.potentials.resources import available_memory, check_device


def load_model(
    path: str | os.PathLike[str],
    device: str = "cpu",
    energy_unit: str | None = None,
    *,
    method: type[Method] | None = None,
    baseline: CalculatorSource | None = None,
) -> Potential:
    """Read a model file onto `device`, wherever it was trained.

    `energy_unit` is for files of the sgdml package that do not name theirs. `method` restores the model in
    place of the registered method that the file names. `baseline` is the calculator that it was trained on.
    """
    check_device(device)
    try:
        check_regular(file := Path(path).expanduser())
        with parsing("It is damaged, or is not a model file"), open_archive(file) as archive:
            if archive.unpacked > (free := available_memory("cpu")):
                raise InputError(
                    f"It holds {archive.unpacked / 1e9:.3g} GB, and {free / 1e9:.3g} GB is free."
                )
            if "header" in archive or "checksum" in archive:
                stored = read_model(archive)
                if method is None and stored.method not in METHODS:
                    raise InputError(
                        f"There is no method {stored.method!r} here. Install the package that provides it, "
                        "or call mlpexplorer.register on its class before loading."
                    )
                restorer = make_method(method or stored.method, **stored.settings, device=device)
                potential = restorer.restore(stored.arrays)
                potential.domain, potential.training_range = stored.domain, stored.training_range
                potential.core, potential.baseline = stored.core, _baseline(stored, baseline)
            elif sgdml_file.MARK in archive:
                potential = sgdml_file.from_sgdml(archive, device, energy_unit)
            else:
                raise InputError("It is not a model file.")
            if "checksum" not in archive:
                _try_prediction(potential)
            return potential
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error


def _baseline(stored: StoredModel, calculator: CalculatorSource | None) -> Baseline | None:
    if not stored.baseline:
        return None
    source = stored.settings["baseline"] if calculator is None else calculator
    if source is None:
        raise InputError(
            "It was trained on top of a calculator without a name, which a file cannot hold. Pass the same "
            "one to mlpexplorer.load, as baseline=."
        )
    return Baseline.restore(source, stored.settings["baseline_share"], stored.baseline)


def _try_prediction(potential: Potential) -> None:
    """Predict a coil of atoms, which shows whether arrays without a checksum fit together."""
    domain = potential.domain
    numbers = [*domain.elements] * 2 if domain.numbers is None else domain.numbers
    coil = np.arange(len(numbers))
    atoms = Atoms(numbers, np.column_stack([coil, 2 * np.sin(2 * coil), 2 * np.cos(2 * coil)]))
    if domain.lattice is not None:
        atoms.cell, atoms.pbc = domain.lattice, domain.lattice.any(1)
    with suppress(InputError):  # a model may refuse so odd a geometry
        found = potential.predict(atoms, relative=True)
        if (found.energies.shape, found.flat_forces.shape) != ((1,), atoms.positions.shape):
            raise ValueError("its arrays do not fit together")
