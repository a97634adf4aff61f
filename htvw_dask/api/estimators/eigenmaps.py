"""The scikit-learn transformer from vectors to their coordinates on a kNN graph."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from htvw_dask.api.estimators.parameters import as_settings
from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array, Rows
from htvw_dask.methods.graph.eigenmaps import EdgeRule, coordinates, fit_eigenmap, leading, size_limit
from htvw_dask.methods.graph.neighbours import nearest
from htvw_dask.methods.graph.projection import Sketch, fit_projection
from htvw_dask.runtime.settings.schema import GraphSettings

SAMPLE_ROWS, BLOCK_ROWS = 3000, 1024
_DEFAULT = GraphSettings()


def _key(point: Array) -> bytes:
    return (point + 0).tobytes()  # adding turns -0.0 into 0.0


class GraphEigenmaps(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Laplacian eigenmaps of the rows' exact kNN graph, which extend to new rows by Nyström's method.

    Rows are compared by the cosine of their centred projections. A row of zeros stands for a photo
    without the feature: it joins no graph and gets zeros. The parameters are the settings under `graph`.

    Parameters
    ----------
    neighbours, dimensions : int, default=100
        How many neighbours each row lists, and how many coordinates it gets. Each is capped, with a
        warning, at a tenth of the rows (or at 5, in a small graph).
    weights : {"binary", "inner-product", "heat"}, default="binary"
        An edge's weight: 1, the rows' cosine, or the heat kernel of their distance.
    symmetry : {"union", "mutual"}, default="union"
        Whether an edge needs one row to list the other, or both to.
    scaling : {"unit", "raw"}, default="unit"
        "unit" weighs each eigenvector by its eigenvalue and scales rows to length 1. "raw" does neither.
    projection : int, default=256
        The most principal components in which neighbours are searched.
    random_state : int, RandomState or None, default=0
        Seeds the projection and the eigensolver.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_dims,)
        The eigenvalues of D^-½ A D^-½, falling, without the trivial one.
    component_sizes_ : ndarray of shape (n_components,)
        The number of rows in each connected component of the graph, falling.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from htvw_dask import GraphEigenmaps
    >>> rows = np.random.default_rng(0).normal(size=(110, 8))
    >>> eigenmaps = GraphEigenmaps(neighbours=10, dimensions=3).fit(rows[:100])
    >>> eigenmaps.transform(rows[100:]).shape
    (10, 3)
    """

    def __init__(
        self,
        neighbours: int = _DEFAULT.neighbours[0],
        dimensions: int = _DEFAULT.dimensions[0],
        *,
        weights: str = _DEFAULT.weights,
        symmetry: str = _DEFAULT.symmetry,
        scaling: str = _DEFAULT.scaling,
        projection: int = _DEFAULT.projection,
        random_state: Any = 0,
    ) -> None:
        self.neighbours = neighbours
        self.dimensions = dimensions
        self.weights = weights
        self.symmetry = symmetry
        self.scaling = scaling
        self.projection = projection
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _project(self, rows: Rows) -> Array:
        return np.vstack([self._projection.apply(rows[at]) for at in gen_batches(rows.shape[0], BLOCK_ROWS)])

    def fit(self, X: Rows, y: object = None) -> Self:
        settings = as_settings(self.get_params(), "graph")
        graph, seed = settings.graph, settings.seed
        asked = graph.neighbours + graph.dimensions
        if len(asked) > 2:
            got = f"{self.neighbours} and {self.dimensions}"
            raise InputError(f"neighbours, dimensions: must be one number each, got {got}")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32, ensure_min_samples=2)
        present = np.flatnonzero((X != 0).sum(axis=1).reshape(-1, 1))
        if len(present) < 2:
            raise InputError(f"X: a graph needs two rows that are not all zeros, got {len(present)}")
        k, n_dims = (min(value, size_limit(len(present))) for value in asked)
        if (k, n_dims) != asked:
            message = f"a graph of {len(present)} rows is capped at {k} neighbours and {n_dims} dimensions"
            warnings.warn(message, stacklevel=2)

        sketch = Sketch.draw(X.shape[1], seed)
        sample = X[np.random.default_rng(seed).permutation(present)[:SAMPLE_ROWS]]
        self._projection = fit_projection(sketch, sketch.apply(sample), graph.projection, seed)
        self._points = self._project(X)[present]
        self._eigenmap, self.component_sizes_ = fit_eigenmap(
            *nearest(self._points, self._points, k, same=True),
            EdgeRule(graph.weights, graph.symmetry),
            n_dims,
            seed,
        )
        self._nodes = {_key(point): node for node, point in enumerate(self._points)}
        self.eigenvalues_, self._scaling, self._n_features_out = self._eigenmap.values, graph.scaling, n_dims
        return self

    def transform(self, X: Rows) -> Array:
        """Return coordinates, float32 (n, n_dims). A row seen in `fit` always gets those of its node."""
        check_is_fitted(self)
        points = self._project(validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False))
        nodes = np.array([self._nodes.get(_key(point), -1) for point in points])
        vectors = self._eigenmap.vectors[nodes]
        vectors[nodes < 0] = self._eigenmap.extend(points[nodes < 0], self._points)
        scaled = coordinates(vectors, self.eigenvalues_, self._scaling)
        return leading(scaled, vectors.shape[1], self._scaling)
