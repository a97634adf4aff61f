"""Measure what `predict` wrote. The answers are kept in its folder, and change none of its tables."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

import numpy as np

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.learn.measuring.population import Population, Stated, UnitIds
from htvw_dask.learn.measuring.survey import Survey
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.publish.exports.labels import read_labels
from htvw_dask.publish.exports.places import read_seen
from htvw_dask.publish.exports.tables import read_scores
from htvw_dask.review.concept_names import BY_ID
from htvw_dask.review.measuring import Measurer
from htvw_dask.runtime.settings.schema import Images
from htvw_dask.sources.answers.log import Answer
from htvw_dask.sources.details import Details
from htvw_dask.sources.images.photos import digest_of, fetch, size_in
from htvw_dask.sources.rows import fold
from htvw_dask.sources.table import PhotoTable


class PredictionsReview(Measurer):
    """A photo is known by its path and its file's stamp, so one that has changed counts as new."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._paths, self._concepts, scores = read_scores(folder, gaps=True)
        if not (seen := {each.row.path: each for each in read_seen(folder)}).keys() >= set(self._paths):
            raise InputError(f"the tables in {folder} were changed; run `htvw predict` again")
        self.seen, self._scores = [seen[path] for path in self._paths], np.nan_to_num(scores)
        self.identities = [digest_of(ascii((path, seen[path].stamp)).encode()) for path in self._paths]
        self._places = {
            name: at
            for at, pair in enumerate(zip(self._paths, self.identities, strict=True))
            for name in pair
        }
        self._ids, self._decided = (
            UnitIds(folder, np.array(self.identities, "S")),
            np.zeros(scores.shape, bool),
        )
        for label in read_labels(folder):
            self._decided[self._places[label.path], self._concepts.index(label.concept)] = True
        self.log.refresh()
        self._replay(by_caller=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Every answer is on disk already."""

    @property
    def concepts(self) -> list[str]:
        return self._concepts

    @cached_property
    def details(self) -> Details:
        return Details(PhotoTable.of(each.row for each in self.seen))

    def sync(self) -> None:
        if self.log.refresh():
            self._replay(by_caller=False)

    def spelled(self, concept: str) -> str:
        if names := [
            name
            for name in self._concepts
            if fold(name) == fold(concept) or concept == BY_ID + self.answers.id_of(name)
        ]:
            return names[0]
        raise InputError(f"the predictions have no concept {concept!r}")

    def n_found(self, concept: str) -> int:
        return int(self._decided[:, self._concepts.index(concept)].sum())

    def survey(self, concept: str) -> Survey:
        column = self._concepts.index(name := self.spelled(concept))
        labels, decided = np.full(len(self._paths), UNKNOWN, np.int8), self._decided[:, column]
        for identity, of_photo in self.answers.by_photo.items():
            if name in of_photo and identity in self._places:
                labels[self._places[identity]] = bool(of_photo[name].value)
        stated = Stated(labels, np.zeros(len(labels), bool), labels != UNKNOWN)
        population = Population(stated, self._scores[:, column], decided, decided)
        return Survey(population, self._ids, self.answers.sample(name))

    def _named(self, photo: int) -> dict[str, str]:
        return {"photo": self.identities[photo], "path": self._paths[photo]}

    def place_of(self, photo: str) -> int:
        """Find a photo by its path or its identity."""
        if photo not in self._places:
            raise InputError(f"{photo!r} is not among the predictions; write paths as in scores.csv")
        return self._places[photo]

    def picture_file(self, digest: str) -> tuple[bytes, Images]:
        if digest not in self._places:
            raise PhotoError("the predictions have no such photo")
        stamp, data = fetch((seen := self.seen[self._places[digest]]).row.location)
        if seen.stamp and size_in(stamp) != size_in(seen.stamp):
            raise PhotoError("the file has changed since it was predicted")
        return data, Images()

    def answer(self, path: str, concept: str, value: bool | None) -> None:
        """Say whether a photo shows a concept. None takes an answer back, or says that you cannot tell."""
        if value not in (True, False, None):
            raise InputError(f"an answer is True, False or None, got {value!r}")
        self.sync()
        self.answer_all([(self.place_of(path), concept, value if value is None else bool(value))])

    def answer_all(self, answers: Iterable[tuple[int, str, bool | None]]) -> None:
        """Record photos' answers as one action."""
        now = datetime.now(UTC).isoformat("T", "seconds")
        self._record(
            [
                Answer.model_validate(
                    self._subject(concept) | self._named(photo) | {"value": value, "time": now}
                )
                for photo, concept, value in answers
            ]
        )
