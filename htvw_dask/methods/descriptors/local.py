"""What every descriptor returns."""

from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array

#: The float descriptor is ``values / SCALE``.
SCALE = 512


class Local(NamedTuple):
    """One photo's descriptors. There are none if it is blank, very faint or too small."""

    #: uint8 (n, n_dims), C-contiguous.
    values: Array
    #: float32 (n, 3): the centre's x / width and y / height, and the patch's side / √(width · height).
    frames: Array


def no_descriptors(n_dims: int) -> Local:
    return Local(np.zeros((0, n_dims), np.uint8), np.zeros((0, 3), np.float32))


def relative_frames(patches: Array, height: int, width: int) -> Array:
    """Frames (n, 3) of patches (n, 4): x, y, side and angle, with the first pixel's centre at (0, 0)."""
    frames = np.empty((len(patches), 3), np.float32)
    frames[:, 0] = (patches[:, 0] + 0.5) / width
    frames[:, 1] = (patches[:, 1] + 0.5) / height
    frames[:, 2] = patches[:, 2] / (width * height) ** 0.5
    return frames
