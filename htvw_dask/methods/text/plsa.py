"""Probabilistic latent semantic analysis (Hofmann, 1999) by expectation-maximisation.

With counts N (documents × terms), mixtures θ = P(topic | document) and topics φ = P(term | topic), a step is

    Q = N / (θ φ)        θ ← θ ∘ (Q φᵀ)        φ ← φ ∘ (θᵀ Q)

with both updates from the same Q, after which each row of θ and of φ is scaled to sum to 1. Fitting starts
from uniform θ and seeded random φ, so the documents' order changes only the rounding. Folding in starts from
uniform θ and holds φ fixed. The numbers of steps are fixed, so no document depends on its batch.
"""

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array, Rows

FIT_STEPS, FOLD_IN_STEPS = 100, 50
#: No probability falls below this, which keeps Q finite and float32 out of its slow subnormal range.
_FLOOR = 1e-12
_ROWS_A_BLOCK = 512


def fit_plsa(counts: Rows, n_topics: int, seed: int) -> Array:
    """Fit topics φ, float32 (n_topics, n_terms), to non-negative dense or CSR counts (n_documents, n_terms).

    There are no more topics than documents or terms in use. A term that no document holds has probability 0,
    and counts that are all zero give one topic of zeros.
    """
    counts = _checked(counts)
    documents, terms = np.flatnonzero(counts.sum(axis=1)), np.flatnonzero(counts.sum(axis=0))
    n_topics = min(n_topics, len(documents), len(terms))
    result = np.zeros((max(n_topics, 1), counts.shape[1]), np.float32)
    if n_topics == 0:
        return result
    blocks = _blocks(counts, documents, terms)
    mixtures = [_uniform(block.shape[0], n_topics) for block in blocks]
    noise = np.random.default_rng(seed).standard_exponential((n_topics, len(terms)), np.float32)
    topics = _distributions(noise * counts.sum(axis=0)[terms])
    for _ in range(FIT_STEPS):
        by_term = np.ascontiguousarray(topics.T)
        gain = np.zeros_like(by_term)
        for index, (block, mixture) in enumerate(zip(blocks, mixtures, strict=True)):
            quotient = _quotient(block, mixture, by_term)
            gain += quotient.T @ mixture
            mixtures[index] = _distributions(mixture * (quotient @ by_term))
        topics = _distributions((by_term * gain).T)
    result[:, terms] = topics
    return result


def fold_in(counts: Rows, topics: Array) -> Array:
    """Infer mixtures θ, float32 (n_documents, n_topics). A document with none of the terms gets zeros."""
    counts = _checked(counts)
    in_use = topics.any(axis=0)
    documents, terms = np.flatnonzero(counts @ in_use.astype(np.float32)), np.flatnonzero(in_use)
    by_term = np.ascontiguousarray(topics.T[terms], np.float32)
    result = np.zeros((counts.shape[0], len(topics)), np.float32)
    for index, block in enumerate(_blocks(counts, documents, terms)):
        mixture = _uniform(block.shape[0], len(topics))
        for _ in range(FOLD_IN_STEPS):
            mixture = _distributions(mixture * (_quotient(block, mixture, by_term) @ by_term))
        result[documents[index * _ROWS_A_BLOCK : (index + 1) * _ROWS_A_BLOCK]] = mixture
    return result


def _checked(counts: Rows) -> Rows:
    values = counts.data if sparse.issparse(counts) else counts
    if not (np.isfinite(values) & (values >= 0)).all():
        got = f"{values.min()}..{values.max()}"
        raise ValueError(f"pLSA needs finite counts that are not negative, got {got}")
    return counts.astype(np.float32, copy=False)


def _blocks(counts: Rows, documents: Array, terms: Array) -> list[Rows]:
    """The given rows and columns, in blocks small enough for a step's arrays to stay in cache."""
    starts = range(0, len(documents), _ROWS_A_BLOCK)
    blocks = (counts[documents[start : start + _ROWS_A_BLOCK]] for start in starts)
    return [block[:, terms] if sparse.issparse(block) else block.take(terms, axis=1) for block in blocks]


def _quotient(counts: Rows, mixtures: Array, by_term: Array) -> Rows:
    """The quotient Q, in the format of `counts`. `by_term` is φᵀ."""
    if not sparse.issparse(counts):
        return counts / (mixtures @ by_term.T)
    of_entry = np.repeat(mixtures, np.diff(counts.indptr), axis=0)
    expected = np.einsum("ek,ek->e", of_entry, by_term[counts.indices])
    return sparse.csr_array((counts.data / expected, counts.indices, counts.indptr), shape=counts.shape)


def _uniform(n_documents: int, n_topics: int) -> Array:
    return np.full((n_documents, n_topics), 1 / n_topics, np.float32)


def _distributions(rows: Array) -> Array:
    return np.maximum(rows / rows.sum(axis=1, keepdims=True), _FLOOR)
