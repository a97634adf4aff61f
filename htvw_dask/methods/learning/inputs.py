"""What the learner reads: each term's training vectors, in memory or elsewhere, and its settings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import UNKNOWN, Array, Rows, dense
from htvw_dask.methods.graph.eigenmaps import leading
from htvw_dask.methods.simd.half import from_half
from htvw_dask.methods.solvers.same_class import SameClassSpec

Scaling = Literal["unit", "raw"]
#: What a method keeps of a group of concepts' fits. `held_out` is (n_costs, n_rows, n_concepts).
Fit = Mapping[str, Array]


@dataclass(frozen=True)
class LearnerSpec:
    #: Rising. The one with the best out-of-fold mAP is kept.
    costs: tuple[float, ...]
    method: Literal["gram", "streamed", "same-class"] = "gram"
    stacking: bool = False
    #: How much of the rows a method that reads them in blocks may keep.
    cache_bytes: int = 0
    #: For the same-class model, which sees at most `max_rows` in a fit.
    same_class: SameClassSpec = field(default_factory=SameClassSpec)
    max_rows: int = 10_000
    seed: int = 0


class Term(NamedTuple):
    """One input of a classifier: a feature itself, or the first dimensions of its eigenmaps for some k."""

    feature: str
    k: int = 0
    n_dims: int = 0

    @property
    def source(self) -> str:
        return f"{self.feature}@{self.k}" if self.k else self.feature

    def read(self, rows: Rows, scaling: Scaling) -> Rows:
        return leading(rows, self.n_dims, scaling) if self.k else rows


class Vectors(Hashable, Protocol):
    """A matrix with a row for each training photo, which need not fit in memory."""

    @property
    def n_blocks(self) -> int: ...

    @property
    def n_dims(self) -> int: ...

    def block(self, number: int) -> Rows:
        """Return some whole rows, which may be float16."""

    def slices(self) -> Iterator[Rows]:
        """Yield every row, for some columns at a time."""

    def gram(self) -> Array:
        """Return a new float32 array of the rows' inner products."""


def whole(vectors: Vectors) -> Rows:
    parts = list(vectors.slices())
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@dataclass(frozen=True, eq=False)
class InMemory:
    rows: Rows
    n_blocks = 1

    @property
    def n_dims(self) -> int:
        return int(self.rows.shape[1])

    def block(self, number: int) -> Rows:
        return self.rows

    def slices(self) -> Iterator[Rows]:
        yield self.rows

    def gram(self) -> Array:
        return dense(self.rows @ self.rows.T)


def count_views(folds: Array) -> int:
    """A view is what one fit may see: all but one fold, or in the last view, everything."""
    return int(folds.max(initial=-1)) + 2


def labels_in_view(labels: Array, folds: Array, view: int) -> Array:
    return np.where((folds == view)[:, None], UNKNOWN, labels).astype(np.int8)


@dataclass(frozen=True)
class Inputs:
    """What one head's classifiers read."""

    #: By Term.source, its vectors in each view. They differ only if a feature reads labels.
    views: Mapping[str, Sequence[Vectors]]
    #: Of every term that some concept may use. All concepts use the features themselves.
    weights: Mapping[Term, float]
    #: For each feature, its eigenmap terms, and which of them each view and concept uses.
    candidates: Mapping[str, list[Term]] = field(default_factory=dict)
    choices: Mapping[str, Array] = field(default_factory=dict)
    scaling: Scaling = "unit"

    @classmethod
    def of(cls, rows: Rows, folds: Array | None = None) -> Self:
        """Take one float32 matrix, dense or sparse."""
        n_views = 1 if folds is None else count_views(folds)
        return cls({"rows": [InMemory(rows)] * n_views}, {Term("rows"): 1.0})

    @property
    def features(self) -> tuple[Term, ...]:
        return tuple(term for term in self.weights if not term.k)

    def terms(self, view: int, concept: int) -> tuple[Term, ...]:
        chosen = (terms[self.choices[name][view, concept]] for name, terms in self.candidates.items())
        return (*self.features, *chosen)

    def alike(self, n_views: int, concepts: Iterable[int]) -> list[list[tuple[int, int]]]:
        """Group the pairs of a view and a concept that read the same vectors. Often that is all of them."""
        groups = defaultdict(list)
        for view in range(n_views):
            for concept in concepts:
                terms = self.terms(view, concept)
                groups[terms, *(self.views[term.source][view] for term in terms)].append((view, concept))
        return list(groups.values())

    def scale(self, term: Term, variance: float, total_weight: float) -> float:
        """Return what a term's kernel is multiplied by. Raw eigenmaps keep their size, as in the paper."""
        if term.k and self.scaling == "raw":
            return self.weights[term]
        return self.weights[term] / total_weight / variance if variance > 1e-6 else 0.0


class RowBlocks:
    """Goes through some terms' rows in one view, block by block, each time it is called."""

    def __init__(self, inputs: Inputs, terms: Sequence[Term], view: int, cache_bytes: int) -> None:
        self._sources = [(term, inputs.views[term.source][view]) for term in terms]
        self._scaling, self._room = inputs.scaling, cache_bytes
        self._kept: dict[int, list[Rows]] = {}

    def _read(self, number: int) -> list[Rows]:
        parts = [term.read(vectors.block(number), self._scaling) for term, vectors in self._sources]
        self._room -= sum(12 * part.nnz if sparse.issparse(part) else part.nbytes for part in parts)
        if self._room >= 0:
            self._kept[number] = parts
        return parts

    def __call__(self) -> Iterator[list[Rows]]:
        for number in range(self._sources[0][1].n_blocks):
            yield [from_half(part) for part in self._kept.get(number) or self._read(number)]
