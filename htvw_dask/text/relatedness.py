"""Relatedness of words by gloss vectors, after Patwardhan (2003).

    G[s, w] = 1 if the gloss of sense s holds the word w
    C       = GᵀG with a zero diagonal                   how many glosses two words share
    E[s, w] = 1 if w is in the gloss of s or of a sense that s points to
    v_s     = unit(E[s] C)                               a sense's gloss vector
    u_t     = unit(Σ_r v_(r-th sense of t) / r)          over a term's first N_SENSES senses
    R[a, b] = u_a · u_b

A gloss word counts if it is no stop word and stands in MIN_GLOSSES to MAX_GLOSSES glosses: rarer ones are
noise, and commoner ones would make all senses alike. R is symmetric and positive semi-definite, lies in
[0, 1], and has a unit diagonal.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from htvw_dask.arrays import Array, unit_rows
from htvw_dask.text.lexicon import Lexicon
from htvw_dask.text.words import STOP_WORDS

MIN_GLOSSES, MAX_GLOSSES = 5, 200
N_SENSES = 5
_TERMS_A_BLOCK = 100
_GLOSS_WORD = re.compile("[a-z]{2,}")


def relatedness(terms: Sequence[str], lexicon: Lexicon) -> Array:
    """R, float32 (n_terms, n_terms). A term without a gloss vector is related to itself alone."""
    holds, together = _gloss_words(lexicon)
    vectors = np.zeros((len(terms), holds.shape[1]), np.float32)
    for start in range(0, len(terms), _TERMS_A_BLOCK):
        senses = [lexicon.senses(term)[:N_SENSES] for term in terms[start : start + _TERMS_A_BLOCK]]
        flat = np.array([sense for own in senses for sense in own], np.int64)
        extended = (holds[flat] + lexicon.related[flat] @ holds).sign()
        sense_vectors = iter(unit_rows((extended @ together).toarray()))
        for row, own in enumerate(senses, start):
            for rank in range(1, len(own) + 1):
                vectors[row] += next(sense_vectors) / rank
    vectors = unit_rows(vectors)
    matrix = np.minimum(vectors @ vectors.T, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


@lru_cache(maxsize=1)
def _gloss_words(lexicon: Lexicon) -> tuple[sparse.csr_array, sparse.csr_array]:
    """G (n_senses, n_words) and C (n_words, n_words)."""
    column: dict[str, int] = {}
    indices: list[int] = []
    offsets = [0]
    for gloss in lexicon.glosses:
        words = sorted(set(_GLOSS_WORD.findall(gloss.lower())) - STOP_WORDS)
        indices += [column.setdefault(word, len(column)) for word in words]
        offsets.append(len(indices))
    holds = sparse.csr_array(
        (np.ones(len(indices), np.float32), indices, offsets), shape=(len(lexicon.glosses), len(column))
    )
    n_glosses = holds.sum(axis=0)
    holds = holds[:, np.flatnonzero((n_glosses >= MIN_GLOSSES) & (n_glosses <= MAX_GLOSSES))]
    together = (holds.T @ holds).tocsr()
    together.setdiag(0)
    return holds, together
