"""A photo's cells: a grid of short vectors, in rows from the top left.

A cell is its patches' mean token after PCA, whitened, less half of its photo's mean, and scaled to length 1.
So the covariance of all cells is nearly the identity, and a mean of cells is their linear discriminant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array, unit_rows

#: A stored value is this many times the real one.
SCALE = 127
#: How much of the photo's mean cell is taken off, which is its general look.
CONTEXT = 0.5
#: Relative to the photo: x, y, width and height, from its top left. A click has no size.
Box = tuple[float, float, float, float]


class Cells(NamedTuple):
    values: Array  # int8 (n, n_dims)
    centres: Array  # (n, 2): x and y, relative to the photo
    words: Array  # (n,): the nearest visual word

    @classmethod
    def of(cls, whitened: Array, centres: Array, words: Array) -> "Cells":
        """A blank photo gets one cell of zeros."""
        if not len(whitened):
            whitened, centres, words = np.zeros((1, whitened.shape[1])), np.full((1, 2), 0.5), np.zeros(1)
        values = np.rint(SCALE * unit_rows(whitened - CONTEXT * whitened.mean(axis=0)))
        return cls(values.astype(np.int8), centres.astype(np.float32), words.astype(np.uint16))

    @property
    def vectors(self) -> Array:
        return np.asarray(self.values * np.float32(1 / SCALE))

    @property
    def shape(self) -> tuple[int, int]:
        n_columns = int((self.centres[:, 1] == self.centres[0, 1]).sum())
        return len(self.centres) // n_columns, n_columns

    @property
    def size(self) -> Array:
        """The width and the height of one cell."""
        gaps = np.array(self.shape[::-1]) - 1
        return np.where(gaps, np.ptp(self.centres, axis=0) / gaps.clip(1), 1)

    def inside(self, box: Box) -> Array:
        """Give the unit vector of a box: its cells, weighted by the squares of their overlaps with it."""
        middle, size = np.add(box[:2], np.divide(box[2:], 2)), np.maximum(box[2:], self.size / 2)
        overlaps = ((size + self.size) / 2 - abs(self.centres - middle)).clip(0, np.minimum(size, self.size))
        return unit_rows(overlaps.prod(axis=1).astype(np.float32) ** 2 @ self.vectors)


def best_values(photos: Sequence[Cells], weights: Array) -> Array:
    """Give each photo its best cell's value, for (n_dims, n_detectors) weights."""
    scaled = (weights / SCALE).astype(np.float32)
    return np.reshape([(photo.values @ scaled).max(axis=0) for photo in photos], (-1, weights.shape[1]))
