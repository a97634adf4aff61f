"""The training set: which concepts can be trained, on which items, in which folds.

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
from htvw_dask.learn.train.rows import TrainingRows
from htvw_dask.learn.train.sample import labels_of, near_duplicates, sample_rows
from htvw_dask.learn.train.shift import detect_shift
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.positive_unlabelled import MIN_EXAMPLES, is_zero_shot
from htvw_dask.methods.learning.precision import ASKED, DRAWN, GIVEN
from htvw_dask.methods.learning.pseudo_labels import MIN_OTHERS, MOST, room_for_others
from htvw_dask.methods.learning.shift import ALIKE, UNLIKE, are_classes
from htvw_dask.methods.statistics.folds import assign_folds, merge_groups
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.sources.labels import concepts_of, distinct_labels, label_matrix
from htvw_dask.sources.rows import Row, fold, named_few
from htvw_dask.sources.table import PhotoTable

#: Unlabelled photos that stand in as negatives: so many for each positive, up to a limit.
NEGATIVES_A_POSITIVE, MAX_SAMPLED = 5, 2000
NO_LABELS = (
    "no photo outside the test split has a label; sort some into a folder for each concept, "
    "give a table with a labels column, or name a concept with --concept"
)


@dataclass
class Training(TrainingRows):
    """The labelled rows, by rising item."""

    concepts: list[str]
    left_out: dict[str, str]
    of_row: Array  # each row's place in the training set, or −1
    given: Array  # `labels` without the negatives that only stand in
    origins: Array  # (n, n_concepts): GIVEN, ASKED or DRAWN
    #: The items that tell what is to be labelled: the unlabelled ones, or for want of any the test photos.
    others: Array
    #: The labelled photos look like a random sample of all.
    alike: bool
    #: Probabilities and thresholds come from the archive, and not from the labelled photos alone.
    positive_unlabelled: bool
    #: `sample_rows` with their labels, if the learner also learns from unlabelled photos.
    sample: TrainingRows | None
    #: The unlabelled photos mostly show one class each, which is guessed and learned from.
    guesses: bool


def trainable(rows: Sequence[Row], settings: Settings) -> tuple[list[str], Array, dict[str, str]]:
    """The concepts that non-test rows can train, their label matrix, and the reasons for the others."""
    concepts = sorted({fold(name): name for name in (*settings.descriptions, *concepts_of(rows))}.values())
    labels, described = (
        label_matrix(rows, concepts, settings.labels.missing),
        described_among(settings, concepts),
    )
    if settings.labels.exclusive:
        labels[(labels == UNKNOWN) & (labels == POSITIVE).any(axis=1, keepdims=True)] = NEGATIVE
    distinct, codes = distinct_labels(rows)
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


def _sample_negatives(
    run: OpenedRun, labels: Array, items: Array, concepts: list[str], *, for_all: bool
) -> None:
    """For all concepts or where negatives are lacking, mark some unlabelled rows as negative, in place."""
    n_positives, n_negatives = (labels == POSITIVE).sum(axis=0), (labels == NEGATIVE).sum(axis=0)
    lacking = for_all | (n_negatives < (n_positives if run.settings.labels.missing == "unknown" else 1))
    unlabelled = (labels == UNKNOWN).all(axis=1)
    pool = np.setdiff1d(items[unlabelled], items[~unlabelled])
    pool = pool if pool.size else np.unique(items[unlabelled])
    if not (lacking.any() and pool.size):
        return
    n_sampled = min(NEGATIVES_A_POSITIVE * n_positives[lacking].max(), MAX_SAMPLED, -(-pool.size // 2))
    sampled = run.index.items.sample(pool, n_sampled)
    labels[np.ix_(unlabelled & np.isin(items, sampled), lacking)] = NEGATIVE
    run.journal.notice(
        f"{n_sampled} unlabelled photos stand in as negatives, in training and in cross-validation, for "
        + named_few([concept for concept, lacks in zip(concepts, lacking, strict=True) if lacks])
    )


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


def origins_of(rows: Sequence[Row], concepts: Sequence[str]) -> Array:
    rows, codes = distinct_labels(rows)
    columns = {fold(concept): column for column, concept in enumerate(concepts)}
    origins = np.full((len(rows), len(concepts)), GIVEN, np.int8)
    for number, row in enumerate(rows):
        if row.asked or row.checked:
            for origin, names in ((ASKED, row.asked), (DRAWN, row.checked)):
                origins[number, [columns[name] for name in map(fold, names) if name in columns]] = origin
    return origins[codes]


def _distinct(items: Array, labels: Array) -> tuple[Array, Array]:
    """Choose one row of each item and labelling, in a canonical order. Also give every row's place there."""
    keys = [(item, row_labels.tobytes()) for item, row_labels in zip(items.tolist(), labels, strict=True)]
    first = {key: at for at, key in enumerate(keys)}
    place = {key: number for number, key in enumerate(sorted(first))}
    return np.array([first[key] for key in place], int), np.array([place[key] for key in keys], int)


def _groups(index: Index, used: Array, places: Array, trained_items: Array) -> Array:
    """Links are between rows, since copies may name different groups. Sorting fixes the numbering."""
    order, items = np.argsort(places, kind="stable"), index.items
    by_digest = items.digests[items.of_row[used[order]]].tolist()
    by_group = [group or None for group in index.rows[used[order]].texts("group")]
    near = near_duplicates(index, trained_items)[places[order]].tolist()
    groups = np.empty(len(trained_items), int)
    groups[places[order]] = merge_groups(len(order), [by_digest, by_group, near])
    return groups


