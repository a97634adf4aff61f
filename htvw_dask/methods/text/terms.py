"""Tags as vectors: choose a vocabulary of terms, count them, weight them.

    idf_t = ln((1 + n) / (1 + n_t)) + 1        n photos, of which n_t hold the term t
    χ²_t  = max over concepts of m (m a − m_t m_+)² / (m_t (m − m_t) m_+ (m − m_+))

In χ², m photos have a known label for the concept; m_+ of them are positive, m_t hold t, and a are both.
A row is the term counts, times idf for "tfidf", times the relatedness matrix for "kernel", then of length 1.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array, Rows, unit_rows
from htvw_dask.methods.text.lexicon import Lexicon
from htvw_dask.methods.text.relatedness import relatedness
from htvw_dask.methods.text.tokenising import STOP_WORDS, incidence, split_words

#: The tags of each photo.
Documents: TypeAlias = Sequence[tuple[str, ...]]
#: The relatedness matrix is dense and is saved with the model: 100 MB at this size.
MAX_KERNEL_TERMS = 5000


@dataclass(frozen=True)
class TermSpec:
    unit: Literal["tags", "stems"] = "tags"
    size: int = 5000
    select: Literal["frequency", "chi2"] = "frequency"
    min_count: int = 2
    weighting: Literal["tfidf", "counts"] = "tfidf"
    wordnet: Literal["none", "filter", "kernel"] = "none"
    language: str = "english"

    def __post_init__(self) -> None:
        if self.wordnet == "kernel" and self.size > MAX_KERNEL_TERMS:
            raise InputError(
                f"size must be at most {MAX_KERNEL_TERMS} with the WordNet kernel, got {self.size}"
            )
        if self.unit == "stems":
            import snowballstemmer

            languages = snowballstemmer.algorithms()
            if self.language not in languages:
                raise InputError(f"language must be one of {', '.join(languages)}; got {self.language!r}")


@dataclass(frozen=True, eq=False)
class TagVocabulary:
    """A fitted vocabulary. Without any term it has one column, which is always zero."""

    spec: TermSpec
    #: The term of each column, sorted.
    words: list[str]
    #: (n_dims,): idf, or ones.
    weights: Array
    #: (n_dims, n_dims), for the WordNet kernel only.
    kernel: Array | None = None

    @property
    def n_dims(self) -> int:
        return max(len(self.words), 1)

    def counts(self, documents: Documents) -> sparse.csr_array:
        """Count each term in each photo's tags: float32 (n_documents, n_dims)."""
        return _count(_tokeniser(self.spec), documents, self.words)

    def transform(self, documents: Documents) -> Rows:
        """Unit rows, float32 (n_documents, n_dims), dense for the kernel. Zeros without a known term."""
        rows = self.counts(documents)
        rows.data *= self.weights[rows.indices]
        if self.kernel is not None:
            return unit_rows(rows @ self.kernel)
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        return rows

    def arrays(self) -> dict[str, Array]:
        return {"weights": self.weights} | ({} if self.kernel is None else {"kernel": self.kernel})

    @classmethod
    def from_arrays(
        cls, spec: TermSpec, words: Sequence[str], arrays: Mapping[str, Array]
    ) -> "TagVocabulary":
        return cls(spec, list(words), arrays["weights"], arrays.get("kernel"))


def candidates(spec: TermSpec, documents: Documents, lexicon: Lexicon | None) -> list[str]:
    """List the terms before the cut to `spec.size`, sorted. They do not depend on labels."""
    return list(_spellings(spec, _tokeniser(spec), documents, lexicon))


