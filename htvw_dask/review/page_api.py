"""What the page may call. Each public method takes the fields of a JSON object, and returns one."""

import shlex
import time
import uuid
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, validate_call

from htvw_dask.errors import InputError
from htvw_dask.index.features.prompts import learns_from_words
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array
from htvw_dask.methods.learning.prompts import count_good_matches
from htvw_dask.publish.report.grades import grade
from htvw_dask.redaction import redact
from htvw_dask.review.concept_names import BY_ID
from htvw_dask.review.listings import Query, listed
from htvw_dask.review.outcome import Outcome
from htvw_dask.review.session import Session
from htvw_dask.sources.answers.log import Origin
from htvw_dask.sources.rows import fold

Json = dict[str, Any]
Offset = Annotated[int, Field(ge=0)]

PHOTOS_AT_ONCE, N_LISTINGS, N_BARS = 96, 8, 50
#: How long one call may spend on the concepts that the person is not looking at.
SPARE_SECONDS = 0.08
_STATES = {
    (POSITIVE, False): "given",
    (NEGATIVE, False): "denied",
    (POSITIVE, True): "yes",
    (NEGATIVE, True): "no",
}


class Shown(BaseModel):
    path: str
    digest: str


class Answered(BaseModel):
    photos: list[Shown]
    concept: str
    value: bool | None
    origin: Origin | None = None


