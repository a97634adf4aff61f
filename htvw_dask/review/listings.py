"""The lists of photos that the page shows. Each is an array of rows, in order."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import BaseModel

from htvw_dask.learn.doubts import doubtful_labels
from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.review.session import Review

MAX_NEAR = 48


class Query(BaseModel):
    view: Literal["all", "group", "like", "search", "nothing", "finds", "doubtful", "crossing", "near"]
    concept: str = ""
    source: Literal["", "given", "answered", "predicted", "refused"] = ""
    order: Literal["", "reversed"] = ""
    folder: str = ""
    group: int = 0
    like: list[str] = []
    text: str = ""
    threshold: float = 0.5


def _falling(keys: Array, wanted: Array) -> Array:
    rows = np.flatnonzero(wanted)
    return rows[np.argsort(-keys[rows], kind="stable")]


def _group(review: Review, query: Query) -> Array:
    archive = review.archive
    groups, likeness = (of_item[archive.items] for of_item in archive.short_vectors.clusters)
    return _falling(likeness, archive.is_scored & (groups == query.group))


def _like(review: Review, query: Query) -> Array:
    archive = review.archive
    items = archive.items[[archive.number(path) for path in query.like or [""]]]
    return _falling(archive.similarity_to(tuple(items))[archive.items], archive.is_scored)


def _search(review: Review, query: Query) -> Array:
    archive = review.archive
    return _falling(archive.matcher.to(query.text)[archive.items], archive.is_scored)


def _nothing(review: Review, _: Query) -> Array:
    bare, best = review.archive.is_scored.copy(), np.zeros(len(review.archive.rows))
    for outcome in map(review.outcome, review.concepts):
        bare &= ~outcome.predicted & (outcome.labels.known != POSITIVE)
        best = np.maximum(best, np.where(outcome.labels.known == UNKNOWN, outcome.scores(), 0))
    return _falling(best, bare)


def _finds(review: Review, query: Query) -> Array:
    outcome = review.outcome(query.concept)
    positive = outcome.labels.known == POSITIVE
    sources = {
        "": (positive & review.archive.is_scored) | outcome.predicted,
        "given": positive & ~outcome.labels.judged,
        "answered": positive & outcome.labels.judged,
        "predicted": outcome.predicted,
        "refused": ~positive & outcome.labels.judged,
    }
    return _falling(outcome.values, sources[query.source])


def _doubtful(review: Review, query: Query) -> Array:
    archive, numbers = review.archive, np.flatnonzero(review.archive.is_scored)
    outcomes = {name: outcome for name in review.concepts if (outcome := review.outcome(name)).finds}
    rows, concepts = archive.rows.with_labels(archive.labels_after(review.answers))[numbers], list(outcomes)

    def values_of(some: Array) -> Array:
        return np.column_stack([outcome.values[numbers[some]] for outcome in outcomes.values()])

    doubts = doubtful_labels(rows, concepts, archive.run.settings.labels.missing, values_of)
    return numbers[
        [doubt.row for doubt in doubts if concepts[doubt.concept] == review.spelled(query.concept)]
    ]


def _crossing(review: Review, query: Query) -> Array:
    outcome = review.outcome(query.concept)
    crossing = outcome.predicted != outcome.predicted_from(query.threshold)
    return _falling(-abs(outcome.scores() - query.threshold), crossing)


def _near(review: Review, query: Query) -> Array:
    outcome = review.outcome(query.concept)
    ranked, n_found = _falling(outcome.values, outcome.labels.is_open), int(outcome.predicted.sum())
    return ranked[max(n_found - MAX_NEAR // 2, 0) : n_found + MAX_NEAR // 2]


_VIEWS: dict[str, Callable[[Review, Query], Array]] = {
    "all": lambda review, _: np.flatnonzero(review.archive.is_scored),
    "group": _group,
    "like": _like,
    "search": _search,
    "nothing": _nothing,
    "finds": _finds,
    "doubtful": _doubtful,
    "crossing": _crossing,
    "near": _near,
}


def listed(review: Review, query: Query) -> Array:
    rows = _VIEWS[query.view](review, query)
    if query.folder.strip("/ "):
        rows = rows[review.archive.in_folder(query.folder.strip())[rows]]
    return rows[::-1] if query.order else rows
