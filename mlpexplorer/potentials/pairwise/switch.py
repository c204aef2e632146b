"""The smooth step that turns a pair's terms on or off."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def switch(x: "Tensor") -> "Tensor":
    """Fall from 1 at x ≤ 0 to 0 at x ≥ 1, with two continuous derivatives."""
    x = x.clamp(0.0, 1.0)
    return 1 - x**3 * (10 + x * (6 * x - 15))
