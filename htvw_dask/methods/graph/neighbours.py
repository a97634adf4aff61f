"""The k most similar points, merged block by block.

A neighbour is one int64 key, so merging lists is comparing integers and the result does not depend on
the order of the blocks. From the highest bits down, a key holds:

    24 bits  the similarity, offset to be positive; exact for points on the projection's grid
    11 bits  a hash of the pair, so that photos with the same tags do not all pick the same few
    28 bits  the neighbour's number

Key 0 is an empty place.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.jit import njit

_SCALE, _OFFSET = 2.0**22, 2**23
_NUMBER_BITS, _TIE_BITS = 28, 11
_SHIFT = _NUMBER_BITS + _TIE_BITS
_TILE = 512, 2048


@njit(nogil=True, cache=True)
def _push(heaps: Array, query_ids: Array, chosen: Array, similarities: Array, point_ids: Array) -> None:
    """Push row q of the similarities into the min-heap of keys of the query chosen[q]."""
    k = heaps.shape[1]
    for q in range(len(chosen)):
        heap, row, query = heaps[chosen[q]], similarities[q], query_ids[chosen[q]]
        floor = np.float32(((heap[0] >> _SHIFT) - _OFFSET) / _SCALE)
        for p in range(len(row)):
            if row[p] < floor or point_ids[p] == query:
                continue
            point = point_ids[p]
            pair_hash = ((point + 1) * 40503 ^ (query + 2) * 2654435761) * 0x2545F4914F6CDD1D >> 40
            tie = pair_hash & (2**_TIE_BITS - 1)
            key = (np.int64(row[p] * _SCALE) + _OFFSET) << _SHIFT | tie << _NUMBER_BITS | point
            if key <= heap[0]:
                continue
            at = 0
            while 2 * at + 1 < k:
                child = 2 * at + 1
                if child + 1 < k and heap[child + 1] < heap[child]:
                    child += 1
                if heap[child] >= key:
                    break
                heap[at] = heap[child]
                at = child
            heap[at] = key
            floor = np.float32(((heap[0] >> _SHIFT) - _OFFSET) / _SCALE)


class Search:
    """Collects the neighbours of some queries from the blocks of points that it is shown."""

    def __init__(self, queries: Array, query_ids: Array, k: int) -> None:
        self.queries, self.k, self._ids = queries, k, query_ids.astype(np.int64)
        self._heaps = np.zeros((len(queries), k), np.int64)

    def scan(self, points: Array, point_ids: Array, among: Array | None = None) -> None:
        """Offer the points to every query, or to the queries at the positions `among`."""
        point_ids = point_ids.astype(np.int64)
        among = np.arange(len(self.queries)) if among is None else among
        for q in range(0, len(among), _TILE[0]):
            chosen = among[q : q + _TILE[0]]
            queries = self.queries[chosen]
            for p in range(0, len(points), _TILE[1]):
                tile = slice(p, p + _TILE[1])
                self._collect(chosen, queries @ points[tile].T, point_ids[tile])

    def _collect(self, chosen: Array, similarities: Array, point_ids: Array) -> None:
        _push(self._heaps, self._ids, chosen, similarities, point_ids)

    def keys(self) -> Array:
        """The neighbours' keys, (n_queries, k), the nearest first."""
        return -np.sort(-self._heaps, axis=1)


class TwoWaySearch(Search):
    """Also collects the points that would list a query: those it is more similar to than their `reach`."""

    def __init__(self, queries: Array, k: int, reach: Array) -> None:
        super().__init__(queries, np.full(len(queries), -1), k)
        self._reach = reach
        #: In pieces: the queries' positions, the points' numbers, and their similarities.
        self.listing: list[tuple[Array, Array, Array]] = []

    def _collect(self, chosen: Array, similarities: Array, point_ids: Array) -> None:
        super()._collect(chosen, similarities, point_ids)
        found = np.flatnonzero(similarities > self._reach[point_ids])
        rows, columns = np.divmod(found, len(point_ids))
        self.listing.append((chosen[rows], point_ids[columns], similarities.ravel()[found]))


def unpack(keys: Array) -> tuple[Array, Array]:
    """Split keys into the neighbours' numbers, −1 in an empty place, and their similarities."""
    numbers = np.where(keys > 0, keys & (2**_NUMBER_BITS - 1), -1).astype(np.int32)
    return numbers, (((keys >> _SHIFT) - _OFFSET) / _SCALE).astype(np.float32)


def nearest(queries: Array, points: Array, k: int, *, same: bool = False) -> tuple[Array, Array]:
    """Search exactly, in memory. With `same`, the queries are the points, and none lists itself."""
    search = Search(queries, np.arange(len(queries)) if same else np.full(len(queries), -1), k)
    search.scan(points, np.arange(len(points)))
    return unpack(search.keys())
