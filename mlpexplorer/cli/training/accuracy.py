"""A model's errors, as `train` and `predict` show them."""

from dataclasses import asdict
from typing import Any

from ase.units import GPa

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY
from mlpexplorer.potentials.accuracy import Accuracy


def as_json(accuracy: Accuracy | None) -> dict[str, Any]:
    units = {"energy": "eV per frame", "energy_per_atom": "eV per atom", "force": "eV/Å per component"}
    units["stress"] = "eV/Å³ per component"
    return {"errors": accuracy and asdict(accuracy), "units": units}


def as_text(accuracy: Accuracy, dataset: Dataset, unit: str) -> str:
    whole = "cell" if dataset.pbc.any(1).all() else "frame" if dataset.pbc.any() else "molecule"
    energy = ENERGY[unit]
    rows = [
        ("energy", accuracy.energy_rmse, accuracy.energy_mae, energy, f"{unit} per {whole}"),
        ("energy", accuracy.energy_rmse_per_atom, accuracy.energy_mae_per_atom, energy, f"{unit} per atom"),
        ("forces", accuracy.force_rmse, accuracy.force_mae, energy, f"{unit}/Å per component"),
        ("stress", accuracy.stress_rmse, accuracy.stress_mae, GPa, "GPa per component"),
    ]
    return "\n".join(
        f"  {name}  RMSE {rmse / size:<9.3g} MAE {mae / size:<9.3g} {meaning}"
        for name, rmse, mae, size, meaning in rows
        if rmse is not None and mae is not None
    )
