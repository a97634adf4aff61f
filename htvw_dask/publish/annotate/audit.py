"""Two tables for checking a collection: the given labels that look wrong, and the duplicates."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from htvw_dask.index.photos import SIGNATURE, signatures_in
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array
from htvw_dask.methods.statistics.folds import DUPLICATE_BITS, near_duplicate_groups
from htvw_dask.publish.annotate.scores import Annotated
from htvw_dask.publish.exports.tables import table_of
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix
from htvw_dask.sources.labels import label_matrix


def doubtful_labels_table(annotated: Annotated) -> Iterator[bytes]:
    rows, concepts, scores = annotated.rows, annotated.concepts, annotated.scores
    cells = (
        (rows[row].path, concepts[c], str(int(given)), f"{scores[row, c]:.4f}", f"{chance:.4f}", suggested)
        for chance, row, c, given, suggested in annotated.doubts
    )
    return table_of(["path", "concept", "given", "score", "chance_wrong", "suggested"], cells)


def _group(url: str, signatures: Matrix) -> None:
    store.write(url, {"groups": near_duplicate_groups(signatures_in(signatures), DUPLICATE_BITS)})


def duplicate_groups(run: OpenedRun) -> Array:
    """Give each item its group of near-duplicates, which a worker finds."""
    if not (matrix := run.index.matrices.get(SIGNATURE)):
        return np.arange(len(run.index.items))
    run.cache.ensure(_group, [(url := run.cache.url("duplicates", matrix.fingerprint), matrix)])
    return store.read(url)["groups"]


def _duplicates(run: OpenedRun, annotated: Annotated, near: Array) -> Iterator[list[str]]:
    items, digests = run.index.items.of_row[annotated.numbers], run.index.items.digests
    starts = np.append(True, digests[1:] != digests[:-1])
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


def duplicates_table(run: OpenedRun, annotated: Annotated, groups: Array) -> Iterator[bytes]:
    header = ["group", "path", "kind", "split", "labels", "crosses_split", "labels_differ"]
    return table_of(header, _duplicates(run, annotated, groups))
