"""The collections that archives are drawn from: a run whose photos are all labelled, or synthetic vectors.

Graphs are built on each archive alone. Tags are left out, since few archives have them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from htvw_dask.index.graph import project
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.prompts import read_prompts, store_prompts
from htvw_dask.methods.arrays import POSITIVE, Array, unit_rows
from htvw_dask.methods.graph.eigenmaps import EdgeRule, coordinates, fit_eigenmap, leading, size_limit
from htvw_dask.methods.graph.neighbours import nearest
from htvw_dask.methods.learning.basis import nystroem
from htvw_dask.methods.solvers.svm import centre
from htvw_dask.runtime.settings.schema import GraphSettings
from htvw_dask.sources.labels import concepts_of, label_matrix


class Feature(NamedTuple):
    weight: float
    gram: Array  # (n_photos, n_photos)
    points: Array  # (n_photos, n_dims): the projection that graphs are built on


@dataclass(frozen=True)
class Collection:
    features: list[Feature]
    truth: Array  # (n_photos, n_concepts), boolean
    graph: GraphSettings
    eigenmap_weight: float
    matches: Array | None = None  # (n_photos, n_concepts): with the names, if the run reads words

    def _eigenmaps(self, points: Array) -> Array:
        k, n_dims = (
            min(max(each), size_limit(len(points))) for each in (self.graph.neighbours, self.graph.dimensions)
        )
        eigenmap, _ = fit_eigenmap(*nearest(points, points, k, same=True), EdgeRule(), n_dims, seed=0)
        return leading(coordinates(eigenmap.vectors, eigenmap.values, "unit"), n_dims, "unit")

    def short_vectors(self, blend: sparse.csr_array) -> Array:
        """Give the learner's rows for some pictures, each of which is a weighted sum of photos."""
        kernel = np.zeros((blend.shape[0],) * 2, np.float32)
        for feature in self.features:
            grams = [(blend @ (blend @ feature.gram).T, feature.weight)]
            if self.eigenmap_weight:
                embedded = self._eigenmaps(unit_rows(blend @ feature.points))
                grams.append((embedded @ embedded.T, self.eigenmap_weight * feature.weight))
            for gram, weight in grams:
                centre(gram)
                kernel += gram * (weight / gram.diagonal().mean())
        kernel /= kernel.diagonal().mean()
        return nystroem(kernel.dot, len(kernel), len(kernel))[0]


def read_collection(folder: str) -> Collection:
    run = OpenedRun.from_store(folder)
    items, settings, features = run.index.usable_items(), run.settings, []
    rows = run.index.rows[run.index.items.rows()[items]]
    for name, recipe in settings.features.items():
        if recipe.weight and not settings.needs_tags(name):
            (graph,) = project(run.cache, settings, [matrix := run.index.matrices[name]])
            vectors, points = matrix.take(items), graph.points.take(items)
            features.append(Feature(recipe.weight, vectors @ vectors.T, points))
    words = read_prompts(store_prompts(run, concepts := concepts_of(rows)))
    return Collection(
        features,
        label_matrix(rows, concepts, "negative") == POSITIVE,
        settings.graph,
        settings.learner.eigenmap_weight * settings.uses_graph,
        run.index.matrices[words.feature].take(items) @ words.directions if words else None,
    )


def synthetic_collection(rng: np.random.Generator, n_photos: int = 2500) -> Collection:
    """Make Gaussian classes, which range from hopeless to far apart."""
    n_classes, n_dims = rng.choice([4, 8, 20]), rng.choice([8, 32, 128, 512])
    classes, distance = (
        rng.integers(n_classes, size=n_photos),
        np.exp(rng.uniform(-0.5, 2.2)) * (n_dims / 32) ** 0.25,
    )
    centres = distance * unit_rows(rng.normal(size=(n_classes, n_dims)))
    points = unit_rows(centres[classes] + rng.normal(size=(n_photos, n_dims))).astype(np.float32)
    feature = Feature(1, points @ points.T, points)
    return Collection(
        [feature], classes[:, None] == np.arange(n_classes), GraphSettings(), rng.choice([0, 0.2])
    )
