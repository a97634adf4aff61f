"""Weighted ridge regression, which is a least-squares SVM, with held-out values in closed form.

    minimise |β|² + Σ w_i (t_i − β·z_i)²,    where each z_i ends in a 1 for the intercept

With L Lᵀ = I + Zᵀ W Z and F = Z L⁻ᵀ, the fitted values are H t, where H = F Fᵀ W. The values of a group G of
rows, in a fit without that group, are t_G − (I − H_GG)⁻¹ (t − H t)_G. Nothing here depends on the targets, so
any number of fits share it.
"""

import numpy as np
from scipy import linalg, sparse

from htvw_dask.methods.arrays import Array


class Ridge:
    def __init__(self, rows: Array, weights: Array, groups: Array) -> None:
        """Factorise (n, n_dims) rows. Those with the same group number are held out together."""
        self._roots = np.sqrt(weights, dtype=np.float32)[:, None]
        scaled = np.hstack([rows * self._roots, self._roots], dtype=np.float32)
        hessian = (scaled.T @ scaled).astype(np.float64) + np.eye(scaled.shape[1])
        inverse = linalg.lapack.dtrtri(linalg.cholesky(hessian, lower=True), lower=True)[0]
        self._whitening = inverse.T.astype(np.float32)
        self._factors = scaled @ self._whitening  # √W F
        self._inflation = self._invert_blocks(groups)

    def _invert_blocks(self, groups: Array) -> sparse.csr_array:
        """Make the block-diagonal matrix that turns weighted residuals into held-out ones."""
        sizes, parts = np.bincount(groups)[groups], []
        for size in np.unique(sizes):
            grouped = np.flatnonzero(sizes == size)
            members = grouped[np.argsort(groups[grouped], kind="stable")].reshape(-1, size)
            factors = self._factors[members]
            blocks = np.linalg.inv(np.eye(size) - factors @ factors.swapaxes(1, 2))
            parts.append(
                (blocks.ravel(), np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel())
            )
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((values.astype(np.float32), (rows, columns)), shape=(len(groups),) * 2)

    def coefficients(self, targets: Array) -> Array:
        """Fit (n, n_fits) targets. The last row of the result holds the intercepts."""
        return np.asarray(self._whitening @ (self._factors.T @ (self._roots * targets)))

    def held_out(self, targets: Array) -> Array:
        """Give each row its values in fits without its group."""
        scaled = self._roots * targets.astype(np.float32, copy=False)
        residuals = scaled - self._factors @ (scaled.T @ self._factors).T
        return np.asarray((scaled - self._inflation @ residuals) / self._roots)