class PageApi:
    def __init__(self, review: Session) -> None:
        self._review = review
        #: Lists keep their order while they are scrolled through, although answers change the scores.
        self._listings: dict[str, tuple[object, Array]] = {}

    def _tile(self, row: int, outcome: Outcome | None = None) -> Json:
        tile: Json = {"path": self._review.gallery.rows[row].path, "digest": self._review.gallery.digest(row)}
        if outcome:
            tile["state"] = _STATES.get((int(outcome.labels.known[row]), bool(outcome.labels.judged[row])))
            tile["score"] = float(outcome.scores(row)) if outcome.finds else None
        return tile

    def _row(self, photo: Shown) -> int:
        """A job may have moved the photo since the page showed it, or put another in its place."""
        gallery = self._review.gallery
        if not (rows := gallery.rows_with(photo.digest)):
            raise InputError(f"{photo.path!r} has left the run since the page showed it")
        return next((row for row in rows if gallery.rows[row].path == photo.path), rows[0])

    def _concept(self, name: str) -> Json:
        names = {"name": name, "handle": BY_ID + self._review.answers.id_of(name)}
        if (standing := self._review.standing(name)) is None:
            return names | {"pending": True}
        return (
            standing._asdict()
            | names
            | {
                "grade": grade(standing.found, standing.low, standing.high),
                "is_own_threshold": self._review.answers.wishes(name).get("threshold") is not None,
            }
        )

    def _catch_up(self, first: str | None) -> None:
        review, deadline = self._review, time.monotonic() + SPARE_SECONDS
        for name in sorted(review.concepts, key=lambda name: (bool(review.standing(name)), name != first)):
            while time.monotonic() < deadline and ((now := review.standing(name)) is None or now.is_estimate):
                review.refine(name)

    @validate_call
    def state(self, concept: str | None = None, catch_up: bool = False) -> Json:
        """Describe the run, after learning one `concept`, or with `catch_up` after a little work on all."""
        review, gallery = self._review, self._review.gallery
        try:
            concept = concept and review.spelled(concept)
        except InputError:  # the page will see that it is gone
            concept = None
        if catch_up:
            self._catch_up(concept)
        elif concept:
            review.outcome(concept)
        return {
            "name": "/".join(gallery.run.index.collection.split("/")[-2:]),
            "n_photos": int(gallery.is_scored.sum()),
            "n_skipped": int(gallery.is_skipped.sum()),
            "advice": gallery.advice_if_moved(),
            "has_cuts": not gallery.run.settings.labels.exclusive,
            "reads_words": learns_from_words(gallery.run.settings),
            "unsaved": review.unsaved,
            "concepts": [self._concept(name) for name in sorted(review.concepts, key=fold)],
        }

    @validate_call
    def ask(self, concept: str, count: Annotated[int, Field(ge=1, le=100)], passed: list[str]) -> Json:
        chosen = self._review.questions(concept, count, passed)
        return {"photos": [self._tile(row) | {"origin": origin} for row, origin in chosen]}

    @validate_call
    def answer(self, answers: list[Answered]) -> Json:
        every = (
            (self._row(at), each.concept, each.value, each.origin) for each in answers for at in each.photos
        )
        return {"action": self._review.answer_all(every)}

    @validate_call
    def rename(self, concept: str | None, to: str | None, description: str | None = None) -> Json:
        if concept is None:
            return {"action": self._review.add_concept(to or "", description)}
        review = self._review
        return {
            "action": review.remove_concept(concept) if to is None else review.rename_concept(concept, to)
        }

    @validate_call
    def merge(self, concept: str, into: str) -> Json:
        return {"action": self._review.merge_concepts(concept, into)}

    @validate_call
    def set_threshold(self, concept: str, threshold: float | None) -> Json:
        return {"action": self._review.set_threshold(concept, threshold)}

    @validate_call
    def undo(self, action: str) -> Json:
        self._review.undo(action)
        return {}

    @validate_call
    def preview(self, concept: str, threshold: float) -> Json:
        outcome = self._review.outcome(concept)
        summary = outcome.summary(outcome.predicted_from(threshold))
        histogram = np.histogram(outcome.scores(outcome.labels.is_open), N_BARS, (0, 1))[0]
        return dict(zip(("found", "low", "high"), summary, strict=True)) | {"histogram": histogram.tolist()}

    @validate_call
    def photos(self, listing: str = "", offset: Offset = 0, **fields: Any) -> Json:
        review, query = self._review, Query(**fields)
        index, rows = self._listings.pop(listing, (None, np.empty(0)))
        if index is not review.gallery:
            listing, rows = uuid.uuid4().hex, listed(review, query)
        self._listings = dict([*self._listings.items(), (listing, (review.gallery, rows))][-N_LISTINGS:])
        outcome = review.outcome(query.concept) if query.concept else None
        tiles = [self._tile(row, outcome) for row in rows[offset : offset + PHOTOS_AT_ONCE].tolist()]
        return {"listing": listing, "total": len(rows), "photos": tiles}

    @validate_call
    def photo(self, photo: Shown) -> Json:
        """Describe one photo, with its labels first and then the other concepts by falling score."""
        review, concepts = self._review, []
        row = review.gallery.rows[number := self._row(photo)]
        for name in review.concepts:
            tile = self._tile(number, outcome := review.outcome(name))
            source = (
                "predicted"
                if outcome.predicted[number]
                else {"given": "given", "yes": "answered"}.get(tile["state"])
            )
            answer = review.gallery.answers_for(number, review.answers).get(name)
            concepts.append(
                {"name": name, "score": tile["score"], "source": source, "answer": answer and answer.value}
            )
        concepts.sort(key=lambda concept: (not concept["source"], -(concept["score"] or 0)))
        return {
            "path": row.path,
            "location": row.location,
            "split": row.split,
            "tags": row.tags,
            "concepts": concepts,
        }

    @validate_call
    def search(self, text: str) -> Json:
        gallery = self._review.gallery
        return {"n_good": count_good_matches(gallery.matcher.to(text)[gallery.items[gallery.is_scored]])}

    @validate_call
    def groups(self) -> Json:
        gallery, cards = self._review.gallery, []
        groups, cosines = (of_item[gallery.items] for of_item in gallery.short_vectors.clusters)
        for group in np.unique(groups[gallery.is_scored]).tolist():
            rows = np.flatnonzero(gallery.is_scored & (groups == group))
            typical = rows[np.argsort(-cosines[rows])][:: max(len(rows) // 8, 1)][:4]
            cards.append({"group": group, "count": len(rows), "photos": list(map(self._tile, typical))})
        return {"groups": cards}

    @validate_call
    def folders(self, start: str) -> Json:
        return {"folders": self._review.gallery.folders_like(start)}

    @validate_call
    def skipped(self, offset: Offset) -> Json:
        gallery = self._review.gallery
        rows, reasons = np.flatnonzero(gallery.is_skipped), gallery.run.index.items.reasons
        shown = rows[offset : offset + PHOTOS_AT_ONCE].tolist()
        return {"total": len(rows), "photos": [(gallery.rows[row].path, reasons[row]) for row in shown]}

    @validate_call
    def save(self) -> Json:
        if not (self._review.concepts or self._review.unsaved):
            raise InputError("there is nothing to save yet; tick a few photos and label them")
        result = self._review.save()
        export = ["htvw", "export", folder := redact(result.folder), "--format"]
        commands = [
            ("For keywords that a photo manager reads:", shlex.join([*export, "xmp", "--out", "sidecars"])),
            ("For a table of your answers:", shlex.join([*export, "judgements", "--out", "answers.csv"])),
        ]
        counts = {"n_photos": result.n_scored, "n_concepts": len(result.concepts)}
        return {"folder": folder, "commands": commands, **counts}
