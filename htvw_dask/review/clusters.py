"""Sort the photos into clusters, by short vectors that fit in memory."""

from functools import cached_property

import numpy as np

from htvw_dask.index.graph import project
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.similarity import compared_features
from htvw_dask.methods.arrays import Array, ranges_of, unit_rows
from htvw_dask.methods.encoding.codebook import refine
from htvw_dask.methods.simd.half import from_half
from htvw_dask.publish.report.mosaic import arrange, grid_shape
from htvw_dask.review.held import times

MAX_BYTES = 2**29
MAX_GROUPS, GROUPING_SAMPLE = 50, 10_000


class ShortVectors:
    """The leading principal components of each compared feature, side by side, with a row for each item."""

    def __init__(self, run: OpenedRun) -> None:
        weights, items = compared_features(run.settings, run.index), np.arange(len(run.index.items))
        projected = project(run.cache, run.settings, [run.index.matrices[name] for name in weights])
        n_dims = max(MAX_BYTES // (2 * len(items) * len(projected)), 2)
        parts = [points.take_half(items, n_dims) for _, points in projected]
        for part, weight in zip(parts, weights.values(), strict=True):
            part *= (weight / sum(weights.values())) ** 0.5
        self.points = parts[0] if len(parts) == 1 else np.hstack(parts)

    @cached_property
    def clusters(self) -> tuple[Array, Array]:
        """Give each item's cluster, numbered so that neighbours are alike, and its cosine with the centre."""
        sample = from_half(self.points[:GROUPING_SAMPLE])  # items are in the order of their hashes
        shape = grid_shape(min(max(round((len(self.points) / 2) ** 0.5), 1), MAX_GROUPS))
        centres = unit_rows(refine(sample, sample[: shape[0] * shape[1]]))
        centres = centres[arrange(centres, shape)] if len(centres) > 2 else centres
        groups, similarity = np.empty(len(self.points), np.int16), np.empty(len(self.points), np.float32)
        for at in ranges_of(len(self.points), 2**16):
            cosines = times(self.points[at.start : at.stop], centres.T)
            groups[at.start : at.stop], similarity[at.start : at.stop] = cosines.argmax(1), cosines.max(1)
        return groups, similarity
