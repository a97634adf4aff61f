"""What the page may call on a run."""

import shlex
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, validate_call

from htvw_dask.errors import InputError
from htvw_dask.index.features.prompts import learns_from_words
from htvw_dask.learn.regions import adds_to_scores
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.regions.places import heat_map, places
from htvw_dask.methods.survey.design import Aim
from htvw_dask.redaction import redact
from htvw_dask.review.common_api import CommonApi, Json, PageSize
from htvw_dask.review.listings import Listing, Query, listed
from htvw_dask.review.outcome import Outcome
from htvw_dask.review.page_actions import Action, Shown
from htvw_dask.review.session import Session
from htvw_dask.sources.answers.overlay import over_settings
from htvw_dask.sources.rows import fold, from_json

Count = Annotated[int, Field(ge=0)]

PHOTOS_AT_ONCE, N_LISTINGS, N_BARS = 96, 32, 50
MAX_VALUES = 1000
#: How long one call may go on learning concepts, while the next answer may be waiting.
SPARE_SECONDS = 0.08


class PageApi(CommonApi):
    _review: Session

    def __init__(self, review: Session) -> None:
        self._review = review
        #: Lists keep their order while they are scrolled through, although answers change the scores.
        self._listings: dict[str, tuple[object, Listing]] = {}

    def _tile(self, row: int, outcome: Outcome | None = None) -> Json:
        tile: Json = {"path": self._review.gallery.rows[row].path, "digest": self._review.gallery.digest(row)}
        return tile | {"score": float(outcome.scores(row))} if outcome and outcome.posterior else tile

    def _with_places(self, tiles: list[Json], rows: Sequence[int], concept: str | None) -> list[Json]:
        """Where things are small, each tile gets the place that is most like the concept."""
        if concept and adds_to_scores(self._review.gallery.run):
            for tile, seen in zip(tiles, self._review.seen_by_detector(concept, rows), strict=False):
                tile["place"] = places(*seen, count=1)[:, 1:].round(4).ravel().tolist() or None
        return tiles

    def _opinions(self, row: int, concept: str) -> str:
        """Say who answered what, where two people disagree."""
        disputes, gallery = self._review.answers.disputes(concept), self._review.gallery
        said = disputes.get(gallery.picture(row)) or disputes.get(gallery.digest(row), {})
        return ", ".join(
            f"{at.rpartition('/')[2] or 'here'}: {'Yes' if each.value else 'No'}" for at, each in said.items()
        )

    def _marks(self, rows: Sequence[int], concept: str | None) -> dict[str, dict[str, str]]:
        """Say, by path and handle, which labels some rows have. Only the `concept` can be `denied`."""
        review, marks = self._review, dict[int, dict[str, str]]({row: {} for row in rows})
        for name in review.concepts:
            for row in (
                np.intersect1d(list(marks), review.predicted_rows(name), assume_unique=True)
                .astype(int)
                .tolist()
            ):
                marks[row][name] = "found"
        shown = list(review.gallery.rows[rows])
        for (number, of_row), row in zip(marks.items(), shown, strict=True):
            if row.split != "test":
                of_row |= {concept: "denied"} if concept and row.listed and concept not in of_row else {}
                of_row |= dict.fromkeys(filter(None, map(review.answers.name_now, row.positives)), "given")
            for name, answer in review.gallery.answers_for(number, review.answers).items():
                of_row[name] = "yes" if answer.value else "no"
            if concept and self._opinions(number, concept):
                of_row[concept] = "disputed"
        return {
            row.path: {self._handle(name): mark for name, mark in of_row.items()}
            for row, of_row in zip(shown, marks.values(), strict=True)
        }

    def _concepts(self) -> list[Json]:
        review, concepts = self._review, []
        settings = over_settings(review.answers, review.gallery.run.settings)
        descriptions = {fold(name): text for name, text in settings.descriptions.items()}
        for name in sorted(review.concepts, key=fold):
            standing = review.standing(name)
            figures = standing._asdict() | {"measurement": bool(standing.measurement)} if standing else {}
            concepts.append(
                figures
                | review.counts(name)._asdict()
                | {
                    "name": name,
                    "handle": self._handle(name),
                    "description": descriptions.get(fold(name)),
                    "n_disputed": len(review.answers.disputes(name)),
                    "is_behind": not standing or standing.is_estimate,
                    "is_own_threshold": review.answers.wishes(name).get("threshold") is not None,
                }
            )
        return concepts

    def _catch_up(self, first: str | None) -> None:
        review, deadline = self._review, time.monotonic() + SPARE_SECONDS
        for name in sorted(review.concepts, key=lambda name: (bool(review.standing(name)), name != first)):
            while time.monotonic() < deadline and ((now := review.standing(name)) is None or now.is_estimate):
                review.refine(name)

    def _apply(self, action: Action) -> None:
        action.apply(self._review)

    @validate_call
    def sync(self, actions: list[Action], concept: str | None = None, paths: Sequence[str] = ()) -> Json:
        """Record `actions`, or else learn for a moment. Then describe the run, and the photos at `paths`."""
        review, results, name = self._review, self._act(actions), None
        with suppress(InputError):  # the page will see that it is gone
            name = concept and review.spelled(concept)
        if not actions:
            self._catch_up(name)
        gallery = review.gallery
        rows = [row for path in dict.fromkeys(paths) if (row := gallery.rows.find(path)) is not None]
        run = {
            "name": "/".join(gallery.run.index.collection.split("/")[-2:]),
            "n_photos": int(gallery.is_scored.sum()),
            "n_skipped": int(gallery.is_skipped.sum()),
            "advice": gallery.advice_if_moved(),
            "has_cuts": not gallery.run.settings.labels.exclusive,
            "reads_words": learns_from_words(gallery.run.settings),
            "has_regions": bool(gallery.regions),
            "has_dates": gallery.details.has_dates,
            "columns": list(gallery.details.columns),
            "unsaved": review.unsaved,
            "answers": review.answers.key,
            "concepts": self._concepts(),
        }
        return results | {
            "run": run,
            "marks": self._marks(rows, name),
            "current": name and self._handle(name),
        }

    @validate_call
    def ask(self, concept: str, count: PageSize, passed: list[str]) -> Json:
        chosen = self._review.questions(concept, count, passed)
        rows, tiles = [row for row, _ in chosen], [self._tile(row) | {"origin": how} for row, how in chosen]
        return {
            "photos": self._with_places(tiles, rows, concept),
            "marks": self._marks(rows, None),
            "total": len(chosen),
            "n_open": int(self._review.is_open(concept).sum()),
        }

    @validate_call
    def sample(self, concept: str, count: PageSize, aim: Aim) -> Json:
        rows = self._review.gallery.scored[self._review.drawn(concept, count, aim)].tolist()
        tiles = self._with_places(list(map(self._tile, rows)), rows, concept)
        return {"photos": tiles, "marks": self._marks(rows, None), "total": len(rows)}

    @validate_call
    def measure(
        self, concept: str, goal: Literal["width", "precision", "recall"], level: float, **_: Any
    ) -> Json:
        """Give a concept's measurement, and how far it is from a goal."""
        survey, threshold = self._review.survey(concept), self._review.outcome(concept).threshold
        if goal == "width":
            return survey.measurement._asdict() | {"answers_needed": survey.answers_for_width(level)}
        return survey.measurement._asdict() | survey.guarantee(threshold, goal, level)._asdict()

    @validate_call
    def preview(self, concept: str, threshold: float | None, **_: Any) -> Json:
        outcome = self._review.outcome(concept)
        estimate = outcome.estimate(
            outcome.predicted if threshold is None else outcome.predicted_from(threshold)
        )
        histogram = np.histogram(outcome.scores(outcome.labels.is_open), N_BARS, (0, 1))[0]
        return estimate._asdict() | {"histogram": histogram.tolist()}

    @validate_call
    def photos(self, listing: str = "", offset: Count = 0, **fields: Any) -> Json:
        review, query = self._review, Query(**fields)
        gallery, found = self._listings.pop(listing, (None, None))
        if not found or gallery is not review.gallery:
            listing, found = uuid.uuid4().hex, listed(review, query)
        self._listings = dict([*self._listings.items(), (listing, (review.gallery, found))][-N_LISTINGS:])
        name = review.spelled(query.concept) if query.concept else None
        outcome, rows = review.outcome(name) if name else None, found.rows[offset : offset + PHOTOS_AT_ONCE]
        return {
            "listing": listing,
            "total": len(found.rows),
            "divider": found.divider,
            "photos": self._with_places(
                [
                    self._tile(row, outcome) | {"opinions": self._opinions(row, name or "")}
                    for row in rows.tolist()
                ],
                rows.tolist(),
                name,
            ),
            "marks": self._marks(rows.tolist(), name),
        }

    @validate_call
    def photo(self, photo: Shown, concept: str | None = None, **_: Any) -> Json:
        review = self._review
        row = review.gallery.rows[number := photo.row_in(review.gallery)]
        tiles = {self._handle(name): self._tile(number, review.outcome(name)) for name in review.concepts}
        scores = {handle: tile.get("score") for handle, tile in tiles.items()}
        facts: Json = {"location": row.location, "split": row.split, "tags": row.tags}
        facts["details"] = from_json(row.exif) | from_json(row.columns)
        if concept:
            said = review.gallery.answers_for(number, review.answers).get(review.spelled(concept))
            facts["boxes"] = said.boxes if said else ()
            for cells, detector in review.seen_by_detector(concept, [number]):
                area = [*cells.centres.min(axis=0) - cells.size / 2, *cells.size * cells.shape[::-1]]
                facts |= {
                    "heat": heat_map(cells, detector.weights).round(2).tolist(),
                    "area": list(map(float, area)),
                }
        return facts | {"path": photo.path, "scores": scores}

    @validate_call
    def groups(self, **_: Any) -> Json:
        gallery, cards = self._review.gallery, []
        groups, cosines = (of_item[gallery.items] for of_item in gallery.short_vectors.clusters)
        for group in np.unique(groups[gallery.is_scored]).tolist():
            rows: Array = np.flatnonzero(gallery.is_scored & (groups == group))
            typical = rows[np.argsort(-cosines[rows])][:: max(len(rows) // 8, 1)][:4]
            cards.append({"group": group, "count": len(rows), "photos": list(map(self._tile, typical))})
        return {"groups": cards}

    @validate_call
    def folders(self, text: str) -> Json:
        return {"folders": self._review.gallery.folders_like(text)}

    @validate_call
    def values(self, column: str) -> Json:
        return {"values": self._review.details.grouped(column).names[:MAX_VALUES]}

    @validate_call
    def skipped(self, count: Count, **_: Any) -> Json:
        gallery = self._review.gallery
        rows, reasons = np.flatnonzero(gallery.is_skipped)[:count].tolist(), gallery.index.items.reasons
        photos = [(gallery.rows[row].path, reasons[row]) for row in rows]
        return {"photos": photos, "notices": self._review.index_notices}

    @validate_call
    def save(self, **_: Any) -> Json:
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
