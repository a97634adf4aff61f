"""The largest eigenpairs of a sparse symmetric matrix, by block Lanczos with thick restarts, in float32.

The basis V grows by sixteen vectors at a time: A Q, made orthogonal to all of V, is Q' R. The coefficients
fill H = Vᵀ A V. An eigenpair (θ, s) of H gives the pair (θ, V s), whose residual is |R s_last|. A full basis
shrinks to its best vectors and grows again. In blocks, every step is a matrix product, and an eigenvalue that
repeats up to sixteen times is found as often.
"""

import numpy as np
from scipy import linalg, sparse

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.lanes import LANES, kernel, load, spread, store

TOLERANCE = 1e-5
MAX_RESTARTS = 200


def _whole_blocks(n_vectors: int) -> int:
    return -(-n_vectors // LANES) * LANES


def basis_size(n_vectors: int) -> int:
    return _whole_blocks(2 * n_vectors + 14 * LANES)


@kernel
def _multiply(starts: Array, columns: Array, entries: Array, block: Array) -> Array:
    """Multiply a CSR matrix by an (n, 16) block. Two sums keep two multiplications under way."""
    product = np.empty_like(block)
    for row in range(len(block)):
        even = odd = spread(0)
        at, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        while at + np.uint64(1) < end:
            following = at + np.uint64(1)
            even = even + spread(entries[at]) * load(block, LANES * columns[at])
            odd = odd + spread(entries[following]) * load(block, LANES * columns[following])
            at += np.uint64(2)
        if at < end:
            even = even + spread(entries[at]) * load(block, LANES * columns[at])
        store(product, LANES * row, even + odd)
    return product


def _orthonormal(rows: Array) -> tuple[Array, Array]:
    """Orthonormal rows Qᵀ and R, with rowsᵀ = Q R."""
    q, r = linalg.qr(rows.T, mode="economic", overwrite_a=True, check_finite=False)
    return q.T, r


def _orthogonalise(block: Array, basis: Array, rng: np.random.Generator) -> Array:
    """Make the rows orthonormal, and orthogonal to the basis. What lay inside it gives way to random rows."""
    while True:
        block, lengths = _orthonormal(block - block @ basis.T @ basis)
        shortest = np.linalg.svd(lengths, compute_uv=False)[-1]
        if shortest > 0.7:
            return block
        lost = np.abs(lengths.diagonal()) < 1e-3
        block[lost] = rng.standard_normal((lost.sum(), block.shape[1]), np.float32)
        block, _ = _orthonormal(block)


def lanczos(matrix: sparse.csr_array, n_vectors: int, seed: int) -> tuple[Array, Array]:
    """Find the largest eigenvalues, rising, and their vectors as columns. Needs more rows than the basis."""
    n, size, entries = matrix.shape[0], basis_size(n_vectors), matrix.data.astype(np.float32, copy=False)
    n_kept = _whole_blocks((2 * n_vectors + size) // 3)
    basis, projected = np.empty((size, n), np.float32), np.zeros((size, size))
    rng = np.random.default_rng(seed)
    block, _ = _orthonormal(rng.standard_normal((LANES, n), np.float32))
    first = 0
    for _ in range(MAX_RESTARTS):
        for start in range(first, size, LANES):
            stop = start + LANES
            basis[start:stop] = block
            block = _multiply(matrix.indptr, matrix.indices, entries, np.ascontiguousarray(block.T)).T
            # Only recent vectors have a large share. Taking it out first leaves one exact pass over all.
            near = basis[0 if start == first else start - LANES : stop]
            shares = block @ near.T
            projected[start:stop, stop - len(near) : stop] = shares
            block, coupling = _orthonormal(block - shares @ near)
            block = _orthogonalise(block, basis[:stop], rng)
        values, rotation = np.linalg.eigh(projected)
        values, rotation = values[-n_kept:], rotation[:, -n_kept:].astype(np.float32)
        if np.linalg.norm(coupling @ rotation[-LANES:, -n_vectors:], axis=0).max() < TOLERANCE:
            break
        basis[:n_kept] = rotation.T @ basis
        projected[:] = 0
        projected[range(n_kept), range(n_kept)], first = values, n_kept
    else:
        return values[-n_vectors:], basis[n_kept - n_vectors : n_kept].T
    return values[-n_vectors:], basis.T @ rotation[:, -n_vectors:]
