"""From stored descriptors to the points that words live among.

    point = [ (values / 512 - mean) P ,  w (x - 1/2),  w (y - 1/2) ]

P holds the leading principal directions, not whitened, and is left out without `pca`. The last
two entries are there with `position`; w gives each a fixed share of the descriptors' variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.encoding.spec import EncoderSpec

UNIT = 512
POSITION_SHARE = 0.1
_BLOCK = 8192


@dataclass(frozen=True)
class Reduction:
    mean: Array  # (d,), in stored units
    projection: Array | None  # (d, n_components), divided by UNIT
    position: Array | None  # (2,), the weights of x and y

    def apply(self, values: Array, frames: Array) -> Array:
        """uint8 (n, d) and float32 (n, 3) to float32 (n, d')."""
        width = len(self.mean) if self.projection is None else self.projection.shape[1]
        points = np.empty((len(values), width + (0 if self.position is None else 2)), np.float32)
        centred = values.astype(np.float32)
        centred -= self.mean
        if self.projection is None:
            np.multiply(centred, np.float32(1 / UNIT), out=points[:, :width])
        else:
            np.matmul(centred, self.projection, out=points[:, :width])
        if self.position is not None:
            for axis, weight in enumerate(self.position):
                points[:, width + axis] = (frames[:, axis] - 0.5) * weight
        return points

    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}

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
