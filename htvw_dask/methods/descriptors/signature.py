"""A 64-bit perceptual hash: which of a photo's lowest cosine frequencies lie above their median.

Copies saved at another size or quality, and the frames of a burst, differ in few bits.
"""

import cv2
import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.local import Local

N_BYTES = 8
_SIDE = 32
_BASIS = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(_SIDE) + 0.5) / _SIDE)


def signature(rgb: Array) -> Local:
    """Hash a photo into one row of 8 bytes, all zero for a flat photo."""
    small = cv2.resize(rgb, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) @ np.ones(3) / 3
    small -= small.sum() / small.size
    frequencies = (_BASIS @ small @ _BASIS.T).ravel().round(3)
    below, above = np.sort(frequencies)[31:33]
    bits = (frequencies > (below + above) / 2) & (np.vdot(small, small) > small.size)
    return Local(np.packbits(bits)[None], np.array([[0.5, 0.5, 1]], np.float32))
