"""What frames are made of, whatever the order of their atoms."""

import numpy as np

from mlpexplorer.data.dataset import Dataset

# A random 64-bit number for each element. The sums of two compositions agree with a chance of 10⁻¹⁹.
_KEYS = np.random.default_rng(0).integers(2**64, size=119, dtype=np.uint64)


def compositions(frames: Dataset) -> np.ndarray:
    """Return an integer from 0 up for each frame, shared by the frames with the same formula."""
    return np.unique(np.add.reduceat(_KEYS[frames.numbers], frames.starts), return_inverse=True)[1]
