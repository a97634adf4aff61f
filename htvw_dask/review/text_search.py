"""How well every photo of a run matches some words."""

from functools import lru_cache

import numpy as np

from htvw_dask.index.features.prompts import checked_words, direction_of, require_words
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array
from htvw_dask.review.held import times

MAX_HELD_BYTES = 2**30


class Matcher:
    def __init__(self, run: OpenedRun, *, hold: bool) -> None:
        """With `hold`, the photos' summaries stay in memory if they fit."""
        name = require_words(run.settings, "a search")
        self._matrix, self._network = run.index.matrices[name], run.index.networks[name]
        fits = 2 * self._matrix.n_rows * self._network.n_dims <= MAX_HELD_BYTES
        self._held = (
            self._matrix.take_half(np.arange(self._matrix.n_rows), self._network.n_dims)
            if hold and fits
            else None
        )
        self.to = lru_cache(maxsize=16)(self._to)

    def _to(self, text: str) -> Array:
        """Give every item's match."""
        direction = direction_of(checked_words(text), self._network, self._matrix.n_dims)
        if self._held is not None:
            return times(self._held, direction[: self._network.n_dims])
        matches = np.empty(self._matrix.n_rows, np.float32)
        for at, piece in self._matrix.pieces(np.arange(self._matrix.n_rows)):
            matches[at] = piece @ direction
        return matches
