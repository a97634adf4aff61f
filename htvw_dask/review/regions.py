"""Detectors in a review: their values for all photos, at once by the inverted index, and exactly later."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from htvw_dask.index.features.regions import cells_by_block, read_cells
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.regions import RegionEvidence, RegionFit, background_of
from htvw_dask.methods.arrays import Array, batches
from htvw_dask.methods.regions.cells import Box, Cells, best_values
from htvw_dask.methods.regions.inverted import InvertedIndex
from htvw_dask.runtime.storage.matrix import Matrix

#: So many cells are held in memory, which is about 1.4 GB, and so many are scored while a person waits.
MAX_HELD, N_PROBED = 12 * 10**6, 10**6
#: So many photos' cells are kept as they are, and so many concepts' detectors.
MAX_PHOTOS, MAX_FITS = 2000, 256


class QuickRegions:
    def __init__(self, run: OpenedRun, matrix: Matrix) -> None:
        self._matrix, self.background = matrix, background_of(run.index)
        self._cells: dict[int, Cells] = {}
        self._fits: dict[str, RegionFit] = {}

    def cells(self, items: Sequence[int]) -> list[Cells]:
        kept = {item: self._cells.pop(item) for item in set(items) & self._cells.keys()}
        new = sorted(set(items) - kept.keys())
        kept |= dict(zip(new, read_cells(self._matrix, np.array(new, int)), strict=True))
        self._cells = dict([*self._cells.items(), *kept.items()][-MAX_PHOTOS:])
        return [kept[item] for item in items]

    def fit(self, evidence: RegionEvidence) -> RegionFit:
        if (key := repr(evidence)) not in self._fits:
            cells = dict(zip(evidence.items, self.cells(evidence.items), strict=True))
            self._fits = dict(
                [*self._fits.items(), (key, RegionFit.of(evidence, cells.__getitem__))][-MAX_FITS:]
            )
        return self._fits[key]

    @cached_property
    def _held(self) -> tuple[InvertedIndex, Array]:
        """The index of as many photos as fit, and their items."""
        items, photos, n_cells = list[int](), list[Cells](), 0
        for at, some in cells_by_block(self._matrix, np.arange(self._matrix.n_rows)):
            items, n_cells = items + at.tolist(), n_cells + sum(len(each.values) for each in some)
            photos += some
            if n_cells > MAX_HELD:
                break
        return InvertedIndex(photos), np.array(items)

    def detect(self, weights: Array) -> Iterator[tuple[Array, bool] | None]:
        """Yield every item's value, and whether those are estimates. None is a pause.

        In an estimate, a photo that the likeliest words do not reach has −inf.
        """
        (index, items), values = self._held, np.full(self._matrix.n_rows, -np.inf, np.float32)
        words, rest = (
            index.nearest_words(weights),
            np.setdiff1d(np.arange(len(values)), items, assume_unique=True),
        )
        values[items] = index.best_values(weights, words, N_PROBED)
        if len(index) > N_PROBED or rest.size:
            yield values.copy(), True
            for some in batches(words, 8):
                values[items] = np.maximum(values[items], index.best_values(weights, some, len(index)))
                yield None
            for at, photos in cells_by_block(self._matrix, rest):
                values[rest[at]] = best_values(photos, weights[:, None])[:, 0]
                yield None
        yield values, False

    def like(self, item: int, box: Box) -> Array:
        """Give every item the likeness of its best cell to a place."""
        return list(filter(None, self.detect(self.cells([item])[0].inside(box))))[-1][0]
