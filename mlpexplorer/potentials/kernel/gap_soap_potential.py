"""A fitted GAP: an atom's energy is its offset plus a sum of kernels on its element's sparse points."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import chunks
from mlpexplorer.descriptors.soap import Soap
from mlpexplorer.potentials.base import Arrays, Potential, Prediction
from mlpexplorer.potentials.offsets import check_bonded, frame_offsets

if TYPE_CHECKING:
    from mlpexplorer.potentials.kernel.gap_soap import GapSoap

_ATOMS = 2000  # in one neighbour list, unless a single frame has more


class GapPotential(Potential):
    def __init__(self, method: "GapSoap", arrays: Arrays) -> None:
        assert method.cutoff and method.zeta
        self.method, self.zeta, self._arrays = method, method.zeta, arrays
        self.soap = Soap(
            arrays["elements"], arrays["channels"], arrays["series"], method.cutoff, method.device
        )
        sizes = arrays["sizes"].tolist()
        points = self.soap.spectra(self.soap.tensor(arrays["densities"]))[0].split(sizes)
        self.means = [each.mean(0) for each in points]
        self.points = [each - mean for each, mean in zip(points, self.means, strict=True)]
        self.squares = [each.square().sum(1) for each in self.points]
        self.coefficients = self.soap.tensor(arrays["coefficients"]).split(sizes)

    def _predict(self, dataset: Dataset) -> Prediction:
        check_bonded(self.method.name, dataset, self.soap.elements)
        runs = chunks(dataset.sizes, _ATOMS)
        parts = [self._bonding(dataset[run] if len(runs) > 1 else dataset) for run in runs]
        atomic, forces = map(np.concatenate, zip(*parts, strict=True))
        energies = np.add.reduceat(atomic, dataset.starts) + frame_offsets(self._arrays["offsets"], dataset)
        return Prediction(dataset.sizes, energies, forces)

    def _bonding(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Each atom's energy without its offset, and its force."""
        energies = self.means[0].new_zeros(len(dataset.numbers))
        forces = energies.new_zeros(len(energies), 3)
        for batch in self.soap.environments(
            dataset, np.flatnonzero(np.isin(dataset.numbers, self.soap.elements))
        ):
            points, coefficients = self.points[batch.species], self.coefficients[batch.species]
            # Kernels are near 1 and coefficients large, so spectrum · point − 1 is taken from centred
            # distances. The plain product would leave enough rounding to disturb a numerical Hessian.
            spectra = batch.spectra - self.means[batch.species]
            squares = spectra.square().sum(1, keepdim=True) + self.squares[batch.species]
            deficits = torch.addmm(squares, spectra, points.T, beta=-0.5).clamp_(min=-1)
            energies[batch.atoms] = (self.zeta * deficits.log1p()).expm1() @ coefficients + coefficients.sum()
            slopes = (1 + deficits) ** (self.zeta - 1) * (self.zeta * coefficients)
            batch.add_forces(forces, batch.gradients(slopes @ points - slopes.sum(1, keepdim=True) * spectra))
        return energies.cpu().numpy(), forces.cpu().numpy()

    def arrays(self) -> Arrays:
        return self._arrays
