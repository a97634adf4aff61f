"""A mixture of Gaussians with diagonal covariances, fitted by EM in float32.

    log π_k N(x; μ_k, σ_k²) = x·(μ_k/σ_k²) - x²·(1/2σ_k²) + log π_k - Σ (μ_k²/σ_k² + log σ_k²)/2 + const

so one matrix product of [x, x²] gives every posterior. Those under 1/1000 of a point's largest
are dropped. No variance falls below 1/100 of the sample's in that dimension.
"""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.affine import Affine
from htvw_dask.methods.encoding.codebook import assign, cell_means
from htvw_dask.methods.encoding.pooling import Frame, Pool, Pyramid
from htvw_dask.methods.encoding.search import Codes, softmax
from htvw_dask.methods.simd.lanes import kernel

EM_STEPS = 12
NEGLIGIBLE = 1e-3
VARIANCE_FLOOR = 1e-2


@kernel
def _with_squares(points: Array) -> Array:
    both = np.empty((len(points), 2, points.shape[1]), np.float32)
    for row in range(len(points)):
        for i in range(points.shape[1]):
            both[row, 0, i], both[row, 1, i] = points[row, i], points[row, i] * points[row, i]
    return both.reshape(len(points), 2 * points.shape[1])


class Mixture:
    def __init__(self, priors: Array, means: Array, variances: Array) -> None:
        """Shapes (n_words,), (n_words, d), (n_words, d)."""
        self.priors, self.means, self.variances = (
            np.array(array, np.float32, order="C") for array in (priors, means, variances)
        )
        self.scales = 1 / np.sqrt(self.variances)
        precisions = 1 / self.variances.astype(np.float64)
        bias = np.log(self.priors) - 0.5 * (self.means**2 * precisions - np.log(precisions)).sum(axis=1)
        self._scorer = Affine(np.hstack([self.means * precisions, -0.5 * precisions]), bias)

    def posteriors(self, points: Array) -> Codes:
        return softmax(self._scorer(_with_squares(points)), 1.0, NEGLIGIBLE)

    def step(self, points: Array, floor: Array) -> "Mixture":
        """Take one step of EM. A Gaussian that explains less than one point keeps its place and shape."""
        pool = Pool(Pyramid(((1, 1),)), Frame(self.means, self.scales), n_cells=1, n_moments=2, use_max=False)
        tiles = np.zeros(len(points), np.int64)
        for block in self._scorer.blocks(len(points)):
            codes = self.posteriors(points[block])
            pool.add(tiles, codes, codes.weights[:, None], points[block])
        masses, moments = pool.masses()[0, :, 0], pool.moments()[0, :, 0]
        moments[masses < 1] = 0
        mass = np.maximum(masses, 1)
        shift, stretch = moments[:, 0] / mass[:, None], moments[:, 1] / mass[:, None]
        variances = np.maximum(self.variances * (1 + stretch - shift**2), floor)
        return Mixture(mass / mass.sum(), self.means + shift / self.scales, variances)


def fit_mixture(points: Array, centres: Array, n_steps: int = EM_STEPS) -> Mixture:
    """Fit a mixture by EM, starting from the cells of `centres` (n_words, d) among `points` (n, d)."""
    spread = points.var(axis=0)
    # The second and third terms hold where one dimension, or every one, is constant.
    floor = VARIANCE_FLOOR * (spread + 1e-2 * spread.mean() + 1e-6)
    words = assign(points, centres)[0][:, 0]
    variances, counts = cell_means(np.square(points - centres[words]), words, len(centres))
    variances[counts < 2] = spread
    counts = np.maximum(counts, 1)
    mixture = Mixture(counts / counts.sum(), centres, np.maximum(variances, floor))
    for _ in range(n_steps):
        mixture = mixture.step(points, floor)
    return mixture
