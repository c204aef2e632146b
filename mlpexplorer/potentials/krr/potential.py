"""A fitted global kernel model: descriptor, expansion and the chain rule between them."""

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import tiles
from mlpexplorer.potentials.base import Potential
from mlpexplorer.potentials.kernel.expansion import summed_expansion
from mlpexplorer.potentials.kernel.radial import Kernel
from mlpexplorer.potentials.kernel.topology import TopologyCheck
from mlpexplorer.potentials.krr.settings import KernelSettings
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.prediction import Prediction

BATCH_NUMBERS = 2**20  # in one temporary array; larger batches have less overhead, and leave the cache


def self_similarity(kernel: Kernel, features: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """Return √(Σ k(x, Px)) over the group, which normalises a kernel, and the gradient of its logarithm."""
    total, gradient = features.new_zeros(len(features)), torch.zeros_like(features)
    for tile in tiles(len(features), BATCH_NUMBERS // orders.numel()):
        differences = features[tile, None] - features[tile][:, orders]
        value, slope, _ = kernel((differences * differences).sum(2))
        total[tile] = value.sum(1)
        gradient[tile] = -(slope[:, :, None] * differences).sum(1)  # a group holds each inverse too
    return total.sqrt(), gradient / total[:, None]


class MoleculePotential(Potential):
    """E = offset + Σ f(P(x − mean)) over the permutations P, divided by the norm if the kernel has one."""

    method: KernelSettings

    def __init__(self, method: KernelSettings, arrays: Arrays) -> None:
        assert method.sigma is not None
        self.method, self._arrays = method, arrays
        self._descriptor = method.descriptor(arrays["reference"])
        self._topology = TopologyCheck(*(arrays[name] for name in TopologyCheck._fields))
        self._kernel = method.kernel(method.sigma)
        self._device = torch.device(method.device)
        scalars, vectors = (self._tensor(arrays[k]) if k in arrays else None for k in ("scalars", "vectors"))
        self._orders = self._tensor(self._descriptor.permute(arrays["permutations"]))
        centres = self._tensor(arrays["centres"])
        self._function = summed_expansion(self._kernel, centres, scalars, vectors, self._orders)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def arrays(self) -> Arrays:
        return self._arrays

    def _predict(self, dataset: Dataset) -> Prediction:
        positions = dataset.positions.reshape(len(dataset), -1, 3)
        energies, forces = np.empty(len(dataset)), np.empty(positions.shape)
        for tile in tiles(len(dataset), BATCH_NUMBERS // 4 // len(self._arrays["mean"])):
            self._topology.check(dataset, tile)
            energies[tile], forces[tile] = self._evaluate(positions[tile])
        return Prediction(dataset.sizes, energies, forces.reshape(-1, 3))

    @torch.inference_mode()
    @np.errstate(divide="ignore", invalid="ignore")  # `predict` refuses atoms that coincide
    def _evaluate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw, pull_back = self._descriptor(positions)
        features = self._tensor(raw - self._arrays["mean"])
        values, gradients = self._function(features)
        if self.method.normalised:
            norms, log_gradients = self_similarity(self._kernel, features, self._orders)
            values, gradients = values / norms, (gradients - values[:, None] * log_gradients) / norms[:, None]
        return values.cpu().numpy() + self._arrays["offset"], -pull_back(gradients.cpu().numpy())
