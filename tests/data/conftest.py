from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.dataset import Dataset


@pytest.fixture(scope="session")
def ethanol():
    """Decorrelated frames with valence energies: the hardest kind to tell the units of."""
    return replace(read_dataset("ethanol-xtb")[:60], source=None)


@pytest.fixture(scope="session")
def label():
    def label(structures, calculator=EMT):
        for atoms in structures:
            atoms.calc = calculator()
            atoms.get_forces()
        return Dataset.from_labelled(structures)

    return label


@pytest.fixture(scope="session")
def rattled():
    def rattled(atoms, width, count=20):
        copies = [atoms.copy() for _ in range(count)]
        for seed, copy in enumerate(copies):
            copy.rattle(width, seed=seed)
        return copies

    return rattled


@pytest.fixture(scope="session")
def copper(label, rattled):
    return label(rattled(bulk("Cu", cubic=True), 0.05))


@pytest.fixture
def xyz(tmp_path):
    """Writes frames by hand, with labels multiplied by `energy` and `forces`; None leaves the forces out."""

    def xyz(data, comment=None, energy=1, forces=1, length=1, name="data.xyz"):
        lines = []
        for atoms, value, vectors in zip(data, data.energies, data.forces, strict=True):
            head = "Properties=species:S:1:pos:R:3" + ":forces:R:3" * (forces is not None) + " energy={}"
            if atoms.pbc.any():
                head += f' Lattice="{" ".join(map(str, atoms.cell.array.ravel() * length))}"'
            lines += [str(len(atoms)), (comment or head).format(value * energy)]
            table = np.hstack([atoms.positions * length, *([] if forces is None else [vectors * forces])])
            for symbol, row in zip(atoms.symbols, table, strict=True):
                lines.append(" ".join([symbol, *(f"{number:.10f}" for number in row)]))
        path = tmp_path / name
        path.write_text("\n".join(lines) + "\n")
        return path

    return xyz


@pytest.fixture
def same():
    def same(found, expected):
        assert np.array_equal(found.sizes, expected.sizes)
        assert np.array_equal(found.numbers, expected.numbers)
        assert np.array_equal(found.pbc, expected.pbc)
        for name in ("positions", "cells", "energies", "flat_forces"):
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-6)

    return same


@pytest.fixture
def refusal():
    def refusal(path, **options):
        with pytest.raises(InputError) as caught:
            read_dataset(path, **options)
        return str(caught.value).removeprefix(str(path))

    return refusal
