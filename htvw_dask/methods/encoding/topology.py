"""Share a code among edges, by where a point lies along the edges of each of its active words.

For word i and the edge of length L to its related word j, from the scores s of the search,

    t_j = ⟨x - c_i, c_j - c_i⟩ / L = (s_j - s_i) / L + L/2
    u   = (C + ε v I)^(-1/2) (t - m)

m and C are the mean and covariance of t over the sample, weighted by the word's code |w|. v is the mean
variance of all edges, and ε = 0.02 + 1 / (1 + Σ|w|). At order p, the p - 1 edges with the largest |u_j|
are the point's constellation. The word's own cell gets w, each of those edges gets w u_j times the
topology's weight, and the others 0.
"""

from collections.abc import Iterable

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.search import Codes
from htvw_dask.methods.simd.jit import njit
from htvw_dask.methods.simd.lanes import LANES, load, spread, store, where_above

RIDGE = 0.02


class Topology:
    def __init__(self, related: Array, axes: Array, order: int) -> None:
        """`axes` (n_words, 1 + cap, cap) takes a word's [1, s_j - s_i, ...] to u."""
        self.n_cells = 1 + related.shape[1]
        self._related = np.where(related < 0, np.arange(len(related))[:, None], related).astype(np.int32)
        self._axes = np.pad(axes.astype(np.float32), ((0, 0), (0, 0), (1, -self.n_cells % LANES)))
        self._n_kept = order - 1

    def shares(self, codes: Codes, scores: Array) -> Array:
        """Share each entry among its word's cell and its edges': (n_entries, n_cells), padded to lanes."""
        return _shares(*codes, scores, self._related, self._axes, self._n_kept)


@njit(nogil=True, cache=True)
def _shares(
    rows: Array, words: Array, weights: Array, scores: Array, related: Array, axes: Array, n_kept: int
) -> Array:
    _, n_cells, width = axes.shape
    shares = np.empty((len(rows), width), np.float32)
    for entry in range(len(rows)):
        row, word = rows[entry], words[entry]
        word_score = scores[row, word]
        for start in range(0, width, LANES):
            first = word * n_cells * width + start
            u = load(axes, first)
            for cell in range(1, n_cells):
                gap = scores[row, np.uint32(related[word, cell - 1])] - word_score
                u = u + spread(gap) * load(axes, first + cell * width)
            store(shares, entry * width + start, u)
    squares = np.empty(width, np.float32)
    for entry in range(len(rows)):
        for start in range(0, width, LANES):
            u = load(shares, entry * width + start)
            store(squares, start, u * u)
        for start in range(0, width, LANES):
            cell_squares, n_larger = load(squares, start), spread(0)
            for cell in range(1, n_cells):
                n_larger = where_above(spread(squares[cell]), cell_squares, n_larger + spread(1), n_larger)
            share = load(shares, entry * width + start) * spread(weights[entry])
            store(shares, entry * width + start, where_above(spread(n_kept), n_larger, share, spread(0)))
        shares[entry, 0] = weights[entry]
    return shares


def fit_axes(centres: Array, related: Array, sample: Iterable[tuple[Codes, Array]]) -> Array:
    """Fit `Topology`'s axes, float32 (n_words, 1 + cap, cap), on blocks of codes and Euclidean scores."""
    (n_words, cap), present = related.shape, related >= 0
    lengths = np.stack([np.linalg.norm(centres[others] - centres, axis=1) for others in related.T], axis=1)
    inverses = present / np.maximum(lengths, 1e-12)
    to_edges = np.concatenate([(present * lengths / 2)[:, None], inverses[:, None] * np.eye(cap)], axis=1)
    plain = Topology(related, to_edges, 1 + cap)
    products = np.zeros((n_words, 1 + cap, 1 + cap))
    for (rows, words, weights), scores in sample:
        terms = plain.shares(Codes(rows, words, np.ones_like(weights)), scores)
        _add_products(products, words, np.abs(weights), terms)
    masses = products[:, 0, 0]
    products = products / np.maximum(masses, 1e-12)[:, None, None]
    means = products[:, 0, 1:]
    covariances = products[:, 1:, 1:] - means[:, :, None] * means[:, None]
    variance = masses @ np.trace(covariances, axis1=1, axis2=2) / max(masses @ present.sum(axis=1), 1e-12)
    # The floor holds where every point has a word to itself.
    variance = max(variance, 1e-4 * np.square(present * lengths).mean(), 1e-12)
    values, vectors = np.linalg.eigh(covariances)
    values = np.maximum(values, 0) + variance * (RIDGE + 1 / (1 + masses))[:, None]
    to_edges[:, 0] -= means
    whitening = vectors / np.sqrt(values)[:, None] @ vectors.transpose(0, 2, 1)
    return (to_edges @ whitening * present[:, None]).astype(np.float32)


@njit(nogil=True, cache=True)
def _add_products(products: Array, words: Array, weights: Array, terms: Array) -> None:
    for entry in range(len(words)):
        word = words[entry]
        for a in range(products.shape[1]):
            scaled = np.float64(weights[entry]) * terms[entry, a]
            for b in range(products.shape[2]):
                products[word, a, b] += scaled * terms[entry, b]
