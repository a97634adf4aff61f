"""The lists of photos that the page shows. Each is an array of rows, in order."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from htvw_dask.learn.doubts import doubtful_labels
from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.prompts import count_good_matches
from htvw_dask.review.gallery import Gallery
from htvw_dask.review.page_actions import RelativeBox
from htvw_dask.review.session import Session

MAX_NEAR = 20


class Query(BaseModel):
    view: Literal["all", "group", "like", "search", "nothing", "finds", "doubtful", "crossing", "near"]
    concept: str = ""
    source: Literal["", "given", "answered", "predicted", "refused", "unjudged"] = ""
    order: Literal["", "reversed"] = ""
    folder: str = ""
    #: The first and the last day, as 2024-05-31.
    since: str = ""
    until: str = ""
    column: str = ""
    value: str = ""
    group: int = 0
    like: list[str] = []
    #: A place in the first of those photos.
    box: RelativeBox | None = None
    text: str = ""
    threshold: float = 0.5


class Listing(NamedTuple):
    rows: Array
    #: The place at which the good matches end, or at which the cut falls.
    divider: int | None


def _falling(keys: Array, wanted: Array) -> Array:
    rows = np.flatnonzero(wanted)
    return rows[np.argsort(-keys[rows], kind="stable")]


def _group(review: Session, query: Query) -> Array:
    gallery = review.gallery
    groups, cosines = (of_item[gallery.items] for of_item in gallery.short_vectors.clusters)
    return _falling(cosines, gallery.is_scored & (groups == query.group))


def _like(review: Session, query: Query) -> Array:
    gallery = review.gallery
    items = gallery.items[[gallery.number(path) for path in query.like or [""]]]
    if query.box and gallery.regions:
        return _falling(gallery.regions.like(int(items[0]), query.box)[gallery.items], gallery.is_scored)
    return _falling(gallery.similarity_to(tuple(items))[gallery.items], gallery.is_scored)


def _search(review: Session, query: Query) -> Array:
    gallery = review.gallery
    return _falling(gallery.matcher.to(query.text)[gallery.items], gallery.is_scored)


def _nothing(review: Session, _: Query) -> Array:
    bare, best = review.gallery.is_scored.copy(), np.zeros(len(review.gallery.rows))
    for outcome in map(review.outcome, review.concepts):
        bare &= ~outcome.predicted & (outcome.labels.known != POSITIVE)
        best = np.maximum(best, np.where(outcome.labels.known == UNKNOWN, outcome.scores(), 0))
    return _falling(best, bare)


def _finds(review: Session, query: Query) -> Array:
    if query.source == "unjudged":
        return review.gallery.scored[review.survey(query.concept).unjudged]
    outcome = review.outcome(query.concept)
    positive = outcome.labels.known == POSITIVE
    sources = {
        "": (positive & review.gallery.is_scored) | outcome.predicted,
        "given": positive & ~outcome.labels.judged,
        "answered": positive & outcome.labels.judged,
        "predicted": outcome.predicted,
        "refused": ~positive & outcome.labels.judged,
    }
    return _falling(outcome.values, sources[query.source])


def _doubtful(review: Session, query: Query) -> Array:
    gallery, numbers = review.gallery, np.flatnonzero(review.gallery.is_scored)
    outcomes = {name: outcome for name in review.concepts if (outcome := review.outcome(name)).posterior}
    rows, concepts = gallery.rows.with_labels(gallery.labels_after(review.answers))[numbers], list(outcomes)

    def values_of(some: Array) -> Array:
        return np.column_stack([outcome.values[numbers[some]] for outcome in outcomes.values()])

    doubts = doubtful_labels(rows, concepts, gallery.run.settings.labels.missing, values_of)
    name = review.spelled(query.concept)
    disputed = [row for identity in review.answers.disputes(name) for row in gallery.rows_with(identity)]
    return np.append(
        np.array(disputed, int), numbers[[each.row for each in doubts if concepts[each.concept] == name]]
    )


def _crossing(review: Session, query: Query) -> Array:
    outcome = review.outcome(query.concept)
    crossing = outcome.predicted != outcome.predicted_from(query.threshold)
    return _falling(-abs(outcome.scores() - query.threshold), crossing)


def _near(review: Session, query: Query) -> Array:
    outcome = review.outcome(query.concept)
    ranked, n_found = _falling(outcome.values, outcome.labels.is_open), int(outcome.predicted.sum())
    return ranked[max(n_found - MAX_NEAR // 2, 0) : n_found + MAX_NEAR // 2]


_VIEWS: dict[str, Callable[[Session, Query], Array]] = {
    "all": lambda review, _: np.flatnonzero(review.gallery.is_scored),
    "group": _group,
    "like": _like,
    "search": _search,
    "nothing": _nothing,
    "finds": _finds,
    "doubtful": _doubtful,
    "crossing": _crossing,
    "near": _near,
}


def _divider(review: Session, query: Query, rows: Array) -> int | None:
    gallery = review.gallery
    if query.view == "search":
        return count_good_matches(gallery.matcher.to(query.text)[gallery.items[rows]])
    return int(review.outcome(query.concept).predicted[rows].sum()) if query.view == "near" else None


def _with_details(gallery: Gallery, query: Query) -> Array:
    wanted = gallery.is_scored.copy()
    if query.since or query.until:
        wanted[gallery.scored] &= gallery.details.days.between(query.since or "0", query.until or "9")
    if query.column and query.value:
        names, of_row = gallery.details.grouped(query.column)
        wanted[gallery.scored] &= np.array([name == query.value for name in names])[of_row]
    return wanted


def listed(review: Session, query: Query) -> Listing:
    rows = _VIEWS[query.view](review, query)
    if query.folder.strip("/ "):
        rows = rows[review.gallery.in_folder(query.folder.strip())[rows]]
    if query.since or query.until or query.value:
        rows = rows[_with_details(review.gallery, query)[rows]]
    return Listing(rows[::-1] if query.order else rows, _divider(review, query, rows))
