"""The Cholesky factorisation of a symmetric positive definite matrix."""

import torch
from torch import Tensor

_BLOCK_ROWS = 64  # fewer skip more zeros, and more suit BLAS better


class IllConditionedError(ArithmeticError):
    """A linear system is too close to singular for double precision."""


class Cholesky:
    """The factor L of a matrix A = L Lᵀ, of which only the lower triangle is read.

    L overwrites the matrix, whether that is stored by rows or by columns, so a fit holds only one copy.
    """

    def __init__(self, matrix: Tensor) -> None:
        failed = torch.empty((), dtype=torch.int32, device=matrix.device)
        by_rows = matrix.is_contiguous()
        by_columns = matrix.T if by_rows else matrix  # LAPACK works in place only in this order
        torch.linalg.cholesky_ex(by_columns, upper=by_rows, out=(by_columns, failed))
        if failed:
            raise IllConditionedError("the kernel matrix is singular")
        self.lower = matrix

    def whiten(self, columns: Tensor) -> Tensor:
        """Return L⁻¹ columns."""
        return torch.linalg.solve_triangular(self.lower, columns, upper=False)

    def back_substitute(self, columns: Tensor) -> Tensor:
        """Return L⁻ᵀ columns. This turns white noise into draws with the covariance A⁻¹."""
        return torch.linalg.solve_triangular(self.lower.T, columns, upper=True)

    def solve(self, values: Tensor) -> Tensor:
        """Return A⁻¹ values in their own shape. They are read as columns as long as the matrix."""
        return self.back_substitute(self.whiten(values.reshape(len(self.lower), -1))).view(values.shape)

    def inverse_factor(self) -> Tensor:
        """Return L⁻¹. Going by blocks of rows skips its zeros, and leaves most work to matrix products."""
        inverse = torch.eye(len(self.lower), dtype=self.lower.dtype, device=self.lower.device)
        for start in range(0, len(inverse), _BLOCK_ROWS):
            rows, end = slice(start, start + _BLOCK_ROWS), start + _BLOCK_ROWS
            found = torch.linalg.solve_triangular(self.lower[rows, rows], inverse[rows, :end], upper=False)
            inverse[rows, :end] = found
            inverse[end:, :end].addmm_(self.lower[end:, rows], found, alpha=-1)
        return inverse

    def log_determinant(self) -> float:
        return 2 * float(self.lower.diagonal().log().sum())
