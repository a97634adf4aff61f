"""What the page may call on a folder of predictions, where it shows only the Measure screen."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import validate_call

from htvw_dask.errors import InputError
from htvw_dask.review.common_api import CommonApi, Json, PageSize
from htvw_dask.review.page_actions import Action, Answer, Shown, Undo
from htvw_dask.review.predictions import PredictionsReview
from htvw_dask.sources.rows import fold, from_json


class PredictionsApi(CommonApi):
    _review: PredictionsReview

    def __init__(self, review: PredictionsReview) -> None:
        self._review = review

    def _apply(self, action: Action) -> None:
        review = self._review
        match action:
            case Answer():
                review.answer_all(
                    (review.place_of(photo.digest), concept, value)
                    for photo in action.photos
                    for concept, value in action.values
                    if not (action.only_open and concept in self._marks_of(review.place_of(photo.digest)))
                )
            case Undo():
                review.undo(action.action)
            case _:
                raise InputError("predictions can only be measured")

    def _marks_of(self, photo: int) -> dict[str, str]:
        said = self._review.answers.by_photo.get(self._review.identities[photo], {})
        return {self._handle(name): "yes" if answer.value else "no" for name, answer in said.items()}

    def _listed(self, photos: Sequence[int]) -> Json:
        paths = {photo: self._review.seen[photo].row.path for photo in photos}
        return {
            "photos": [{"path": path, "digest": self._review.identities[at]} for at, path in paths.items()],
            "marks": {path: self._marks_of(at) for at, path in paths.items()},
            "total": len(paths),
        }

    @validate_call
    def sync(self, actions: list[Action], concept: str | None = None, paths: Sequence[str] = ()) -> Json:
        review, results, current = self._review, self._act(actions), None
        with suppress(InputError):
            current = concept and self._handle(review.spelled(concept))
        concepts = [
            {
                "name": name,
                "handle": self._handle(name),
                "learned": True,
                "found": review.n_found(name),
                "measurement": bool(review.answers.sample(name).n_seen),
            }
            for name in sorted(review.concepts, key=fold)
        ]
        run = {"name": review.folder.rpartition("/")[2], "answers": review.answers.key, "concepts": concepts}
        marks = self._listed(list(map(review.place_of, paths)))["marks"]
        return results | {"run": run | {"only_measures": True}, "marks": marks, "current": current}

    @validate_call
    def sample(self, concept: str, count: PageSize, **_: Any) -> Json:
        return self._listed(self._review.drawn(concept, count, "count"))

    @validate_call
    def photos(self, concept: str, **_: Any) -> Json:
        """List the sampled photos that were not judged."""
        return self._listed(np.flatnonzero(self._review.survey(concept).unjudged).tolist())

    @validate_call
    def measure(self, concept: str, level: float, **_: Any) -> Json:
        survey = self._review.survey(concept)
        return survey.measurement._asdict() | {"answers_needed": survey.answers_for_width(level)}

    @validate_call
    def photo(self, photo: Shown, **_: Any) -> Json:
        row = self._review.seen[self._review.place_of(photo.digest)].row
        details = from_json(row.exif) | from_json(row.columns)
        return {"path": row.path, "location": row.location, "tags": row.tags, "details": details}
