"""Some items with their labels, as the tasks of training read them."""

from dataclasses import dataclass

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.inputs import count_views
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Views


@dataclass
class TrainingRows:
    url: str  # holds the next three arrays, for tasks
    items: Array  # (n,); an item repeats if its copies are labelled differently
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
