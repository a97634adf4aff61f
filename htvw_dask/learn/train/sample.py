"""The sample of the archive that every concept learns from. No answer changes it."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.statistics.folds import merge_groups, near_duplicate_groups
from htvw_dask.methods.text.names import named_in
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.sources.rows import fold
from htvw_dask.sources.table import tags_in

#: More near-duplicates than this in a sample of the archive are a kind of picture, and not a burst.
MAX_BURST = 50


def near_duplicates(index: Index, items: Array) -> Array:
    return near_duplicate_groups(index.signatures[items])


def sample_rows(run: OpenedRun) -> TrainingRows:
    """Choose a random sample of the items, and those that the collection labels.

    The result has no concepts, and its folds are the groups of copies, bursts and rows of one `group`.
    """
    index, usable = run.index, run.index.usable_rows()
    listed = usable[index.rows.where(lambda row: row.listed)[usable]]
    first = index.items.sample(index.usable_items(), run.settings.learner.max_rows // 2)
    items = np.union1d(first, index.items.of_row[listed])
    named = {
        item: name
        for name, item in sorted(
            zip(index.rows[listed].texts("group"), index.items.of_row[listed], strict=True)
        )
    }
    near = near_duplicates(run.index, items)
    sizes = np.bincount(near)
    keyings = (
        [named.get(item) or None for item in items],
        index.items.digests[items].tolist(),
        [group if sizes[group] <= MAX_BURST else None for group in near.tolist()],
    )
    no_labels = np.empty((len(items), 0), np.int8)
    return TrainingRows.stored(run.cache, items, no_labels, merge_groups(len(items), keyings))


def labels_of(wanted: Array, items: Array, labels: Array) -> Array:
    """Give each of the `wanted` items one row of labels. Among copies, Yes goes before No."""
    order, found = np.argsort(wanted), np.isin(items, wanted)
    merged = np.full((len(wanted), labels.shape[1]), UNKNOWN, np.int8)
    np.maximum.at(merged, order[np.searchsorted(wanted, items[found], sorter=order)], labels[found])
    return merged


def hinted_items(settings: Settings, index: Index, items: Array, concepts: Sequence[str]) -> Array:
    """Mark, (n_items, n_concepts), where an item's tags name a concept and `learner.hints` is on."""
    tags = tags_in(index.items.tags.take(items)) if settings.learner.hints else []
    if not any(tags):
        return np.zeros((len(items), len(concepts)), bool)
    return named_in(tags, [fold(name) for name in concepts]).toarray()
