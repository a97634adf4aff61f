"""Keep each concept's outcome up to date with the answers. It is what `save` would write.

A concept is learned alone and in memory. A run with exclusive labels, or with a cross-validated learner, goes
through the job's whole learner instead, which takes seconds.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from htvw_dask.learn.answered import with_answers
from htvw_dask.learn.measuring.population import Stated
from htvw_dask.learn.measuring.survey import Survey
from htvw_dask.learn.regions import Boxes, RegionEvidence, adds_to_scores, boxes_in
from htvw_dask.learn.step import learn
from htvw_dask.learn.train.labels import Known, origins_of, trainable
from htvw_dask.learn.train.prompts import described_among
from htvw_dask.learn.train.sample import SampleOfRun
from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.evidence import ASKED
from htvw_dask.methods.learning.precision import align_heads, on_one_scale
from htvw_dask.methods.regions.detector import Detector
from htvw_dask.publish.annotate.scores import Annotated, annotate
from htvw_dask.publish.annotate.thresholds import threshold_of
from htvw_dask.review.gallery import Gallery
from htvw_dask.review.outcome import Counts, Labels, Outcome, Standing
from htvw_dask.review.quick import Learned, QuickLearner, with_detector
from htvw_dask.runtime.storage import store
from htvw_dask.sources.answers.overlay import over_settings
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.labels import label_matrix, open_labels
from htvw_dask.sources.rows import Row, fold

#: Outcomes are kept for so many rows in all, which is about half a gigabyte.
MAX_KEPT_ROWS = 2 * 10**7


class _Key(NamedTuple):
    """Stands for all that a concept's outcome depends on."""

    model: str
    labels: tuple[int, ...]


class _LabelState:
    """The labels of the rows that can be learned from, after some answers."""

    def __init__(self, gallery: Gallery, answers: Answers) -> None:
        self.answers, self._gallery = answers, gallery
        self.settings = over_settings(answers, gallery.run.settings)
        self._all = gallery.labels_after(answers)
        said = {n: row for n, row in self._all.items() if gallery.is_usable[n]}
        self.numbers, self._rows = np.array(list(said), int), list(said.values())
        self.concepts: list[str] = []
        if self.settings.descriptions or any(row.positives for row in self._rows):
            unlabelled = [Row("", "")] * int(len(said) < gallery.is_usable.sum())
            self.concepts, labels, _ = trainable([*self._rows, *unlabelled], self.settings)
            self._labels, origins = labels[: len(said)], origins_of(self._rows, self.concepts, self.settings)
            described = described_among(self.settings, self.concepts)
            self.known = Known.merged(gallery.items[self.numbers], self._labels, origins, described)

    @cached_property
    def n_answers(self) -> Counter[str]:
        return Counter(name for row in self._rows for name in row.judged)

    @cached_property
    def n_given(self) -> Counter[str]:
        return Counter(key for row in self._rows for key in map(fold, row.positives) if key not in row.judged)

    def key(self, concept: str) -> str:
        """Name all that the model of a concept which is learned alone depends on."""
        known = self.known.labels[:, column := self.concepts.index(concept)] != UNKNOWN
        wishes = [wish for name, wish in self.settings.concepts.items() if fold(name) == fold(concept)]
        said = self.known.items[known], self.known.labels[known, column], self.known.origins[known, column]
        return store.fingerprint(*said, wishes, self.bare_copies, list(self.boxes[fold(concept)].items()))

    def of_items(self, concept: str) -> tuple[Array, Array]:
        """Give every item's label and its origin."""
        return self.known.on(np.arange(len(self._gallery.index.items)), self.concepts.index(concept))

    @cached_property
    def boxes(self) -> Boxes:
        return boxes_in(zip(self._gallery.items[self.numbers].tolist(), self._rows, strict=True))

    def stated(self, concept: str) -> Stated:
        """Of the scored rows."""
        gallery, numbers = self._gallery, list(self._all)
        said = Stated.of(self._all.values(), concept, self.settings.labels)
        whole = Stated(np.full(len(gallery.rows), UNKNOWN, np.int8), *np.zeros((2, len(gallery.rows)), bool))
        for array, part in zip(whole, said, strict=True):
            array[numbers] = part
        return Stated(*(array[gallery.scored] for array in whole))

    @cached_property
    def bare_copies(self) -> Array:
        """The rows without any label whose photo has one in another row."""
        gallery, labelled = self._gallery, self.numbers[(self._labels != UNKNOWN).any(axis=1)]
        return np.setdiff1d(
            gallery.copies[np.isin(gallery.items[gallery.copies], self.known.items)], labelled
        )

    def labels(self, concept: str) -> Labels:
        gallery, key = self._gallery, fold(concept)
        known = np.full(len(gallery.rows), UNKNOWN, np.int8)
        judged, confirmed = np.zeros((2, len(gallery.rows)), bool)
        if concept in self.concepts:
            known[self.numbers] = self._labels[:, column := self.concepts.index(concept)]
            is_yes = (self.known.labels[:, column] == POSITIVE) & (self.known.origins[:, column] >= ASKED)
            is_free = np.array([not row.listed for row in self._rows], bool)
            confirmed[self.numbers] = is_free & np.isin(gallery.items[self.numbers], self.known.items[is_yes])
        else:
            known[self.numbers] = label_matrix(self._rows, [concept], "unknown")[:, 0]
        for number, row in zip(self.numbers, self._rows, strict=True):
            if key in row.sampled:
                known[number] = confirmed[number] = key in map(fold, row.positives)
        judged[self.numbers] = [key in row.judged for row in self._rows]
        is_open, is_shown = gallery.is_scored.copy(), gallery.is_scored
        is_open[self.numbers] = open_labels(self._rows, [concept])[:, 0]
        return Labels(known, judged & (known != UNKNOWN), is_open & is_shown, is_shown, confirmed & is_shown)

    @cached_property
    def annotated(self) -> Annotated:
        run = with_answers(self._gallery.run, self.answers)
        return annotate(run, learn(run))


