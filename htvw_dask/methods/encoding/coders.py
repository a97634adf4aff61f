"""The base encoders' codes: the weight w_i of point x on each of its active words c_i.

With d_i = |x - c_i|, the words ranked by it, and q² the sample's mean d_1²:

    hard, vlad, super-vector   w_1 = 1
    soft                       w_i ∝ exp(-β d_i²) over all words, summing to 1; β = SOFT / q²
    localized-soft             the same over the k nearest; β = LOCALIZED / q²
    salient                    w_1 = 1 - d_1 / mean(d_2, ..., d_k)
    llc, sparse                see solvers.py; λ = SPARSITY · q

Fisher's weights are the posteriors of mixture.py.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.encoding.affine import Scores
from htvw_dask.methods.encoding.search import Codes, flatten, nearest, softmax, softmax_of, squared_distances
from htvw_dask.methods.encoding.solvers import llc_weights, sparse_codes

SOFT = 8.0
LOCALIZED = 6.0
NEGLIGIBLE = 1e-2
LLC_RIDGE = 1e-2
SPARSITY = 0.3


class Codebook:
    def __init__(self, centres: Array, radius: float, neighbours: int) -> None:
        """`centres` is float32 (n_words, d), and `radius` is q."""
        self.centres, self.radius, self.k = centres, radius, min(neighbours, len(centres))

    @cached_property
    def atoms(self) -> tuple[Array, Array]:
        """The words' lengths, and the Gram matrix of their directions."""
        directions = unit_rows(self.centres)
        return np.linalg.norm(self.centres, axis=1), directions @ directions.T


def _hard(book: Codebook, points: Array, scores: Scores) -> Codes:
    words, best = nearest(*scores, 1)
    return flatten(words, np.ones_like(best))


def _soft(book: Codebook, points: Array, scores: Scores) -> Codes:
    return softmax(scores, 2 * SOFT / book.radius**2, NEGLIGIBLE)


def _localized_soft(book: Codebook, points: Array, scores: Scores) -> Codes:
    words, best = nearest(*scores, book.k)
    return softmax_of(words, best, 2 * LOCALIZED / book.radius**2)


def _salient(book: Codebook, points: Array, scores: Scores) -> Codes:
    if book.k == 1:
        return _hard(book, points, scores)
    words, best = nearest(*scores, book.k)
    distances = np.sqrt(squared_distances(points, best))
    others = np.maximum(distances[:, 1:].mean(axis=1, keepdims=True), 1e-12)
    return flatten(words[:, :1], np.maximum(1 - distances[:, :1] / others, 0))


def _llc(book: Codebook, points: Array, scores: Scores) -> Codes:
    words, _ = nearest(*scores, book.k)
    return flatten(words, llc_weights(points, book.centres, words, LLC_RIDGE))


def _sparse(book: Codebook, points: Array, scores: Scores) -> Codes:
    lengths, gram = book.atoms
    penalty = SPARSITY * book.radius
    gains = scores.values[:, : len(lengths)] / np.where(lengths > 0, lengths, np.inf)
    gains += lengths / 2 - penalty
    return Codes(*sparse_codes(gains, gram, 1e-3 * penalty))


#: From points (n, d) and their Euclidean scores to codes.
CODERS: dict[str, Callable[[Codebook, Array, Scores], Codes]] = {
    "hard": _hard,
    "soft": _soft,
    "localized-soft": _localized_soft,
    "llc": _llc,
    "sparse": _sparse,
    "salient": _salient,
    "super-vector": _hard,
    "vlad": _hard,
}
