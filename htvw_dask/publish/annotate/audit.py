"""Two tables for checking a collection: the given labels that look wrong, and the duplicates."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN
from htvw_dask.methods.statistics.folds import near_duplicate_groups
from htvw_dask.methods.statistics.label_noise import chance_wrong, chance_wrong_alone
from htvw_dask.publish.annotate.scores import Annotated
from htvw_dask.publish.exports.tables import table_of
from htvw_dask.sources.rows import label_matrix

#: A label is listed from this chance of being wrong.
MIN_CHANCE = 0.4
#: Folds join photos that differ by more, since a false pair costs nothing there.
DUPLICATE_BITS = 6


def _doubts(run: OpenedRun, annotated: Annotated) -> Iterator[tuple[float, int, int, int, str]]:
    """Yield the chance, the row, the concept, its given label, and the concept that would fit better."""
    stated = np.flatnonzero(annotated.rows.stated.where(lambda row: row.labelled))
    labels = label_matrix(annotated.rows.stated[stated], annotated.concepts, run.settings.labels.missing)
    values, shown = annotated.values[stated], labels == POSITIVE
    if (labels != UNKNOWN).all() and (shown.sum(axis=1) == 1).all():
        chances, others = chance_wrong(values, shown.argmax(axis=1)), np.where(shown, -np.inf, values)
        for at in np.flatnonzero(chances >= MIN_CHANCE):
            yield chances[at], stated[at], shown[at].argmax(), 1, annotated.concepts[others[at].argmax()]
        return
    for concept, column in enumerate(labels.T):
        if (known := np.flatnonzero(column != UNKNOWN)).size:
            chances = chance_wrong_alone(values[known, concept], shown[known, concept])
            for at, chance in zip(known[chances >= MIN_CHANCE], chances[chances >= MIN_CHANCE], strict=True):
                yield chance, stated[at], concept, column[at], ""


def doubtful_labels_table(run: OpenedRun, annotated: Annotated) -> Iterator[bytes]:
    rows, scores = annotated.rows, annotated.scores
    cells = (
        (rows[row].path, annotated.concepts[c], str(given), f"{scores[row, c]:.4f}", f"{chance:.4f}", better)
        for chance, row, c, given, better in sorted(_doubts(run, annotated), key=lambda doubt: -doubt[0])
    )
    return table_of(["path", "concept", "given", "score", "chance_wrong", "suggested"], cells)


def _duplicates(run: OpenedRun, annotated: Annotated) -> Iterator[list[str]]:
    items, digests = run.index.items.of_row[annotated.numbers], run.index.items.digests
    near = near_duplicate_groups(run.index.signatures(np.arange(len(digests))), DUPLICATE_BITS)
    starts = np.append(True, digests.array[1:] != digests.array[:-1])
    photos = np.flatnonzero(starts)[np.cumsum(starts) - 1][items]  # by the first item of each
    n_copies, groups = np.bincount(photos), near[photos]
    listed = np.flatnonzero(np.bincount(groups)[groups] > 1)
    _, firsts, of_listed = np.unique(groups[listed], return_index=True, return_inverse=True)
    listed = listed[np.argsort(firsts[of_listed], kind="stable")]
    entries = zip(groups[listed], listed, annotated.rows[listed], strict=True)
    for group, (_, members) in enumerate(groupby(entries, itemgetter(0)), 1):
        _, numbers, rows = zip(*members, strict=True)
        crosses = len({row.split == "test" for row in rows if row.labelled}) > 1
        labels = label_matrix(rows, annotated.concepts, run.settings.labels.missing)
        differ = ((labels == POSITIVE).any(axis=0) & (labels == NEGATIVE).any(axis=0)).any()
        for number, row in zip(numbers, rows, strict=True):
            kind, given = "exact" if n_copies[photos[number]] > 1 else "near", ";".join(sorted(row.positives))
            yield [str(group), row.path, kind, row.split, given, str(int(crosses)), str(int(differ))]


def duplicates_table(run: OpenedRun, annotated: Annotated) -> Iterator[bytes]:
    header = ["group", "path", "kind", "split", "labels", "crosses_split", "labels_differ"]
    return table_of(header, _duplicates(run, annotated))
