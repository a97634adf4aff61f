"""The concepts that rows name, and their labels as a matrix."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.sources.rows import Row, fold
from htvw_dask.sources.table import PhotoTable


def distinct_labels(rows: Iterable[Row]) -> tuple[list[Row], Array]:
    """Return rows that stand for all, and each row's number among them. Many rows of a table say the same."""
    if isinstance(rows, PhotoTable):
        return rows.distinct_labels
    return (listed := list(rows)), np.arange(len(listed))


def _spellings(rows: Iterable[Row]) -> dict[str, str]:
    """Map each folded name to its commonest spelling; among equals, the first in sorted order."""
    (distinct, codes), counts = distinct_labels(rows), Counter[str]()
    for row, count in zip(distinct, np.bincount(codes).tolist(), strict=True):
        for name in (*row.positives, *row.negatives, *row.unknowns):
            counts[name] += count
    return {fold(name): name for name in sorted(counts, key=lambda name: (-counts[name], name), reverse=True)}


def one_spelling(rows: PhotoTable) -> Callable[[Row], Row]:
    """Make the rule that spells each concept one way. Test rows decide only what no other row mentions."""
    chosen = _spellings(rows[rows.is_test]) | _spellings(rows[~rows.is_test])

    @cache
    def respell(names: frozenset[str]) -> frozenset[str]:
        return frozenset(chosen[fold(name)] for name in names)

    return lambda row: replace(
        row,
        positives=respell(row.positives),
        negatives=respell(row.negatives),
        unknowns=respell(row.unknowns),
    )


def concepts_of(rows: Iterable[Row]) -> list[str]:
    """Return the sorted names that the rows mention, as a positive, a negative or an unknown."""
    return sorted(_spellings(rows).values())


def with_labels_of_copies(rows: PhotoTable, digests: Array) -> PhotoTable:
    """Give a picture that lies in several class folders all their labels, within or without `test`."""
    numbers = np.flatnonzero(rows.where(lambda row: row.listed) & (digests != b""))
    _, pictures, counts = np.unique(digests[numbers], return_inverse=True, return_counts=True)
    numbers, labels = (
        numbers[counts[pictures] > 1].tolist(),
        defaultdict[tuple[bytes, bool], frozenset[str]](frozenset),
    )
    copies = [
        (number, row, (digests[number], row.split == "test"))
        for number, row in zip(numbers, rows[numbers], strict=True)
    ]
    for _, row, key in copies:
        labels[key] |= row.positives
    return rows.with_labels({number: replace(row, positives=labels[key]) for number, row, key in copies})


def label_matrix(
    rows: Iterable[Row], concepts: Sequence[str], missing: Literal["negative", "unknown"]
) -> Array:
    """Return POSITIVE, NEGATIVE or UNKNOWN, int8 (n_rows, n_concepts). Names match in any case."""
    (distinct, codes), columns = distinct_labels(rows), {fold(name): c for c, name in enumerate(concepts)}
    column_of = cache(lambda name: columns.get(fold(name)))
    matrix = np.full((len(distinct), len(concepts)), UNKNOWN, np.int8)
    matrix[[row.listed and missing == "negative" for row in distinct]] = NEGATIVE
    for line, row in zip(matrix, distinct, strict=True):
        for value, names in (UNKNOWN, row.unknowns), (NEGATIVE, row.negatives), (POSITIVE, row.positives):
            for column in map(column_of, names):
                if column is not None:
                    line[column] = value
    return matrix[codes]


def open_labels(rows: Iterable[Row], concepts: Sequence[str]) -> Array:
    """Mark, (n_rows, n_concepts), the labels that are left to be predicted."""
    distinct, codes = distinct_labels(rows)
    stated = [replace(row, listed=False) if row.incomplete else row for row in distinct]
    return np.asarray(label_matrix(stated, concepts, "negative") == UNKNOWN)[codes]
