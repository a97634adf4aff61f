"""The visual words as an inverted index, which leads a detector to the cells that are worth scoring."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.methods.arrays import Array, ranges_of
from htvw_dask.methods.regions.cells import SCALE, Cells

#: A word's mean is that of so many of its cells.
N_MEAN, CELLS_AT_ONCE = 256, 2**12


class InvertedIndex:
    def __init__(self, photos: list[Cells]) -> None:
        """Sort the cells by word. The list is emptied, so that they are held once."""
        words, self.n_photos = np.concatenate([photo.words for photo in photos]), len(photos)
        self._starts = np.append(0, np.cumsum(np.bincount(words)))
        self._values = np.empty((len(words), photos[0].values.shape[1]), np.int8)
        self._photos, targets = np.empty(len(words), np.int32), np.empty(len(words), np.int32)
        targets[np.argsort(words, kind="stable")], end = np.arange(len(words)), len(words)
        while photos:
            values = photos.pop().values
            at, end = targets[end - len(values) : end], end - len(values)
            self._values[at], self._photos[at] = values, len(photos)
        samples = (each[:: len(each) // N_MEAN + 1] for each in np.split(self._values, self._starts[1:-1]))
        self._means = np.array([each.sum(axis=0) / max(len(each), 1) for each in samples])

    def __len__(self) -> int:
        return len(self._values)

    def nearest_words(self, weights: Array) -> Array:
        """Order the words by the value of their mean cell."""
        return np.argsort(-(self._means @ weights))

    def best_values(self, weights: Array, words: Sequence[int] | Array, n_cells: int) -> Array:
        """Score about `n_cells` cells, of the first of these words. A photo without any gets −inf."""
        best, scaled = np.full(self.n_photos, -np.inf, np.float32), (weights / SCALE).astype(np.float32)
        for word in words:
            start, end = self._starts[word : word + 2]
            for part in ranges_of(end - start, CELLS_AT_ONCE):
                at = slice(start + part.start, start + part.stop)
                np.maximum.at(best, self._photos[at], self._values[at] @ scaled)
            if (n_cells := n_cells - (end - start)) <= 0:
                break
        return best
