"""Reads a model that the sgdml package has trained."""

from collections.abc import Mapping

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY, LENGTH, Units
from mlpexplorer.descriptors.molecular import InverseDistances
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.domain import Domain
from mlpexplorer.potentials.kernel.topology import TopologyCheck
from mlpexplorer.potentials.krr.potential import MoleculePotential
from mlpexplorer.potentials.krr.sgdml import SGDML

MARK = "R_d_desc_alpha"  # only the package's models have this array
_BONDS = 0.6, 1.35  # in summed covalent radii: where a frame's shortest distance lies if lengths are in Å


def from_sgdml(file: Mapping[str, np.ndarray], device: str, energy_unit: str | None) -> MoleculePotential:
    """Convert the package's plain arrays. It pickles its error estimates, and those stay unread."""
    if "lattice" in file:
        raise InputError("It is a periodic sGDML model, and sgdml here takes molecules only.")
    if "use_E" in file and not file["use_E"]:
        raise InputError("This sGDML model was trained without energies, so it cannot give them.")
    numbers, permutations = file["z"].astype(int), _group(file["perms"].astype(int))
    scale = float(file["std"]) if "std" in file else 1.0
    energy, length = _units(file, scale, energy_unit)
    descriptor = InverseDistances(np.ones((len(numbers), len(numbers))))
    features = file["R_desc"].T.astype(float) / length
    first, second = np.tril_indices(len(numbers), -1)
    tightest = np.median(
        (1 / features / (covalent_radii[numbers[first]] + covalent_radii[numbers[second]])).min(1)
    )
    if "r_unit" not in file and not _BONDS[0] < tightest < _BONDS[1]:
        raise InputError("This sGDML model names no length unit, and its bonds are not in Å.")
    mean = features.mean(0)[descriptor.permute(permutations)].mean(0)
    arrays = {
        "reference": descriptor.reference,
        "permutations": permutations,
        "mean": mean,
        "centres": features - mean,
        "vectors": file[MARK].astype(float) * (scale * energy / length),
        "offset": np.array(float(file["c"]) * energy),
    }
    if "alphas_E" in file:
        arrays["scalars"] = file["alphas_E"].astype(float) * (scale * energy)
    positions = _positions(1 / features, len(numbers))
    arrays |= TopologyCheck.of(numbers, positions, permutations, mirror=True)._asdict()
    sigma, symmetries = float(file["sig"]) / length, len(permutations) > 1
    method = SGDML(device=device, sigma=sigma, regularization=float(file["lam"]), symmetries=symmetries)
    potential = method.restore(arrays)
    potential.domain = Domain(np.unique(numbers), numbers, np.zeros((3, 3)))
    potential.trained_on = Dataset.from_structures(Atoms(numbers, each) for each in positions)
    return potential


def _group(permutations: np.ndarray) -> np.ndarray:
    """Sort the permutations, which puts the identity first, and check that they form a group."""
    members = np.unique(permutations, axis=0)
    products = np.unique(np.concatenate(members[:, members]), axis=0)
    if len(members) != len(permutations) or not np.array_equal(products, members):
        raise InputError("The permutations of this sGDML model are not a group.")
    return members


def _units(
    file: Mapping[str, np.ndarray], force_spread: float, energy_unit: str | None
) -> tuple[float, float]:
    """Return the file's energy unit in eV, and its length unit in Å."""
    stated = {name: str(file[name].astype(str)) for name in ("e_unit", "r_unit") if name in file}
    units = Units.parse(energy_unit or stated.get("e_unit"), stated.get("r_unit"))
    if units.energy is None:
        likely = min(ENERGY, key=lambda name: abs(np.log(force_spread * ENERGY[name])))  # about 1 eV/Å
        raise InputError(
            f"This sGDML model does not name its energy unit. By the size of its forces, {likely} is likely: "
            f"if so, load it with energy_unit={likely!r} (--model-energy-unit {likely})."
        )
    return ENERGY[units.energy], LENGTH[units.length or "Angstrom"]


def _positions(distances: np.ndarray, atoms: int) -> np.ndarray:
    """Recover geometries from their pair distances, up to a mirror image, by classical scaling."""
    squared = np.zeros((len(distances), atoms, atoms))
    first, second = np.tril_indices(atoms, -1)
    squared[:, first, second] = squared[:, second, first] = distances**2
    centring = np.eye(atoms) - 1 / atoms
    values, vectors = np.linalg.eigh(-centring @ squared @ centring / 2)
    positions = vectors[:, :, -3:] * np.sqrt(values[:, None, -3:].clip(0))
    return np.pad(positions, [(0, 0), (0, 0), (0, 3 - positions.shape[2])])