class Learning:
    def __init__(self, gallery: Gallery) -> None:
        self.gallery, self._sample = gallery, SampleOfRun(gallery.run)
        self._learns_alone = not (self._sample.is_cross_validated or gallery.run.settings.labels.exclusive)
        self._said: _LabelState | None = None
        self._standings: dict[str, tuple[_Key, Standing, Array]] = {}
        #: The most recently used come last. Each has the work that would make it exact.
        self._outcomes: dict[str, tuple[_Key, Outcome, Iterator[Outcome | None]]] = {}

    @cached_property
    def _quick(self) -> QuickLearner:
        return QuickLearner(self.gallery, self._sample)

    def _after(self, answers: Answers) -> _LabelState:
        if self._said is None or self._said.answers.key != answers.key:
            self._said = _LabelState(self.gallery, answers)
        return self._said

    def _key(self, answers: Answers, concept: str) -> _Key:
        said, taught = self._after(answers), answers.concepts.get(fold(concept))
        if not (self._learns_alone and concept in said.concepts):
            return _Key(answers.key, ())
        replies = [(at, answer.value) for at, answer in taught.photos.items()] if taught else []
        return _Key(
            said.key(concept),
            (hash(tuple(replies)), said.n_answers[fold(concept)], answers.sample(concept).n_seen),
        )

    def _evidence(self, said: _LabelState, concept: str, values: Array) -> RegionEvidence:
        assert self.gallery.regions
        boxes, background = said.boxes[fold(concept)], self.gallery.regions.background
        return RegionEvidence.of(*said.of_items(concept), boxes, values, background)

    def _values(self, said: _LabelState, concept: str) -> Iterator[Learned | None]:
        (classes,), regions = self._sample.classes([concept], said.answers.name_now), self.gallery.regions
        for learned in self._quick.values(concept, *said.of_items(concept), classes, said.settings):
            if learned and regions and adds_to_scores(self.gallery.run):
                yield from with_detector(
                    regions, learned, self._evidence(said, concept, learned.held_out[-1])
                )
            else:
                yield learned

    def detector(self, answers: Answers, concept: str) -> Detector | None:
        said, gallery = self._after(answers), self.gallery
        if not gallery.regions or concept not in said.concepts:
            return None
        values = np.zeros(len(gallery.index.items))
        values[gallery.items[gallery.scored]] = self.outcome(answers, concept).values[gallery.scored]
        return gallery.regions.fit(self._evidence(said, concept, values)).detector

    def _learn_alone(self, said: _LabelState, concept: str, labels: Labels) -> Iterator[Outcome | None]:
        items, calibrating, bare = self.gallery.items, self._sample.calibration_items, said.bare_copies
        of_items, origins = said.of_items(concept)
        said_of_them = of_items[calibrating], origins[calibrating]
        for learned in self._values(said, concept):
            if learned is None:
                yield None
                continue
            tagged = self._quick.tagged
            posterior, lines = align_heads(
                learned.held_out[:, calibrating], tagged[calibrating], *said_of_them, learned.method
            )
            by_head = learned.held_out[:, items]
            by_head[:, bare] = learned.applied[:, items[bare]]
            values = on_one_scale(by_head, lines, tagged[items])
            threshold = threshold_of(said.settings, concept, posterior.best_cut, posterior.precision_cuts)
            yield Outcome(labels, values, posterior, threshold, is_estimate=learned.is_estimate)

    def _learn(self, said: _LabelState, concept: str) -> Iterator[Outcome | None]:
        """Yield ever better outcomes, with pauses between them."""
        labels = said.labels(concept)
        values, predicted = np.zeros(len(labels.known)), np.zeros(len(labels.known), bool)
        if concept not in said.concepts:
            yield Outcome(labels, values)
        elif self._learns_alone:
            yield from self._learn_alone(said, concept, labels)
        else:
            job, column = said.annotated, said.annotated.concepts.index(concept)
            values[job.numbers], predicted[job.numbers] = job.values[:, column], job.predicted[:, column]
            predicted[job.numbers] |= job.decisions[:, column] & ~labels.is_open[job.numbers]
            yield Outcome(labels, values, job.posteriors[column], float(job.thresholds[column]), predicted)

    def _survey(self, answers: Answers, concept: str, outcome: Outcome) -> Survey:
        population = outcome.population(self._after(answers).stated(concept), self.gallery.scored)
        return Survey(population, self.gallery.unit_ids, answers.sample(concept))

    def _keep(self, answers: Answers, concept: str, outcome: Outcome, work: Iterator[Outcome | None]) -> None:
        """The `work` may have begun before the last answers of a sample, which change only the labels."""
        key, outcome = (
            self._key(answers, concept),
            replace(outcome, labels=self._after(answers).labels(concept)),
        )
        measurement = (
            self._survey(answers, concept, outcome).measurement if answers.sample(concept).n_seen else None
        )
        standing = outcome.standing(measurement if measurement and measurement.measured else None)
        self._outcomes.pop(concept, None)
        self._outcomes[concept] = key, outcome, work
        self._standings[concept] = key, standing, np.flatnonzero(outcome.predicted)
        while len(self._outcomes) > max(MAX_KEPT_ROWS // len(outcome.values), 2):
            del self._outcomes[next(iter(self._outcomes))]

    def outcome(self, answers: Answers, concept: str) -> Outcome:
        """Return a concept's outcome, after learning it again if what teaches it has changed."""
        key, kept = self._key(answers, concept), self._outcomes.get(concept)
        if not kept or kept[0].model != key.model:
            work = self._learn(self._after(answers), concept)
            self._keep(answers, concept, next(filter(None, work)), work)
        elif kept[0] != key:
            self._keep(answers, concept, *kept[1:])
        return self._outcomes[concept][1]

    def survey(self, answers: Answers, concept: str) -> Survey:
        return self._survey(answers, concept, self.outcome(answers, concept))

    def expect(self, answers: Answers, rows: Sequence[int]) -> None:
        """Prepare to learn from answers for these rows."""
        if self._learns_alone and self._after(answers).concepts:
            self._quick.expect(self.gallery.items[list(rows)])

    def standing(self, answers: Answers, concept: str) -> Standing | None:
        """Return a concept's figures, unless it must be learned again first."""
        key, standing, _ = self._standings.get(concept, (None, None, None))
        return standing if key == self._key(answers, concept) else None

    def counts(self, answers: Answers, concept: str) -> Counts:
        said = self._after(answers)
        return Counts(said.n_given[fold(concept)], said.n_answers[fold(concept)])

    def predicted_rows(self, concept: str) -> Array:
        return self._standings[concept][2] if concept in self._standings else np.empty(0, int)

    def refine(self, answers: Answers, concept: str) -> None:
        """Do a small part of the work that turns an estimated outcome into the exact one."""
        if self.outcome(answers, concept).is_estimate:
            _, _, work = kept = self._outcomes.pop(concept)  # work that fails is begun anew
            if better := next(work):
                self._keep(answers, concept, better, work)
            else:
                self._outcomes[concept] = kept
