"""Some items with their labels, as the tasks of training read them."""

from dataclasses import dataclass

import numpy as np

from htvw_dask.index.photos import Index
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.inputs import count_views
from htvw_dask.methods.statistics.folds import merge_groups
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Views


@dataclass
class TrainingRows:
    url: str  # holds the next three arrays, for tasks
    items: Array  # (n,)
    labels: Array  # (n, n_concepts)
    folds: Array  # (n,): rows with the same number are held out together

    @staticmethod
    def stored(cache: Cache, items: Array, labels: Array, folds: Array) -> "TrainingRows":
        arrays = {"items": items, "labels": labels, "folds": folds}
        return TrainingRows(cache.put(cache.url("training", arrays), arrays), **arrays)

    def fingerprint(self, inputs: Views | None = None) -> str:
        """Name the labels, the folds and these rows of the inputs. Other photos may come and go."""
        of_rows = {
            matrix: matrix.fingerprint_of(self.items)
            for views in (inputs or {}).values()
            for matrix in set(views)
        }
        vectors = {source: [of_rows[matrix] for matrix in views] for source, views in (inputs or {}).items()}
        return store.fingerprint(self.labels, self.folds, vectors)

    @property
    def n_views(self) -> int:
        return count_views(self.folds)


def related_items(index: Index, items: Array) -> Array:
    """Number some rising items' groups: one picture with different tags, and the rows of one `group`."""
    numbers = np.flatnonzero(np.isin(index.items.of_row, items) & ~index.rows.is_test)
    numbers = numbers[np.argsort(index.items.of_row[numbers], kind="stable")]
    of_rows, names = (
        index.items.of_row[numbers],
        [name or None for name in index.rows[numbers].texts("group")],
    )
    groups = merge_groups(len(numbers), [index.items.digests[of_rows].tolist(), names])
    return groups[np.searchsorted(of_rows, items)]
