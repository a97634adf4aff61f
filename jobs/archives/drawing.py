"""Draw archives from a run whose photos are all labelled, with the vectors that its store holds.

An archive has 1 to 6 concepts with 3 to 30 examples each. A concept is absent from the unlabelled photos, or
0.5% to 50% of them show it. In a third of the archives the examples are more typical than the other photos.
A quarter of the archives have one concept in 25% to 50% of their photos, and are as small as that needs.
Graphs are built on each archive alone. Tags are left out, since few archives have them.
"""

from dataclasses import dataclass

import numpy as np

from htvw_dask.index.graph import project
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.prompts import read_prompts, store_prompts
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.graph.eigenmaps import EdgeRule, coordinates, fit_eigenmap, leading, size_limit
from htvw_dask.methods.graph.neighbours import nearest
from htvw_dask.methods.solvers.svm import centre
from htvw_dask.runtime.settings.schema import GraphSettings, Settings
from htvw_dask.sources.labels import concepts_of, label_matrix

N_EXAMPLES = (3, 5, 8, 15, 30)
SHARES = (0.005, 0.5)
N_UNLABELLED = (600, 1200)
ABSENT, TYPICAL, COMMON = 0.12, 1 / 3, 0.25


@dataclass(frozen=True)
class Feature:
    weight: float
    gram: Array  # (n_photos, n_photos)
    points: Array  # (n_photos, n_dims): the projection that graphs are built on


@dataclass(frozen=True)
class Collection:
    features: list[Feature]
    settings: Settings
    truth: Array  # (n_photos, n_concepts), boolean
    matches: Array | None  # (n_photos, n_concepts): with the names, if the run reads words


@dataclass(frozen=True)
class Archive:
    photos: Array  # (n,) rows of the collection
    labels: Array  # (n, n_concepts), three-valued
    truth: Array  # (n, n_concepts)
    typical: bool
    concepts: Array  # columns of the collection


def read_collection(folder: str) -> Collection:
    run = OpenedRun.from_store(folder)
    rows, features = [run.index.rows[row] for row in run.index.items.rows()], []
    for name, recipe in run.settings.features.items():
        if recipe.weight and not run.settings.needs_tags(name):
            (graph,) = project(run.cache, run.settings, [matrix := run.index.matrices[name]])
            vectors, points = (each.take(np.arange(len(rows))) for each in (matrix, graph.points))
            features.append(Feature(recipe.weight, vectors @ vectors.T, points))
    words, matches = read_prompts(store_prompts(run, concepts := concepts_of(rows))), None
    if words:
        matches = run.index.matrices[words.feature].take(np.arange(len(rows))) @ words.directions
    return Collection(features, run.settings, label_matrix(rows, concepts, "negative") == POSITIVE, matches)


def _draw_examples(
    collection: Collection, candidates: Array, n_examples: int, typical: bool, rng: np.random.Generator
) -> Array:
    if typical:
        likeness = sum(f.points[candidates] @ f.points[candidates].mean(axis=0) for f in collection.features)
        candidates = candidates[np.argsort(-likeness)[: max(len(candidates) // 2, n_examples)]]
    return rng.permutation(candidates)[:n_examples]


def draw_archive(collection: Collection, rng: np.random.Generator) -> Archive:
    """Draw some concepts' examples, and unlabelled photos of which most show none of the concepts."""
    truth = collection.truth
    is_common = rng.random() < COMMON
    n_concepts = 1 if is_common else int(rng.integers(1, min(6, truth.shape[1] // 2) + 1))
    truth = truth[:, concepts := rng.choice(truth.shape[1], n_concepts, replace=False)]
    n_examples, typical = int(rng.choice(N_EXAMPLES)), bool(rng.random() < TYPICAL)
    shares = np.exp(rng.uniform(np.log(SHARES[0]), np.log(SHARES[1]), size=n_concepts)) * (
        rng.random(n_concepts) > ABSENT
    )
    shares = rng.uniform(SHARES[1] / 2, SHARES[1], 1) if is_common else shares
    shares *= 0.8 / max(shares.sum(), 0.8)

    free = np.ones(len(truth), bool)
    examples = []
    for shows in truth.T:
        alone = shows & (truth.sum(axis=1) == 1)
        candidates = np.flatnonzero(free & (alone if alone.sum() >= 2 * n_examples else shows))
        examples.append(_draw_examples(collection, candidates, n_examples, typical, rng))
        free[examples[-1]] = False

    free &= ~truth[:, shares == 0].any(axis=1)
    pools = [np.flatnonzero(free & shows) for shows in (*truth.T, ~truth.any(axis=1))]
    shares = np.append(shares, 1 - shares.sum())
    fitting = min(len(pool) / share for pool, share in zip(pools, shares, strict=True) if share)
    size = np.clip(fitting, 0 if is_common else N_UNLABELLED[0], rng.integers(*N_UNLABELLED))
    drawn = [rng.permutation(pool)[: round(share * size)] for pool, share in zip(pools, shares, strict=True)]

    photos = np.concatenate([*examples, np.unique(np.concatenate(drawn))])
    labels = np.full((len(photos), n_concepts), UNKNOWN, np.int8)
    concept = np.repeat(np.arange(n_concepts), [len(rows) for rows in examples])
    labels[: len(concept)] = np.where(concept[:, None] == np.arange(n_concepts), POSITIVE, NEGATIVE)
    return Archive(photos, labels, truth[photos], typical, concepts)


def _eigenmaps(points: Array, settings: GraphSettings) -> Array:
    k, n_dims = (
        min(max(each), size_limit(len(points))) for each in (settings.neighbours, settings.dimensions)
    )
    eigenmap, _ = fit_eigenmap(*nearest(points, points, k, same=True), EdgeRule(), n_dims, seed=0)
    return leading(coordinates(eigenmap.vectors, eigenmap.values, "unit"), n_dims, "unit")


def archive_kernel(collection: Collection, photos: Array) -> Array:
    """Sum the features' and their eigenmaps' centred Gram matrices, to a kernel of unit mean variance."""
    kernel = np.zeros((len(photos),) * 2, np.float32)
    for feature in collection.features:
        embedded = _eigenmaps(feature.points[photos], collection.settings.graph)
        share = collection.settings.learner.eigenmap_weight
        for gram, weight in (feature.gram[np.ix_(photos, photos)], 1), (embedded @ embedded.T, share):
            centre(gram)
            kernel += gram * (weight * feature.weight / gram.diagonal().mean())
    return kernel / kernel.diagonal().mean()
