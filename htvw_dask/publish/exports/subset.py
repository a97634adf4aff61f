"""Which of a result's labels an export hands on."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.methods.arrays import Array
from htvw_dask.publish.exports.labels import Label, read_labels
from htvw_dask.publish.exports.places import read_places
from htvw_dask.publish.exports.tables import open_table, read_concepts
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.rows import fold, named_few
from htvw_dask.sources.tables.escaping import restore


def _duplicates(run: str, paths: list[str]) -> dict[str, object]:
    """Give the group of each photo that has near-duplicates. Those of predictions are found now."""
    if OutputFolder(run).is_current("duplicates.csv"):
        return {restore(path): group for _, (group, path, *_) in open_table(run, "duplicates.csv").rows()}
    from htvw_dask.methods.descriptors.signature import signature
    from htvw_dask.methods.statistics.folds import DUPLICATE_BITS, near_duplicate_groups
    from htvw_dask.sources.images.decoding import decode
    from htvw_dask.sources.images.photos import fetch

    places, signatures = read_places(run), np.zeros(len(paths), np.uint64)
    for number, path in enumerate(paths):
        with suppress(PhotoError):
            signatures[number] = (
                signature(decode(fetch(places[path])[1], size=128)).values.view(np.uint64).item()
            )
    return dict(zip(paths, near_duplicate_groups(signatures, DUPLICATE_BITS).tolist(), strict=True))


@dataclass(frozen=True)
class Subset:
    """It only narrows the labels. With nothing set it keeps all."""

    concepts: tuple[str, ...] = ()
    min_score: float | None = None
    top: int | None = None  # of each concept
    distinct: bool = False

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"--min-score: must lie between 0 and 1, got {self.min_score}")
        if self.top is not None and self.top < 1:
            raise InputError(f"--top: must be at least 1, got {self.top}")

    def __bool__(self) -> bool:
        return self != Subset()

    def labels(self, run: str) -> list[Label]:
        """Of near-duplicates the best is kept. The labels keep their order."""
        labels, wanted = read_labels(run), set(map(fold, self.concepts))
        if not self:
            return labels
        known = {*read_concepts(run), *(label.concept for label in labels)}
        if unknown := [name for name in self.concepts if fold(name) not in map(fold, known)]:
            raise InputError(f"--concept: there is no {unknown[0]!r}, only {named_few(sorted(known))}")
        best = [
            label
            for label in labels
            if (not wanted or fold(label.concept) in wanted)
            and (self.min_score is None or label.score >= self.min_score)
        ]
        best.sort(key=lambda label: math.inf if math.isnan(label.score) else -label.score)
        groups = (
            _duplicates(run, list(dict.fromkeys(label.path for label in best)))
            if self.distinct and best
            else {}
        )
        counts, chosen, kept = Counter[str](), dict[object, str](), set[tuple[str, str]]()
        for path, concept, *_ in best:
            if (
                counts[concept] < (self.top or math.inf)
                and chosen.setdefault(groups.get(path, (path,)), path) == path
            ):
                counts[concept] += 1
                kept.add((path, concept))
        return [label for label in labels if label[:2] in kept]

    def marks(self, run: str, paths: list[str]) -> Array:
        """Mark the photos that an export of whole photos keeps."""
        wanted = {label.path for label in self.labels(run)} if self else set(paths)
        return np.array([path in wanted for path in paths], bool)


EVERYTHING = Subset()
