"""Score every item in blocks on the workers, and turn the scores into each row's result."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.doubts import Doubt, doubtful_labels
from htvw_dask.learn.measuring.population import Population, Stated, UnitIds
from htvw_dask.learn.measuring.survey import Survey
from htvw_dask.learn.regions import cell_matrix
from htvw_dask.learn.step import Trained, tagged_items
from htvw_dask.learn.stored_heads import read_head
from htvw_dask.learn.train.heads import held_out_url
from htvw_dask.learn.train.labels import Training
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.evidence import ASKED
from htvw_dask.methods.learning.learner import Method
from htvw_dask.methods.learning.precision import Posterior, align_heads, on_one_scale
from htvw_dask.methods.learning.scorer import decide
from htvw_dask.methods.statistics.metrics import measure
from htvw_dask.publish.annotate.regions import RunRegions
from htvw_dask.publish.annotate.spool import Spool
from htvw_dask.publish.annotate.thresholds import calibrate_heads
from htvw_dask.publish.report.grades import advice
from htvw_dask.runtime.cache import Cache, MatrixPlan
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.ids import combined
from htvw_dask.runtime.storage.matrix import Matrix, Views
from htvw_dask.sources.labels import label_matrix, open_labels
from htvw_dask.sources.rows import Row, fold
from htvw_dask.sources.table import PhotoTable


@dataclass
class Annotated:
    """The rows that could be scored."""

    numbers: Array  # their places in the collection
    rows: PhotoTable
    concepts: list[str]
    scores: Spool
    values: Spool  # the classifiers' own, which the posteriors turn into the scores
    posteriors: list[Posterior]
    thresholds: Array  # (n_concepts,)
    decisions: Array  # by the scores alone
    predicted: Array  # the labels that each row gets beside its given ones
    metrics: dict[str, Any]
    heads: list[str]  # with their final calibration and thresholds
    doubts: list[Doubt]
    #: Of the concepts that have a sample.
    surveys: dict[str, Survey] = field(default_factory=dict)
    regions: RunRegions | None = None

    @classmethod
    def empty(cls, run: OpenedRun) -> "Annotated":
        """Without any concept."""
        metrics: dict[str, Any] = {"archive": {"per_concept": {}}, "cross_validation": {}}
        numbers = run.index.scored_rows()
        spool, no_labels = Spool(len(numbers), 0), np.empty((len(numbers), 0), bool)
        rows = run.index.rows[numbers]
        return cls(numbers, rows, [], spool, spool, [], np.empty(0), no_labels, no_labels, metrics, [], [])


def is_labelled(row: Row) -> bool:
    return row.split != "test" and row.labelled


def _predicted(
    rows: PhotoTable, concepts: Sequence[str], scores: Spool, decisions: Array, *, exclusive: bool
) -> Array:
    """Under `exclusive`, a photo judged to show a concept gets no other, and any other its best open one."""
    labelled = rows.where(is_labelled)
    judged = np.flatnonzero(labelled & ~rows.where(lambda row: exclusive and row.positives))
    is_open = open_labels(rows[judged], concepts)
    wanted = (
        decide(np.where(is_open, scores[judged], -1), np.empty(0), exclusive=True)
        if exclusive
        else decisions[judged]
    )
    predicted = decisions.copy()
    predicted[labelled] = False
    predicted[judged] = wanted & is_open
    return predicted


def _score(heads: Sequence[str], inputs: Mapping[str, Matrix], rows: Array) -> Array:
    """Give every head's values, side by side."""
    taken = {source: matrix.take(rows) for source, matrix in inputs.items()}
    return np.hstack([read_head(head).logits(taken) for head in heads])


def _score_items(cache: Cache, heads: Sequence[str], inputs: Views) -> Spool:
    sources = {term.source: inputs[term.source][-1] for h in heads for term in read_head(h).classifiers.terms}
    n_concepts = len(store.read(heads[0], ["thresholds"])["thresholds"])
    largest = max(sources.values(), key=lambda matrix: (not matrix.is_sparse, matrix.n_dims))
    folder = cache.url("scores", [cache.name(head) for head in heads])
    row_bytes = 4 * sum(matrix.n_dims for matrix in sources.values()) + 48 * n_concepts
    plan = MatrixPlan.along(largest, folder, row_bytes, partial(_score, heads, sources))
    (stored,) = cache.matrices([plan._replace(ids=combined(*(matrix.ids() for matrix in sources.values())))])
    values = Spool(stored.n_rows, len(heads) * n_concepts)
    for at, piece in stored.pieces(np.arange(stored.n_rows)):
        values[at] = piece
    return values


