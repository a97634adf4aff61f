"""Laplacian eigenmaps of a kNN graph, and their extension to photos outside it.

An edge joins two photos if either lists the other (union) or both do (mutual); each photo keeps the edge
to its nearest, so no degree is zero. Its weight is 1, the inner product s, or the heat kernel
exp(−|x − y|² / t), where |x − y|² = 2 − 2s and t is the mean of that over the listed neighbours.

A new photo x is joined to the graph by the same rule, and then (Nyström)

    u(x) = μ⁻¹ Σ_j a_j u_j / √(d_x d_j)

where μ is the eigenvalue of D^-½ A D^-½. It depends on no other new photo.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.graph.cells import Cells
from htvw_dask.methods.graph.neighbours import TwoWaySearch, unpack

#: A vector whose eigenvalue is below this follows no structure of the graph, and cannot be extended.
MIN_EIGENVALUE = 1e-3
MIN_WEIGHT = 1e-3
MIN_LANDMARK_NEIGHBOURS = 10
EDGES_AT_ONCE = 800_000


@dataclass(frozen=True)
class EdgeRule:
    weights: Literal["binary", "inner-product", "heat"] = "binary"
    symmetry: Literal["union", "mutual"] = "union"

    def weigh(self, similarities: Array, width: float) -> Array:
        if self.weights == "binary":
            return np.ones_like(similarities)
        raw = similarities if self.weights == "inner-product" else np.exp((2 * similarities - 2) / width)
        return np.maximum(raw, MIN_WEIGHT)


def size_limit(n_photos: int) -> int:
    """Return the most neighbours, and the most dimensions, that a graph of this size can make use of."""
    return max(n_photos // 10, min(5, n_photos - 1), 1)


def _directed_edges(numbers: Array, weights: Array) -> sparse.csr_array:
    real = numbers >= 0
    starts = np.append(0, np.cumsum(real.sum(axis=1)))
    return sparse.csr_array((weights[real], numbers[real], starts), shape=(len(numbers), len(numbers)))


def adjacency(numbers: Array, similarities: Array, rule: EdgeRule) -> tuple[sparse.csr_array, float]:
    """Build the symmetric matrix of (n, k) neighbour lists, nearest first, and the heat kernel's width."""
    width = max(float(np.mean(2 - 2 * similarities[numbers >= 0], dtype=np.float64)), 1e-2)
    weights = rule.weigh(similarities, width)
    edges = _directed_edges(numbers, weights)
    if rule.symmetry == "mutual":
        edges = edges.minimum(edges.T).maximum(_directed_edges(numbers[:, :1], weights[:, :1]))
    return edges.maximum(edges.T).tocsr(), width


@dataclass(frozen=True)
class Eigenmap:
    rule: EdgeRule
    k: int
    width: float
    n_nodes: int  # in the whole graph; the arrays below may hold only its landmarks
    values: Array  # (n_dims,)
    vectors: Array  # (n, n_dims)
    degrees: Array  # (n,)
    reach: Array  # (n,) the similarity of each node's k-th neighbour

    def landmarks(self, kept: Array, n_dims: int) -> "Eigenmap":
        """Keep a random sample of the nodes, and the first dimensions."""
        vectors, values = self.vectors[kept, :n_dims], self.values[:n_dims]
        return replace(
            self, values=values, vectors=vectors, degrees=self.degrees[kept], reach=self.reach[kept]
        )

    def extend(self, queries: Array, points: Array | Cells) -> Array:
        """Compute coordinates for new (m, d) points, given the nodes' points or cells. Zeros get zeros."""
        n_points = len(self.degrees)
        k = min(max(round(self.k * n_points / self.n_nodes), MIN_LANDMARK_NEIGHBOURS), self.k, n_points)
        result = np.zeros((len(queries), len(self.values)), np.float32)
        present = np.flatnonzero(queries.any(axis=1))
        scaled = self.vectors / np.sqrt(self.degrees)[:, None]
        step = max(EDGES_AT_ONCE // max(k, 100), 1)
        for start in range(0, len(present), step):
            rows = present[start : start + step]
            edges = self._join(queries[rows], points, k) * (self.k / k)
            result[rows] = edges @ scaled / np.sqrt(edges.sum(axis=1))[:, None]
        return result / np.maximum(self.values, MIN_EIGENVALUE)

    def _join(self, queries: Array, points: Array | Cells, k: int) -> sparse.csr_array:
        union = self.rule.symmetry == "union"
        search = TwoWaySearch(queries, k, self.reach if union else np.full_like(self.reach, np.inf))
        if isinstance(points, Cells):
            points.offer(search)
        else:
            search.scan(points[: len(self.degrees)], np.arange(len(self.degrees)))
        numbers, similarities = unpack(search.keys())
        if union:
            joined = similarities <= self.reach[numbers]  # the others are in the search's listing already
        else:
            joined = (similarities >= self.reach[numbers]) | (np.arange(k) == 0)
        joined &= numbers >= 0
        pieces = [(np.nonzero(joined)[0], numbers[joined], similarities[joined]), *search.listing]
        rows, columns, values = (np.concatenate(column) for column in zip(*pieces, strict=True))
        shape = len(queries), len(self.degrees)
        return sparse.csr_array((self.rule.weigh(values, self.width), (rows, columns)), shape=shape)

    def arrays(self) -> dict[str, Array]:
        sizes = np.array([self.k, self.width, self.n_nodes])
        by_node = {"vectors": self.vectors, "degrees": self.degrees, "reach": self.reach}
        return {"sizes": sizes, "values": self.values, **by_node}

    @classmethod
    def from_arrays(cls, rule: EdgeRule, arrays: dict[str, Array]) -> "Eigenmap":
        k, width, n_nodes = arrays["sizes"]
        by_name = (arrays[name] for name in ("values", "vectors", "degrees", "reach"))
        return cls(rule, int(k), float(width), int(n_nodes), *by_name)


def fit_eigenmap(
    numbers: Array, similarities: Array, rule: EdgeRule, n_dims: int, seed: int
) -> tuple[Eigenmap, Array]:
    """Fit the eigenmap of (n, k) neighbour lists, with exactly `n_dims` columns, and size its components."""
    from htvw_dask.methods.graph.spectrum import spectrum

    edges, width = adjacency(numbers, similarities, rule)
    found_values, found_vectors, sizes = spectrum(edges, n_dims, seed)
    n_useful = int((found_values > MIN_EIGENVALUE).sum())
    values, vectors = np.zeros(n_dims, np.float32), np.zeros((len(numbers), n_dims), np.float32)
    values[:n_useful], vectors[:, :n_useful] = found_values[:n_useful], found_vectors[:, :n_useful]
    degrees, reach = edges.sum(axis=1).astype(np.float32), np.ascontiguousarray(similarities[:, -1])
    return Eigenmap(rule, numbers.shape[1], width, len(numbers), values, vectors, degrees, reach), sizes


def coordinates(vectors: Array, values: Array, scaling: Literal["unit", "raw"]) -> Array:
    """Scale eigenvectors for storage: `unit` scaling weighs each by its eigenvalue."""
    return vectors * values if scaling == "unit" else vectors


def leading(stored: Array, n_dims: int, scaling: Literal["unit", "raw"]) -> Array:
    """Keep the first dimensions for a learner, in rows of length 1 under `unit` scaling."""
    return unit_rows(stored[:, :n_dims]) if scaling == "unit" else stored[:, :n_dims]
