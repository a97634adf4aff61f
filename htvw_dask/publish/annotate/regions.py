"""Fit the concepts' detectors, add them to the values, and find the places behind the finds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from htvw_dask.index.backbones.tokens import tile_counts
from htvw_dask.index.features.regions import TILE, cells_by_block
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn import regions
from htvw_dask.learn.regions import Detectors, Fusion, RegionEvidence, RegionFit
from htvw_dask.learn.train.labels import Training
from htvw_dask.methods.arrays import Array, batches
from htvw_dask.methods.regions.places import places
from htvw_dask.publish.annotate.spool import Spool
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.images.exif import size_in
from htvw_dask.sources.rows import fold, named_few

ITEMS_A_TASK = 8192
#: Examples look too small for a whole photo's view if their boxes fill less than this share of it, or if
#: their held-out scores are typically below this, in photos of at least so many tiles.
SMALL_AREA, LOW_SCORE, MIN_TILES = 0.03, 0.4, 4


class Places(NamedTuple):
    """Boxes, by rising item and concept, and then best first."""

    items: Array
    concepts: Array
    boxes: Array  # (n, 5), as `places` gives them

    def of(self, item: int, concept: int) -> Array:
        at = slice(*self.items.searchsorted([item, item + 1]))
        return self.boxes[at][self.concepts[at] == concept]


def _locate(url: str, matrix: Matrix, detectors: Detectors, items: Array, wanted: Array) -> None:
    found = [np.empty((0, 7))]
    for at, photos in cells_by_block(matrix, items):
        for place, cells in zip(at, photos, strict=True):
            for concept in np.flatnonzero(wanted[place]).tolist():
                boxes = places(cells, detectors.detector(concept))
                found.append(np.c_[np.tile([place, concept], (len(boxes), 1)), boxes])
    store.write(url, {"places": np.concatenate(found).astype(np.float32)})


class RunRegions:
    def __init__(
        self, run: OpenedRun, matrix: Matrix, training: Training, values_of: Callable[[int], Array]
    ) -> None:
        """`values_of` gives a concept's held-out values of the whole photos, by item."""
        self._run, self._matrix, self._concepts, index = run, matrix, training.concepts, run.index
        boxed = np.flatnonzero(index.rows.where(lambda row: row.boxes) & (index.items.of_row >= 0))
        self.boxes = regions.boxes_in(zip(index.items.of_row[boxed].tolist(), index.rows[boxed], strict=True))
        every, background = np.arange(len(index.items)), regions.background_of(index)
        self._evidence = [
            RegionEvidence.of(*training.known.on(every, c), self.boxes[fold(name)], values_of(c), background)
            for c, name in enumerate(training.concepts)
        ]
        self._fits: list[RegionFit] = regions.fit_detectors(run, matrix, self._evidence)
        self.fusions, self._detected = [Fusion()] * len(self._fits), Spool(len(every), 0)
        if regions.adds_to_scores(run):
            pairs = enumerate(zip(self._evidence, self._fits, strict=True))
            self.fusions = [Fusion.of(evidence, fit, values_of(c)) for c, (evidence, fit) in pairs]
            self._detected = Spool(len(every), len(self._fits))
            for at, piece in regions.detect(run, matrix, self._fits).pieces(every):
                self._detected[at] = piece
        self.detectors = Detectors.of(self._fits, self.fusions)

    def added(self, concept: int) -> tuple[Array | float, Array | float]:
        """Give what each item's held-out value gains, and what its value in the model gains."""
        if not (fusion := self.fusions[concept]).share:
            return 0.0, 0.0
        detected = self._detected[:, concept]
        return fusion.added_held_out(detected, self._evidence[concept], self._fits[concept]), fusion.added(
            detected
        )

    def locate(self, wanted: Array) -> Places:
        """Find the places for the (n_items, n_concepts) marks, on the workers."""
        order, matrix, cache = self._matrix.stored_order(), self._matrix, self._run.cache
        calls = [
            (
                cache.url("places", matrix.fingerprint_of(items), *self.detectors[:2], wanted[items]),
                matrix,
                self.detectors,
                items,
                wanted[items],
            )
            for items in batches(order[np.any(wanted[order], axis=1)], ITEMS_A_TASK)
        ]
        cache.ensure(_locate, calls)
        parts = [(call[3], store.read(call[0])["places"]) for call in calls]
        items = np.concatenate([np.empty(0, int), *(some[found[:, 0].astype(int)] for some, found in parts)])
        found, order = (
            np.concatenate([np.empty((0, 7), "f4"), *(found for _, found in parts)]),
            np.argsort(items, kind="stable"),
        )
        return Places(items[order], found[order, 1].astype(int), found[order, 2:])

    def _too_small(self, scores_of: Callable[[int, Array], Array]) -> Iterator[str]:
        index = self._run.index
        row_of = index.items.rows()
        for c, evidence in enumerate(self._evidence):
            rows = row_of[evidence.examples]
            n_tiles = [
                np.prod(tile_counts(*size_in(row.exif), TILE, 99)) for row in index.rows[rows] if row.exif
            ]
            if evidence.has_stand_ins or np.median(n_tiles or 0) < MIN_TILES:
                continue
            areas = [box[2] * box[3] for boxes in evidence.boxes for box in boxes]
            if np.median(areas) < SMALL_AREA if areas else np.median(scores_of(c, rows)) < LOW_SCORE:
                yield self._concepts[c]

    def notice_small(self, scores_of: Callable[[int, Array], Array]) -> None:
        """`scores_of` gives a concept's scores for some rows of the index."""
        if not regions.adds_to_scores(self._run) and (names := list(self._too_small(scores_of))):
            self._run.journal.notice(
                f"what the examples of {named_few(names)} show may be too small to see in the whole photo; "
                "--config detail looks at it in tiles"
            )