def fit_terms(
    spec: TermSpec, documents: Documents, labels: Array | None, lexicon: Lexicon | None
) -> TagVocabulary:
    """Choose and weight the terms. Only χ² reads `labels`, int8 (n_documents, n_concepts).

    Terms rank by χ² if asked, then by their number of photos, then by their text.
    """
    tokenise = _tokeniser(spec)
    spellings = _spellings(spec, tokenise, documents, lexicon)
    words = list(spellings)
    has_term = _count(tokenise, documents, words).sign().astype(np.float64)
    n_photos = has_term.sum(axis=0)
    if len(words) > spec.size:
        by_labels = spec.select == "chi2" and labels is not None
        merit = chi2_max(has_term, np.asarray(labels)) if by_labels else n_photos
        kept = np.sort(np.lexsort((-n_photos, -merit))[: spec.size])
        words, n_photos = [words[column] for column in kept], n_photos[kept]
    idf = np.log((1 + len(documents)) / (1 + n_photos)) + 1
    weights = (idf if spec.weighting == "tfidf" else np.ones_like(idf)).astype(np.float32)
    if spec.wordnet != "kernel":
        return TagVocabulary(spec, words, weights)
    if not words:
        return TagVocabulary(spec, words, weights, np.ones((1, 1), np.float32))
    assert lexicon is not None
    return TagVocabulary(spec, words, weights, relatedness([spellings[word] for word in words], lexicon))


def chi2_max(has_term: sparse.csr_array, labels: Array) -> Array:
    """Find each term's largest χ² over the concepts. `has_term` is 0 or 1, float64 (n_documents, n_terms)."""
    best = np.zeros(has_term.shape[1])
    for column in labels.T:
        known, positive = column != UNKNOWN, column == POSITIVE
        m, m_positive = float(known.sum()), float(positive.sum())
        m_term, both = known @ has_term, positive @ has_term
        margins = m_term * (m - m_term) * m_positive * (m - m_positive)
        best = np.maximum(best, m * (m * both - m_term * m_positive) ** 2 / np.maximum(margins, 1))
    return best


#: From a tag to its terms, each with the text that it came from.
_Tokeniser: TypeAlias = Callable[[str], list[tuple[str, str]]]


def _tokeniser(spec: TermSpec) -> _Tokeniser:
    if spec.unit == "tags":
        return lambda tag: [(tag, tag)]
    import snowballstemmer

    stemmer = snowballstemmer.stemmer(spec.language)  # it holds state, so threads must not share one
    stop_words = STOP_WORDS if spec.language in ("english", "porter") else frozenset()

    @cache
    def tokenise(tag: str) -> list[tuple[str, str]]:
        return [(stemmer.stemWord(word) or word, word) for word in split_words(tag) if word not in stop_words]

    return tokenise


def _spellings(
    spec: TermSpec, tokenise: _Tokeniser, documents: Documents, lexicon: Lexicon | None
) -> dict[str, str]:
    """The candidates in order, each with its commonest spelling (that WordNet knows, if it is asked)."""
    n_photos = Counter(term for tags in documents for term in {t for tag in tags for t, _ in tokenise(tag)})
    n_uses = Counter(pair for tags in documents for tag in tags for pair in tokenise(tag))
    pairs = [pair for pair in n_uses if n_photos[pair[0]] >= spec.min_count]
    if spec.wordnet != "none":
        if lexicon is None:
            raise ValueError(f"wordnet={spec.wordnet!r} needs a lexicon")
        pairs = [(term, word) for term, word in pairs if word not in STOP_WORDS and lexicon.senses(word)]
    spellings: dict[str, str] = {}
    for term, word in sorted(pairs, key=lambda pair: (pair[0], -n_uses[pair], pair[1])):
        spellings.setdefault(term, word)
    return spellings


def _count(tokenise: _Tokeniser, documents: Documents, words: list[str]) -> sparse.csr_array:
    column = {word: index for index, word in enumerate(words)}
    listed = (
        [column[term] for tag in tags for term, _ in tokenise(tag) if term in column] for tags in documents
    )
    counts = incidence(listed, max(len(words), 1), np.float32)
    counts.sum_duplicates()
    return counts
