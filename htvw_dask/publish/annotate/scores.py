"""Score every item in blocks on the workers, and turn the scores into each row's result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.doubts import Doubt, doubtful_labels
from htvw_dask.learn.stored_heads import read_head
from htvw_dask.learn.train.heads import held_out_url
from htvw_dask.learn.train.labels import MAX_SAMPLED, Training
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.heads import decide, route
from htvw_dask.methods.learning.precision import PrecisionPosterior
from htvw_dask.methods.statistics.metrics import measure
from htvw_dask.publish.annotate.spool import Spool
from htvw_dask.publish.annotate.thresholds import archive_metrics, calibrate_heads
from htvw_dask.runtime.cache import Cache, MatrixPlan
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.ids import combined
from htvw_dask.runtime.storage.matrix import Matrix, Views
from htvw_dask.sources.labels import label_matrix, open_labels
from htvw_dask.sources.rows import Row
from htvw_dask.sources.table import PhotoTable

#: Past this a probability rounds to 1.
MAX_LOG_ODDS = 36


@dataclass
class Annotated:
    """The rows that could be scored."""

    numbers: Array  # their places in the collection
    rows: PhotoTable
    concepts: list[str]
    scores: Spool
    values: Spool  # what `finds` read; in an archive, each one's `scores` turns them into the scores
    finds: list[PrecisionPosterior]
    thresholds: Array  # (n_concepts,) of the first head
    decisions: Array  # by the scores alone
    predicted: Array  # the labels that each row gets beside its given ones
    metrics: dict[str, Any]
    heads: list[str]  # with their final calibration and thresholds
    doubts: list[Doubt]

    @classmethod
    def empty(cls, run: OpenedRun) -> "Annotated":
        """Without any concept."""
        metrics: dict[str, Any] = {"archive": {"per_concept": {}}, "cross_validation": {}}
        numbers = run.index.scored_rows()
        spool, no_labels = Spool(len(numbers), 0), np.empty((len(numbers), 0), bool)
        rows = run.index.rows[numbers]
        return cls(numbers, rows, [], spool, spool, [], np.empty(0), no_labels, no_labels, metrics, [], [])

    def annotations(self) -> Iterator[tuple[str, list[str], str]]:
        """A labelled row is predicted where its label is unknown, and is `given` if that adds nothing."""
        names = np.array(self.concepts, object)
        for path, row, given_to_row in zip(
            self.rows.paths(), self.rows.labels(), self.predicted, strict=True
        ):
            added, labelled = set(names[given_to_row]), _is_labelled(row)
            source = "given" if labelled and not added else "predicted"
            yield path, sorted(row.positives | added if labelled else added), source


def _is_labelled(row: Row) -> bool:
    return row.split != "test" and row.labelled


def _predicted(
    rows: PhotoTable, concepts: Sequence[str], scores: Spool, decisions: Array, *, exclusive: bool
) -> Array:
    """Under `exclusive`, a photo judged to show a concept gets no other, and any other its best open one."""
    labelled = rows.where(_is_labelled)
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
    """Give every head's probabilities, side by side."""
    taken = {source: matrix.take(rows) for source, matrix in inputs.items()}
    return np.hstack([read_head(head).probabilities(taken) for head in heads])


def _score_items(cache: Cache, heads: Sequence[str], inputs: Views, tagged: Array) -> Spool:
    sources = {term.source: inputs[term.source][-1] for h in heads for term in read_head(h).classifiers.terms}
    n_concepts = len(store.read(heads[0], ["thresholds"])["thresholds"])
    largest = max(sources.values(), key=lambda matrix: (not matrix.is_sparse, matrix.n_dims))
    folder = cache.url("scores", [cache.name(head) for head in heads])
    row_bytes = 4 * sum(matrix.n_dims for matrix in sources.values()) + 48 * n_concepts
    plan = MatrixPlan.along(largest, folder, row_bytes, partial(_score, heads, sources))
    (stored,) = cache.matrices([plan._replace(ids=combined(*(matrix.ids() for matrix in sources.values())))])
    scores = Spool(len(tagged), n_concepts)
    for at, piece in stored.pieces(np.arange(len(tagged))):
        scores[at] = route(np.hsplit(piece, len(heads)), tagged[at])
    return scores


