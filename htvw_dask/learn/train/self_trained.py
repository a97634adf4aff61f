"""Train on the run's sample: scatter the concepts over the workers, and join their fits into heads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from htvw_dask.learn.stored_heads import write_head
from htvw_dask.learn.train.heads import are_stored, concept_groups, held_out_url
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.prompts import read_prompts, store_prompts
from htvw_dask.learn.train.sample import HeadSample, SampleOfRun, hinted_items, read_basis, read_sample
from htvw_dask.learn.train.tune import Candidates
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.methods.learning.evidence import Evidence
from htvw_dask.methods.learning.joining import join_fits
from htvw_dask.methods.learning.learner import ConceptFit, Method, fit_concept
from htvw_dask.runtime.cache import block_url
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix, Views


def _prepare(url: str, known: str, words: str, head: HeadSample, matrices: Mapping[str, Matrix]) -> None:
    """Store the short vectors of the answered items beyond the sample, and all items' matches."""
    beyond, prompts, arrays = store.read(known, ["beyond"])["beyond"], read_prompts(words), {}
    others = {source: matrix.take(beyond) for source, matrix in matrices.items() if beyond.size}
    if others:
        arrays["beyond"] = read_basis(head.url).project(head.inputs, others)
    if prompts:
        of_beyond = [others[prompts.feature] @ prompts.directions] if others else []
        arrays |= {
            "matches": np.vstack([prompts.matches(head.inputs), *of_beyond]),
            "described": prompts.described,
        }
    store.write(url, arrays)


def _fit(url: str, known: str, prepared: str, sample_url: str, concepts: range) -> None:
    sample, said, extra = read_sample(sample_url), store.read(known), store.read(prepared)
    classes, n_rows, fits = store.read_meta(known)["classes"], len(sample.rows), []
    held_out = np.full((len(concepts), len(said["labels"])), np.nan, np.float32)
    for c, values in zip(concepts, held_out, strict=True):
        added = np.flatnonzero(said["labels"][n_rows:, c] != UNKNOWN)
        rows = np.append(np.arange(n_rows), n_rows + added)
        evidence = Evidence(*(said[name][rows, c] for name in ("labels", "origins", "hinted")))
        if "matches" in extra:
            evidence = evidence._replace(matches=extra["matches"][rows, c], described=extra["described"][c])
        fits.append(fit_concept(sample, evidence, extra["beyond"][added] if added.size else None, classes[c]))
        values[rows] = fits[-1].held_out
    coefficients, shares, _, methods = zip(*fits, strict=True)
    arrays = {"coefficients": np.array(coefficients), "shares": np.array(shares), "held_out": held_out}
    store.write(url, arrays, {"methods": methods})


def _finish(url: str, known: str, words: str, head: HeadSample, groups: Sequence[str]) -> None:
    said, fits = store.read(known, ["labels", "beyond", "known"]), list[ConceptFit]()
    for group in groups:
        arrays, methods = store.read(group), (Method(*each) for each in store.read_meta(group)["methods"])
        fits += map(ConceptFit, arrays["coefficients"], arrays["shares"], arrays["held_out"], methods)
    labels = said["labels"][: len(said["labels"]) - len(said["beyond"])]
    scorer = join_fits(head.inputs, read_basis(head.url), fits, labels, read_prompts(words))
    store.write(held_out_url(url), {"values": np.column_stack([fit.held_out[said["known"]] for fit in fits])})
    write_head(url, replace(scorer, chosen={**scorer.chosen, "feature_weights": head.feature_weights}))


def _store_known(sample: SampleOfRun, training: Training, matrices: Views) -> tuple[str, str]:
    """Store the evidence on the sample and the items `beyond` it. Also return its fingerprint."""
    run, beyond = sample.run, np.setdiff1d(training.known.items, sample.items)
    order = np.argsort(items := np.append(sample.items, beyond))
    arrays = dict(zip(("labels", "origins"), training.known.on(items), strict=True)) | {
        "hinted": hinted_items(run.settings, run.index, items, training.concepts),
        "known": order[np.searchsorted(items, training.known.items, sorter=order)],
    }
    meta = {"classes": sample.classes(training.concepts, run.answers.name_now)}
    vectors = {source: views[-1].fingerprint_of(items) for source, views in matrices.items()}
    url = run.cache.put(run.cache.url("training", arrays, beyond, meta), arrays | {"beyond": beyond}, meta)
    return url, store.fingerprint(arrays, meta, vectors)


def train(
    sample: SampleOfRun,
    training: Training,
    heads: Sequence[list[str]],
    matrices: Views,
    candidates: Candidates,
) -> list[str]:
    """Return the heads' URLs."""
    cache, words = sample.run.cache, store_prompts(sample.run, training.concepts)
    known, content = _store_known(sample, training, matrices)
    keys = [(cache.name(url), cache.name(words), content) for url in sample.urls(heads, matrices, candidates)]
    if are_stored(cache, urls := [cache.url("heads", key) for key in keys]):
        return urls
    preparing, fitting, finishing = [], [], []
    for url, key, head in zip(urls, keys, sample.heads(heads, matrices, candidates), strict=True):
        prepared = cache.url("fits", key, "prepared")
        groups = {
            block_url(cache.url("fits", key), group): group
            for group in concept_groups(len(training.concepts))
        }
        preparing.append(
            (prepared, known, words, head, {name: matrices[name][-1] for name in head.inputs.views})
        )
        fitting += [(fit, known, prepared, head.url, group) for fit, group in groups.items()]
        finishing.append((url, known, words, head, list(groups)))
        store.drop(url)
    cache.ensure(_prepare, preparing)
    cache.ensure(_fit, fitting)
    cache.ensure(_finish, finishing)
    return urls
