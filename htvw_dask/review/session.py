"""A review of one run: what the page does, without the page."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from htvw_dask.arrays import UNKNOWN
from htvw_dask.collection.answers import Answers
from htvw_dask.collection.rows import fold, names_in
from htvw_dask.errors import DamagedError, InputError
from htvw_dask.execution.progress import Journal
from htvw_dask.exports.frames import labels_frame, scores_frame, skipped_frame
from htvw_dask.exports.labels import labels_of
from htvw_dask.model.answered import with_answers
from htvw_dask.model.result import Result
from htvw_dask.model.run import OpenedRun, latest
from htvw_dask.model.words import checked_words, require_words
from htvw_dask.review.archive import Archive
from htvw_dask.review.learning import Learning
from htvw_dask.review.outcome import Outcome, Standing
from htvw_dask.steps.learn import learn
from htvw_dask.steps.publish import publish
from htvw_dask.steps.repair import repairing
from htvw_dask.storage import files
from htvw_dask.storage.answer_log import Answer, AnswerLog, Change, Cut, Describe, Origin, Rename, Undo
from htvw_dask.storage.claim import claimed

T = TypeVar("T")

MAX_NAME = 200


def _new_name(name: str) -> str:
    if not isinstance(name, str) or len(names := names_in(name)) != 1 or len(name) > MAX_NAME:
        raise InputError(f"a concept's name has 1 to {MAX_NAME} characters, without ; or |, got {name!r}")
    return min(names)


class Review:
    """An opened run that takes answers. `open_run` makes one, and describes it."""

    def __init__(self, folder: str) -> None:
        self.folder, self._log = folder, AnswerLog(folder)
        self._index_note: object = None
        #: How each open question was chosen, by its photo's hash and its folded concept.
        self._origins: dict[tuple[str, str], Origin] = {}
        self.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Every answer is on disk already. Only `save` writes results."""

    def sync(self) -> None:
        """Take in what other programs have done in the folder: new answers, or a new index."""
        note, has_news = latest(self.folder, "index"), self._log.refresh()
        if note != self._index_note or not note:
            self.archive = Archive(OpenedRun.from_store(self.folder, Journal(quiet=True)))
            self._index_note, self._learning, has_news = note, Learning(self.archive), True
        if has_news:
            self.answers = Answers.replay(self._log)

    def _record(self, changes: Sequence[Change]) -> str:
        action = self._log.append(changes)
        self.answers = Answers.replay(self._log)
        return action

    @property
    def concepts(self) -> list[str]:
        """The concepts' names, sorted."""
        given = filter(None, map(self.answers.name_now, self.archive.given_concepts))
        return sorted({*given, *self.answers.names.values()})

    def _existing(self, concept: str) -> str | None:
        return next((name for name in self.concepts if fold(name) == fold(concept)), None)

    def spelled(self, concept: str) -> str:
        """Return an existing concept's name as the run spells it."""
        if (name := self._existing(concept)) is None:
            raise InputError(f"the run has no concept {concept!r}")
        return name

    def _learned(self, step: Callable[[Learning, Answers, str], T], concept: str) -> T:
        concept = self.spelled(concept)
        with suppress(DamagedError):  # `clean` may have dropped what was gathered for learning
            return step(self._learning, self.answers, concept)
        self._learning = Learning(self.archive)
        return step(self._learning, self.answers, concept)

    def outcome(self, concept: str) -> Outcome:
        """Learn a concept again if its labels have changed, and return every row's result."""
        return self._learned(Learning.outcome, concept)

    def standing(self, concept: str) -> Standing | None:
        """Return a concept's figures at once, or None if it must be learned again first."""
        return self._learning.standing(self.answers, concept)

    def refine(self, concept: str) -> None:
        """Do a small part of the work that turns an estimated outcome into the exact one."""
        self._learned(Learning.refine, concept)

    def questions(self, concept: str, count: int, passed: Iterable[str] = ()) -> list[tuple[int, Origin]]:
        """Choose rows to ask about, and say how each was chosen."""
        outcome, archive = self.outcome(concept), self.archive
        closed = np.zeros(len(archive.run.index.items.digests), bool)
        closed[archive.items[outcome.labels.known != UNKNOWN]] = True
        closed[archive.items[list(map(archive.number, passed))]] = True
        chosen = outcome.questions(archive.distinct, closed[archive.items[archive.distinct]], count)
        self._origins |= {(archive.digest(row), fold(concept)): origin for row, origin in chosen}
        self._learning.expect(self.answers, [row for row, _ in chosen])
        return chosen

    def ask(self, concept: str, count: int = 5) -> list[str]:
        """Return the paths of the photos that are most worth an answer now.

        Some teach, and some are finds drawn at random, which measure the precision.
        """
        if count < 1:
            raise InputError(f"count: must be at least 1, got {count}")
        self.sync()
        return [self.archive.rows[row].path for row, _ in self.questions(concept, count)]

    def answer(self, path: str, concept: str, value: bool | None) -> None:
        """Say whether a photo shows a concept, which may be new. None takes an answer back.

        The answer is on disk when this returns.
        """
        self.sync()
        self.answer_all([(path, concept, value, None)])

    def answer_all(self, answers: Iterable[tuple[str, str, bool | None, Origin | None]]) -> str:
        """Record answers as one action, and return its name. Without an origin, each takes its question's."""
        changes, names, by_photo = [], {fold(name): name for name in self.concepts}, self.answers.photos
        for path, concept, value, origin in answers:
            if value not in (True, False, None):
                raise InputError(f"an answer is True, False or None, got {value!r}")
            name, photo = _new_name(concept), self.archive.digest(self.archive.number(path))
            name, earlier = names.setdefault(key := fold(name), name), by_photo.get(key, {}).get(photo)
            origin = origin or (earlier.origin if earlier else self._origins.get((photo, key), "chosen"))
            value = None if value is None else bool(value)
            if value and self.archive.run.settings.labels.exclusive:
                rivals = (of[photo] for of in by_photo.values() if photo in of and of[photo].value)
                changes += [rival.model_copy(update={"value": False}) for rival in rivals]
            changes.append(Answer(photo=photo, path=path, concept=name, value=value, origin=origin))
        return self._record(changes)

    def found(self, concept: str) -> list[str]:
        """Return the paths of a concept's finds, best first: those answered Yes, then the predicted ones."""
        return list(self.archive.rows.paths[self._exact(concept).found_rows()])

    @property
    def scores(self) -> pd.DataFrame:
        """Each concept's probability, by path, after all answers so far. A concept without examples has 0."""
        rows, concepts = np.flatnonzero(self.archive.is_scored), self.concepts
        columns = np.reshape([self._exact(name).scores(rows) for name in concepts], (-1, len(rows)))
        return scores_frame(self.archive.rows.paths[rows], concepts, columns.T)

    @property
    def labels(self) -> pd.DataFrame:
        """What `save` would write into labels.csv."""
        archive, concepts, scores = self.archive, self.concepts, self.scores.to_numpy()
        numbers, answered = np.flatnonzero(archive.is_scored), archive.answered(self.answers)
        rows = archive.rows.with_labels(answered)[numbers]
        predicted = np.reshape(
            [self._exact(name).predicted[numbers] for name in concepts], (-1, len(numbers))
        )
        return labels_frame(labels_of(rows, concepts, scores, predicted.T))

    @property
    def skipped(self) -> pd.DataFrame:
        reasons = zip(self.archive.rows.paths, self.archive.run.index.items.reasons, strict=True)
        return skipped_frame((path, reason) for path, reason in reasons if reason)

    def precision_range(self, concept: str) -> tuple[float, float]:
        """Return a 90% range for the share of `found` that is right."""
        outcome = self._exact(concept)
        return outcome.summary(outcome.predicted)[1:]

    def _exact(self, concept: str) -> Outcome:
        self.sync()
        while (outcome := self.outcome(concept)).is_estimate:
            self.refine(concept)
        return outcome

    def add_concept(self, name: str, description: str | None = None) -> str:
        """Add a concept, which starts from its description if it has one.

        Like the next three, it returns an action for `undo`.
        """
        self.sync()
        changes: list[Change] = [Rename(concept=None, to=(name := self._free(name)))]
        if description is not None:
            require_words(self.archive.run.settings, "a description")
            changes.append(Describe(concept=name, description=checked_words(description)))
        return self._record(changes)

    def rename_concept(self, concept: str, name: str) -> str:
        self.sync()
        concept = self.spelled(concept)
        return self._record([Rename(concept=concept, to=self._free(name, concept))])

    def remove_concept(self, concept: str) -> str:
        self.sync()
        return self._record([Rename(concept=self.spelled(concept), to=None)])

    def set_threshold(self, concept: str, threshold: float | None) -> str:
        """Give a concept from this score on. None leaves the choice to htvw."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold: must lie between 0 and 1, got {threshold}")
        self.sync()
        if self.archive.run.settings.labels.exclusive:
            raise InputError("labels.exclusive gives each photo its top concept, with no threshold")
        return self._record([Cut(concept=self.spelled(concept), threshold=threshold)])

    def _free(self, name: str, concept: str | None = None) -> str:
        if self._existing(name := _new_name(name)) not in (None, concept):
            raise InputError(f"there is a concept {name!r} already")
        return name

    def undo(self, action: str) -> None:
        """Take back an action, whatever was done after it."""
        self.sync()
        if action in self._log.in_force():
            self._record([Undo(action=action)])

    @property
    def unsaved(self) -> bool:
        """Whether `save` would change the results."""
        with suppress(FileNotFoundError, ValueError, KeyError):
            saved = files.read_json(files.join(self.folder, "run.json"))
            return saved["answers"] != self.answers.key or not self._indexed <= set(saved["store"])
        return bool(self.concepts)

    @property
    def _indexed(self) -> set[str]:
        return set(latest(self.folder, "index").get("store", ()))

    def save(self) -> Result:
        """Write the tables, the metrics, the model and the report anew, from all answers so far."""
        journal = Journal(quiet=True)
        with claimed(self.folder, journal.notice) as claim:
            self.sync()
            run = replace(self.archive.run, journal=journal, used=self._indexed)
            run.index = self.archive.run.index
            run = with_answers(run, self.answers)
            return repairing(run, claim, lambda: publish(run, learn(run), claim))
