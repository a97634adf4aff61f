"""Which photos look alike, by short vectors that fit in memory."""

from functools import cached_property

import numpy as np

from htvw_dask.index.graph import project
from htvw_dask.index.run import OpenedRun, ranges_of
from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.encoding.codebook import refine
from htvw_dask.methods.simd.half import from_half, to_half
from htvw_dask.publish.report.mosaic import arrange, grid_shape
from htvw_dask.review.held import times
from htvw_dask.runtime.storage.matrix import Matrix

MAX_BYTES = 2**29
MAX_GROUPS, GROUPING_SAMPLE = 50, 10_000


def load_half(matrix: Matrix, n_dims: int | None = None, scale: float = 1) -> Array:
    """Read a dense matrix's first columns into memory, as float16."""
    rows = np.empty((matrix.n_rows, min(n_dims or matrix.n_dims, matrix.n_dims)), np.float16)
    for at, piece in matrix.pieces(np.arange(matrix.n_rows)):
        rows[at] = to_half(piece[:, :n_dims] * np.float32(scale))
    return rows


class Likeness:
    """The leading principal components of each visual feature, side by side, with a row for each item."""

    def __init__(self, run: OpenedRun) -> None:
        matrices, settings = run.index.matrices, run.settings
        weights = {name: r.weight for name, r in settings.features.items() if r.weight and name in matrices}
        weights = {name: w for name, w in weights.items() if not settings.needs_tags(name)} or weights
        projected = [points for _, points in project(run, [matrices[name] for name in weights])]
        n_dims = max(MAX_BYTES // (2 * projected[0].n_rows * len(projected)), 2)
        shares = [(weight / sum(weights.values())) ** 0.5 for weight in weights.values()]
        parts = [load_half(points, n_dims, share) for points, share in zip(projected, shares, strict=True)]
        self.points = parts[0] if len(parts) == 1 else np.hstack(parts)

    def to(self, items: Array) -> Array:
        """Give every item's likeness to the mean of some."""
        return times(self.points, from_half(self.points[items]).mean(axis=0))

    @cached_property
    def groups(self) -> tuple[Array, Array]:
        """Give each item's group, numbered so that neighbours are alike, and its likeness to the centre."""
        sample = from_half(self.points[:GROUPING_SAMPLE])  # items are in the order of their hashes
        shape = grid_shape(min(max(round((len(self.points) / 2) ** 0.5), 1), MAX_GROUPS))
        centres = unit_rows(refine(sample, sample[: shape[0] * shape[1]]))
        centres = centres[arrange(centres, shape)] if len(centres) > 2 else centres
        groups, likeness = np.empty(len(self.points), np.int16), np.empty(len(self.points), np.float32)
        for at in ranges_of(len(self.points), 2**16):
            cosines = times(self.points[at.start : at.stop], centres.T)
            groups[at.start : at.stop], likeness[at.start : at.stop] = cosines.argmax(1), cosines.max(1)
        return groups, likeness
