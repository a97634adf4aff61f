"""Each concept's detector: what it learns from, and what it adds to the whole photo's value."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from htvw_dask.index.features.regions import cells_by_block, read_cells, regions_feature
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, batches
from htvw_dask.methods.learning.evidence import IMPLIED
from htvw_dask.methods.regions.cells import Box, Cells, best_values
from htvw_dask.methods.regions.detector import Detector, Example, fit_detector, same_scene, share_of_detector
from htvw_dask.runtime.cache import MatrixPlan
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.images.exif import size_in
from htvw_dask.sources.rows import Row, fold

MAX_EXAMPLES, MAX_REFUSED, N_BACKGROUND = 24, 32, 192
#: With fewer examples and no box, the likeliest photos stand in. Such a detector only shows places.
MIN_EXAMPLES = 3
CONCEPTS_A_TASK = 64
#: Their object in a saved model.
DETECTORS = "detectors"

#: By folded concept, and then by item.
Boxes = dict[str, dict[int, list[Box]]]


def boxes_in(rows: Iterable[tuple[int, Row]]) -> Boxes:
    """Collect the boxes of some items' rows."""
    boxes: Boxes = defaultdict(lambda: defaultdict(list))
    for item, row in rows:
        for box in row.boxes if row.split != "test" else ():
            boxes[fold(box.concept)][item].append(box.relative(size_in(row.exif))[1:5])
    return boxes


def background_of(index: Index) -> Array:
    return index.items.sample(index.usable_items(), N_BACKGROUND)


class RegionEvidence(NamedTuple):
    """The items that a detector learns from."""

    examples: list[int]
    boxes: list[list[Box]]  # of each example
    refused: list[int]
    others: list[int]
    has_stand_ins: bool

    @classmethod
    def of(
        cls, labels: Array, origins: Array, boxes: Mapping[int, list[Box]], values: Array, background: Array
    ) -> Self:
        """The arrays are by item. `values` are the whole photos'."""
        examples = sorted(np.flatnonzero(labels == POSITIVE).tolist(), key=lambda item: item not in boxes)
        if has_stand_ins := len(examples) < MIN_EXAMPLES and boxes.keys().isdisjoint(examples):
            examples += np.argsort(np.where(labels == UNKNOWN, -values, np.inf))[: MIN_EXAMPLES + 1].tolist()
        refused = np.flatnonzero((labels == NEGATIVE) & (origins != IMPLIED))
        refused = refused[np.argsort(-origins[refused], kind="stable")][:MAX_REFUSED]
        examples, others = examples[:MAX_EXAMPLES], background[labels[background] != POSITIVE]
        return cls(
            examples,
            [boxes.get(item, []) for item in examples],
            refused.tolist(),
            others.tolist(),
            has_stand_ins,
        )

    @property
    def items(self) -> list[int]:
        return self.examples + self.refused + self.others


class RegionFit(NamedTuple):
    detector: Detector
    #: Its values for the evidence's examples, each held out, and for the others.
    of_examples: Array
    of_others: Array
    #: For each example, which of the others its fixed camera took.
    scenes: list[list[int]]

    @classmethod
    def of(cls, evidence: RegionEvidence, cells: Callable[[int], Cells]) -> Self:
        examples = [
            Example(cells(item), boxes) for item, boxes in zip(evidence.examples, evidence.boxes, strict=True)
        ]
        others = list(map(cells, evidence.others))
        detector, held_out = fit_detector(examples, list(map(cells, evidence.refused)), others)
        scenes = [same_scene(each.cells, others)[0] for each in examples]
        return cls(detector, held_out, best_values(others, detector.weights[:, None])[:, 0], scenes)


