"""Short vectors for a sample of the photos, whose inner products are nearly those of all its weighted inputs.

With the centred kernel K = X Xᵀ and a sketch S, Nyström's factor is Z = K A, where A = S (Sᵀ K S)^-½. S is
K times a random matrix, so Z keeps the leading principal components. It is exact while K's rank is at most
MAX_DIMS. Any other photo x has z = x Xᵀ A, and coefficients β on Z are the weights Xᵀ A β on the inputs.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from htvw_dask.methods.arrays import Array, Rows, dense, ranges_of
from htvw_dask.methods.learning.gram_fits import Kernels
from htvw_dask.methods.learning.inputs import Inputs, Term, whole
from htvw_dask.methods.learning.scorer import N_PROBES

MAX_DIMS = 1024
#: A direction with a smaller sum of squares than this takes no part in any fit.
MIN_EIGENVALUE = 1e-2
ROWS_AT_ONCE = 1024
#: A Gram matrix of more rows would take over half a gigabyte.
MAX_GRAM_ROWS = 12_000


def _slices(inputs: Inputs, term: Term) -> Iterable[Rows]:
    vectors = inputs.views[term.source][-1]
    return [term.read(whole(vectors), inputs.scaling)] if term.k else vectors.slices()


def _n_dims(inputs: Inputs) -> int:
    return sum(term.n_dims or inputs.views[term.source][-1].n_dims for term in inputs.terms(-1, 0))


def prefers_primal(inputs: Inputs, n_rows: int) -> bool:
    """Tell whether the rows themselves are cheaper to multiply by than their Gram matrix."""
    return n_rows >= min(2 * _n_dims(inputs), MAX_GRAM_ROWS + 1)


def _variance(rows: Rows) -> float:
    if sparse.issparse(rows):
        return float(rows.power(2).sum() / rows.shape[0] - np.square(rows.mean(axis=0)).sum())
    return float(rows.var(axis=0).sum())


def _kernel(inputs: Inputs, n_rows: int) -> tuple[Callable[[Array], Array], Array, Array]:
    """Return the product with K, each row's product with the mean, and the terms' scales in K."""
    terms = inputs.terms(-1, 0)
    if not prefers_primal(inputs, n_rows):
        kernel, means, scales = Kernels(inputs).build(terms, -1)
        variance = max(float(kernel.diagonal().mean()), 1e-6)
        return lambda columns: kernel @ columns / variance, means / variance, np.array(scales) / variance
    variances = [sum(map(_variance, _slices(inputs, term))) for term in terms]
    total = sum(inputs.weights[term] for term in terms)
    scales = [inputs.scale(*pair, total) for pair in zip(terms, variances, strict=True)]
    normalised = np.array(scales) / (np.dot(scales, variances) or 1)

    def times(columns: Array, *, centred: bool = True) -> Array:
        columns, products = columns - columns.mean(axis=0) * centred, np.zeros_like(columns)
        for term, scale in zip(terms, normalised.tolist(), strict=True):
            for rows in _slices(inputs, term):
                rows = rows if sparse.issparse(rows) or not centred else rows - rows.mean(axis=0)
                products += scale * (rows @ (rows.T @ columns))
        return np.asarray(products - products.mean(axis=0))

    return times, times(np.full((n_rows, 1), 1 / n_rows, np.float32), centred=False)[:, 0], normalised


def nystroem(times_kernel: Callable[[Array], Array], n_rows: int, rank: int) -> tuple[Array, Array]:
    """Return Z and A, for a centred kernel of at most this `rank`."""
    if n_rows <= min(rank, MAX_DIMS):
        sketch = np.eye(n_rows, dtype=np.float32)
    else:
        noise = np.random.default_rng(0).standard_normal((n_rows, min(rank, MAX_DIMS)), np.float32)
        sketch = linalg.qr(times_kernel(noise), mode="economic", check_finite=False)[0]
    sketch -= sketch.mean(axis=0)
    values, vectors = linalg.eigh(sketch.T @ (products := times_kernel(sketch)), driver="evd")
    whitening = (vectors / np.sqrt(np.maximum(values, MIN_EIGENVALUE)))[:, values > MIN_EIGENVALUE]
    return products @ whitening, sketch @ whitening


class Basis(NamedTuple):
    """The way between a sample's inputs and its short vectors."""

    duals: Array  # A
    centre: Array  # what x Xᵀ A gives for the sample's mean
    scales: Array  # of each term's kernel

    @classmethod
    def fit(cls, inputs: Inputs, n_rows: int) -> tuple["Basis", Array]:
        """Also return the sample's short vectors."""
        times_kernel, means, scales = _kernel(inputs, n_rows)
        rows, duals = nystroem(times_kernel, n_rows, _n_dims(inputs))
        return cls(duals, (means - means.mean()) @ duals, scales), rows

    def _scaled_slices(self, inputs: Inputs) -> Iterable[tuple[Term, int, Rows, float]]:
        for term, scale in zip(inputs.terms(-1, 0), self.scales.tolist(), strict=True):
            start = 0
            for columns in _slices(inputs, term):
                yield term, start, columns, scale
                start += columns.shape[1]

    def project(self, inputs: Inputs, others: Mapping[str, Rows]) -> Array:
        """Give the short vectors of other photos, whose inputs are by source."""
        n_others = next(iter(others.values())).shape[0]
        result = np.tile(-self.centre.astype(np.float32), (n_others, 1))
        for term, start, columns, scale in self._scaled_slices(inputs):
            rows = term.read(others[term.source], inputs.scaling)[:, start : start + columns.shape[1]]
            for at in ranges_of(n_others, ROWS_AT_ONCE):
                products = dense(rows[at.start : at.stop] @ columns.T)
                result[at.start : at.stop] += (
                    scale * (products - products.mean(axis=1, keepdims=True)) @ self.duals
                )
        return result

    def weights(self, inputs: Inputs, coefficients: Array) -> tuple[Array, Array]:
        """Turn (n_dims + 1, n_fits) coefficients into weights on the inputs side by side, and intercepts."""
        duals = self.duals @ coefficients[:-1].astype(np.float32)
        duals -= duals.mean(axis=0)
        weights = [scale * (columns.T @ duals) for _, _, columns, scale in self._scaled_slices(inputs)]
        return np.vstack(weights), coefficients[-1].astype(np.float64) - self.centre @ coefficients[:-1]

    def sketch(self, inputs: Inputs) -> tuple[Array, Array]:
        """Return a random projection, and the sample's rows under it, by which a Scorer knows them again."""
        rng, probes, sketches = np.random.default_rng(0), [], np.float32(0)
        for term, _, columns, scale in self._scaled_slices(inputs):
            size = 0 if term.k and inputs.features else scale**0.5
            probes.append(rng.choice(np.array([-size, size], np.float32), (columns.shape[1], N_PROBES)))
            sketches = sketches + columns @ probes[-1]
        return np.vstack(probes), np.asarray(sketches)
