"""Train on a sample of the archive: scatter the concepts over the workers, and join them into heads."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.stored_heads import write_head
from htvw_dask.learn.train.heads import Candidates, concept_groups, head_features, held_out_url, sample_inputs
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.prompts import read_prompts, store_prompts
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.learn.train.sample import hinted_items, labels_of
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.methods.learning import positive_unlabelled_fits
from htvw_dask.methods.learning.inputs import Inputs
from htvw_dask.methods.learning.positive_unlabelled_fits import Known
from htvw_dask.runtime.cache import block_url
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix, Views


def _fit(
    url: str, known: str, words: str, inputs: Inputs, matrices: Mapping[str, Matrix], concepts: range
) -> None:
    beyond, read = (stored := store.read(known))["beyond"], read_prompts(words)
    others = {source: matrix.take(beyond) for source, matrix in matrices.items()} if beyond.size else None
    labels, hinted = stored["labels"][:, concepts], stored["hinted"][:, concepts]
    part = Known(labels, stored["groups"], hinted, read.of(concepts) if read else None)
    store.write(url, positive_unlabelled_fits.fit(inputs, part, others))


def _finish(url: str, known: str, inputs: Inputs, fits: Sequence[str]) -> None:
    stored = store.read(known)
    whole = Known(stored["labels"], stored["groups"], stored["hinted"])
    head, held_out = positive_unlabelled_fits.assemble(inputs, whole, list(map(store.read, fits)))
    values = np.where(stored["labels"] == UNKNOWN, np.nan, held_out)[stored["trained"]]
    store.write(held_out_url(url), {"probabilities": expit(values)})
    write_head(url, head)


def _store_known(
    run: OpenedRun, training: Training, sample: TrainingRows, matrices: Views
) -> tuple[str, str]:
    """Return its URL, and a fingerprint that photos outside it do not change.

    `trained` has each training row's place among the sample's items and those `beyond` it.
    """
    beyond = np.setdiff1d(training.items, sample.items)
    order = np.argsort(items := np.append(sample.items, beyond))
    arrays = {
        "labels": labels_of(items, training.items, training.labels),
        "groups": sample.folds,
        "hinted": hinted_items(run.settings, run.index, sample.items, training.concepts),
        "beyond": beyond,
        "trained": order[np.searchsorted(items, training.items, sorter=order)],
    }
    vectors = {source: views[-1].fingerprint_of(items) for source, views in matrices.items()}
    return run.cache.put(run.cache.url("training", arrays), arrays), store.fingerprint(
        arrays | {"beyond": vectors}
    )


def train_positive_unlabelled(
    run: OpenedRun, training: Training, names: list[str], matrices: Views, candidates: Candidates
) -> list[str]:
    """Return the heads' URLs, as `train` does. A held-out probability is NaN where the label is unknown."""
    sample = training.sample
    assert sample
    (known, content), heads = (
        _store_known(run, training, sample, matrices),
        head_features(run.settings, names),
    )
    words = store_prompts(run, training.concepts)
    key = (
        run.cache.name(words),
        content,
        {name: (run.settings.features[name].weight, candidates.get(name)) for name in names},
        run.settings.learner.eigenmap_weight,
    )
    urls = [run.cache.url("heads", key, head) for head in heads]
    run.cache.used.update(run.cache.name(held_out_url(url)) for url in urls)
    if None not in store.find_all([*urls, *map(held_out_url, urls)]):
        return urls
    fit_calls, finish_calls = [], []
    for url, head in zip(urls, heads, strict=True):
        inputs, folder = (
            sample_inputs(run, sample, head, matrices, candidates),
            run.cache.url("fits", key, head),
        )
        whole = {source: matrices[source][-1] for source in inputs.views}
        fits = {block_url(folder, group): group for group in concept_groups(len(training.concepts))}
        fit_calls += [(fit, known, words, inputs, whole, group) for fit, group in fits.items()]
        finish_calls.append((url, known, inputs, list(fits)))
        store.drop(url)
    run.cache.ensure(_fit, fit_calls)
    run.cache.ensure(_finish, finish_calls)
    return urls
