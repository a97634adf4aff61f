"""One vector for a photo's descriptors: reduce, code on words, spread over edges, pool, normalise.

What a cell of a region holds, from the pooled statistics of pooling.py:

    scalar encoders   m = w                      with `top`: m · idf, all but the largest set to 0
    vlad              u = w (x - c)
    super-vector      [s m, u] / √m              s = SUPER_MASS · q, with q as in coders.py
    fisher            [w z / √π, w (z² - 1) / √(2π)],  z = (x - μ) / σ

The vector is laid out by region, then word, then the word's cells.
"""

from collections.abc import Mapping

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.encoding.codebook import assign, refine
from htvw_dask.encoding.coders import CODERS, Codebook
from htvw_dask.encoding.mixture import Mixture, fit_mixture
from htvw_dask.encoding.pooling import Pyramid, normalise, pool_moments, pool_weights
from htvw_dask.encoding.reduction import Reduction
from htvw_dask.encoding.related import related_words
from htvw_dask.encoding.search import Codes, Scorer
from htvw_dask.encoding.spec import EncoderSpec
from htvw_dask.encoding.topology import Topology

SUPER_MASS = 0.1
_N_MOMENTS = {"vlad": 1, "super-vector": 1, "fisher": 2}


class Encoder:
    def __init__(self, spec: EncoderSpec, arrays: Mapping[str, Array]) -> None:
        self.spec = spec
        self._arrays = own = {name: np.array(array, order="C") for name, array in arrays.items()}
        self.reduction = Reduction.from_arrays(own)
        self.centres: Array = own["centres"]  # float32 (n_words, d')
        self.related: Array = own["related"]  # int32 (n_words, cap), padded with -1
        self._scorer = Scorer.euclidean(self.centres)
        self._topology = Topology(self.centres, self.related, spec.topology.order)
        self._pyramid = Pyramid(spec.pyramid)
        self._n_moments = _N_MOMENTS.get(spec.method, 0)
        n_slots = self._topology.n_slots
        self._n_cells = len(self.centres) * n_slots
        if spec.method == "fisher":
            self._mixture = Mixture(own["priors"], self.centres, own["variances"])
        else:
            self._book = Codebook(self.centres, float(own["radius"][0]), spec.neighbours)
        if self._n_moments:
            scales = self._mixture.scales if spec.method == "fisher" else np.ones_like(self.centres)
            self._anchors, self._scales = self.centres.repeat(n_slots, axis=0), scales.repeat(n_slots, axis=0)
        per_cell = self._n_moments * self.centres.shape[1] + (spec.method not in ("vlad", "fisher"))
        self.n_dims: int = self._pyramid.n_regions * self._n_cells * per_cell

    def arrays(self) -> dict[str, Array]:
        return dict(self._arrays)

    @classmethod
    def from_arrays(cls, spec: EncoderSpec, arrays: Mapping[str, Array]) -> "Encoder":
        return cls(spec, arrays)

    def encode(self, values: Array, frames: Array) -> Array:
        """uint8 (n, d) and float32 (n, 3) to float32 (n_dims,): of length 1, or zeros if no code is made."""
        use_max, n_tiles = self.spec.pooling == "max", self._pyramid.n_tiles
        masses = np.zeros((n_tiles, self._n_cells), np.float32)
        moments = np.zeros((n_tiles, self._n_cells, self._n_moments, self.centres.shape[1]), np.float32)
        tiles = self._pyramid.tiles(frames)
        for block in self._scorer.blocks(len(values)):
            points = self.reduction.apply(values[block], frames[block])
            codes = self._code(points)
            pool_weights(masses, tiles[block], *codes, use_max)
            if self._n_moments:
                pool_moments(moments, tiles[block], *codes, use_max, points, self._anchors, self._scales)
        return normalise(self._regions(masses, moments).reshape(self._pyramid.n_regions, -1), self.spec.power)

    def _code(self, points: Array) -> Codes:
        if self.spec.method == "fisher":
            codes = self._mixture.posteriors(points)
            if self._topology.order == 1:
                return codes
            scores = self._scorer(points)
        else:
            scores = self._scorer(points)
            codes = CODERS[self.spec.method](self._book, points, scores)
        return codes if self._topology.order == 1 else self._topology.spread(codes, scores.values)

    def _regions(self, masses: Array, moments: Array) -> Array:
        spec, n_slots, use_max = self.spec, self._topology.n_slots, self.spec.pooling == "max"
        if self._n_moments:
            moments = self._pyramid.merge(moments, use_max)
        if spec.method == "vlad":
            return moments
        if spec.method == "fisher":
            moments /= np.sqrt(np.outer(self._mixture.priors.repeat(n_slots), np.arange(1, 3, dtype="f4")))[
                ..., None
            ]
            return moments
        masses = self._pyramid.merge(masses, use_max)
        if spec.method == "super-vector":
            masses = masses[..., None]
            cells = np.concatenate([SUPER_MASS * self._book.radius * masses, moments[:, :, 0]], axis=2)
            return cells / np.sqrt(np.where(masses > 0, masses, 1))
        if spec.top is not None:
            masses *= self._arrays["idf"].repeat(n_slots)
            np.put_along_axis(masses, np.argsort(-masses, axis=1, kind="stable")[:, spec.top :], 0, axis=1)
        return masses


def fit_encoder(
    spec: EncoderSpec,
    reduction: Reduction,
    points: Array,
    centres: Array,
    seed: int,
    photos: Array | None = None,
) -> Encoder:
    """Fit on the reduced sample `points` (n, d'), from rough `centres` (n_words, d').

    `photos` (n,) names each point's photo, for the idf of `top`. Without it all words weigh the same.
    """
    points, centres = np.require(points, np.float32, ["C", "W"]), np.array(centres, np.float32, order="C")
    arrays = reduction.arrays()
    if spec.method == "fisher":
        mixture = fit_mixture(points, refine(points, centres, 2))
        centres = mixture.means
        arrays |= {"priors": mixture.priors, "variances": mixture.variances}
    else:
        centres = refine(points, centres)
        words, distances = assign(points, centres)
        # The floor holds where every point has a word to itself.
        radius = np.sqrt(max(distances.mean(), 1e-2 * np.square(centres).sum(axis=1).mean(), 1e-6))
        arrays["radius"] = np.array([radius], np.float32)
        if spec.top is not None:
            arrays["idf"] = _idf(
                words[:, 0], np.zeros(len(points)) if photos is None else photos, len(centres)
            )
    return Encoder(
        spec, arrays | {"centres": centres, "related": related_words(centres, spec.topology, seed)}
    )


def _idf(words: Array, photos: Array, n_words: int) -> Array:
    """log((1 + photos) / photos that have the word), the divisor being at least 1."""
    names, photos = np.unique(photos, return_inverse=True)
    having = np.bincount(np.unique(photos * n_words + words) % n_words, minlength=n_words)
    return np.log((1 + len(names)) / np.maximum(having, 1)).astype(np.float32)
