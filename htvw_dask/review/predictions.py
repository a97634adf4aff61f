"""Measure what `predict` wrote. The answers are kept in its folder, and change none of its tables."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.learn.measuring.population import Population, Stated, UnitIds
from htvw_dask.learn.measuring.survey import Survey
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.publish.exports.labels import read_labels
from htvw_dask.publish.exports.places import read_seen
from htvw_dask.publish.exports.tables import read_scores
from htvw_dask.review.measuring import Measurer
from htvw_dask.sources.answers.log import Answer, AnswerLog, Change
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.details import Details
from htvw_dask.sources.images.photos import digest_of
from htvw_dask.sources.rows import fold
from htvw_dask.sources.table import PhotoTable


class PredictionsReview(Measurer):
    """A photo is known by its path and its file's stamp, so one that has changed counts as new."""

    def __init__(self, folder: str) -> None:
        self.folder, self._log = folder, AnswerLog(folder)
        self._paths, self._concepts, scores = read_scores(folder, gaps=True)
        if not (seen := {each.row.path: each for each in read_seen(folder)}).keys() >= set(self._paths):
            raise InputError(f"the tables in {folder} were changed; run `htvw predict` again")
        self._rows, self._scores = [seen[path].row for path in self._paths], np.nan_to_num(scores)
        self._identities = [digest_of(ascii((path, seen[path].stamp)).encode()) for path in self._paths]
        self._places = {
            name: at
            for at, pair in enumerate(zip(self._paths, self._identities, strict=True))
            for name in pair
        }
        self._ids, self._decided = (
            UnitIds(folder, np.array(self._identities, "S")),
            np.zeros(scores.shape, bool),
        )
        for label in read_labels(folder):
            self._decided[self._places[label.path], self._concepts.index(label.concept)] = True
        self.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Every answer is on disk already."""

    @property
    def concepts(self) -> list[str]:
        return self._concepts

    @cached_property
    def details(self) -> Details:
        return Details(PhotoTable.of(self._rows))

    def sync(self) -> None:
        self._log.refresh()
        self.answers = Answers.replay(self._log)

    def spelled(self, concept: str) -> str:
        if names := [name for name in self._concepts if fold(name) == fold(concept)]:
            return names[0]
        raise InputError(f"the predictions have no concept {concept!r}")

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
        return {"photo": self._identities[photo], "path": self._paths[photo]}

    def _record(self, changes: Sequence[Change]) -> str:
        action = self._log.append(changes)
        self.sync()
        return action

    def answer(self, path: str, concept: str, value: bool | None) -> None:
        """Say whether a photo shows a concept. None takes an answer back, or says that you cannot tell."""
        if value not in (True, False, None) or path not in self._places:
            raise InputError(
                f"give a path as in scores.csv, and True, False or None, got {path!r}, {value!r}"
            )
        self.sync()
        said = {
            "value": value if value is None else bool(value),
            "time": datetime.now(UTC).isoformat("T", "seconds"),
        }
        self._record([Answer.model_validate(self._subject(concept) | self._named(self._places[path]) | said)])
