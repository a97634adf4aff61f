"""A review of one run, as both the page and `open_run` use it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from threading import Lock
from typing import TypeVar

import numpy as np

from htvw_dask.errors import DamagedError, InputError, PhotoError
from htvw_dask.index.features.user_vectors import reads_photos
from htvw_dask.index.repair import repairing
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.answered import with_answers
from htvw_dask.learn.measuring.survey import Guarantee, Survey
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.regions.cells import Cells
from htvw_dask.methods.regions.detector import Detector
from htvw_dask.methods.survey.design import Goal
from htvw_dask.publish.result import Result
from htvw_dask.publish.step import learn_and_publish
from htvw_dask.review.learning import Learning
from htvw_dask.review.measuring import Measurer
from htvw_dask.review.outcome import Counts, Outcome, Standing
from htvw_dask.review.recording import NO_THRESHOLD, Recorder
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import Runner
from htvw_dask.runtime.settings.schema import Images
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.claim import claimed
from htvw_dask.sources.answers.log import Origin
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.details import Details
from htvw_dask.sources.images.photos import fetch, is_photo_of

T = TypeVar("T")
#: A save that the person asks for waits for one that began by itself.
_saving = Lock()


class Session(Recorder, Measurer):
    """Keeps each concept's outcome up to date with what is recorded, and saves it."""

    _learning_now: Learning | None = None

    @property
    def _learning(self) -> Learning:
        if self._learning_now is None or self._learning_now.gallery is not self.gallery:
            self._learning_now = Learning(self.gallery)
        return self._learning_now

    def _learned(self, step: Callable[[Learning, Answers, str], T], concept: str) -> T:
        concept = self.spelled(concept)
        with suppress(DamagedError):  # `clean` may have dropped what was gathered for learning
            return step(self._learning, self.answers, concept)
        self._learning_now = None
        return step(self._learning, self.answers, concept)

    def outcome(self, concept: str) -> Outcome:
        """Learn a concept again if its labels have changed, and return every row's result."""
        return self._learned(Learning.outcome, concept)

    def exact_outcome(self, concept: str) -> Outcome:
        self.sync()
        while (outcome := self.outcome(concept)).is_estimate:
            self.refine(concept)
        return outcome

    def seen_by_detector(self, concept: str, rows: Sequence[int]) -> list[tuple[Cells, Detector]]:
        """Give each row's cells with the concept's detector, or nothing if there is none."""
        if not (
            (detector := self._learned(Learning.detector, concept)) and (regions := self.gallery.regions)
        ):
            return []
        return [(cells, detector) for cells in regions.cells(self.gallery.items[list(rows)].tolist())]

    def survey(self, concept: str) -> Survey:
        return self._learned(Learning.survey, concept)

    def final_survey(self, concept: str) -> Survey:
        self.exact_outcome(concept)
        return self.survey(concept)

    @property
    def details(self) -> Details:
        return self.gallery.details

    def _named(self, photo: int) -> dict[str, str]:
        gallery, row = self.gallery, int(self.gallery.scored[photo])
        return {"photo": gallery.digest(row), "picture": gallery.picture(row), "path": gallery.rows[row].path}

    def picture_file(self, digest: str) -> tuple[bytes, Images]:
        gallery = self.gallery
        if not (rows := gallery.rows_with(digest)):
            raise PhotoError("the run has no such photo")
        photo, settings, is_gone = gallery.file(rows[0]), gallery.run.settings, gallery.rows.is_gone[rows[0]]
        if not photo.location:
            raise PhotoError("the photo has left the collection")
        data = fetch(photo.location)[1]
        if reads_photos(settings) and not (is_gone or is_photo_of(data, digest, photo.key)):
            raise PhotoError("the file has changed since it was indexed")
        return data, settings.images

    def guarantee(
        self, concept: str, *, precision: float | None = None, recall: float | None = None
    ) -> Guarantee:
        """Find a threshold with at least this precision or recall, or forecast the answers that one needs."""
        if (precision is None) == (recall is None):
            raise InputError("give either precision or recall, such as precision=0.95")
        if self.gallery.run.settings.labels.exclusive:
            raise InputError(NO_THRESHOLD)
        goal: Goal = "precision" if recall is None else "recall"
        threshold = self.exact_outcome(concept).threshold
        return self.survey(concept).guarantee(threshold, goal, precision or recall or 0)

    def standing(self, concept: str) -> Standing | None:
        """Return a concept's figures at once, or None if it must be learned again first."""
        return self._learning.standing(self.answers, concept)

    def counts(self, concept: str) -> Counts:
        return self._learning.counts(self.answers, concept)

    def predicted_rows(self, concept: str) -> Array:
        """Return the rows that got a concept when it was last learned."""
        return self._learning.predicted_rows(concept)

    def is_open(self, concept: str) -> Array:
        """Mark the items that can still be asked about."""
        gallery, known = self.gallery, self.outcome(concept).labels.known
        is_open = np.zeros(len(gallery.index.items), bool)
        is_open[gallery.items[gallery.is_usable & gallery.is_scored]] = True
        is_open[gallery.items[known != UNKNOWN]] = False
        return is_open

    def refine(self, concept: str) -> None:
        """Do a small part of the work that turns an estimated outcome into the exact one."""
        self._learned(Learning.refine, concept)

    def questions(self, concept: str, count: int, passed: Iterable[str] = ()) -> list[tuple[int, Origin]]:
        """Choose rows to ask about, but for the `passed` digests, and say how each was chosen."""
        gallery, is_open = self.gallery, self.is_open(concept)
        is_open[gallery.items[[row for digest in passed for row in gallery.rows_with(digest)]]] = False
        rows = gallery.distinct[is_open[gallery.items[gallery.distinct]]]
        chosen = self.outcome(concept).questions(rows, gallery.index.signatures[gallery.items[rows]], count)
        concept_id = self.answers.id_of(self.spelled(concept))
        self._origins |= {(gallery.digest(row), concept_id): origin for row, origin in chosen}
        self._learning.expect(self.answers, [row for row, _ in chosen])
        return chosen

    @property
    def unsaved(self) -> bool:
        """Whether `save` would change the results."""
        with suppress(FileNotFoundError, ValueError, KeyError):
            saved = files.read_json(files.join(self.folder, "run.json"))
            return saved["answers"] != self.answers.key or not self._indexed <= set(saved["store"])
        return bool(self._names)

    @property
    def _indexed(self) -> set[str]:
        return set(latest(self.folder, "index").get("store", ()))

    @property
    def index_notices(self) -> list[str]:
        """What the last job said while it read the collection, such as which files it left out."""
        return list(latest(self.folder, "index").get("notices", ()))

    def save(self) -> Result:
        """Write the tables, the metrics, the model and the report anew, from all answers so far."""
        journal = Journal(quiet=True)
        with _saving, claimed(self.folder, journal.notice) as claim:
            self.sync()
            journal.notices += self.index_notices
            run = OpenedRun.of(self.folder, self.gallery.run.settings, Runner(journal))
            run.cache.used, run.index = self._indexed, self.gallery.run.index
            run = with_answers(run, self.answers)
            return repairing(run.cache, claim, lambda: learn_and_publish(run, claim))
