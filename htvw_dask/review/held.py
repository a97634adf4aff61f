"""A learner's inputs for every item, kept in memory where they fit, so that a concept is scored at once."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array, Rows, ranges_of, stack
from htvw_dask.methods.learning.inputs import Scaling, Term
from htvw_dask.methods.simd.half import from_half, half_dots, to_half
from htvw_dask.runtime.storage.matrix import Matrix

#: So many values are widened to float32 at a time, which keeps them in the processor's cache.
BLOCK_VALUES = 2**17


def times(rows: Rows, vectors: Array) -> Array:
    """Multiply rows, which may be float16, by float32 vectors."""
    if rows.dtype != np.float16:
        return np.asarray(rows @ vectors)
    if vectors.size == len(vectors):
        return half_dots(rows, vectors.ravel()).reshape(len(rows), *vectors.shape[1:])
    blocks = ranges_of(len(rows), max(BLOCK_VALUES // rows.shape[1], 1))
    return np.concatenate([from_half(rows[at.start : at.stop]) @ vectors for at in blocks])


def _narrow(rows: Rows) -> Rows:
    """Return float16 rows if that loses nothing."""
    return rows if sparse.issparse(rows) or (from_half(half := to_half(rows)) != rows).any() else half


class TermRows:
    """One term's rows for some items. With `hold` they are read from the store only once."""

    def __init__(self, term: Term, scaling: Scaling, matrix: Matrix, items: Array, *, hold: bool) -> None:
        self._term, self._scaling, self._matrix, self._items = term, scaling, matrix, items
        self._held = [(at, _narrow(rows)) for at, rows in self._read()] if hold else []
        self._blocks, self._offsets = np.zeros((2, len(items)), np.int32)
        for number, (at, _) in enumerate(self._held):
            self._blocks[at], self._offsets[at] = number, np.arange(len(at))

    def _read(self) -> Iterator[tuple[Array, Rows]]:
        for at, rows in self._matrix.pieces(self._items):
            yield at, self._term.read(rows, self._scaling)

    def pieces(self) -> Iterator[tuple[Array, Rows]]:
        """Yield all rows, a block at a time, each with its places among the items."""
        return iter(self._held) if self._held else self._read()

    def take(self, places: Array) -> Rows:
        """Return a few rows as float32."""
        if self._held:
            pairs = zip(self._blocks[places].tolist(), self._offsets[places].tolist(), strict=True)
            return from_half(stack([self._held[block][1][[row]] for block, row in pairs]))
        return self._term.read(self._matrix.take(self._items[places]), self._scaling)
