"""Kernels that depend only on the distance between two feature vectors."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor


class Radial(NamedTuple):
    """With d = x − x′: the kernel is `value`, ∂k/∂x′ = slope·d and ∂²k/∂x∂x′ = slope·I − bend·ddᵀ."""

    value: Tensor
    slope: Tensor
    bend: Tensor


class Kernel(Protocol):
    def __call__(self, squared_distance: Tensor) -> Radial: ...


@dataclass(frozen=True)
class Matern52:
    length: float

    def __call__(self, squared_distance: Tensor) -> Radial:
        rate = 5 / self.length**2
        r = (rate * squared_distance).sqrt_()
        third = (-r).exp_().div_(3)
        linear = (1 + r).mul_(third)
        return Radial(3 * linear + r * r * third, rate * linear, rate**2 * third)
