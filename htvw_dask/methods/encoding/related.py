"""Each word's related words: Algorithm 1 of Huang, Wang and Tao (IEEE TIP 2015).

Scan the other words by rising distance from c_i. Keep the nearest. Keep a later c_j if

    |c_j - c_i| < τ |nearest - c_i|   and   angle(c_j - c_i, c_k - c_i) > θ for every kept c_k.

Stop at the cap. A copy of c_i has no direction and is passed over.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.spec import TopologySpec
from htvw_dask.methods.simd.jit import njit

_BLOCK = 256


def related_words(centres: Array, spec: TopologySpec, seed: int) -> Array:
    """Find each word's related words, int32 (n_words, cap), nearest first, padded with -1."""
    words = centres.astype(np.float64)
    halves = 0.5 * np.square(words).sum(axis=1)
    related = np.full((len(words), spec.cap), -1, np.int32)
    cosine, ratio = np.cos(np.radians(spec.angle)), np.inf if spec.ratio is None else float(spec.ratio)
    for start in range(0, len(words), _BLOCK):
        ranked = np.argsort(halves - words[start : start + _BLOCK] @ words.T, axis=1, kind="stable")
        _scan(words, start, ranked, cosine, ratio, related)
    if spec.edges == "random":
        rng = np.random.default_rng(seed)
        for word, count in enumerate((related >= 0).sum(axis=1)):
            others = np.flatnonzero((centres != centres[word]).any(axis=1))
            related[word, :count] = rng.choice(others, count, replace=False)
    return related


@njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _scan(words: Array, start: int, ranked: Array, cosine: float, ratio: float, related: Array) -> None:
    cap, n_values = related.shape[1], words.shape[1]
    edges, lengths = np.empty((cap, n_values)), np.empty(cap)
    for word in range(start, start + len(ranked)):
        count = 0
        for other in ranked[word - start]:
            squared = 0.0
            for i in range(n_values):
                edges[count, i] = words[other, i] - words[word, i]
                squared += edges[count, i] ** 2
            length = np.sqrt(squared)
            if length < 1e-6:
                continue
            if count and length >= ratio * lengths[0]:
                break
            for kept in range(count):
                product = 0.0
                for i in range(n_values):
                    product += edges[count, i] * edges[kept, i]
                if product >= cosine * length * lengths[kept]:
                    break
            else:
                related[word, count], lengths[count] = other, length
                count += 1
                if count == cap:
                    break
