"""Building blocks. None draws from torch's global generator, so that a fit leaves it as it was."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_LAST_GAIN = 0.1  # a small last layer starts from a nearly flat surface, not from a random rough one
_BIAS_SPREAD = 0.1  # enough to make the units differ, without saturating any


class Dense(nn.Linear):
    """A linear layer that waits for `initialise`, which multiplies its weights by `gain`."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, bias)
        self.gain = gain

    def reset_parameters(self) -> None:
        """torch would draw from the global generator here."""


@torch.no_grad()
def initialise(network: nn.Module, seed: int) -> None:
    """Draw the first weights of every linear layer from the seed."""
    generator = torch.Generator().manual_seed(seed)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            gain = getattr(layer, "gain", 1.0) * (_LAST_GAIN if layer.out_features == 1 else 1.0)
            layer.weight.normal_(0.0, gain / layer.in_features**0.5, generator=generator)
            if layer.bias is not None:
                layer.bias.normal_(0.0, _BIAS_SPREAD * gain, generator=generator)


def perceptron(widths: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    """Build hidden layers of `widths[1:]` on `widths[0]` inputs, and then one linear output."""
    hidden = [layer for pair in pairwise(widths) for layer in (Dense(*pair), activation())]
    return nn.Sequential(*hidden, Dense(widths[-1], 1))


class Groups(NamedTuple):
    """Rows sorted by species, so that each species can go through its own network."""

    order: Tensor
    inverse: Tensor
    counts: list[int]

    @classmethod
    def of(cls, species: np.ndarray, kinds: int, device: torch.device) -> "Groups":
        order = np.argsort(species, kind="stable")
        indices = (torch.tensor(index, device=device) for index in (order, np.argsort(order)))
        return cls(next(indices), next(indices), np.bincount(species, minlength=kinds).tolist())

    def apply(self, networks: Iterable[Callable[[Tensor], Tensor]], rows: Tensor) -> Tensor:
        parts = rows.index_select(0, self.order).split(self.counts)
        work = [
            (network, part)
            for network, part in zip(networks, parts, strict=True)
            if len(part) or not len(rows)
        ]
        return torch.cat([network(part) for network, part in work]).index_select(0, self.inverse)
