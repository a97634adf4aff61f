"""Keep each concept's outcome up to date with the answers. It is what `save` would write.

Where the job learns from a sample of the unlabelled photos, a concept is learned alone and in memory. Any
other run, such as one with exclusive labels, goes through the job's whole learner, which takes seconds.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from htvw_dask.learn.answered import with_answers
from htvw_dask.learn.step import learn
from htvw_dask.learn.train.labels import origins_of, regime_of, trainable
from htvw_dask.learn.train.prompts import described_among
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.precision import GIVEN, PrecisionPosterior
from htvw_dask.publish.annotate.scores import Annotated
from htvw_dask.publish.annotate.thresholds import threshold_of
from htvw_dask.publish.step import annotate_all
from htvw_dask.review.gallery import Gallery
from htvw_dask.review.outcome import Labels, Outcome, Standing
from htvw_dask.review.quick import QuickLearner
from htvw_dask.runtime.storage import store
from htvw_dask.sources.answers.overlay import over_settings
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.labels import label_matrix, open_labels
from htvw_dask.sources.rows import Row, fold

#: Outcomes are kept for so many rows in all, which is about half a gigabyte.
MAX_KEPT_ROWS = 2 * 10**7


class _LabelState:
    """The labels of the rows that can be learned from, after some answers."""

    def __init__(self, gallery: Gallery, answers: Answers) -> None:
        self.answers, self._gallery, run = answers, gallery, gallery.run
        self.settings = over_settings(answers, run.settings)
        said = {n: row for n, row in gallery.labels_after(answers).items() if gallery.is_usable[n]}
        self.numbers, self._rows = np.array(list(said), int), list(said.values())
        self.concepts: list[str] = []
        if self.settings.descriptions or any(row.positives for row in self._rows):
            unlabelled = [Row("", "")] * int(len(said) < gallery.is_usable.sum())
            self.concepts, given, _ = trainable([*self._rows, *unlabelled], self.settings)
            self.given = given[: len(said)]
            self.origins = origins_of(self._rows, self.concepts)
            listed = np.array([row.listed for row in self._rows], bool)
            described = described_among(self.settings, self.concepts)
            items, usable = gallery.items[self.numbers], gallery.items[gallery.distinct]
            self.regime = regime_of(run, usable, items, listed, self.given, self.origins, described)

    def key(self, concept: str) -> str:
        """Name all that a concept's outcome depends on."""
        if concept not in self.concepts or not self.regime.uses_sample:
            return self.answers.key
        known = self.given[:, column := self.concepts.index(concept)] != UNKNOWN
        wishes = [wish for name, wish in self.settings.concepts.items() if fold(name) == fold(concept)]
        said = self.numbers[known], self.given[known, column], self.origins[known, column]
        judged = sum(fold(concept) in row.judged for row in self._rows)
        return store.fingerprint(*said, wishes, judged, self.regime.alike, self.bare_copies)

    @cached_property
    def bare_copies(self) -> Array:
        """The rows without any label whose photo has one in a copy that the collection labels."""
        gallery, labelled = self._gallery, self.numbers[(self.given != UNKNOWN).any(axis=1)]
        return np.setdiff1d(
            gallery.copies[np.isin(gallery.items[gallery.copies], gallery.items[labelled])], labelled
        )

    def labels(self, concept: str) -> Labels:
        gallery, key = self._gallery, fold(concept)
        known, judged = np.full(len(gallery.rows), UNKNOWN, np.int8), np.zeros(len(gallery.rows), bool)
        if concept in self.concepts:
            known[self.numbers] = self.given[:, self.concepts.index(concept)]
        else:
            known[self.numbers] = label_matrix(self._rows, [concept], "unknown")[:, 0]
        judged[self.numbers] = [key in row.judged for row in self._rows]
        is_open, is_free = gallery.is_scored.copy(), gallery.is_scored.copy()
        is_open[self.numbers] = open_labels(self._rows, [concept])[:, 0]
        is_free[self.numbers] = [not row.listed for row in self._rows]
        is_shown = gallery.is_scored
        return Labels(known, judged & (known != UNKNOWN), is_open & is_shown, is_free & is_shown)

    def by_item(self, concept: str) -> tuple[Array, Array]:
        """Give each item its label and that label's origin. Among copies, Yes goes before No."""
        column, items = self.concepts.index(concept), self._gallery.items[self.numbers]
        n_items = len(self._gallery.run.index.items)
        labels, origins = np.full(n_items, UNKNOWN, np.int8), np.full(n_items, GIVEN, np.int8)
        np.maximum.at(labels, items, self.given[:, column])
        np.maximum.at(origins, items, self.origins[:, column])
        return labels, origins

    @cached_property
    def annotated(self) -> Annotated:
        run = with_answers(self._gallery.run, self.answers)
        return annotate_all(run, learn(run))


