"""The leading eigenvectors of D^-½ A D^-½, which are those of the Laplacian's smallest eigenvalues.

Lanczos can miss repeated eigenvalues, and every connected component repeats the eigenvalue 1. So each
component is solved alone, and the vectors that name the components are written down directly, less the
global one, D^½·1, which says nothing.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from htvw_dask.errors import HtvwError
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.graph.lanczos import basis_size, lanczos

MAX_RESIDUAL = 1e-3


def _leading(matrix: sparse.csr_array, n_vectors: int, seed: int) -> tuple[Array, Array]:
    """The largest eigenpairs of one component, in falling order."""
    n = matrix.shape[0]
    if n <= basis_size(n_vectors) + 64:
        # LAPACK's drivers for a subset can fail on many equal eigenvalues, as near-identical photos give.
        values, vectors = (each[..., -n_vectors:] for each in linalg.eigh(matrix.toarray(), driver="evd"))
    else:
        values, vectors = lanczos(matrix, n_vectors, seed)
    residual = np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max()
    if not residual < MAX_RESIDUAL:
        raise HtvwError(
            f"the eigenvectors of a graph of {n} photos did not converge (residual {residual:.1e})"
        )
    return values[::-1], vectors[:, ::-1]


def _component_vectors(degrees: Array, components: Array, n_vectors: int) -> Array:
    """Orthonormal vectors of eigenvalue 1 that are orthogonal to D^½·1; the largest components come first."""
    volumes = np.bincount(components, degrees)
    named = np.argsort(-volumes, kind="stable")[: min(n_vectors, len(volumes) - 1)]
    basis = np.column_stack([np.ones(len(degrees)), components[:, None] == named]) * np.sqrt(degrees)[:, None]
    return np.linalg.qr(basis)[0][:, 1:]


def spectrum(adjacency: sparse.csr_array, n_vectors: int, seed: int) -> tuple[Array, Array, Array]:
    """Find at most `n_vectors` eigenvalues, falling; their vectors as columns; and the components' sizes."""
    degrees = adjacency.sum(axis=1, dtype=np.float64)
    scale = sparse.diags_array((degrees**-0.5).astype(np.float32))
    normalised = (scale @ adjacency @ scale).tocsr()
    _, components = connected_components(adjacency, directed=False)
    sizes = np.bincount(components)
    indicators = _component_vectors(degrees, components, n_vectors)
    n_wanted = n_vectors - indicators.shape[1]

    found: list[tuple[float, Array, Array]] = []
    for members in np.split(np.argsort(components, kind="stable"), np.cumsum(sizes)[:-1]) if n_wanted else []:
        part = normalised if len(sizes) == 1 else normalised[members][:, members]
        values, vectors = _leading(part, min(n_wanted + 1, len(members)), seed)
        found += [(value, members, vector) for value, vector in zip(values[1:], vectors.T[1:], strict=True)]
    found = sorted(found, key=lambda pair: -pair[0])[:n_wanted]

    vectors = np.zeros((len(degrees), indicators.shape[1] + len(found)), np.float32)
    vectors[:, : indicators.shape[1]] = indicators
    for column, (_, members, vector) in enumerate(found, indicators.shape[1]):
        vectors[members, column] = vector
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
    values = np.array([1.0] * indicators.shape[1] + [pair[0] for pair in found], np.float32)
    return values, vectors, np.sort(sizes)[::-1]
