"""A search, a study and a series of saves. Each reports its finished pieces, and counts those on disk."""

import json
import pickle
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.curves.execution import worker
from mlpexplorer.curves.execution.fit_process import fit_and_test

MODELS = Path(__file__).parents[1] / "potentials/models/version-1"


def whole_records(folder, kind):
    """Counted without the product's reader."""
    with suppress(FileNotFoundError):
        lines = (folder / "journal.jsonl").read_bytes().split(b"\n")[:-1]
        return sum(json.loads(line).get("record") == kind for line in lines)
    return 0


class Search:
    repeats_work = False
    ends = staticmethod(cache(lambda: mx.example("au-on-al")[:2]))

    def run(self, folder, finished):
        def log(line):
            if " true " in line:
                finished()

        ends = self.ends()
        with patch.object(EMT, "calculate", autospec=True, side_effect=EMT.calculate) as calculate:
            mx.ml_neb(*ends, EMT, fmax=0.003, folder=folder, log=log)
        return calculate.call_count

    def kept(self, folder, reference):
        for file in folder.glob("*.traj"):
            assert ase.io.read(file, ":") == ase.io.read(reference / file.name, ":")
        if whole_records(folder, "start"):
            found, expected = mx.load(folder), mx.load(reference)
            assert found.barrier == (
                pytest.approx(expected.barrier) if whole_records(folder, "result") else None
            )
            energies = [
                [atoms.get_potential_energy() for atoms in each.evaluated] for each in (found, expected)
            ]
            assert energies[0] == pytest.approx(energies[1][: whole_records(folder, "call")])
        return whole_records(folder, "call")


class _InThisProcess:
    """Stands in for the fit process, whose start would take nearly all of the time."""

    reusable = True

    def __init__(self, data, limits):
        self.datasets = pickle.loads(data)

    def fit(self, dataset, method, frames, stability):
        known, test = self.datasets[dataset]
        return fit_and_test(pickle.loads(method), known[frames], test, lambda stage: None)

    def close(self):
        pass


class Study:
    repeats_work = False
    data = staticmethod(cache(lambda: mx.read_dataset("ethanol-xtb")))

    def run(self, folder, finished):
        fits = []
        with (
            patch.object(worker, "FitProcess", _InThisProcess),
            patch.object(tempfile, "tempdir", str(folder.parent)),  # a kill leaves the cores' lock files
        ):
            mx.learning_curves(
                self.data(),
                ["kreg", "krr-cm"],
                [5, 10],
                2,
                forces=False,
                test_size=5,
                folder=folder,
                progress=lambda status: fits.append(finished()),
            )
        return len(fits)

    def kept(self, folder, reference):
        if not whole_records(folder, "fit"):
            return 0
        found, expected = mx.load(folder), mx.load(reference)
        key = ["method", "size", "repeat"]
        rows = found.table[key].merge(expected.table.reset_index())
        assert len(rows) == whole_records(folder, "fit")
        np.testing.assert_allclose(found.table.energy_rmse, rows.energy_rmse, rtol=1e-6)
        np.testing.assert_array_equal(found.test_data().positions, expected.test_data().positions)
        for row, twin in enumerate(rows["index"]):
            pd.testing.assert_frame_equal(found.errors(row), expected.errors(twin), atol=1e-6)
        return len(rows)


class Saves:
    """A model of each method in turn replaces the one before, from the smallest file to the largest."""

    repeats_work = True

    @staticmethod
    @cache
    def models():
        paths = sorted(MODELS.glob("*.mlp"), key=lambda path: path.stat().st_size)
        return {path.stem: mx.load(path) for path in paths}

    def run(self, folder, finished):
        for model in self.models().values():
            model.save(folder / "model.mlp")
            finished()
        return len(self.models())

    def kept(self, folder, reference):
        if not (folder / "model.mlp").exists():
            return 0
        found = mx.load(folder / "model.mlp")
        name = found.method.name
        water = Atoms("OH2", json.loads((MODELS / f"{name}.json").read_text())["positions"])
        assert found.predict(water).energies == pytest.approx(self.models()[name].predict(water).energies)
        return list(self.models()).index(name) + 1


WORKLOADS = {"search": Search(), "study": Study(), "save": Saves()}
