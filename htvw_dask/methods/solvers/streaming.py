"""The SVMs of svm.py, solved in the primal by passes over blocks of rows that are never in memory together.

    minimise f = ½ (|w|² + b²) + C Σ max(0, 1 − y_i (w·x_i + b))²

Many fits advance together, a column each, so that a pass is one matrix product a block. Each step of
Polak–Ribière conjugate gradients takes two passes: one for the gradients, and one for the change in the
decision values along the new directions. The line search then needs no rows.

The Hessian is I + 2C Σ x_i x_iᵀ over the m rows inside the margin. The preconditioner puts in its place
I + 2Cm (U Λ Uᵀ + λ (I − U Uᵀ)), where U and Λ are the rows' leading principal axes and their variances,
and λ is the least of those.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from htvw_dask.methods.arrays import Array, Rows
from htvw_dask.methods.simd.jit import njit

#: A fit ends when two steps in a row lower f by less than this share.
TOLERANCE = 1e-4
MAX_STEPS = 300
N_AXES, MAX_AXIS_VALUES = 192, 2**24
N_LINE_STEPS = 3

#: Gives, each time it is called, the same blocks of rows. A block has a dense or sparse array for each part.
Blocks = Callable[[], Iterable[Sequence[Rows]]]


def moments(blocks: Blocks) -> tuple[list[Array], list[float]]:
    """Compute each part's mean row, and the mean squared distance from it."""
    sums: list[Array] = []
    n_rows, squares = 0, np.zeros(1)
    for parts in blocks():
        block_sums = [part.sum(axis=0, dtype=np.float64) for part in parts]
        sums = [old + new for old, new in zip(sums, block_sums, strict=True)] if sums else block_sums
        squares = squares + np.array([(part * part).sum(dtype=np.float64) for part in parts])
        n_rows += parts[0].shape[0]
    means = [total / n_rows for total in sums]
    return means, [float(total / n_rows - mean @ mean) for total, mean in zip(squares, means, strict=True)]


class Stream:
    """The (n_rows, n_dims + 1) matrix X of the centred and scaled parts side by side, then a column of 1."""

    def __init__(self, blocks: Blocks, n_rows: int, means: Sequence[Array], scales: Sequence[float]) -> None:
        widths = [len(mean) for mean in means]
        self.n_rows, self.n_dims = n_rows, sum(widths)
        self._blocks, self._bounds = blocks, np.cumsum(widths)
        self._mean = np.concatenate(means).astype(np.float32)
        self._scales = np.repeat(np.sqrt(scales), widths).astype(np.float32)[:, None]

    def uncentred(self, weights: Array) -> tuple[Array, Array]:
        """Return the weights and intercepts that give X @ weights from the rows as they are."""
        scaled = weights[:-1] * self._scales
        return scaled, weights[-1] - self._mean @ scaled

    def times(self, weights: Array) -> Array:
        scaled, intercepts = self.uncentred(weights)
        by_part = np.split(np.ascontiguousarray(scaled), self._bounds[:-1])
        result, start = np.empty((self.n_rows, weights.shape[1]), np.float32), 0
        for parts in self._blocks():
            block_result = result[start : (start := start + parts[0].shape[0])]
            block_result[:] = intercepts
            for part, part_weights in zip(parts, by_part, strict=True):
                block_result += part @ part_weights
        return result

    def transposed_times(self, values: Array) -> Array:
        result, start = np.zeros((self.n_dims + 1, values.shape[1]), np.float32), 0
        for parts in self._blocks():
            block_values = values[start : (start := start + parts[0].shape[0])]
            result[-1] += block_values.sum(axis=0)
            for part, total in zip(parts, np.split(result, self._bounds), strict=False):
                total += part.T @ block_values
        result[:-1] -= self._mean[:, None] * result[-1]
        result[:-1] *= self._scales
        return result