def _calibrated_values(
    run: OpenedRun, trained: Trained, numbers: Array
) -> tuple[Spool, list[Posterior], Array, RunRegions | None]:
    """Give some rows their values, which are held out where a row was learned from, and fit the posteriors.

    The third result, (n_heads, 2, n_concepts), has the slopes and offsets that put the heads on one scale.
    """
    tagged, known = tagged_items(run.settings, run.index, trained.views), trained.training.known
    by_item = _score_items(run.cache, trained.heads, trained.views | trained.embedding.views)
    fitted, calibrating, items = (
        trained.held_out_items,
        trained.calibration_items,
        run.index.items.of_row[numbers],
    )
    held_out = np.array([store.read(held_out_url(head))["values"] for head in trained.heads])
    values, posteriors, lines = Spool(len(numbers), n_concepts := held_out.shape[2]), [], []
    # A copy without a label of a photo that has one gets the value that `predict` would give it.
    bare = np.flatnonzero((trained.training.of_row[numbers] < 0) & np.isin(items, known.items))

    def of_whole_photos(c: int) -> tuple[Array, Array]:
        """Give each head's held-out and applied values, by item."""
        of_items = (applied := by_item[:, c::n_concepts].T).copy()
        of_items[:, fitted] = np.where(np.isnan(held_out[..., c]), applied[:, fitted], held_out[..., c])
        return of_items, applied

    matrix = cell_matrix(run)
    regions = (
        RunRegions(run, matrix, trained.training, lambda c: of_whole_photos(c)[0][-1]) if matrix else None
    )
    for c, stored in enumerate(store.read_meta(trained.heads[0])["methods"]):
        (of_items, applied), method = of_whole_photos(c), Method(*stored)
        if regions:
            of_items, applied = map(np.add, (of_items, applied), regions.added(c))
            method = method._replace(is_learned=method.is_learned or regions.fusions[c].leads)
        posterior, line = align_heads(
            of_items[:, calibrating], tagged[calibrating], *known.on(calibrating, c), method
        )
        of_rows = of_items[:, items]
        of_rows[:, bare] = applied[:, items[bare]]
        values[:, c] = on_one_scale(of_rows, line, tagged[items])
        posteriors.append(posterior)
        lines.append(line)
    return values, posteriors, np.stack(lines, axis=-1), regions


def _archive_metrics(annotated: Annotated, training: Training) -> dict[str, Any]:
    """Count each concept's finds: the rows that it was predicted for, and the Yes answers to questions."""
    rows, places, per_concept = annotated.rows, training.of_row[annotated.numbers], {}
    is_free = rows.is_test | ~rows.where(lambda row: row.listed)
    is_confirmed = (training.known.labels == POSITIVE) & (training.known.origins >= ASKED)
    confirmed = is_confirmed[places[is_free & (places >= 0)]].sum(axis=0).tolist()
    in_samples = rows[rows.where(lambda row: row.sampled and row.split != "test")].labels()
    sampled = Counter(key for row in in_samples for key in map(fold, row.positives) if key in row.sampled)
    for c, (concept, posterior) in enumerate(zip(annotated.concepts, annotated.posteriors, strict=True)):
        estimate = posterior.estimate(
            annotated.values[annotated.predicted[:, c], c], confirmed[c] + sampled[fold(concept)]
        )
        per_concept[concept] = {
            "found": estimate.found,
            "checked": posterior.checked,
            "precision_range": [estimate.low, estimate.high],
            "guess": estimate.is_guess,
            "advice": advice(posterior.method, estimate.found),
            "measured": False,
        }
        if survey := annotated.surveys.get(concept):
            per_concept[concept] |= survey.measurement.as_metrics()
    return {"per_concept": per_concept}


def _surveys(run: OpenedRun, annotated: Annotated) -> Iterator[tuple[str, Survey]]:
    ids = None
    for c, concept in enumerate(annotated.concepts):
        if (sample := run.answers.sample(concept)).n_seen:
            results = annotated.scores[:, c], annotated.decisions[:, c], annotated.predicted[:, c]
            population = Population.corrected(
                Stated.of(annotated.rows, concept, run.settings.labels), *results
            )
            yield concept, Survey(population, ids := ids or UnitIds.of(run.folder, run.index), sample)


def annotate(run: OpenedRun, trained: Trained) -> Annotated:
    rows, training, settings = run.index.rows, trained.training, run.settings
    numbers, concepts = run.index.scored_rows(), training.concepts
    scored = rows if len(numbers) == len(rows) else rows[numbers]
    values, posteriors, lines, regions = _calibrated_values(run, trained, numbers)
    heads, thresholds = calibrate_heads(run, concepts, trained.heads, posteriors, lines)
    scores, decisions = Spool(*values.shape), np.empty(values.shape, bool)
    for c, posterior in enumerate(posteriors):
        scores[:, c] = posterior.scores(values[:, c])
    for span in scores.spans():
        decisions[span] = decide(scores[span], thresholds, exclusive=settings.labels.exclusive)
    predicted = _predicted(scored, concepts, scores, decisions, exclusive=settings.labels.exclusive)
    doubts = doubtful_labels(scored, concepts, settings.labels.missing, values.__getitem__)
    annotated = Annotated(
        numbers,
        scored,
        concepts,
        scores,
        values,
        posteriors,
        thresholds,
        decisions,
        predicted,
        {},
        heads,
        doubts,
    )
    annotated.surveys, annotated.regions = dict(_surveys(run, annotated)), regions
    labelled, test = np.flatnonzero(training.of_row[numbers] >= 0), scored.is_test
    given = training.known.labels[training.of_row[numbers[labelled]]]
    given[:, ~(given == NEGATIVE).any(axis=0)] = UNKNOWN  # any ranking of positives alone is perfect
    annotated.metrics = {
        "archive": _archive_metrics(annotated, training),
        "cross_validation": measure(scores[labelled], decisions[labelled], given, concepts) or {},
    }
    truth = label_matrix(scored[test], concepts, settings.labels.missing)
    if (truth != UNKNOWN).any() and (tested := measure(scores[test], decisions[test], truth, concepts)):
        annotated.metrics["test"] = tested
    return annotated
