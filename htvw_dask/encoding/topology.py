"""Move each word's code onto the edges to its related words.

    t_j = ⟨x - c_i, c_j - c_i⟩ / L = (s_j - s_i) / L + L/2,   L = |c_j - c_i|

with the scores s that the search has already made. At order p the p - 1 largest positive t_j share
the code in proportion; with none positive, the largest takes all.
"""

import numpy as np
from numba import njit

from htvw_dask.arrays import Array
from htvw_dask.encoding.search import Codes


class Topology:
    def __init__(self, centres: Array, related: Array, order: int) -> None:
        self.order, self._related = order, related
        self.n_slots = related.shape[1] if order > 1 else 1
        lengths = np.linalg.norm(centres[related] - centres[:, None], axis=2)
        self._lengths = np.where(related >= 0, np.maximum(lengths, 1e-6), 1).astype(np.float32)

    def spread(self, codes: Codes, scores: Array) -> Codes:
        return Codes(
            *_spread(*codes, scores, self._related, self._lengths, min(self.order - 1, self.n_slots))
        )


@njit(nogil=True, cache=True, error_model="numpy")
def _spread(
    rows: Array, words: Array, weights: Array, scores: Array, related: Array, lengths: Array, n_edges: int
) -> tuple[Array, Array, Array]:
    cap, size = related.shape[1], len(rows) * n_edges
    out_rows, cells, shares = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    along = np.empty(cap, np.float32)
    count = 0
    for entry in range(len(rows)):
        row, word = rows[entry], words[entry]
        for slot in range(cap):
            other, length = related[word, slot], lengths[word, slot]
            value = (scores[row, other] - scores[row, word]) / length + np.float32(0.5) * length
            along[slot] = value if other >= 0 else np.float32(-1e30)
        first, total = count, np.float32(0)
        for _ in range(n_edges):
            best, largest = 0, along[0]
            for slot in range(1, cap):
                best = slot if along[slot] > largest else best
                largest = max(largest, along[slot])
            if largest <= 0 and count > first:
                break
            along[best] = np.float32(-2e30)
            out_rows[count], cells[count] = row, word * cap + best
            shares[count] = max(largest, np.float32(1e-20))
            total += shares[count]
            count += 1
        for made in range(first, count):
            shares[made] *= weights[entry] / total
    return out_rows[:count], cells[:count], shares[:count]