class Learning:
    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        self._said: _LabelState | None = None
        self._standings: dict[str, tuple[str, Standing]] = {}
        #: The most recently used come last. Each has the work that would make it exact.
        self._outcomes: dict[str, tuple[str, Outcome, Iterator[Outcome | None]]] = {}

    @cached_property
    def _quick(self) -> QuickLearner:
        return QuickLearner(self.gallery)

    def _after(self, answers: Answers) -> _LabelState:
        if self._said is None or self._said.answers.key != answers.key:
            self._said = _LabelState(self.gallery, answers)
        return self._said

    def _learn_alone(self, said: _LabelState, concept: str, labels: Labels) -> Iterator[Outcome | None]:
        gallery, (of_items, origins) = self.gallery, said.by_item(concept)
        usable, bare = gallery.items[gallery.distinct], said.bare_copies
        described = bool(described_among(said.settings, [concept]))
        for result in self._quick.values(concept, of_items, said.settings):
            if result is None:
                yield None
                continue
            (held_out, in_fit), is_estimate = result
            finds = PrecisionPosterior(
                held_out[usable],
                of_items[usable],
                origins[usable],
                alike=said.regime.alike,
                described=described,
            )
            values = held_out[gallery.items]
            values[bare] = in_fit[gallery.items[bare]]
            threshold = threshold_of(said.settings, concept, finds.best_cut(), finds.precision_cuts)
            yield Outcome(labels, values, finds, finds.scores, threshold, is_estimate=is_estimate)

    def _learn(self, said: _LabelState, concept: str) -> Iterator[Outcome | None]:
        """Yield ever better outcomes, with pauses between them."""
        labels = said.labels(concept)
        values, predicted = np.zeros(len(labels.known)), np.zeros(len(labels.known), bool)
        if concept not in said.concepts:
            yield Outcome(labels, values)
        elif said.regime.uses_sample:
            yield from self._learn_alone(said, concept, labels)
        else:
            job, column = said.annotated, said.annotated.concepts.index(concept)
            values[job.numbers], predicted[job.numbers] = job.values[:, column], job.predicted[:, column]
            to_scores = job.finds[column].scores if said.regime.positive_unlabelled else expit
            yield Outcome(
                labels, values, job.finds[column], to_scores, float(job.thresholds[column]), predicted
            )

    def _keep(self, concept: str, key: str, outcome: Outcome, work: Iterator[Outcome | None]) -> None:
        self._outcomes.pop(concept, None)
        self._outcomes[concept], self._standings[concept] = (key, outcome, work), (key, outcome.standing())
        while len(self._outcomes) > max(MAX_KEPT_ROWS // len(outcome.values), 2):
            del self._outcomes[next(iter(self._outcomes))]

    def outcome(self, answers: Answers, concept: str) -> Outcome:
        """Return a concept's outcome, after learning it again if its labels have changed."""
        key = (said := self._after(answers)).key(concept)
        if concept not in self._outcomes or self._outcomes[concept][0] != key:
            work = self._learn(said, concept)
            self._keep(concept, key, next(filter(None, work)), work)
        return self._outcomes[concept][1]

    def expect(self, answers: Answers, rows: Sequence[int]) -> None:
        """Prepare to learn from answers for these rows."""
        if (said := self._after(answers)).concepts and said.regime.uses_sample:
            self._quick.expect(self.gallery.items[list(rows)])

    def standing(self, answers: Answers, concept: str) -> Standing | None:
        """Return a concept's figures, unless it must be learned again first."""
        key, standing = self._standings.get(concept, (None, None))
        return standing if key == self._after(answers).key(concept) else None

    def refine(self, answers: Answers, concept: str) -> None:
        """Do a small part of the work that turns an estimated outcome into the exact one."""
        if self.outcome(answers, concept).is_estimate:
            key, _, work = kept = self._outcomes.pop(concept)  # work that fails is begun anew
            if better := next(work):
                self._keep(concept, key, better, work)
            else:
                self._outcomes[concept] = kept
