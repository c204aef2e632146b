"""Training frames in feature space, ready for any choice of kernel width and regularization."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import tiles
from mlpexplorer.descriptors.molecular import Descriptor
from mlpexplorer.potentials.holding_out import tuning_order
from mlpexplorer.potentials.kernel.covariance import Sites
from mlpexplorer.potentials.krr.potential import BATCH_NUMBERS, self_similarity
from mlpexplorer.potentials.krr.settings import KernelSettings
from mlpexplorer.potentials.krr.system import KernelSystem
from mlpexplorer.potentials.model_file import Arrays

_RESOLUTION = 1e4  # frames are copies if their features agree to one part in this many
_LEAST_SPREAD = 1e-2  # of the mean's length, so that frames that barely differ do not get a tiny kernel


def internal_directions(atoms: int) -> int:
    """Count the ways in which a molecule can move without translating or rotating."""
    return max(3 * atoms - 6, 1)


class TrainingSet:
    """The features, Jacobians and labels of the training frames.

    The frames are shuffled, so that any leading part of the `distinct` ones is a fair sample. Repeated
    geometries come last, because a frame that is validated against its own copy rewards overfitting. So does
    one that is validated against its neighbour in time: for trajectories, only `held` may validate a fit to
    the frames before it.
    """

    def __init__(
        self, method: KernelSettings, descriptor: Descriptor, permutations: np.ndarray, dataset: Dataset
    ) -> None:
        self.method, self.descriptor = method, descriptor
        self._tensor = partial(torch.tensor, device=method.device)
        shuffled, held = tuning_order(dataset, method.seed)
        dataset = dataset[shuffled]
        raw = descriptor(dataset.positions.reshape(len(dataset), -1, 3))[0]
        repeated = np.ones(len(dataset), bool)
        repeated[
            np.unique(np.rint(raw * (_RESOLUTION / np.abs(raw).mean())), axis=0, return_index=True)[1]
        ] = False
        order, self.distinct = repeated.argsort(kind="stable"), int((~repeated).sum())
        dataset = dataset[order]
        self.held = held and slice(*(int((~repeated[:end]).sum()) for end in (held.start, held.stop)))
        assert dataset.energies is not None
        positions = dataset.positions.reshape(len(dataset), -1, 3)
        self.orders = self._tensor(descriptor.permute(permutations))
        features = self._tensor(raw[order])
        # The mean is made symmetric, so that centring commutes with the group.
        self.mean = features.mean(0)[self.orders].mean(0)
        self.offset = dataset.energies.mean()
        self.energies = self._tensor(dataset.energies - self.offset, dtype=torch.float64)[:, None]
        directions = internal_directions(positions.shape[1]) if method.forces else 0
        self.components = positions[0].size if method.forces else 0
        self.sites = Sites(features - self.mean, features.new_empty(len(dataset), directions, len(self.mean)))
        self.derivatives = features.new_empty(len(dataset), directions)
        if method.forces:
            self._project(positions, dataset.forces)

    def _project(self, positions: np.ndarray, forces: np.ndarray) -> None:
        """Keep only internal directions. Rigid motions change no feature, and would enlarge the system."""
        for tile in tiles(len(positions), 2 * BATCH_NUMBERS // (self.components * len(self.mean))):
            jacobians = self._tensor(self.descriptor.jacobians(positions[tile]))
            basis = torch.linalg.eigh(jacobians @ jacobians.mT)[1][:, :, -self.derivatives.shape[1] :].mT
            self.sites.jacobians[tile] = basis @ jacobians
            gradients = self._tensor(-forces[tile], dtype=torch.float64).reshape(len(basis), -1, 1)
            self.derivatives[tile] = (basis @ gradients)[:, :, 0]

    @property
    def spread(self) -> float:
        """The typical distance of a frame from the mean, in feature space."""
        return max(
            float(self.sites.features.square().sum(1).mean().sqrt()), _LEAST_SPREAD * float(self.mean.norm())
        )

    def system(self, sigma: float, regularization: float) -> tuple[KernelSystem, Tensor]:
        """Return the linear system and its labels. A gradient-domain method has no rows for energies."""
        kernel, values = self.method.kernel(sigma), not self.method.needs_forces
        system = KernelSystem(self.sites, self.orders, values, kernel, regularization)
        labels = torch.cat([self.energies, self.derivatives], 1) if values else self.derivatives
        return system, self._times_norm(system, labels, 1)

    def _times_norm(self, system: KernelSystem, labels: Tensor, power: int) -> Tensor:
        """Multiply labels by a power of the kernel's norm, with the product rule for derivatives.

        A model on a normalised kernel is a model on the plain kernel, divided by the norm.
        """
        if not self.method.normalised:
            return labels
        norms, log_gradients = self_similarity(system.kernel, system.sites.features, self.orders)
        along = (system.sites.jacobians @ log_gradients[:, :, None])[:, :, 0]
        values, derivatives = labels[:, :1], labels[:, 1:]
        return torch.cat([values, derivatives + power * values * along], 1) * norms[:, None] ** power

    def errors(self, system: KernelSystem, residuals: Tensor) -> tuple[float | None, float | None]:
        """Return the RMSE of energies and of force components, or None for a kind that is not fitted."""
        squares = self._times_norm(system, residuals, -1).square().mean(0)
        energy = math.sqrt(squares[0]) if system.values else None
        force = math.sqrt(squares[int(system.values) :].sum() / self.components) if self.components else None
        return energy, force

    def arrays(self, system: KernelSystem, weights: Tensor) -> Arrays:
        function, offset = system.expansion(weights), self.offset
        if not system.values:  # forces leave the constant of integration open
            offset -= float(function(self.sites.features)[0].mean())
        tensors = {name: getattr(function, name) for name in ("centres", "scalars", "vectors")}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items() if tensor is not None}
        mean = self.mean.cpu().numpy()
        return arrays | {"mean": mean, "offset": np.array(offset), "reference": self.descriptor.reference}