class Fusion(NamedTuple):
    """A photo's value gains `share` times its detector's, less `offset`."""

    share: float = 0.0
    offset: float = 0.0
    #: The detector counts for more than the whole photo.
    leads: bool = False

    @classmethod
    def of(cls, evidence: RegionEvidence, fit: RegionFit, held_out: Array) -> Self:
        """`held_out` are the whole photos' values, by item."""
        if evidence.has_stand_ins or not evidence.others:
            return cls()
        both = (
            np.c_[held_out[evidence.examples], fit.of_examples],
            np.c_[held_out[evidence.others], fit.of_others],
        )
        share, leads = share_of_detector(*both, fit.scenes, sum(map(bool, evidence.boxes)))
        return cls(share, float(np.median(fit.of_others)), leads)

    def added(self, detected: Array) -> Array:
        return self.share * (detected - self.offset)

    def added_held_out(self, detected: Array, evidence: RegionEvidence, fit: RegionFit) -> Array:
        added = self.added(detected)
        added[evidence.examples] = self.added(fit.of_examples)
        return added


class Detectors(NamedTuple):
    """All concepts' detectors, as a model keeps them."""

    weights: Array  # (n_concepts, n_dims)
    extents: Array
    shares: Array
    offsets: Array

    @classmethod
    def of(cls, fits: Sequence[RegionFit], fusions: Sequence[Fusion]) -> Self:
        columns = (
            *zip(*(fit.detector for fit in fits), strict=True),
            *zip(*(f[:2] for f in fusions), strict=True),
        )
        return cls(*map(np.array, columns))

    def detector(self, concept: int) -> Detector:
        return Detector(self.weights[concept], float(self.extents[concept]))

    def added(self, photos: Sequence[Cells]) -> Array:
        return np.asarray(self.shares * (best_values(photos, self.weights.T) - self.offsets))


def cell_matrix(run: OpenedRun) -> Matrix | None:
    return run.index.matrices.get(regions_feature(run.settings) or "")


def adds_to_scores(run: OpenedRun) -> bool:
    return bool((name := regions_feature(run.settings)) and run.settings.features[name].weight)


def _fit(url: str, matrix: Matrix, evidence: Sequence[RegionEvidence]) -> None:
    items = np.unique([item for each in evidence for item in each.items])
    cells = dict(zip(items.tolist(), read_cells(matrix, items), strict=True))
    fits = [RegionFit.of(each, cells.__getitem__) for each in evidence]
    meta = {
        "fits": [
            [fit.detector.extent, fit.of_examples.tolist(), fit.of_others.tolist(), fit.scenes]
            for fit in fits
        ]
    }
    store.write(url, {"weights": np.array([fit.detector.weights for fit in fits])}, meta)


def fit_detectors(run: OpenedRun, matrix: Matrix, evidence: Sequence[RegionEvidence]) -> list[RegionFit]:
    """Fit on the workers."""

    def name(group: Sequence[RegionEvidence]) -> str:
        content = [
            (matrix.fingerprint_of(np.array(each.items)), each.boxes, len(each.refused)) for each in group
        ]
        return run.cache.url("detectors", content)

    calls = [(name(group), matrix, group) for group in batches(evidence, CONCEPTS_A_TASK)]
    return [
        RegionFit(Detector(weights, extent), np.array(of_examples), np.array(of_others), scenes)
        for (url, *_), meta in zip(calls, run.cache.ensure(_fit, calls), strict=True)
        for weights, (extent, of_examples, of_others, scenes) in zip(
            store.read(url)["weights"], meta["fits"], strict=True
        )
    ]


def _detect(matrix: Matrix, weights: Array, items: Array) -> Array:
    values = np.empty((len(items), weights.shape[1]), np.float32)
    for at, photos in cells_by_block(matrix, items):
        values[at] = best_values(photos, weights)
    return values


def detect(run: OpenedRun, matrix: Matrix, fits: Sequence[RegionFit]) -> Matrix:
    """Give every item each detector's value, in blocks on the workers."""
    weights = np.column_stack([fit.detector.weights for fit in fits])
    folder = run.cache.url("scores", matrix.space, weights)
    return run.cache.matrices([MatrixPlan.along(matrix, folder, 2**17, partial(_detect, matrix, weights))])[0]
