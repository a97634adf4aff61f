"""What cross-validation chooses before the SVMs are fitted: feature weights, and each concept's graph."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from htvw_dask.learn.train.gather import Gathered
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.choice import choose, fully_labelled_rows, held_out_precisions
from htvw_dask.methods.learning.inputs import Scaling, Term, count_views, whole
from htvw_dask.methods.solvers.svm import centre
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store

#: The first training rows, which are a random sample, are enough for these choices.
WEIGHT_ROWS, CHOICE_ROWS = 2000, 8000
#: For each feature, the eigenmap terms that a concept may choose among.
Candidates = dict[str, list[Term]]


def _learn_weights(url: str, training: str, grams: Sequence[str], given: Sequence[float]) -> None:
    from htvw_dask.methods.solvers.kernel_weights import learn_weights

    known, kernels = store.read(training), []
    labelled = np.flatnonzero(known["folds"] >= 0)[:WEIGHT_ROWS]
    rows = labelled[fully_labelled_rows(known["labels"][labelled])]
    for gram in grams:
        kernel = store.read(gram)["gram"][np.ix_(rows, rows)]
        centre(kernel)
        variance = kernel.diagonal().mean()
        kernels.append(kernel / variance if variance > 1e-6 else np.zeros_like(kernel))
    weights = learn_weights(kernels, np.array(given), known["labels"][rows], known["folds"][rows])
    store.write(url, {}, {"weights": weights.tolist()})


def feature_weights(
    cache: Cache,
    settings: Settings,
    training: TrainingRows,
    heads: Sequence[Sequence[str]],
    grams: Mapping[str, str],
) -> list[dict[str, float]]:
    """For each head, its features' weights. `grams` is by feature, and empty if the given weights stand."""
    weights = [[settings.features[name].weight for name in names] for names in heads]
    if grams:
        calls = []
        for names, given in zip(heads, weights, strict=True):
            urls = [grams[name] for name in names]
            url = cache.url("tuning", training.fingerprint(), [cache.name(gram) for gram in urls], given)
            calls.append((url, training.url, urls, given))
        weights = [meta["weights"] for meta in cache.ensure(_learn_weights, calls)]
    return [dict(zip(*pair, strict=True)) for pair in zip(heads, weights, strict=True)]


def _choose(
    url: str,
    training: str,
    candidates: Sequence[Term],
    views: Mapping[str, Sequence[Gathered]],
    scaling: Scaling,
) -> None:
    """Each view chooses from its own labels, so a fold's scores come from a choice that did not see them."""
    known = store.read(training)
    labels, folds = known["labels"][:CHOICE_ROWS], known["folds"][:CHOICE_ROWS]
    load = cache(lambda gathered: whole(gathered)[:CHOICE_ROWS])
    chosen = []
    for view in range(count_views(known["folds"])):
        seen = folds != view
        if not seen.any():
            chosen.append(np.zeros(labels.shape[1], int))
            continue
        inputs = (term.read(load(views[term.source][view])[seen], scaling) for term in candidates)
        chosen.append(
            choose([held_out_precisions(x, labels[seen], folds[seen]) for x in inputs], labels[seen])
        )
    store.write(url, {"chosen": np.array(chosen)})


def graph_choices(
    cache: Cache,
    settings: Settings,
    training: TrainingRows,
    candidates: Mapping[str, list[Term]],
    views: Mapping[str, list[Gathered]],
) -> dict[str, Array]:
    """For each feature, the number of each view's and concept's candidate: (n_views, n_concepts)."""
    calls, scaling = {}, settings.graph.scaling
    for name, terms in candidates.items():
        if len(terms) > 1:
            rivals = {term.source: views[term.source] for term in terms}
            inputs = [[rows.fingerprint for rows in each] for each in rivals.values()]
            url = cache.url("tuning", training.fingerprint(), inputs, [term[1:] for term in terms])
            calls[name] = url, training.url, terms, rivals, scaling
    cache.ensure(_choose, calls.values())
    only = np.zeros((training.n_views, training.labels.shape[1]), int)
    return {name: store.read(calls[name][0])["chosen"] if name in calls else only for name in candidates}
