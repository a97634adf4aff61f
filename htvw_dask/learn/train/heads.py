"""Train: scatter the concepts over the workers, then calibrate each head on its out-of-fold scores.

Past `learner.max_rows` labelled photos no task holds all their rows: SVMs stream over blocks, and the
same-class model and the choices of tune.py see a sample.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.stored_heads import write_head
from htvw_dask.learn.train.gather import compute_grams, gather, gather_rows, grams_if_dual
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.prompts import read_prompts, store_prompts
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.learn.train.tune import CHOICE_ROWS, WEIGHT_ROWS, feature_weights, graph_choices
from htvw_dask.learn.train.weak_labels import fit_regressions, read_hints, rows_to_pseudo_label, weak_labels
from htvw_dask.methods.arrays import ranges_of
from htvw_dask.methods.learning.inputs import Inputs, LearnerSpec, Term
from htvw_dask.methods.learning.learner import fit_concepts, learn
from htvw_dask.methods.learning.streamed_fits import most_concepts, shared_choices
from htvw_dask.methods.solvers.same_class import SameClassSpec
from htvw_dask.runtime.cache import Cache, block_url
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Views

CONCEPTS_A_TASK = 12
#: For each feature, the eigenmap terms that a concept may choose among.
Candidates = dict[str, list[Term]]


def held_out_url(head: str) -> str:
    """The out-of-fold probabilities lie apart from the head, since they grow with the training set."""
    return head + "-held-out"


def _fit(url: str, training: str, inputs: Inputs, spec: LearnerSpec, concepts: range) -> None:
    known = store.read(training)
    store.write(url, fit_concepts(inputs, known["labels"], known["folds"], spec, concepts))


def _finish(
    url: str,
    training: str,
    inputs: Inputs,
    spec: LearnerSpec,
    fits: Sequence[str],
    hinting: Sequence[tuple[str, str] | None],
    words: str,
    meta: store.Meta,
) -> None:
    known = store.read(training)
    hints, guesses = (read_hints(urls, known["items"]) for urls in hinting)
    stored_fits = [store.Arrays(fit) for fit in fits]
    head, held_out = learn(
        inputs,
        known["labels"],
        known["folds"],
        spec,
        fits=stored_fits,
        hints=hints,
        guesses=guesses,
        words=read_prompts(words),
    )
    store.write(held_out_url(url), {"probabilities": held_out})
    write_head(url, replace(head, chosen={**head.chosen, **meta}))


def _spec(cache: Cache, settings: Settings, *, is_large: bool) -> LearnerSpec:
    learner = settings.learner
    return LearnerSpec(
        costs=tuple(sorted(learner.c)),
        method="same-class" if learner.kind == "same-class" else "streamed" if is_large else "gram",
        cache_bytes=4 * cache.block_bytes,
        same_class=SameClassSpec(**learner.same_class.model_dump()),
        seed=settings.seed,
        **learner.model_dump(include={"stacking", "max_rows"}),
    )


def head_features(settings: Settings, names: list[str]) -> list[list[str]]:
    """List each head's features: all of `names`, then those that need no tags, if they differ."""
    visual = [name for name in names if not settings.needs_tags(name)]
    return [names, visual] if 0 < len(visual) < len(names) else [names]


def sample_inputs(
    run: OpenedRun, sample: TrainingRows, names: Sequence[str], matrices: Views, candidates: Candidates
) -> Inputs:
    """Gather a head's inputs for a sample of the archive. No label changes their weights or graphs."""
    weights = {name: run.settings.features[name].weight for name in names}
    by_term = {Term(name): weights[name] for name in names if name in matrices}
    share = run.settings.learner.eigenmap_weight if by_term else 1
    largest = {name: candidates[name][-1:] for name in names if name in candidates}
    by_term |= {term: share * weights[name] for name, (term,) in largest.items()}
    views = gather(run.cache, sample, {term.source: matrices[term.source][-1:] for term in by_term})
    choices = dict.fromkeys(largest, np.zeros((1, 1), int))
    inputs = Inputs(views, by_term, largest, choices, run.settings.graph.scaling)
    grams_if_dual(run.cache, inputs, len(sample.items))
    return inputs


