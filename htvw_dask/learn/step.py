"""Learn: from the index and its rows' labels to classifiers."""

from dataclasses import dataclass

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.index.embed import Embedding
from htvw_dask.index.encode.derived import derive
from htvw_dask.index.features.base import DerivedFeature
from htvw_dask.index.graph import StoredGraph
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.step import graph_and_embed
from htvw_dask.learn.train import cross_validated, self_trained
from htvw_dask.learn.train.heads import head_features
from htvw_dask.learn.train.labels import Training, build_training
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.learn.train.sample import SampleOfRun
from htvw_dask.methods.arrays import Array, distinct
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage.matrix import Views


@dataclass
class Trained:
    training: Training
    views: Views  # of every feature
    vocabularies: dict[str, str]
    features: Views  # those that were learned from
    graphs: dict[str, StoredGraph]
    embedding: Embedding
    heads: list[str]
    held_out_items: Array  # those that the heads have held-out values for
    calibration_items: Array


def whole_views(run: OpenedRun) -> Views:
    return {name: [matrix] for name, matrix in run.index.matrices.items()}


def _views_by_fold(run: OpenedRun, training: TrainingRows) -> tuple[Views, dict[str, str]]:
    """Complete the index with the features that read labels, which each fold must fit for itself."""
    index, label_views = run.index, [(training.url, view) for view in range(training.n_views)]
    views = {name: [matrix] * training.n_views for name, matrix in index.matrices.items()}
    vocabularies = dict(index.vocabularies)
    for name in run.settings.features_of(DerivedFeature):
        if name not in views:
            with run.journal.stage("encode"):
                derived = derive(run.cache, run.settings, index, name, label_views)
            vocabularies[name], views[name] = derived[-1][0], [matrix for _, matrix in derived]
    return views, vocabularies


def _learnable(settings: Settings, views: Views, items: Array) -> Views:
    """Select the features that have a weight, and that at least two of the photos to learn from have."""
    features = {
        name: views[name]
        for name, recipe in settings.features.items()
        if recipe.weight and all(matrix.present[items].sum() > 1 for matrix in views[name])
    }
    if not features:
        names = ", ".join(settings.features)
        raise InputError(
            f"nothing can be trained: fewer than two labelled photos have any of the features {names}"
        )
    return features


def learner_inputs(
    run: OpenedRun, views: Views, items: Array
) -> tuple[Views, dict[str, StoredGraph], Embedding, Views]:
    """Give the features that some items have, their graphs and eigenmaps, and what the heads read."""
    features = _learnable(run.settings, views, distinct(items))
    graphs, embedding = graph_and_embed(
        run.cache, run.settings, features, shown=not features.keys() <= run.index.matrices.keys()
    )
    only_eigenmaps = run.settings.uses_graph and run.settings.learner.inputs == "eigenmaps"
    return features, graphs, embedding, embedding.views | ({} if only_eigenmaps else features)


def tagged_items(settings: Settings, index: Index, views: Views) -> Array:
    """Mark the items that the first head serves, since they have tags that a feature reads."""
    tagged = np.zeros(len(index.items), bool)
    for name, recipe in settings.features.items():
        if recipe.reads_tags and name in views:
            tagged |= views[name][-1].present
    return tagged


def learn(run: OpenedRun) -> Trained:
    training, sample = build_training(run), SampleOfRun(run)
    folded = cross_validated.folded_rows(run, training) if sample.is_cross_validated else None
    views, vocabularies = (
        _views_by_fold(run, folded) if folded else (whole_views(run), run.index.vocabularies)
    )
    features, graphs, embedding, matrices = learner_inputs(run, views, (folded or sample).items)
    names = head_features(run.settings, list(features))
    with run.journal.stage("train"):
        if folded:
            heads = cross_validated.train(run, folded, names, matrices, embedding.candidates)
        else:
            heads = self_trained.train(sample, training, names, matrices, embedding.candidates)
    items = (folded or training.known).items, sample.calibration_items
    return Trained(training, views, vocabularies, features, graphs, embedding, heads, *items)
