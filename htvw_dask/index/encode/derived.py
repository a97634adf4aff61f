"""Fit and compute the features that are made from tags or from other features."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from htvw_dask.index.encode.items import tag_ids
from htvw_dask.index.features.base import DerivedFeature, FitSample
from htvw_dask.index.photos import Index
from htvw_dask.methods.arrays import UNKNOWN, Array, Rows, places_in
from htvw_dask.methods.learning.inputs import labels_in_view
from htvw_dask.runtime.cache import Cache, MatrixPlan
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.ids import combined, ids_of
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.table import tags_in

#: A stored training set, and one view of it.
LabelView = tuple[str, int]


class _Inputs(NamedTuple):
    """Some items, as a task gets them."""

    items: Array
    tags: pa.ChunkedArray
    sources: Mapping[str, Matrix]

    def vectors(self) -> dict[str, Rows]:
        return {name: matrix.take(self.items) for name, matrix in self.sources.items()}


def _labels(view: LabelView, items: Array) -> Array:
    training = store.read(view[0])
    labels, places = (
        np.full((len(items), training["labels"].shape[1]), UNKNOWN, np.int8),
        places_in(items, training["items"]),
    )
    seen = labels_in_view(training["labels"], training["folds"], view[1])
    np.maximum.at(labels, places[places >= 0], seen[places >= 0])
    return labels


def _fit(
    url: str, view: LabelView | None, feature: DerivedFeature, inputs: _Inputs, settings: Settings
) -> None:
    labels = _labels(view, inputs.items) if view else None
    store.write(
        url, *feature.fit(FitSample(tags_in(inputs.tags), list(inputs.vectors().values()), labels), settings)
    )


def _transform(vocabulary: str, feature: DerivedFeature, inputs: _Inputs) -> Rows:
    return feature.load(vocabulary)(tags_in(inputs.tags), inputs.vectors())


def derive(
    cache: Cache, settings: Settings, index: Index, name: str, views: Sequence[LabelView | None] = (None,)
) -> list[tuple[str, Matrix]]:
    """Return a feature's vocabulary and matrix in each view; none if it needs labels and is given no view."""
    feature, usable = settings.features_of(DerivedFeature)[name], index.usable_items()
    sources = {source: index.matrices[source] for source in feature.sources}
    columns = [tag_ids(index.items.tags)] if feature.reads_tags else [m.ids() for m in sources.values()]
    ids = combined(ids_of(index.items.digests), *columns)

    def inputs_of(items: Array) -> _Inputs:
        return _Inputs(items, index.items.tags.take(items), sources)

    def call_for(vocabulary: str, items: Array) -> Callable[[], Rows]:
        return partial(_transform, vocabulary, feature, inputs_of(items))

    fitted = inputs_of(
        (usable if any(views) else usable[index.items.is_settled[usable]])[: feature.max_sample]
    )
    spaces, outside = [matrix.space for matrix in sources.values()], feature.outside_inputs(settings)
    key = feature.model_dump(exclude={"weight", "of"}), ids[fitted.items], spaces, outside, settings.seed
    urls = [cache.url("vocabulary", key, view and (cache.name(view[0]), view[1])) for view in views]
    calls = [(url, view, feature, fitted, settings) for url, view in zip(urls, views, strict=True)]
    if (meta := cache.ensure(_fit, calls)[0]).get("reads_labels"):
        return []
    order = next((matrix.stored_order() for matrix in sources.values()), np.arange(len(ids)))
    row_bytes = 4 * min(meta["n_dims"], 2000)
    plans = [
        MatrixPlan(cache.url("vectors", cache.name(url)), ids, order, row_bytes, partial(call_for, url))
        for url in urls
    ]
    return list(zip(urls, cache.matrices(plans), strict=True))