def _can_learn_from_sample(settings: Settings, index: Index, n_labelled: int) -> bool:
    """A feature that reads labels would give them away to the held-out values."""
    reads_labels = any(f.weight and name not in index.matrices for name, f in settings.features.items())
    return settings.learner.kind == "svm" and 2 * n_labelled <= settings.learner.max_rows and not reads_labels


def _can_pseudo_label(settings: Settings, examples: Array, n_unlabelled: int) -> bool:
    learner, whole = settings.learner, examples[(examples != UNKNOWN).all(axis=1)]
    n_others = min(n_unlabelled, room_for_others(len(examples), learner.max_rows))
    has_others = n_others >= MIN_OTHERS * len(examples)
    return learner.hints and learner.kind == "svm" and has_others and are_classes(whole, MOST)


class Regime(NamedTuple):
    """How a run is learned. `Training` describes the fields."""

    others: Array
    alike: bool
    positive_unlabelled: bool
    uses_sample: bool
    guesses: bool


def regime_of(
    run: OpenedRun,
    usable: Array,
    items: Array,
    listed: Array,
    given: Array,
    origins: Array,
    described: Collection[int],
) -> Regime:
    """`usable` are all items outside the test split. The other arrays need only hold the rows with labels."""
    labelled = (given != UNKNOWN).any(axis=1)
    # Answers have no say here, so that those for one concept cannot change how another is learned.
    examples = np.flatnonzero(labelled & listed)
    examples = examples[_distinct(items[examples], given[examples])[0]]
    unlabelled = usable[~np.isin(usable, items[examples])]
    others = unlabelled if unlabelled.size else np.setdiff1d(run.index.items.of_row, np.append(usable, -1))
    likeness = detect_shift(run, items[examples], given[examples], others)
    is_open = not np.isin(unlabelled, items[(given != UNKNOWN).all(axis=1)]).all()
    guesses = likeness != UNLIKE or run.settings.labels.exclusive
    guesses = guesses and _can_pseudo_label(run.settings, given[examples], len(unlabelled))
    # Answers about drawn finds call for the archive's learner, unless the guesses would be lost with that.
    is_checked = DRAWN in origins and not guesses
    # Under `exclusive` the user has said that every photo shows one of the concepts.
    positive_unlabelled = is_open and not run.settings.labels.exclusive and (likeness == UNLIKE or is_checked)
    can_sample = _can_learn_from_sample(run.settings, run.index, len(np.unique(items[labelled])))
    zero_shot = any(is_zero_shot(given[:, c], described=True) for c in described)
    if zero_shot and not can_sample:
        raise InputError(
            f"a concept from words needs {MIN_EXAMPLES} examples here, as the run has more labelled photos "
            "than half of learner.max_rows, or a feature that reads labels"
        )
    positive_unlabelled = positive_unlabelled or zero_shot
    return Regime(
        others,
        likeness == ALIKE,
        positive_unlabelled,
        positive_unlabelled and can_sample,
        guesses and not positive_unlabelled,
    )


def build_training(run: OpenedRun) -> Training:
    rows, usable, settings = run.index.rows, run.index.usable_rows(), run.settings
    usable_rows, items = rows[usable], run.index.items.of_row[usable]
    concepts, given, left_out = trainable(usable_rows, settings)
    _notice_left_out(run, concepts, left_out)
    _notice_conflicts(run.index, run.journal, usable, given)
    origins, listed = origins_of(usable_rows, concepts), usable_rows.where(lambda row: row.listed)
    others, alike, positive_unlabelled, uses_sample, guesses = regime_of(
        run, np.unique(items), items, listed, given, origins, described_among(settings, concepts)
    )
    labels = given.copy()
    if not uses_sample:
        _sample_negatives(run, labels, items, concepts, for_all=positive_unlabelled)

    used = np.flatnonzero((labels != UNKNOWN).any(axis=1))
    chosen, places = _distinct(items[used], labels[used])
    of_row, chosen = np.full(len(rows), -1), used[chosen]
    of_row[usable[used]] = places
    trained_origins = np.full(labels[chosen].shape, DRAWN, np.int8)
    np.minimum.at(trained_origins, places, origins[used])
    folds = np.zeros(0, int)
    if used.size:
        groups = _groups(run.index, usable[used], places, items[chosen])
        folds = assign_folds(labels[chosen], groups, settings.learner.folds, settings.seed)
    if not uses_sample and folds.max() == 0:
        run.journal.notice(
            "all labelled photos are in one group, so nothing can be cross-validated or calibrated"
        )
    stored = TrainingRows.stored(run.cache, items[chosen], labels[chosen], folds)
    sample = sample_rows(run) if uses_sample else None
    if sample:
        merged = labels_of(sample.items, stored.items, stored.labels)
        sample = TrainingRows.stored(run.cache, sample.items, merged, sample.folds)
    return Training(
        **vars(stored),
        concepts=concepts,
        left_out=left_out,
        of_row=of_row,
        given=given[chosen],
        origins=trained_origins,
        others=np.setdiff1d(others, stored.items),
        alike=alike,
        positive_unlabelled=positive_unlabelled,
        sample=sample,
        guesses=guesses,
    )
