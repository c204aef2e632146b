"""The Gaussian approximation potential on SOAP: its fit, and the fitted model."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import repeated_frames
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import LIST_ATOMS
from mlpexplorer.descriptors.soap import Soap
from mlpexplorer.potentials.base import Potential, Progress, Reporter, Step
from mlpexplorer.potentials.gap.settings import GapSettings
from mlpexplorer.potentials.gap.tuning import tune_descriptor, tune_noises
from mlpexplorer.potentials.holding_out import tuning_order
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.offsets import (
    check_bonded,
    element_offsets,
    frame_offsets,
    isolated_frames,
    without_offsets,
)
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.pairwise.virial import Derivatives
from mlpexplorer.potentials.prediction import Prediction

# The first two are by whether forces are fitted, which makes an atom several times as costly.
_TUNING_ATOMS = {True: 800, False: 5000}  # in a trial fit; more rank the settings better, and slow each trial
_STAGE_ATOMS = {True: 1500, False: 15_000}  # between reports of progress
_TUNING_SHARE = 0.9  # most of the frames in a trial fit, which leaves some to validate on
_CELL_COST = 2  # of an atom in a cell against one in a molecule, for its many neighbours


@dataclass(frozen=True, kw_only=True)
class GapSoap(GapSettings):
    """A sparse Gaussian process for each element's atomic energy, on normalised SOAP power spectra."""

    def _fit(self, dataset: Dataset, progress: Progress) -> Potential:
        isolated, offsets = isolated_frames(dataset), element_offsets(dataset)
        anchored = dataset.numbers[dataset.starts[isolated]]
        dataset = without_offsets(offsets, dataset)
        dataset, subset, held = self._shuffled(dataset[np.flatnonzero(~isolated & ~repeated_frames(dataset))])

        report = Reporter(progress)
        method = tune_descriptor(self, dataset, subset, held, anchored, report)
        regression = method.regression(dataset[:subset] if report.stopped else dataset, anchored)
        regression.add(dataset[:subset])
        rest = dataset[subset:]
        for number, run in enumerate(chunks(rest.sizes, _STAGE_ATOMS[self.forces]), 1):
            if report(Step("fitting", number)):
                break
            regression.add(rest[run])
        method, weights, _ = tune_noises(method, regression)
        n_max, l_max = self._expansion(len(regression.basis.sizes))
        return replace(method, n_max=n_max, l_max=l_max).restore(regression.basis.arrays(weights, offsets))

    def _shuffled(self, dataset: Dataset) -> tuple[Dataset, int, slice | None]:
        """Shuffle the frames, and say how many of the first to tune on. Those hold every element.

        Also say which frames must validate, as `tuning_order` does.
        """
        shuffled, held = tuning_order(dataset, self.seed)
        dataset = dataset[shuffled]
        later = np.ones(len(dataset), bool)
        later[dataset.owners[np.unique(dataset.numbers, return_index=True)[1]]] = False
        dataset = dataset[later.argsort(kind="stable")]
        costs = dataset.sizes * np.where(dataset.pbc.any(1), _CELL_COST, 1)
        most = held.start if held else int(_TUNING_SHARE * len(dataset))
        subset = min(int((costs.cumsum() <= _TUNING_ATOMS[self.forces]).sum()), most)
        return dataset, max(subset, int((~later).sum())), held

    def restore(self, arrays: Arrays) -> "GapPotential":
        return GapPotential(self, arrays)


class GapPotential(Potential):
    def __init__(self, method: GapSettings, arrays: Arrays) -> None:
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
        runs = chunks(dataset.sizes, LIST_ATOMS)
        parts = [self._bonding(dataset[run] if len(runs) > 1 else dataset) for run in runs]
        atomic, forces, virials = map(np.concatenate, zip(*parts, strict=True))
        energies = np.add.reduceat(atomic, dataset.starts) + frame_offsets(self._arrays["offsets"], dataset)
        return Prediction(dataset.sizes, energies, forces, stresses=stresses_from(virials, dataset))

    def _bonding(self, dataset: Dataset) -> tuple[np.ndarray, ...]:
        """Return each atom's energy without its offset, its force, and each frame's virial."""
        energies = self.means[0].new_zeros(len(dataset.numbers))
        sums, owners = (
            Derivatives.zeros(energies, len(energies), len(dataset)),
            self.soap.tensor(dataset.owners),
        )
        known = np.flatnonzero(np.isin(dataset.numbers, self.soap.elements))
        for batch in self.soap.environments(dataset, known):
            points, coefficients = self.points[batch.species], self.coefficients[batch.species]
            # Kernels are near 1 and coefficients large, so spectrum · point − 1 is taken from centred
            # distances. The plain product would leave enough rounding to disturb a numerical Hessian.
            spectra = batch.spectra - self.means[batch.species]
            squares = spectra.square().sum(1, keepdim=True) + self.squares[batch.species]
            deficits = torch.addmm(squares, spectra, points.T, beta=-0.5).clamp_(min=-1)
            energies[batch.atoms] = (self.zeta * deficits.log1p()).expm1() @ coefficients + coefficients.sum()
            derivatives = (1 + deficits) ** (self.zeta - 1) * (self.zeta * coefficients)
            by_spectrum = derivatives @ points - derivatives.sum(1, keepdim=True) * spectra
            sums.add(batch.gradients(by_spectrum), *batch.ends(), owners)
        return energies.cpu().numpy(), *sums.numpy()

    def arrays(self) -> Arrays:
        return self._arrays
