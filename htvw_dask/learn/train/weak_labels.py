"""Weak labels, from tags that name a concept or from guesses, and each head's regression on them."""

from collections.abc import Mapping, Sequence

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.gather import Gathered, compute_grams, gather
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.learn.train.sample import labels_of
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning import pseudo_labels
from htvw_dask.methods.learning.weak_labels import Hints, fit_hints
from htvw_dask.methods.text.names import named_in
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Views
from htvw_dask.sources.rows import fold
from htvw_dask.sources.table import has_text, tags_in

MAX_ROWS = 3000


def weak_labels(run: OpenedRun, training: Training) -> TrainingRows | None:
    """Choose tagged photos outside the test split: some that name each concept, and some others."""
    learner = run.settings.learner
    if not learner.hints or learner.kind != "svm" or len(training.items) > learner.max_rows:
        return None
    items = run.index.items
    usable = run.index.usable_items()
    if not (tagged := items.in_sampling_order(usable[has_text(items.tags)[usable]])).size:
        return None
    tagged = tagged[: max(items.is_settled[tagged].sum(), MAX_ROWS)]
    named = named_in(tags_in(items.tags.take(tagged)), [fold(name) for name in training.concepts])
    if not named.nnz:
        return None
    by_concept, most = named.tocsc(), max(MAX_ROWS // (2 * named.shape[1]), 1)
    is_other = np.ones(len(tagged), bool)
    for naming in np.split(by_concept.indices, by_concept.indptr[1:-1]):
        is_other[naming[:most]] = False
    chosen = np.argsort(is_other, kind="stable")[:MAX_ROWS]
    chosen = chosen[np.argsort(tagged[chosen])]
    labels = named[chosen].toarray().astype(np.int8)
    return TrainingRows.stored(run.cache, tagged[chosen], labels, np.zeros(len(chosen), int))


def rows_to_pseudo_label(run: OpenedRun, training: Training) -> TrainingRows | None:
    """Choose the examples and a sample of the unlabelled photos, if their classes are to be guessed."""
    if not (training.guesses and training.folds.any()) or len(training.items) > run.settings.learner.max_rows:
        return None
    labelled, firsts = np.unique(training.items, return_index=True)
    others = run.index.items.sample(
        training.others, pseudo_labels.room_for_others(len(labelled), run.settings.learner.max_rows)
    )
    items = np.union1d(labelled, others)
    folds = np.full(len(items), -1)
    folds[items.searchsorted(labelled)] = training.folds[firsts]
    return TrainingRows.stored(run.cache, items, labels_of(items, training.items, training.given), folds)


def _fit(url: str, weak: str, features: Mapping[str, tuple[Gathered, float]]) -> None:
    labels, folds = store.read(weak, ["labels", "folds"]).values()
    store.write(
        url,
        pseudo_labels.fit_pseudo_labels(labels, folds, features)
        if UNKNOWN in labels
        else fit_hints(labels, features),
    )


def read_hints(urls: tuple[str, str] | None, items: Array) -> Hints | None:
    """`urls` name a fitted regression and its rows, and `items` are those of the training rows."""
    if not urls:
        return None
    weak = store.read(urls[1], ["items"])["items"]
    return Hints(store.read(urls[0]), np.where(np.isin(items, weak), np.searchsorted(weak, items), -1))


def fit_regressions(
    cache: Cache, settings: Settings, weak: TrainingRows | None, heads: Sequence[Sequence[str]], inputs: Views
) -> list[tuple[str, str] | None]:
    """Return each head's URLs for `read_hints`. A feature that has read labels is unused."""
    if not weak:
        return [None] * len(heads)
    gathered = gather(cache, weak, {name: inputs[name][-1:] for name in heads[0] if name in inputs})
    compute_grams(cache, gathered)
    urls, calls = [], []
    for head in heads:
        given = {n: settings.features[n].weight * (len(set(inputs[n])) == 1) for n in head if n in gathered}
        fingerprints = {name: gathered[name][0].fingerprint for name in given}
        urls.append(
            cache.url("tuning", weak.fingerprint(), fingerprints, given) if any(given.values()) else ""
        )
        if urls[-1]:
            features = {name: (gathered[name][0], given[name] / sum(given.values())) for name in given}
            calls.append((urls[-1], weak.url, features))
    cache.ensure(_fit, calls)
    return [(url, weak.url) if url else None for url in urls]
