"""Shorten feature vectors for the neighbour search.

1. A vector longer than SKETCH_DIMS is folded to that length by a seeded count sketch.
2. It is centred and projected on the leading principal axes of a sample.
3. It is scaled to length 1 and rounded to multiples of 2⁻¹¹. Every partial sum of a dot product is then
   exact in float32, so no block size or BLAS can change who is whose neighbour.

A row of zeros, which means that the photo lacks the feature, stays one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array, Rows, dense, unit_rows

SKETCH_DIMS = 4096
GRID = 2048


@dataclass(frozen=True)
class Sketch:
    buckets: Array  # (n_dims,) int16: the bucket's number from 1, signed; empty if no sketch is needed

    @classmethod
    def draw(cls, n_dims: int, seed: int) -> "Sketch":
        rng = np.random.default_rng(seed)
        n_folded = n_dims if n_dims > SKETCH_DIMS else 0
        buckets = rng.permutation(n_folded) % SKETCH_DIMS + 1
        return cls((buckets * rng.choice([-1, 1], n_folded)).astype(np.int16))

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        n_dims = len(self.buckets)
        entries = (np.sign(self.buckets).astype(np.float32), np.abs(self.buckets) - 1, np.arange(n_dims + 1))
        return sparse.csr_array(entries, shape=(n_dims, SKETCH_DIMS))

    def apply(self, rows: Rows) -> Array:
        if not self.buckets.size:
            return dense(rows)
        if sparse.issparse(rows):
            return dense(rows @ self._matrix)
        folding = self._matrix.T
        return np.array([folding @ row for row in rows]).reshape(-1, SKETCH_DIMS)


@dataclass(frozen=True)
class Projection:
    sketch: Sketch
    mean: Array  # (n_sketched,)
    axes: Array  # (n_sketched, n_dims)

    def apply(self, rows: Rows) -> Array:
        sketched = self.sketch.apply(rows).astype(np.float64)
        points = (sketched - self.mean) @ self.axes.astype(np.float64)
        points[np.linalg.norm(points, axis=1) < 1e-6, 0] = 1  # the sample's mean itself has no direction
        points = unit_rows(points) * sketched.any(axis=1, keepdims=True)
        return (np.round(points * GRID) / GRID).astype(np.float32)

    def arrays(self) -> dict[str, Array]:
        return {"buckets": self.sketch.buckets, "mean": self.mean, "axes": self.axes}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Projection":
        return cls(Sketch(arrays["buckets"]), arrays["mean"], arrays["axes"])


def fit_projection(sketch: Sketch, sample: Array, n_dims: int, seed: int) -> Projection:
    """Find the axes of a sketched (n, n_sketched) sample, by a few rounds of subspace iteration."""
    mean = sample.mean(axis=0)
    if sample.shape[1] <= n_dims:
        return Projection(sketch, mean, np.eye(sample.shape[1], dtype=np.float32))
    centred = sample - mean
    basis = np.random.default_rng(seed).standard_normal((len(sample), n_dims + 32), dtype=np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred @ (centred.T @ basis))[0]
    spanned = (centred.T @ basis).astype(np.float64)
    variances, rotation = np.linalg.eigh(spanned.T @ spanned)
    kept = np.argsort(-variances)[: max(1, min(n_dims, int((variances > 1e-6 * variances.max()).sum())))]
    axes = spanned @ rotation[:, kept] / np.sqrt(np.maximum(variances[kept], 1e-12))
    return Projection(sketch, mean, axes.astype(np.float32))