def _log_odds(probabilities: Array) -> Array:
    return np.clip(logit(probabilities), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def annotate(
    run: OpenedRun,
    training: Training,
    heads: Sequence[str],
    inputs: Views,
    tagged: Array,
) -> Annotated:
    rows, items = run.index.rows, run.index.items
    numbers = np.flatnonzero(items.of_row >= 0)
    row_items, place = items.of_row[numbers], training.of_row[numbers]
    trained = place >= 0
    scored, concepts = rows if len(numbers) == len(rows) else rows[numbers], training.concepts
    by_item = _score_items(run.cache, heads, inputs, tagged)
    held_out = [store.read(held_out_url(head))["probabilities"] for head in heads]
    routed = route(held_out, tagged[training.items])[place[trained]]
    scores, values = Spool(len(numbers), len(concepts)), Spool(len(numbers), len(concepts))
    for c in range(len(concepts)):
        column = by_item[row_items, c]
        column[trained] = np.where(np.isnan(routed[:, c]), column[trained], routed[:, c])
        scores[:, c], values[:, c] = column, _log_odds(column)
    # Copies may be labelled differently, or not at all. One that was trained on stands for its item.
    distinct = np.argsort(~trained, kind="stable")
    distinct = distinct[np.unique(row_items[distinct], return_index=True)[1]]
    calibrated = calibrate_heads(run, training, heads, held_out[-1], lambda at, c: values[distinct[at], c])
    for c, finds in enumerate(calibrated.finds if training.positive_unlabelled else ()):
        scores[:, c] = finds.scores(values[:, c])
    thresholds = [head.thresholds for head in calibrated.heads]
    exclusive, decisions = run.settings.labels.exclusive, np.empty(scores.shape, bool)
    for span in scores.spans():
        by_head = [decide(scores[span], cuts, exclusive=exclusive) for cuts in thresholds]
        decisions[span] = route(by_head, tagged[row_items[span]])

    predicted = _predicted(scored, concepts, scores, decisions, exclusive=exclusive)
    validated, labels = np.flatnonzero(trained), training.labels[place[trained]]
    others = distinct[items.sample(training.others, MAX_SAMPLED)]
    if (lacking := ~(labels == NEGATIVE).any(axis=0)).any():
        stand_ins = np.tile(np.where(lacking, NEGATIVE, UNKNOWN), (len(others), 1))
        validated, labels = np.append(validated, others), np.vstack([labels, stand_ins])
    test = scored.is_test
    free = test | ~(scored.where(lambda row: row.listed) | scored.is_gone)
    confirmed = (label_matrix(scored[free & ~test], concepts, "unknown") == POSITIVE).sum(axis=0)
    found = (values[free & predicted[:, c], c] for c in range(len(concepts)))
    metrics: dict[str, Any] = {
        "archive": archive_metrics(calibrated.finds, found, confirmed, concepts),
        "cross_validation": measure(scores[validated], decisions[validated], labels, concepts) or {},
    }
    truth = label_matrix(scored[test], concepts, run.settings.labels.missing)
    if (truth != UNKNOWN).any() and (tested := measure(scores[test], decisions[test], truth, concepts)):
        metrics["test"] = tested
    for spool in scores, values:
        spool.truncate(n_listed := len(numbers) - int(scored.is_gone.sum()))
    return Annotated(
        numbers[:n_listed],
        scored[:n_listed],
        concepts,
        scores,
        values,
        calibrated.finds,
        thresholds[0],
        decisions[:n_listed],
        predicted[:n_listed],
        metrics,
        calibrated.urls,
        doubtful_labels(scored[:n_listed], concepts, run.settings.labels.missing, values.__getitem__),
    )