@dataclass(frozen=True)
class _Preconditioner:
    axes: Array  # (n_dims, n_axes)
    variances: Array  # (n_axes, 1), rising

    @classmethod
    def fit(cls, stream: Stream) -> "_Preconditioner":
        """Find the principal axes by a round of subspace iteration, then Nyström's approximation."""
        n_dims = stream.n_dims
        n_axes = max(min(N_AXES, n_dims, MAX_AXIS_VALUES // n_dims, 2 * MAX_AXIS_VALUES // stream.n_rows), 1)

        def covariance_times(basis: Array) -> Array:
            values = stream.times(np.pad(basis, ((0, 1), (0, 0))))
            return stream.transposed_times(values)[:-1] / np.float32(stream.n_rows)

        basis = np.random.default_rng(0).standard_normal((n_dims, n_axes), dtype=np.float32)
        basis = np.linalg.qr(covariance_times(basis))[0]
        image = covariance_times(basis)
        core, rotation = np.linalg.eigh(basis.T @ image)
        root = image @ (rotation / np.sqrt(np.maximum(core, 1e-5 * core[-1] + 1e-20)))
        variances, rotation = np.linalg.eigh(root.T @ root)
        variances = np.maximum(variances, 1e-5 * variances[-1] + 1e-20)
        return cls(root @ (rotation / np.sqrt(variances)), variances[:, None])

    def apply(self, gradients: Array, curvatures: Array) -> Array:
        """Multiply the gradients by the approximate inverse Hessian. `curvatures` is each column's 2Cm."""
        curvatures = curvatures.astype(np.float32)
        rest = 1 / (1 + curvatures * self.variances[0])
        result = gradients * rest
        result[:-1] += self.axes @ (
            self.axes.T @ gradients[:-1] * (1 / (1 + curvatures * self.variances) - rest)
        )
        result[-1] = gradients[-1] / (1 + curvatures)
        return result


@njit(nogil=True, cache=True, fastmath=True)
def _line_derivatives(signs: Array, decisions: Array, changes: Array, lengths: Array) -> Array:
    """For each column, Σ (z − y) q and Σ q² over the rows inside the margin at z = decisions + length · q."""
    slopes, bends = np.zeros(len(lengths)), np.zeros(len(lengths))
    for i in range(len(signs)):
        for j in range(len(lengths)):
            sign = np.float32(signs[i, j])
            error = decisions[i, j] + lengths[j] * changes[i, j] - sign
            change = changes[i, j] if error * sign < 0 else np.float32(0)
            slopes[j] += error * change
            bends[j] += change * change
    return np.stack((slopes, bends))


@njit(nogil=True, cache=True, fastmath=True)
def _advance(signs: Array, decisions: Array, changes: Array, lengths: Array) -> Array:
    """Move the decisions, and overwrite `changes` with z − y inside the margin and 0 outside.

    Returns each column's sum of the squares of those, and its number of rows inside the margin.
    """
    losses, counts = np.zeros(len(lengths)), np.zeros(len(lengths))
    for i in range(len(signs)):
        for j in range(len(lengths)):
            sign = np.float32(signs[i, j])
            decision = decisions[i, j] + lengths[j] * changes[i, j]
            inside = np.float32((decision - sign) * sign < 0)
            error = (decision - sign) * inside
            decisions[i, j], changes[i, j] = decision, error
            losses[j] += error * error
            counts[j] += inside
    return np.stack((losses, counts))


def _dots(one: Array, other: Array) -> Array:
    return (one * other).sum(axis=0, dtype=np.float64)


def _line_search(
    signs: Array, costs: Array, weights: Array, decisions: Array, directions: Array, changes: Array
) -> Array:
    """Newton's steps on each column's piecewise quadratic, kept inside a bracket of its minimum."""
    overlap, size = _dots(weights, directions), _dots(directions, directions)
    lengths, low, high = np.zeros(len(costs)), np.zeros(len(costs)), np.full(len(costs), np.inf)
    for _ in range(N_LINE_STEPS):
        slopes, bends = 2 * costs * _line_derivatives(signs, decisions, changes, lengths.astype(np.float32))
        slopes += overlap + lengths * size
        low, high = np.where(slopes <= 0, lengths, low), np.where(slopes > 0, lengths, high)
        lengths = lengths - slopes / (bends + size + 1e-30)
        lengths = np.where((low <= lengths) & (lengths <= high), lengths, (low + high) / 2)
    return lengths.astype(np.float32)


def solve(stream: Stream, signs: Array, costs: Array, tolerance: float = TOLERANCE) -> tuple[Array, Array]:
    """Fit an SVM to each column of int8 (n_rows, n_fits) `signs`, which are 0 for a row that takes no part.

    Returns the (n_dims + 1, n_fits) weights on the stream's columns, and every row's decision values.
    """
    preconditioner = _Preconditioner.fit(stream)
    signs, unsettled = np.ascontiguousarray(signs), np.arange(len(costs))
    weights, directions, last_scaled, all_weights = np.zeros((4, stream.n_dims + 1, len(costs)), np.float32)
    decisions, changes = np.zeros(signs.shape, np.float32), np.zeros(signs.shape, np.float32)
    lengths = np.zeros(len(costs), np.float32)
    last_size, history = np.full(len(costs), np.inf), np.full((2, len(costs)), np.inf)
    for _ in range(MAX_STEPS):
        losses, n_inside = _advance(signs, decisions, changes, lengths)
        all_weights[:, unsettled] = weights
        objective = _dots(weights, weights) / 2 + costs * losses
        improving = history[0] - objective > 2 * tolerance * objective
        history = np.array([history[1], objective])
        if not improving.any():
            break
        if not improving.all():
            unsettled, costs, n_inside, last_size = (
                a[improving] for a in (unsettled, costs, n_inside, last_size)
            )
            signs, history, weights, directions, last_scaled = (
                a.compress(improving, axis=1) for a in (signs, history, weights, directions, last_scaled)
            )
            changes = changes.compress(improving, axis=1)
            decisions = decisions.compress(improving, axis=1)
        gradients = weights + (2 * costs).astype(np.float32) * stream.transposed_times(changes)
        scaled = preconditioner.apply(gradients, 2 * costs * n_inside)
        size = _dots(gradients, scaled)
        momentum = np.maximum(size - _dots(gradients, last_scaled), 0) / (last_size + 1e-30)
        momentum[momentum * _dots(gradients, directions) >= size] = 0  # the direction would lead uphill
        directions = momentum.astype(np.float32) * directions - scaled
        last_scaled, last_size = scaled, size
        del changes
        changes = stream.times(directions)
        lengths = _line_search(signs, costs, weights, decisions, directions, changes)
        weights += lengths * directions
    del changes, decisions
    return all_weights, stream.times(all_weights)
