"""Train: scatter the concepts over the workers, then calibrate each head on its out-of-fold scores."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.heads import Term
from htvw_dask.io import files, store
from htvw_dask.learning.calibration import choose_threshold, fit_sigmoids, sigmoid
from htvw_dask.learning.metrics import mean_average_precision
from htvw_dask.learning.same_class import SameClassSpec
from htvw_dask.learning.stacking import stack_concepts
from htvw_dask.settings.schema import Learner
from htvw_dask.stages import fit_same_class, fit_svm
from htvw_dask.stages.derive import Views
from htvw_dask.stages.gather import Gathered, gather, grams
from htvw_dask.stages.job import Job
from htvw_dask.stages.labels import Training
from htvw_dask.stages.tune import feature_weights, graph_choices

CONCEPTS_A_TASK = 12

Assemble = Callable[[Any, Sequence[str], int], tuple[dict[str, Array], store.Meta]]


def held_out_url(head: str) -> str:
    """The out-of-fold probabilities lie apart from the head, since they grow with the training set."""
    return head + "-held-out"


def _finish(
    url: str, design: Any, fits: Sequence[str], assemble: Assemble, learner: Learner, meta: store.Meta
) -> None:
    known = store.read(design.training)
    labels, folds = known["labels"], known["folds"]
    by_cost = np.concatenate([store.read(fit, ["held_out"])["held_out"] for fit in fits], axis=2)
    cost = int(np.round([mean_average_precision(values, labels) for values in by_cost], 4).argmax())
    mixing, values = np.eye(labels.shape[1]), by_cost[cost]
    if learner.stacking:
        mixing, values = stack_concepts(values, labels, folds)
    sigmoids = fit_sigmoids(values, labels)
    probabilities = sigmoid(values * sigmoids[0] + sigmoids[1])
    columns = zip(probabilities.T, labels.T, strict=True)
    thresholds = np.array([choose_threshold(scores, truth, learner.precision) for scores, truth in columns])
    arrays, own = assemble(design, fits, cost)
    chosen = {"c": design.costs[cost], "stacked": bool(np.count_nonzero(mixing) > len(mixing))}
    store.write(held_out_url(url), {"probabilities": probabilities})
    store.write(
        url, arrays | {"mixing": mixing, "sigmoids": sigmoids, "thresholds": thresholds}, own | meta | chosen
    )


def _svm_designs(
    job: Job,
    training: Training,
    heads: Sequence[Sequence[str]],
    views: dict[str, list[Gathered]],
    candidates: dict[str, list[Term]],
) -> list[tuple[Any, store.Meta]]:
    learner = job.settings.learner
    names = [] if learner.inputs == "eigenmaps" else heads[0]
    gram_urls = grams(job, [rows for name in names for rows in views[name]])
    # The weights serve every fold, so a feature that reads labels is judged in the first fold's view.
    learned = {n: gram_urls[views[n][0].fingerprint] for n in names if learner.feature_weights == "learned"}
    choices = graph_choices(job, training, candidates, views)
    designs = []
    for weights in feature_weights(job, training, heads, learned):
        own = {name: terms for name, terms in candidates.items() if name in weights}
        fixed = tuple(Term(name) for name in names if name in weights)
        share = learner.eigenmap_weight if fixed else 1
        by_term = {term: weights[term.feature] for term in fixed}
        by_term |= {term: share * weights[name] for name, terms in own.items() for term in terms}
        costs, scaling = tuple(sorted(learner.c)), job.settings.graph.scaling
        design = fit_svm.Design(training.url, by_term, fixed, own, choices, views, gram_urls, scaling, costs)
        chosen = {
            name: [terms[number][1:] for number in choices[name][-1]]
            for name, terms in own.items()
            if len(terms) > 1
        }
        designs.append((design, {"feature_weights": weights, "graph_choices": chosen}))
    return designs


def _same_class_designs(
    job: Job, training: Training, heads: Sequence[Sequence[str]], views: dict[str, list[Gathered]]
) -> list[tuple[Any, store.Meta]]:
    learner, seed = job.settings.learner, job.settings.seed
    spec, costs = SameClassSpec(**learner.same_class.model_dump()), tuple(sorted(learner.c))
    return [
        (fit_same_class.SameClassDesign(training.url, {n: views[n] for n in names}, spec, costs, seed), {})
        for names in heads
    ]


def train(
    job: Job, training: Training, names: list[str], inputs: Views, candidates: dict[str, list[Term]]
) -> list[str]:
    """The URLs of the heads: one on all the features in `names`, then one without tags if that differs."""
    settings, learner = job.settings, job.settings.learner
    visual = [name for name in names if not settings.needs_tags(name)]
    heads = [names, visual] if 0 < len(visual) < len(names) else [names]
    key = (
        job.name(training.url),
        {source: [matrix.fingerprint for matrix in matrices] for source, matrices in inputs.items()},
        {name: (settings.features[name].weight, candidates.get(name)) for name in names},
        learner.model_dump(exclude={"precision", "stacking"}),
        settings.seed,
    )
    urls = [job.url("heads", key, head, learner) for head in heads]
    job.used.update(job.name(held_out_url(url)) for url in urls)
    if None not in store.find_all([*urls, *map(held_out_url, urls)]):
        return urls

    gathered = gather(job, training, [matrix for matrices in inputs.values() for matrix in matrices])
    views = {source: [gathered[m.fingerprint] for m in matrices] for source, matrices in inputs.items()}
    fit: Callable[..., None]
    assemble: Assemble
    if learner.kind == "svm":
        designs = _svm_designs(job, training, heads, views, candidates)
        fit, assemble = fit_svm.fit_concepts, fit_svm.primal
    else:
        designs = _same_class_designs(job, training, heads, views)
        fit, assemble = fit_same_class.fit_concepts, fit_same_class.joined

    n_concepts = len(training.concepts)
    size = max(min(CONCEPTS_A_TASK, -(-n_concepts // 2)), -(-n_concepts // 16))
    groups = [range(start, min(start + size, n_concepts)) for start in range(0, n_concepts, size)]
    fit_calls, finish_calls = [], []
    for url, head, (design, meta) in zip(urls, heads, designs, strict=True):
        fits = [files.join(job.url("fits", key, head), f"{group.start}-{group.stop}") for group in groups]
        fit_calls += [(own, design, group) for own, group in zip(fits, groups, strict=True)]
        finish_calls.append((url, design, fits, assemble, learner, meta))
        files.remove(url)
    job.ensure(fit, fit_calls)
    job.ensure(_finish, finish_calls)
    return urls
