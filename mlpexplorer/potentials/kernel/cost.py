"""What a solve costs, estimated from sizes alone, and the cheapest way that fits in memory."""

import math
from typing import NamedTuple

_PAIR = 500  # a kernel evaluation takes as long as this many operations in a matrix product
_ITERATIONS = 20  # iterations of conjugate gradients, per site that each landmark stands for
_BRIEF = 4e10  # operations; so short a direct solve is not worth replacing
_BLOCK_ROWS = 512


class Size(NamedTuple):
    sites: int
    rows: int  # labels per site
    features: int
    group: int  # permutations

    @property
    def block(self) -> int:
        """The sites in one block of the preconditioner."""
        return math.ceil(_BLOCK_ROWS / self.rows)

    def iterations(self, landmarks: int) -> int:
        return 0 if landmarks == self.sites else math.ceil(_ITERATIONS * self.sites / landmarks)

    def operations(self, landmarks: int) -> float:
        """Floating-point operations. With every site a landmark, the solve is one Cholesky factorisation."""
        sites, rows, features, group = map(float, self)
        others = sites - landmarks
        assembly = (landmarks / 2 + others) * landmarks * group * (rows**2 * (2 * features + 80) + _PAIR)
        factors = (landmarks / 3 + others) * landmarks**2 * rows**3
        product = sites * (sites + 2 * landmarks) * group * (8 * features + _PAIR)
        return assembly + factors + self.iterations(landmarks) * product

    def memory(self, landmarks: int) -> int:
        """Bytes: the landmarks' matrix, the blocks, and a few copies of the Jacobians."""
        others = 0 if landmarks == self.sites else self.sites + 3 * landmarks
        squares = (landmarks**2 + others * self.block) * self.rows**2
        return 8 * (squares + 3 * self.sites * self.rows * self.features) + 2**24

    def landmarks(self, memory: int) -> int:
        """The quickest count that takes half of `memory` at most, or else the smallest."""
        counts = sorted({math.ceil(self.sites * 0.85**power) for power in range(36)})
        fitting = [count for count in counts if self.memory(count) <= memory / 2]
        if self.sites in fitting and self.operations(self.sites) < _BRIEF:
            return self.sites
        return min(fitting, key=self.operations) if fitting else min(counts, key=self.memory)
