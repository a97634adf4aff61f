"""The training set: which concepts can be trained, and what is known of them on which items.

It is made from the rows outside the `test` split, and from nothing else.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.prompts import described_among
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.evidence import ASKED, CHOSEN, DRAWN, GIVEN, IMPLIED, is_zero_shot
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.sources.labels import concepts_of, distinct_labels, label_matrix
from htvw_dask.sources.rows import Row, fold, named_few
from htvw_dask.sources.table import PhotoTable

NO_LABELS = (
    "no photo outside the test split has a label; sort some into a folder for each concept, "
    "give a table with a labels column, or name a concept with --concept"
)


class Known(NamedTuple):
    """What is known of some concepts on distinct, rising items."""

    items: Array  # (n,)
    labels: Array  # (n, n_concepts)
    origins: Array  # (n, n_concepts), as in evidence.py

    @classmethod
    def merged(cls, items: Array, labels: Array, origins: Array, described: Collection[int] = ()) -> "Known":
        """Join the rows of each item that has a label. Among copies, Yes goes before No."""
        used = (labels != UNKNOWN).any(axis=1)
        distinct, places = np.unique(items[used], return_inverse=True)
        both = np.full((len(distinct), labels.shape[1]), UNKNOWN, np.int8)
        np.maximum.at(both, places, np.where(labels == UNKNOWN, labels, labels * (DRAWN + 1) + origins)[used])
        labels, origins = np.divmod(both, DRAWN + 1)
        # Nothing but Yes, for a concept that had no example to ask by, is a list of examples.
        is_list = ((labels == UNKNOWN) | (labels == POSITIVE) & (origins == ASKED)).all(axis=0)
        is_list[list(described)] = False
        origins[:, is_list] = CHOSEN
        return cls(distinct, labels, np.where(labels == UNKNOWN, IMPLIED, origins))

    def on(self, items: Array, concepts: slice | int = slice(None)) -> tuple[Array, Array]:
        """Give the labels and the origins of any distinct items."""
        _, wanted, found = np.intersect1d(items, self.items, assume_unique=True, return_indices=True)
        shape = len(items), *self.labels[:, concepts].shape[1:]
        labels, origins = np.full(shape, UNKNOWN, np.int8), np.full(shape, IMPLIED, np.int8)
        labels[wanted], origins[wanted] = self.labels[found, concepts], self.origins[found, concepts]
        return labels, origins


@dataclass
class Training:
    concepts: list[str]
    left_out: dict[str, str]
    known: Known
    of_row: Array  # each labelled row's place among the known items, or −1


def trainable(rows: Sequence[Row], settings: Settings) -> tuple[list[str], Array, dict[str, str]]:
    """The concepts that non-test rows can train, their label matrix, and the reasons for the others."""
    concepts = sorted({fold(name): name for name in (*settings.descriptions, *concepts_of(rows))}.values())
    (distinct, codes), described = distinct_labels(rows), described_among(settings, concepts)
    labels = label_matrix(map(Row.for_training, distinct), concepts, settings.labels.missing)[codes]
    if settings.labels.exclusive:
        labels[(labels == UNKNOWN) & (labels == POSITIVE).any(axis=1, keepdims=True)] = NEGATIVE
    unlisted = np.array([not row.listed for row in distinct], bool)[codes]
    is_open = unlisted | (labels == UNKNOWN).all(axis=1)
    left_out = {}
    for c, (concept, column) in enumerate(zip(concepts, labels.T, strict=True)):
        if is_zero_shot(column, described=c in described):
            continue
        if not (column == POSITIVE).any():
            left_out[concept] = "no photo is labelled with it"
        elif not (column == NEGATIVE).any() and not (column[is_open] == UNKNOWN).any():
            left_out[concept] = "it has no negatives, and there are no unlabelled photos to stand in for them"
    kept = [c for c, concept in enumerate(concepts) if concept not in left_out]
    if not kept:
        causes = (f"{concept}: {reason}" for concept, reason in left_out.items())
        raise InputError(f"nothing can be trained: {next(causes, NO_LABELS)}")
    return [concepts[c] for c in kept], labels[:, kept], left_out


def check_labelled(rows: PhotoTable, reasons: Sequence[str]) -> None:
    """Say why, if skipping photos has left nothing to train on."""
    numbers = np.flatnonzero(rows.where(lambda row: row.positives) & ~rows.is_test)
    labelled = [(row, reasons[row]) for row in numbers.tolist()]
    if labelled and all(reason for _, reason in labelled):
        commonest = Counter(reason for _, reason in labelled).most_common(1)[0][0]
        example = next(rows[row].location for row, reason in labelled if reason == commonest)
        raise InputError(
            f"nothing can be trained: every labelled photo was skipped, such as {example}: {commonest}"
        )


def _notice_left_out(run: OpenedRun, concepts: list[str], left_out: dict[str, str]) -> None:
    """Add the concepts that no usable row mentions to `left_out`, and name them all."""
    rows, learned = run.index.rows, set(map(fold, concepts))
    for concept in concepts_of(rows[~rows.is_test]):
        if fold(concept) not in learned:
            left_out.setdefault(concept, "every photo labelled with it was skipped")
    for concept in concepts_of(rows):
        if fold(concept) not in learned:
            left_out.setdefault(concept, "only test photos are labelled with it")
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        run.journal.notice(f"left out {named_few(names)}: {reason}")
    known = {fold(name) for name in (*concepts, *left_out)}
    if unknown := [name for name in run.settings.concepts if fold(name) not in known]:
        run.journal.notice(f"the settings under `concepts` name no concept of this run: {named_few(unknown)}")


def _notice_conflicts(index: Index, journal: Journal, numbers: Array, labels: Array) -> None:
    """Name the exact copies of which one has a concept and another has not."""
    items, copies = index.items, defaultdict(list)
    labelled = np.flatnonzero((labels != UNKNOWN).any(axis=1))
    for at, digest in zip(labelled.tolist(), items.digests[items.of_row[numbers[labelled]]], strict=True):
        copies[digest].append(at)
    conflicts = []
    for places in (places for places in copies.values() if len(places) > 1):
        yes, no = labels[places] == POSITIVE, labels[places] == NEGATIVE
        if (disputed := yes.any(axis=0) & no.any(axis=0)).any():
            pair = (places[side[:, disputed.argmax()].argmax()] for side in (yes, no))
            conflicts.append(" and ".join(sorted(index.rows[numbers[at]].path for at in pair)))
    if conflicts:
        journal.notice(f"exact copies of a photo have different labels: {named_few(sorted(conflicts))}")


def origins_of(rows: Sequence[Row], concepts: Sequence[str], settings: Settings) -> Array:
    """Say, (n_rows, n_concepts), how each row came by its label, if it has one."""
    rows, codes = distinct_labels(rows)
    columns = {fold(concept): column for column, concept in enumerate(concepts)}
    origins = np.full((len(rows), len(concepts)), GIVEN if settings.labels.exclusive else IMPLIED, np.int8)
    for line, row in zip(origins, map(Row.for_training, rows), strict=True):
        named = {
            GIVEN: row.positives | row.negatives,
            CHOSEN: row.judged,
            ASKED: row.asked,
            DRAWN: row.checked,
        }
        for origin, names in named.items():
            for column in map(columns.get, map(fold, names)):
                if column is not None:
                    line[column] = origin
    return origins[codes]


def build_training(run: OpenedRun) -> Training:
    rows, usable, settings = run.index.rows, run.index.usable_rows(), run.settings
    usable_rows, items = rows[usable], run.index.items.of_row[usable]
    concepts, labels, left_out = trainable(usable_rows, settings)
    _notice_left_out(run, concepts, left_out)
    _notice_conflicts(run.index, run.journal, usable, labels)
    origins = origins_of(usable_rows, concepts, settings)
    known = Known.merged(items, labels, origins, described_among(settings, concepts))
    of_row, used = np.full(len(rows), -1), (labels != UNKNOWN).any(axis=1)
    of_row[usable[used]] = np.searchsorted(known.items, items[used])
    return Training(concepts, left_out, known, of_row)
