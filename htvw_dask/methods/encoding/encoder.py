"""One vector for a photo's descriptors: reduce, code on words, share among edges, pool, normalise.

What a cell of a region holds, from the mass m and the moments v₁, v₂ of pooling.py:

    scalar encoders   m                        with `top`: m · idf, all but the largest set to 0
    vlad              v₁                       z = x - c
    super-vector      [s m, v₁] / √m₀          m₀ is the word's own mass; s = SUPER_MASS · q (coders.py)
    fisher            [v₁ / √π, v₂ / √(2π)]    z = (x - μ) / σ

The vector is laid out by region, then word, then the word's cells.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.affine import Scores
from htvw_dask.methods.encoding.codebook import assign, refine
from htvw_dask.methods.encoding.coders import CODERS, Codebook
from htvw_dask.methods.encoding.mixture import Mixture, fit_mixture
from htvw_dask.methods.encoding.pooling import Frame, Pool, Pyramid, normalise
from htvw_dask.methods.encoding.reduction import Reduction
from htvw_dask.methods.encoding.related import related_words
from htvw_dask.methods.encoding.search import Codes, euclidean
from htvw_dask.methods.encoding.spec import EncoderSpec, TopologySpec
from htvw_dask.methods.encoding.topology import Topology, fit_axes

SUPER_MASS = 0.1
_N_MOMENTS = {"vlad": 1, "super-vector": 1, "fisher": 2}


class Encoder:
    def __init__(self, spec: EncoderSpec, arrays: Mapping[str, Array]) -> None:
        self.spec = spec
        self._arrays = arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
        self.reduction = Reduction.from_arrays(arrays)
        self.centres: Array = arrays["centres"]  # float32 (n_words, d')
        self.related: Array = arrays["related"]  # int32 (n_words, cap), padded with -1
        self._scorer = euclidean(self.centres)
        self._pyramid = Pyramid(spec.pyramid)
        order, weight = spec.topology.order, spec.topology.weight
        self._topology = Topology(self.related, weight * arrays["axes"], order) if order > 1 else None
        self._n_cells = self._topology.n_cells if self._topology else 1
        self._n_moments = _N_MOMENTS.get(spec.method, 0)
        if spec.method == "fisher":
            self._mixture = Mixture(arrays["priors"], self.centres, arrays["variances"])
            self._frame = Frame(self.centres, self._mixture.scales)
        else:
            self._book = Codebook(self.centres, float(arrays["radius"][0]), spec.neighbours)
            self._frame = Frame(self.centres, np.ones_like(self.centres))
        per_cell = self._n_moments * self.centres.shape[1] + (spec.method not in ("vlad", "fisher"))
        self.n_dims: int = self._pyramid.n_regions * len(self.centres) * self._n_cells * per_cell

    def arrays(self) -> dict[str, Array]:
        return dict(self._arrays)

    @classmethod
    def from_arrays(cls, spec: EncoderSpec, arrays: Mapping[str, Array]) -> "Encoder":
        """Restore an encoder. Arrays of an order above 1 serve every order, pooling, pyramid and power."""
        return cls(spec, arrays)

    def encode(self, values: Array, frames: Array) -> Array:
        """Encode a photo's descriptors as float32 (n_dims,): of length 1, or zeros if no code is made."""
        return encode_together([self], values, frames)[0]

    def refitted(self, spec: EncoderSpec, points: Array, seed: int) -> "Encoder":
        """Keep the words and fit the topology of `spec`. Its method may differ, if neither is Fisher."""
        arrays = {name: array for name, array in self._arrays.items() if name != "axes"}
        arrays["related"] = related_words(self.centres, spec.topology, seed)
        if spec.topology.order > 1:
            base = Encoder(replace(spec, topology=TopologySpec(order=1)), arrays)
            arrays["axes"] = fit_axes(self.centres, arrays["related"], base._coded_blocks(points))
        return Encoder(spec, arrays)

    def _coded_blocks(self, points: Array) -> Iterator[tuple[Codes, Array]]:
        for block in self._scorer.blocks(len(points)):
            scores = self._scorer(points[block])
            yield self._code(points[block], scores), scores.values

    def _code(self, points: Array, scores: Scores | None) -> Codes:
        if scores is None or self.spec.method == "fisher":
            return self._mixture.posteriors(points)
        return CODERS[self.spec.method](self._book, points, scores)

    def _pool(self) -> Pool:
        return Pool(self._pyramid, self._frame, self._n_cells, self._n_moments, self.spec.pooling == "max")

    def _vector(self, pool: Pool) -> Array:
        spec = self.spec
        if spec.method == "fisher":
            cells = pool.moments()
            cells /= np.sqrt(np.outer(self._mixture.priors, np.arange(1, 3, dtype="f4")))[:, None, :, None]
        elif spec.method == "vlad":
            cells = pool.moments()
        elif spec.method == "super-vector":
            masses = pool.masses()[..., None]
            cells = np.concatenate([SUPER_MASS * self._book.radius * masses, pool.moments()[..., 0, :]], -1)
            cells /= np.sqrt(np.maximum(masses[:, :, :1], 1))
        elif spec.top is None:
            cells = pool.masses()
        else:
            cells = (pool.masses() * self._arrays["idf"][:, None]).reshape(self._pyramid.n_regions, -1)
            np.put_along_axis(cells, np.argsort(-abs(cells), axis=1, kind="stable")[:, spec.top :], 0, axis=1)
        return normalise(cells.reshape(self._pyramid.n_regions, -1), spec.power)


def encode_together(encoders: Sequence[Encoder], values: Array, frames: Array) -> list[Array]:
    """Encode a photo under several encoders, from one search. They must share their words."""
    first = encoders[0]
    needs_scores = any(encoder._topology or encoder.spec.method != "fisher" for encoder in encoders)
    states = [(encoder, encoder._pool(), encoder._pyramid.tiles(frames)) for encoder in encoders]
    for block in first._scorer.blocks(len(values)):
        points = first.reduction.apply(values[block], frames[block])
        scores = first._scorer(points) if needs_scores else None
        codes_by_method: dict[tuple[str, int], Codes] = {}
        for encoder, pool, tiles in states:
            key = encoder.spec.method, encoder.spec.neighbours
            codes = codes_by_method[key] = codes_by_method.get(key) or encoder._code(points, scores)
            topology = encoder._topology
            shares = topology.shares(codes, scores.values) if topology and scores else codes.weights[:, None]
            pool.add(tiles[block], codes, shares, points)
    return [encoder._vector(pool) for encoder, pool, _ in states]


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
            photos = np.zeros(len(points)) if photos is None else photos
            arrays["idf"] = _idf(words[:, 0], photos, len(centres))
    arrays |= {"centres": centres, "related": np.empty((len(centres), 0), np.int32)}
    return Encoder(replace(spec, topology=TopologySpec(order=1)), arrays).refitted(spec, points, seed)


def _idf(words: Array, photos: Array, n_words: int) -> Array:
    """log((1 + photos) / photos that have the word), the divisor being at least 1."""
    names, photos = np.unique(photos, return_inverse=True)
    n_photos_with_word = np.bincount(np.unique(photos * n_words + words) % n_words, minlength=n_words)
    return np.log((1 + len(names)) / np.maximum(n_photos_with_word, 1)).astype(np.float32)
