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

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.text.lexicon import Lexicon
from htvw_dask.methods.text.tokenising import STOP_WORDS, incidence

MIN_GLOSSES, MAX_GLOSSES = 5, 200
N_SENSES = 5
_TERMS_A_BLOCK = 100
_GLOSS_WORD = re.compile("[a-z]{2,}")


def relatedness(terms: Sequence[str], lexicon: Lexicon) -> Array:
    """Compute R, float32 (n_terms, n_terms). A term without a gloss vector is related only to itself."""
    in_gloss, shared_glosses = _gloss_words(lexicon)
    vectors = np.zeros((len(terms), in_gloss.shape[1]), np.float32)
    for start in range(0, len(terms), _TERMS_A_BLOCK):
        senses = [lexicon.senses(term)[:N_SENSES] for term in terms[start : start + _TERMS_A_BLOCK]]
        flat = np.array([sense for term_senses in senses for sense in term_senses], np.int64)
        extended = (in_gloss[flat] + lexicon.related[flat] @ in_gloss).sign()
        sense_vectors = iter(unit_rows((extended @ shared_glosses).toarray()))
        for row, term_senses in enumerate(senses, start):
            for rank in range(1, len(term_senses) + 1):
                vectors[row] += next(sense_vectors) / rank
    vectors = unit_rows(vectors)
    matrix = np.minimum(vectors @ vectors.T, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


@lru_cache(maxsize=1)
def _gloss_words(lexicon: Lexicon) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The matrices G (n_senses, n_words) and C (n_words, n_words)."""
    column: dict[str, int] = {}
    words = (sorted(set(_GLOSS_WORD.findall(gloss.lower())) - STOP_WORDS) for gloss in lexicon.glosses)
    listed = [[column.setdefault(word, len(column)) for word in gloss_words] for gloss_words in words]
    in_gloss = incidence(listed, len(column), np.float32)
    n_glosses = in_gloss.sum(axis=0)
    in_gloss = in_gloss[:, np.flatnonzero((n_glosses >= MIN_GLOSSES) & (n_glosses <= MAX_GLOSSES))]
    shared_glosses = (in_gloss.T @ in_gloss).tocsr()
    shared_glosses.setdiag(0)
    return in_gloss, shared_glosses
