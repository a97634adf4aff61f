"""Cross-validation folds that keep related photos together and spread each concept evenly."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from htvw_dask.methods.arrays import POSITIVE, Array
from htvw_dask.methods.simd.jit import njit
from htvw_dask.methods.simd.lanes import count_bits

#: Photos whose 64-bit signatures differ in at most this many bits are near-duplicates.
NEAR_BITS = 8
#: Up to so many signatures are all compared. More are sorted by so many shuffles of their bits, and each
#: time compared within short blocks, which takes linear time.
MAX_COMPARED, N_SHUFFLES, BLOCK = 20_000, 24, 128


@njit(nogil=True, cache=True)
def _leader_clusters(signatures: Array, n_bits: int, block: int) -> Array:
    """Give each signature the first founder near it within its block, or else make it a founder."""
    groups = np.arange(len(signatures))
    founders, founder_signatures = np.empty(block, np.int64), np.empty(block, np.uint64)
    n_founders = 0
    for i, signature in enumerate(signatures):
        n_founders = n_founders if i % block else 0
        first = n_founders
        for f in range(n_founders):
            near = count_bits(signature ^ founder_signatures[f]) <= n_bits
            first = min(first, f if near else n_founders)
        if first < n_founders:
            groups[i] = founders[first]
        else:
            founders[n_founders], founder_signatures[n_founders] = i, signature
            n_founders += 1
    return groups


#: Near-duplicates' hashes differ in at most so many bits. Folds allow more, as a false pair costs nothing.
DUPLICATE_BITS = 6


def _shuffled_bits(signatures: Array, rng: np.random.Generator) -> Array:
    bits, result = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.uint64), np.zeros_like(signatures)
    places = rng.permutation(64).astype(np.uint64).reshape(8, 8)
    for byte, to in zip(signatures.view(np.uint8).reshape(-1, 8).T, places, strict=True):
        result |= (bits << to).sum(axis=1)[byte]
    return result


def near_duplicate_groups(signatures: Array, n_bits: int = NEAR_BITS) -> Array:
    """Group near-duplicates: each uint64 signature gets a group founder near it. Zero joins nothing.

    Photos join founders, not each other, so a slow pan across a collection cannot chain it into one group.
    """
    groups, left = np.arange(len(signatures)), np.flatnonzero(signatures)
    if len(left) <= MAX_COMPARED:
        groups[left] = left[_leader_clusters(signatures[left], n_bits, MAX_COMPARED)]
        return groups
    rng = np.random.default_rng(0)
    for _ in range(N_SHUFFLES):
        left = left[np.argsort(_shuffled_bits(signatures[left], rng), kind="stable")]
        groups[left] = left[_leader_clusters(signatures[left], n_bits, BLOCK)]
        groups, left = groups[groups], left[groups[left] == left]
    return groups


def merge_groups(n_rows: int, keyings: Iterable[Sequence[Hashable | None]]) -> Array:
    """Number the rows' groups, such that rows with an equal key in any keying share one."""
    links = [(0, 0)]
    for keys in keyings:
        first: dict[Hashable, int] = {}
        links += [(row, first.setdefault(key, row)) for row, key in enumerate(keys) if key is not None]
    graph = sparse.coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def assign_folds(labels: Array, groups: Array, n_folds: int, seed: int) -> Array:
    """Give each row a fold. Groups with the rarest concepts go first, each where it is most lacking."""
    n_groups = int(groups.max()) + 1
    n_folds = min(n_folds, n_groups)
    counts = np.zeros((n_groups, labels.shape[1] + 1))
    np.add.at(counts, groups, np.column_stack([labels == POSITIVE, np.ones(len(labels))]))
    totals = np.maximum(counts.sum(axis=0), 1)
    rarest = np.where(counts > 0, totals, np.inf).min(axis=1)
    shuffle = np.random.default_rng(seed).permutation(n_groups)
    filled = np.zeros((n_folds, counts.shape[1]))
    folds = np.empty(n_groups, np.int64)
    for group in np.lexsort((shuffle, -counts[:, -1], rarest)):
        share = counts[group] / totals
        folds[group] = np.argmin(filled @ share)
        filled[folds[group]] += share
    return folds[groups]
