"""Kernels that depend only on the distance between two feature vectors."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor


class Radial(NamedTuple):
    """With d = x − y: the kernel is `value`, ∂k/∂y = slope·d and ∂²k/∂x∂y = slope·I − bend·ddᵀ."""

    value: Tensor
    slope: Tensor
    bend: Tensor


class Kernel(Protocol):
    level: ClassVar[float] = 0.0

    def __call__(self, squared_distance: Tensor) -> Radial: ...

    def lowered(self, squared_distance: Tensor) -> Radial:
        """With `level` taken off the value, where that keeps more of its digits."""
        return self(squared_distance)

    def value(self, squared_distance: Tensor) -> Tensor:
        return self(squared_distance).value

    def derivatives(self, squared_distance: Tensor) -> tuple[Tensor, Tensor]:
        """Slope and bend alone."""
        return self(squared_distance)[1:]


@dataclass(frozen=True)
class Matern52(Kernel):
    length: float

    def __call__(self, squared_distance: Tensor) -> Radial:
        rate = 5 / self.length**2
        slope, bend = self.derivatives(squared_distance)
        return Radial(torch.addcmul(slope, bend, squared_distance, value=1 / 3).mul_(3 / rate), slope, bend)

    def derivatives(self, squared_distance: Tensor) -> tuple[Tensor, Tensor]:
        rate = 5 / self.length**2
        # torch's sqrt and exp go through MKL, and take twice as long as rsqrt and exp2 on AMD processors.
        power = squared_distance.rsqrt()
        torch.div(-math.sqrt(rate) / math.log(2), power, out=power)
        bend = power.exp2().mul_(rate**2 / 3)
        return torch.addcmul(bend, bend, power, value=-math.log(2), out=power).mul_(1 / rate), bend


@dataclass(frozen=True)
class Gaussian(Kernel):
    length: float
    # A wide kernel is close to one and has huge weights, so its rounding would make the energy ragged.
    level: ClassVar[float] = 1.0

    def __call__(self, squared_distance: Tensor) -> Radial:
        value = self.value(squared_distance)
        return Radial(value, value * self.length**-2, value * self.length**-4)

    def lowered(self, squared_distance: Tensor) -> Radial:
        value = torch.mul(squared_distance, -0.5 / self.length**2).expm1_()
        slope = (value + 1).mul_(self.length**-2)
        return Radial(value, slope, slope * self.length**-2)

    def value(self, squared_distance: Tensor) -> Tensor:
        return torch.mul(squared_distance, -0.5 / self.length**2).exp_()
