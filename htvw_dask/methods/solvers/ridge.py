"""Weighted least squares with closed-form held-out values, on a factorisation that many fits share.

    minimise |w|² + b² + Σ (t_i − w·x_i − b)² / λ_i

With K = X Xᵀ + 1 and G = (K + diag λ)⁻¹ the duals are a = G t, so that w = Xᵀa and b = Σa. The values of a
group F of rows, in a fit without that group, are t_F − G_FF⁻¹ a_F.

G is kept as a dense matrix for long vectors. For short ones it is diag(1/λ) − B Bᵀ, where B has a column for
each dimension, so time and memory are linear in the rows. Other ridges for a few rows R, λ_R + δ, are the
low-rank change G − G_R (diag(1/δ) + G_RR)⁻¹ G_Rᵀ (Woodbury). New rows are such a change too (Schur), so
nothing is factorised again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from htvw_dask.methods.arrays import Array


class LowRank(NamedTuple):
    """The symmetric matrix left rightᵀ."""

    left: Array  # (n, rank)
    right: Array

    def times(self, targets: Array) -> Array:
        used = np.flatnonzero(targets.reshape(len(targets), -1).any(axis=1))
        rows = used if 3 * len(used) < len(targets) else slice(None)
        return self.left @ (self.right[rows].T @ targets[rows])

    def blocks(self, members: Array) -> Array:
        return self.left[members] @ self.right[members].swapaxes(1, 2)


@dataclass(frozen=True)
class RidgeSystem:
    """The inverse G, as `base` less some low-rank changes."""

    ridges: Array  # (n,)
    base: Array  # (m, m), or (m,) for a diagonal. It is zero for the n − m rows that came later.
    changes: tuple[LowRank, ...]
    diagonal: Array  # (n,)
    #: Gives the centred kernel's columns for some rising row numbers.
    products: Callable[[Array], Array]

    @classmethod
    def from_kernel(cls, kernel: Array, ridges: Array) -> "RidgeSystem":
        """Invert a centred (n, n) kernel."""
        system = np.add(kernel, 1, dtype=np.float32)
        system[np.diag_indices(len(system))] += ridges
        inverse = linalg.inv(system.T, overwrite_a=True, check_finite=False, assume_a="pos")
        inverse = inverse.T if inverse.flags.f_contiguous else inverse
        return cls(ridges, inverse, (), inverse.diagonal(), lambda numbers: kernel[numbers].T)

    @classmethod
    def from_rows(cls, rows: Array, ridges: Array) -> "RidgeSystem":
        """Factorise centred (n, n_dims) rows, without their Gram matrix."""
        scaled = np.column_stack([rows, np.ones(len(rows))]) / np.sqrt(ridges)[:, None]
        factor = linalg.cholesky(scaled.T @ scaled + np.eye(scaled.shape[1]), lower=True)
        columns = linalg.solve_triangular(factor, scaled.T, lower=True).T / np.sqrt(ridges)[:, None]
        columns, base = np.ascontiguousarray(columns, np.float32), (1 / ridges).astype(np.float32)
        system = cls(ridges, base, (), base, lambda numbers: rows @ rows[numbers].T)
        return system._less(LowRank(columns, columns), ridges)

    def _less(self, change: LowRank, ridges: Array) -> "RidgeSystem":
        diagonal = self.diagonal - np.einsum("ij,ij->i", *change)
        return RidgeSystem(ridges, self.base, (*self.changes, change), diagonal, self.products)

    def duals(self, targets: Array) -> Array:
        """Multiply G by (n, n_fits) targets. Rows of zeros cost little."""
        targets = targets.astype(np.float32, copy=False)
        product, first = np.zeros_like(targets), targets[: len(self.base)]
        if self.base.ndim == 1:
            product[: len(first)] = self.base[:, None] * first
        elif len(used := np.flatnonzero(first.any(axis=1))) < len(first) // 3:
            product[: len(first)] = (first[used].T @ self.base[used]).T
        else:
            product[: len(first)] = (first.T @ self.base).T
        for change in self.changes:
            product -= change.times(targets)
        return product

    def columns(self, numbers: Array) -> Array:
        picks = np.zeros((len(self.ridges), len(numbers)), np.float32)
        picks[numbers, np.arange(len(numbers))] = 1
        return self.duals(picks)

    def with_ridges(self, ridges: Array) -> "RidgeSystem":
        """Change some rows' ridges. The cost grows with the number that change."""
        return self.with_each([ridges])[0]

    def with_each(self, choices: Sequence[Array]) -> list["RidgeSystem"]:
        """Do `with_ridges` for several choices, in one pass over G."""
        changed = [np.flatnonzero(ridges != self.ridges) for ridges in choices]
        parts = np.hsplit(self.columns(np.concatenate(changed)), np.cumsum(list(map(len, changed)))[:-1])
        return list(map(self._with, choices, changed, parts))

    def _with(self, ridges: Array, changed: Array, columns: Array) -> "RidgeSystem":
        if not changed.size:
            return self
        columns = np.ascontiguousarray(columns)
        core = np.diag(1 / (ridges - self.ridges)[changed]) + columns[changed]
        return self._less(LowRank(columns, columns @ np.linalg.inv(core).astype(np.float32)), ridges)

    def with_rows(self, cross: Array, own: Array, ridges: Array) -> "RidgeSystem":
        """Append m rows, given their centred kernel with the present rows, (n, m), and among themselves."""
        solved, padding = self.duals(cross + 1), (0, len(ridges))
        schur = own + 1 + np.diag(ridges) - (cross.astype(np.float64) + 1).T @ solved
        columns = np.vstack([solved, -np.eye(len(ridges), dtype=np.float32)])
        changes = tuple(LowRank(*(np.pad(side, (padding, (0, 0))) for side in c)) for c in self.changes)

        def products(numbers: Array) -> Array:
            old, new = numbers[numbers < len(cross)], numbers[numbers >= len(cross)] - len(cross)
            return np.block([[self.products(old), cross[:, new]], [cross[old].T, own[:, new]]])

        padded = RidgeSystem(self.ridges, self.base, changes, np.pad(self.diagonal, padding), products)
        change = LowRank(columns, -columns @ np.linalg.inv(schur).astype(np.float32))
        return padded._less(change, np.append(self.ridges, ridges))

    def _base_entries(self, rows: Array, columns: Array) -> Array:
        entries, inside = np.zeros(len(rows)), np.maximum(rows, columns) < len(self.base)
        i, j = rows[inside], columns[inside]
        entries[inside] = self.base[i, j] if self.base.ndim == 2 else self.base[i] * (i == j)
        return entries

    def residual_map(self, groups: Array) -> sparse.csr_array:
        """Make the matrix that turns duals into the errors of fits that each leave one group out."""
        sizes = np.bincount(groups)[groups]
        alone = np.flatnonzero(sizes == 1)
        parts = [(1 / self.diagonal[alone], alone, alone)]
        for size in np.unique(sizes[sizes > 1]):
            grouped = np.flatnonzero(sizes == size)
            members = grouped[np.argsort(groups[grouped], kind="stable")].reshape(-1, size)
            rows, columns = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
            blocks = self._base_entries(rows, columns).reshape(-1, size, size)
            blocks -= sum(change.blocks(members) for change in self.changes)
            parts.append((np.linalg.inv(blocks).ravel(), rows, columns))
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((values, (rows, columns)), shape=(len(groups),) * 2)
