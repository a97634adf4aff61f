"""Train the papers' learners: scatter the concepts over the workers, and choose by out-of-fold values.

Past `learner.max_rows` labelled photos no task holds all their rows: SVMs stream over blocks, and the
same-class model and the choices of tune.py see a sample.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.stored_heads import write_head
from htvw_dask.learn.train.gather import compute_grams, gather, gather_rows
from htvw_dask.learn.train.heads import CONCEPTS_A_TASK, are_stored, concept_groups, held_out_url
from htvw_dask.learn.train.labels import Training
from htvw_dask.learn.train.prompts import described_among
from htvw_dask.learn.train.rows import TrainingRows, related_items
from htvw_dask.learn.train.tune import CHOICE_ROWS, WEIGHT_ROWS, Candidates, feature_weights, graph_choices
from htvw_dask.methods.learning.cross_validated import fit_concepts, learn, with_stand_ins
from htvw_dask.methods.learning.evidence import MIN_EXAMPLES, Groups, is_zero_shot
from htvw_dask.methods.learning.inputs import Inputs, LearnerSpec, Term
from htvw_dask.methods.learning.streamed_fits import most_concepts, shared_choices
from htvw_dask.methods.solvers.same_class import SameClassSpec
from htvw_dask.methods.statistics.folds import assign_folds, near_duplicate_groups
from htvw_dask.runtime.cache import Cache, block_url
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Views


def folded_rows(run: OpenedRun, training: Training) -> TrainingRows:
    """Deal the known items into folds, with some unlabelled ones that stand in as negatives."""
    settings, index, known = run.settings, run.index, training.known
    if any(
        is_zero_shot(known.labels[:, c], described=True) for c in described_among(settings, training.concepts)
    ):
        raise InputError(
            f"a concept from words needs {MIN_EXAMPLES} examples here, as this run is cross-validated: "
            "it has more labelled photos than learner.max_rows, or the settings of a paper's learner"
        )
    unlabelled = index.items.in_sampling_order(
        np.setdiff1d(index.usable_items(), known.items, assume_unique=True)
    )
    labels = with_stand_ins(known.labels, len(unlabelled), are_classes=settings.labels.exclusive)
    if n_added := len(labels) - len(known.items):
        run.journal.notice(f"{n_added} unlabelled photos stand in as negatives")
    order = np.argsort(items := np.append(known.items, unlabelled[:n_added]))
    items, labels = items[order], labels[order]
    groups = Groups.joined(near_duplicate_groups(index.signatures[items]), related_items(index, items))
    folds = assign_folds(labels, groups, settings.learner.folds, settings.seed)
    if folds.max() == 0:
        run.journal.notice(
            "all labelled photos are in one group, so nothing can be cross-validated or calibrated"
        )
    return TrainingRows.stored(run.cache, items, labels, folds)


def _fit(url: str, training: str, inputs: Inputs, spec: LearnerSpec, concepts: range) -> None:
    known = store.read(training)
    store.write(url, fit_concepts(inputs, known["labels"], known["folds"], spec, concepts))


def _finish(
    url: str, training: str, inputs: Inputs, spec: LearnerSpec, fits: Sequence[str], meta: store.Meta
) -> None:
    known = store.read(training)
    head, values = learn(inputs, known["labels"], known["folds"], spec, [store.Arrays(fit) for fit in fits])
    store.write(held_out_url(url), {"values": values})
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


def _tuned_inputs(
    run: OpenedRun,
    training: TrainingRows,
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


def _groups_that_fit(training: TrainingRows, spec: LearnerSpec, matrices: Views) -> list[range]:
    n_rows, most = len(training.items), None
    if spec.method == "streamed":
        n_dims = sum(views[-1].n_dims for views in matrices.values())
        most = most_concepts(n_rows, n_dims, training.n_views * len(spec.costs))
    elif n_rows > spec.max_rows:
        most = CONCEPTS_A_TASK
    return concept_groups(training.labels.shape[1], most)


def train(
    run: OpenedRun,
    training: TrainingRows,
    heads: Sequence[list[str]],
    matrices: Views,
    candidates: Candidates,
) -> list[str]:
    """Return the heads' URLs."""
    settings, learner = run.settings, run.settings.learner
    if is_large := len(training.items) > learner.max_rows:
        method = (
            "SVMs stream over blocks"
            if learner.kind != "same-class"
            else "each fit sees a sample of the photos"
        )
        run.journal.notice(f"past learner.max_rows: {method}")
    key = (
        training.fingerprint(matrices),
        {name: (settings.features[name].weight, candidates.get(name)) for name in heads[0]},
        learner.without("precision", "stacking", "hints", "max_rows"),
        settings.seed,
        *(["streamed" if learner.kind != "same-class" else learner.max_rows] if is_large else []),
    )
    if are_stored(run.cache, urls := [run.cache.url("heads", key, head, learner.stacking) for head in heads]):
        return urls
    spec = _spec(run.cache, run.settings, is_large=is_large)
    tuned = _tuned_inputs(run, training, spec, heads, matrices, candidates)
    groups, fit_calls, finish_calls = _groups_that_fit(training, spec, matrices), [], []
    for url, head, (inputs, meta) in zip(urls, heads, tuned, strict=True):
        fits = {block_url(run.cache.url("fits", key, head), group): group for group in groups}
        fit_calls += [(fit, training.url, inputs, spec, group) for fit, group in fits.items()]
        finish_calls.append((url, training.url, inputs, spec, list(fits), meta))
        store.drop(url)
    run.cache.ensure(_fit, fit_calls)
    run.cache.ensure(_finish, finish_calls)
    return urls
