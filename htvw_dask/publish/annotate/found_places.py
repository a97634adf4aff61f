"""The places behind a run's finds, by row."""

from collections.abc import Iterator

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import POSITIVE, Array
from htvw_dask.methods.regions.places import Region, as_regions
from htvw_dask.publish.annotate.scores import Annotated
from htvw_dask.sources.images.exif import size_in
from htvw_dask.sources.labels import label_matrix
from htvw_dask.sources.rows import fold


class FoundPlaces:
    """A photo has places for the concepts that were predicted or answered. A drawn box is taken as it is."""

    def __init__(self, run: OpenedRun, annotated: Annotated) -> None:
        self._annotated, self._items = annotated, run.index.items.of_row[annotated.numbers]
        self._is_found, rows = annotated.predicted & bool(annotated.regions), annotated.rows
        if not (regions := annotated.regions):
            return
        answered = rows.where(lambda row: row.judged and not row.listed and row.split != "test")
        self._is_found[answered] |= label_matrix(rows[answered], annotated.concepts, "unknown") == POSITIVE
        wanted, (numbers, concepts) = (
            np.zeros((len(run.index.items), len(annotated.concepts)), bool),
            self._is_found.nonzero(),
        )
        wanted[self._items[numbers], concepts] = True
        self._places = regions.locate(wanted)
        regions.notice_small(
            lambda c, at: annotated.scores[annotated.numbers.searchsorted(at).clip(max=len(rows) - 1), c]
        )

    def boxes(self, row: int, concept: int) -> Array:
        """Give (n, 5) boxes, as `places` does."""
        if not (self._is_found[row, concept] and (regions := self._annotated.regions)):
            return np.empty((0, 5))
        drawn = regions.boxes[fold(self._annotated.concepts[concept])].get(item := self._items[row], [])
        return np.array([(1, *box) for box in drawn if min(box[2:]) > 0] or self._places.of(item, concept))

    def __iter__(self) -> Iterator[tuple[str, Region]]:
        numbers, annotated = np.flatnonzero(self._is_found.any(axis=1)), self._annotated
        rows = annotated.rows[numbers]
        for some in (slice(start, start + 2**14) for start in range(0, len(numbers), 2**14)):
            part = zip(
                numbers[some],
                rows[some].paths(),
                rows[some].texts("exif"),
                annotated.scores[numbers[some]],
                strict=True,
            )
            for number, path, exif, scores in part:
                for c in np.flatnonzero(self._is_found[number]).tolist():
                    found = as_regions(annotated.concepts[c], scores[c], self.boxes(number, c), size_in(exif))
                    yield from ((path, region) for region in found)
