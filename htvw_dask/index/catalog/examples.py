"""The examples that a run took over from another, and those of its own that it keeps copies of."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.photos import Index
from htvw_dask.sources.answers.log import Example
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.rows import LabelledBox, Row, fold
from htvw_dask.sources.table import PhotoTable

#: A run keeps a copy of so many examples of each concept, and of so many in all.
COPIES_A_CONCEPT, MAX_COPIES = 30, 600


def lasting_examples(index: Index) -> list[int]:
    """Choose the rows of which a run keeps copies. Labelled photos without any concept count as one."""
    rows = index.items.rows()
    rows = rows[
        (index.rows.where(lambda row: row.labelled) & ~index.rows.is_test & ~index.rows.is_gone)[rows]
    ]
    counts, ranked = Counter[str](), []
    for number, row in zip(rows.tolist(), index.rows[rows].labels(), strict=True):
        if (rank := min(counts[name] for name in row.positives or [""])) < COPIES_A_CONCEPT:
            counts.update(row.positives or [""])
            ranked.append((rank, number))
    return [number for _, number in sorted(ranked)[:MAX_COPIES]]


def with_examples(index: Index, examples: Mapping[str, Example]) -> PhotoTable:
    """Label the rows that are other runs' examples, unless the collection does.

    Whoever labelled one collection did not think of the other's concepts, so those are unknown.
    """
    finder, rows, changed = RowFinder(index), index.rows, dict[int, Row]()
    own = {fold(name): name for name in concepts_of(rows)}
    taken = {
        fold(name): name for example in examples.values() for name in (*example.positives, *example.negatives)
    }
    only_own, only_taken = (
        frozenset(a[key] for key in a.keys() - b.keys()) for a, b in ((own, taken), (taken, own))
    )
    spelled = taken | own
    for identity, example in examples.items():
        positives, negatives, unknowns = (
            frozenset(spelled.get(fold(name), name) for name in names)
            for names in (example.positives, example.negatives, example.unknowns)
        )
        for number in finder.rows_with(identity):
            if not ((row := rows[number]).labelled or row.split == "test"):
                changed[number] = replace(
                    row,
                    positives=positives,
                    negatives=negatives,
                    unknowns=unknowns | only_own,
                    listed=example.listed,
                    incomplete=example.incomplete,
                    boxes=tuple(LabelledBox(*box, is_relative=True) for box in example.boxes),
                )
    return rows.restated(
        lambda row: replace(row, unknowns=row.unknowns | only_taken) if row.listed else row
    ).with_labels(changed)