def _tuned_inputs(
    run: OpenedRun,
    training: Training,
    spec: LearnerSpec,
    heads: Sequence[Sequence[str]],
    matrices: Views,
    candidates: Candidates,
) -> list[tuple[Inputs, store.Meta]]:
    """Gather each head's inputs, and choose their weights and graphs. The meta data says what was chosen."""
    learner = run.settings.learner
    views = (gather if spec.method == "gram" else gather_rows)(run.cache, training, matrices)
    if spec.method == "same-class":
        return [(Inputs(views, {Term(name): 1 for name in names}), {}) for names in heads]
    features = [] if learner.inputs == "eigenmaps" else heads[0]
    judged = features if learner.feature_weights == "learned" else []
    # The weights serve every fold, so a feature that reads labels is judged in the first fold's view.
    if spec.method == "streamed":
        with_grams = gather(run.cache, training, {name: matrices[name][:1] for name in judged}, WEIGHT_ROWS)
        rivals = {
            t.source: matrices[t.source] for terms in candidates.values() if len(terms) > 1 for t in terms
        }
        choices = graph_choices(
            run.cache, run.settings, training, candidates, gather(run.cache, training, rivals, CHOICE_ROWS)
        )
        choices = {name: shared_choices(chosen) for name, chosen in choices.items()}
    else:
        with_grams = {name: views[name] for name in features}
        choices = graph_choices(run.cache, run.settings, training, candidates, views)
    compute_grams(run.cache, with_grams)
    tuned = []
    for weights in feature_weights(
        run.cache, run.settings, training, heads, {name: with_grams[name][0].gram_url for name in judged}
    ):
        offered = {name: terms for name, terms in candidates.items() if name in weights}
        by_term = {Term(name): weights[name] for name in features if name in weights}
        share = learner.eigenmap_weight if by_term else 1
        by_term |= {term: share * weights[name] for name, terms in offered.items() for term in terms}
        chosen = {
            n: [terms[at][1:] for at in choices[n][-1]] for n, terms in offered.items() if len(terms) > 1
        }
        inputs = Inputs(views, by_term, offered, choices, run.settings.graph.scaling)
        tuned.append((inputs, {"feature_weights": weights, "graph_choices": chosen}))
    return tuned


def concept_groups(n_concepts: int, most: int | None = None) -> list[range]:
    size = max(min(CONCEPTS_A_TASK, -(-n_concepts // 2)), -(-n_concepts // 16))
    return ranges_of(n_concepts, size if most is None else min(size, most))


def _groups_that_fit(training: Training, spec: LearnerSpec, matrices: Views) -> list[range]:
    n_rows, most = len(training.items), None
    if spec.method == "streamed":
        n_dims = sum(views[-1].n_dims for views in matrices.values())
        most = most_concepts(n_rows, n_dims, training.n_views * len(spec.costs))
    elif n_rows > spec.max_rows:
        most = CONCEPTS_A_TASK
    return concept_groups(len(training.concepts), most)


def train(
    run: OpenedRun, training: Training, names: list[str], matrices: Views, candidates: Candidates
) -> list[str]:
    """Return the heads' URLs: one on all the features in `names`, then one without tags if that differs."""
    settings, learner = run.settings, run.settings.learner
    heads = head_features(settings, names)
    if is_large := len(training.items) > learner.max_rows:
        method = (
            "SVMs stream over blocks" if learner.kind == "svm" else "each fit sees a sample of the photos"
        )
        run.journal.notice(f"past learner.max_rows: {method}")
    key = (
        training.fingerprint(matrices),
        {name: (settings.features[name].weight, candidates.get(name)) for name in names},
        learner.without("precision", "stacking", "hints", "max_rows"),
        settings.seed,
        *(["streamed" if learner.kind == "svm" else learner.max_rows] if is_large else []),
    )
    weak, to_guess = weak_labels(run, training), rows_to_pseudo_label(run, training)
    words = "" if is_large else store_prompts(run, training.concepts)
    extras = (
        learner.stacking,
        run.cache.name(words),
        *(rows and rows.fingerprint(matrices) for rows in (weak, to_guess)),
    )
    urls = [run.cache.url("heads", key, head, *extras) for head in heads]
    run.cache.used.update(run.cache.name(held_out_url(url)) for url in urls)
    if None not in store.find_all([*urls, *map(held_out_url, urls)]):
        return urls

    spec = _spec(run.cache, run.settings, is_large=is_large)
    tuned, groups = (
        _tuned_inputs(run, training, spec, heads, matrices, candidates),
        _groups_that_fit(training, spec, matrices),
    )
    regressions = zip(
        *(fit_regressions(run.cache, run.settings, rows, heads, matrices) for rows in (weak, to_guess)),
        strict=True,
    )
    fit_calls, finish_calls = [], []
    for url, head, (inputs, meta), hinting in zip(urls, heads, tuned, regressions, strict=True):
        fits = {block_url(run.cache.url("fits", key, head), group): group for group in groups}
        fit_calls += [(fit, training.url, inputs, spec, group) for fit, group in fits.items()]
        finish_calls.append((url, training.url, inputs, spec, list(fits), hinting, words, meta))
        store.drop(url)
    run.cache.ensure(_fit, fit_calls)
    run.cache.ensure(_finish, finish_calls)
    return urls
