"""Centre and project stored descriptors, giving the points on which words are fitted.

    point = [ (values / 512 - mean) P ,  w (x - 1/2),  w (y - 1/2) ]

P holds the leading principal directions, not whitened, and is left out without `pca`. The last
two entries are there with `position`; w gives each a fixed share of the descriptors' variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.affine import Affine
from htvw_dask.methods.encoding.spec import EncoderSpec
from htvw_dask.methods.simd.lanes import kernel

UNIT = 512
POSITION_SHARE = 0.1
_BLOCK = 8192


@kernel
def _centre(values: Array, frames: Array, mean: Array, scale: np.float32, position: Array) -> Array:
    centred = np.empty((len(values), len(mean) + len(position)), np.float32)
    for row in range(len(values)):
        for i in range(len(mean)):
            centred[row, i] = (np.float32(values[row, i]) - mean[i]) * scale
        for axis in range(len(position)):
            centred[row, len(mean) + axis] = (frames[row, axis] - np.float32(0.5)) * position[axis]
    return centred


@dataclass(frozen=True)
class Reduction:
    mean: Array  # (d,), in stored units
    projection: Array | None  # (d, n_components), divided by UNIT
    position: Array | None  # (2,), the weights of x and y

    @cached_property
    def _projector(self) -> Affine:
        """The projection as an affine map. The position passes through it, so need not be appended."""
        assert self.projection is not None
        weights = self.projection
        if self.position is not None:
            weights = np.pad(weights, (0, 2))
            weights[-2:, -2:] = np.eye(2)
        return Affine(weights.T, np.zeros(weights.shape[1]))

    def apply(self, values: Array, frames: Array) -> Array:
        """Reduce descriptors, uint8 (n, d), with their frames (n, 3) to points, float32 (n, d')."""
        if values.shape[1] != len(self.mean):
            raise ValueError(f"expected descriptors of {len(self.mean)} values, got {values.shape[1]}")
        position = np.empty(0, np.float32) if self.position is None else self.position
        if self.projection is None:
            return _centre(values, frames, self.mean, np.float32(1 / UNIT), position)
        points = self._projector(_centre(values, frames, self.mean, np.float32(1), position)).values
        return np.ascontiguousarray(points[:, : self.projection.shape[1] + len(position)])

    def arrays(self) -> dict[str, Array]:
        return {f.name: array for f in fields(self) if (array := getattr(self, f.name)) is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Reduction":
        return cls(arrays["mean"], arrays.get("projection"), arrays.get("position"))


def fit_reduction(values: Array, frames: Array, spec: EncoderSpec) -> Reduction:
    """Fit on a sample: `values` uint8 (n, d), `frames` (n, 3). At most d components are kept."""
    n_points, n_values = max(len(values), 1), values.shape[1]
    mean = (values.sum(axis=0, dtype=np.int64) / n_points).astype(np.float32)
    covariance = np.zeros((n_values, n_values))
    for start in range(0, len(values), _BLOCK):
        centred = values[start : start + _BLOCK] - mean
        covariance += centred.T @ centred
    covariance /= n_points * UNIT**2
    variance = np.trace(covariance)
    projection = position = None
    if spec.pca is not None:
        variances, directions = np.linalg.eigh(covariance)
        directions = directions[:, ::-1][:, : spec.pca]
        largest = np.abs(directions).argmax(axis=0)
        signs = np.sign(directions[largest, np.arange(len(largest))])
        projection = np.ascontiguousarray(directions * signs / UNIT, np.float32)
        variance = variances[::-1][: spec.pca].sum()
    if spec.position:
        # A coordinate spread evenly over [0, 1) has variance 1/12.
        position = np.full(2, np.sqrt(12 * POSITION_SHARE * max(variance, 0)), np.float32)
    return Reduction(mean, projection, position)
