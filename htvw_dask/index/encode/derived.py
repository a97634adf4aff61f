"""Fit and compute the features that are made from tags or from other features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from htvw_dask.index.features.base import DerivedFeature, Documents, FitSample
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun, batches
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.inputs import labels_in_view
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix, write_block

DOCUMENTS_A_BLOCK = 20_000
#: A stored training set, and one view of it.
LabelView = tuple[str, int]


@dataclass(frozen=True)
class StoredTags:
    """The items' tags, and which items vocabularies may be fitted on."""

    url: str

    def read(self, rows: range) -> Documents:
        first, last = rows.start // DOCUMENTS_A_BLOCK, (rows.stop - 1) // DOCUMENTS_A_BLOCK
        blocks = [store.read_meta(files.join(self.url, str(number))) for number in range(first, last + 1)]
        start = rows.start - first * DOCUMENTS_A_BLOCK
        return [tuple(tags) for block in blocks for tags in block["tags"]][start : start + len(rows)]

    def fitted(self) -> Array:
        return store.read(files.join(self.url, "fitted"))["items"]


def store_tags(run: OpenedRun, index: Index) -> StoredTags:
    fitted = np.unique(index.items.of_row[index.usable_rows()])
    url = run.url("documents", index.items.tags, fitted)
    for number, tags in enumerate(batches(index.items.tags, DOCUMENTS_A_BLOCK)):
        run.put(files.join(url, str(number)), {}, {"tags": list(tags)})
    run.put(files.join(url, "fitted"), {"items": fitted})
    return StoredTags(url)


def _fit(
    url: str,
    view: LabelView | None,
    feature: DerivedFeature,
    tags: StoredTags,
    sources: Mapping[str, Matrix],
    settings: Settings,
) -> None:
    """On the first items, which are a random sample."""
    items, labels = tags.fitted()[: feature.max_sample], None
    if view:
        training = store.read(view[0])
        labels = np.full((len(items), training["labels"].shape[1]), UNKNOWN, np.int8)
        seen, kept = (
            labels_in_view(training["labels"], training["folds"], view[1]),
            training["items"] <= items[-1],
        )
        np.maximum.at(labels, np.searchsorted(items, training["items"][kept]), seen[kept])
    documents = tags.read(range(items[-1] + 1))
    sample = FitSample(
        [documents[item] for item in items], [rows.take(items) for rows in sources.values()], labels
    )
    store.write(url, *feature.fit(sample, settings))


def _transform(
    url: str,
    rows: range,
    vocabulary: str,
    feature: DerivedFeature,
    tags: StoredTags,
    sources: Mapping[str, Matrix],
) -> None:
    earlier = {name: matrix.take(np.asarray(rows)) for name, matrix in sources.items()}
    write_block(url, feature.load(vocabulary)(tags.read(rows), earlier))


def derive(
    run: OpenedRun,
    index: Index,
    feature: DerivedFeature,
    tags: StoredTags,
    views: Sequence[LabelView | None] = (None,),
) -> list[tuple[str, Matrix]]:
    """Return a feature's vocabulary and matrix in each view; none if it needs labels and is given no view."""
    sources = {name: index.matrices[name] for name in feature.sources}
    made_of = [source.fingerprint for source in sources.values()]
    key = feature.identity("weight", "of"), run.name(tags.url), made_of, run.settings.seed
    keys = [(key, run.name(view[0]), view[1]) if view else (key,) for view in views]
    outside = feature.outside_inputs(run.settings)
    urls = [run.url("vocabulary", *parts, *outside) for parts in keys]
    calls = [(url, view, feature, tags, sources, run.settings) for url, view in zip(urls, views, strict=True)]
    if (meta := run.ensure(_fit, calls)[0]).get("reads_labels"):
        return []
    # Format 1 left outside files out of the key. If its vocabulary is equal, its results serve.
    older = [run.url("vocabulary", *parts) for parts in keys]
    urls = [old if store.are_equal(old, new) else new for old, new in zip(older, urls, strict=True)]
    ranges = run.ranges(len(index.items.tags), 4 * min(meta["n_dims"], 2000), at_least=1)
    plans = [(run.url("vectors", run.name(url)), ranges, (url, feature, tags, sources)) for url in urls]
    return list(zip(urls, run.matrices(_transform, plans), strict=True))
