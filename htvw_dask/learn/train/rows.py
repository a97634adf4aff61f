"""Some items with their labels, as the tasks of training read them."""

from dataclasses import dataclass

from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.inputs import count_views


@dataclass
class TrainingRows:
    url: str  # holds the next three arrays, for tasks
    items: Array  # (n,); an item repeats if its copies are labelled differently
    labels: Array  # (n, n_concepts)
    folds: Array  # (n,): rows with the same number are held out together

    @staticmethod
    def stored(run: OpenedRun, items: Array, labels: Array, folds: Array) -> "TrainingRows":
        arrays = {"items": items, "labels": labels, "folds": folds}
        return TrainingRows(run.put(run.url("training", arrays), arrays), **arrays)

    @property
    def n_views(self) -> int:
        return count_views(self.folds)
