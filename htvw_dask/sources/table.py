"""A collection's rows as an Arrow table, in the order of their source."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from htvw_dask.methods.arrays import Array
from htvw_dask.redaction import redact
from htvw_dask.sources.rows import LabelledBox, Row
from htvw_dask.sources.text_columns import (
    TEXT,
    decoded,
    encoded,
    lines_in,
    text_batches,
    text_column,
    texts_in,
)

#: A location is a folder, with its last slash, and a name. `tags` has one on each line, and `labels` is JSON.
COLUMNS = "path", "folder", "name", "tags", "group", "labels", "columns", "exif"
_REPETITIVE = "folder", "group", "labels", "columns"
_LABEL_FIELDS = [field.name for field in fields(Row) if field.name not in ("location", *COLUMNS)]
_label_values = attrgetter(*_LABEL_FIELDS)


@lru_cache(maxsize=2**16)
def _as_json(values: tuple[Any, ...]) -> str:
    return json.dumps(dict(zip(_LABEL_FIELDS, values, strict=True)), default=sorted)


@lru_cache(maxsize=2**16)
def _from_json(text: str) -> dict[str, Any]:
    parsed = json.loads(text)
    boxes = tuple(LabelledBox(*box) for box in parsed.pop("boxes", ()))
    return {name: frozenset(v) if isinstance(v, list) else v for name, v in parsed.items()} | {"boxes": boxes}


def _line(row: Row) -> tuple[str, ...]:
    folder, slash, name = row.location.rpartition("/")
    return (
        redact(row.path),
        folder + slash,
        name,
        "\n".join(row.tags),
        row.group,
        _as_json(_label_values(row)),
        row.columns,
        row.exif,
    )


def _row(line: Sequence[str]) -> Row:
    path, folder, name, tags, group, labels, columns, exif = line
    known: dict[str, Any] = {
        "tags": tuple(tags.splitlines()),
        "group": group,
        "columns": columns,
        "exif": exif,
    }
    return Row(path, folder + name, **known | _from_json(labels))


def tag_column(documents: Iterable[Sequence[str]]) -> pa.ChunkedArray:
    return text_column(map("\n".join, documents))


def tags_in(column: pa.ChunkedArray) -> list[tuple[str, ...]]:
    return [tuple(text.splitlines()) for text in texts_in(column)]


def has_text(column: pa.ChunkedArray) -> Array:
    return np.asarray(pc.binary_length(column)) > 0


class PhotoTable(Sequence[Row]):
    """An integer gives a Row. A slice, or an array of numbers or marks, gives a shorter table.

    Making Rows is slow, so work on all of them goes through the columns, or through `distinct_labels`.
    """

    def __init__(self, arrow: pa.Table) -> None:
        self.arrow = arrow

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "PhotoTable":
        if isinstance(rows, PhotoTable):
            return rows
        return cls.joined(
            pa.table({n: part[n].dictionary_encode() if n in _REPETITIVE else part[n] for n in COLUMNS})
            for part in text_batches(COLUMNS, map(_line, rows))
        )

    @classmethod
    def joined(cls, parts: Iterable[pa.Table]) -> "PhotoTable":
        return cls(pa.concat_tables(parts).unify_dictionaries().combine_chunks())

    def __len__(self) -> int:
        return len(self.arrow)

    def __iter__(self) -> Iterator[Row]:
        return map(_row, lines_in(self.arrow))

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, int | np.integer):
            return _row([decoded(column[int(at)].as_py()) for column in self.arrow.columns])
        if isinstance(at, slice):
            return PhotoTable(self.arrow[at])
        numbers = np.flatnonzero(at) if np.asarray(at).dtype == bool else np.asarray(at, np.int64)
        return PhotoTable(self.arrow.take(numbers))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def detached(self) -> "PhotoTable":
        """Copy the rows, so that they can be sent without the table that they were cut from."""
        columns = {name: self.arrow[name].cast(TEXT).take(np.arange(len(self))) for name in COLUMNS}
        return PhotoTable(
            pa.table({n: c.dictionary_encode() if n in _REPETITIVE else c for n, c in columns.items()})
        )

    def texts(self, column: str) -> Iterator[str]:
        return texts_in(self.arrow[column])

    def paths(self) -> Iterator[str]:
        return self.texts("path")

    def location_column(self) -> pa.ChunkedArray:
        return pc.binary_join_element_wise(
            self.arrow["folder"].cast(TEXT), self.arrow["name"], pa.scalar(b"", TEXT)
        )

    def locations(self) -> Iterator[str]:
        return map(str.__add__, self.texts("folder"), self.texts("name"))

    def has_distinct_paths(self) -> bool:
        return bool(pc.count_distinct(self.arrow["path"]).as_py() == len(self))

    @cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        order = np.argsort(hashes := np.fromiter(map(hash, self.paths()), np.int64), kind="stable")
        return hashes[order], order

    def find(self, path: str) -> int | None:
        """Return the number of the last row with this path."""
        (hashes, order), paths = self._by_hash, self.arrow["path"]
        alike = order[hashes.searchsorted(hash(path)) : hashes.searchsorted(hash(path), "right")]
        return next((row for row in alike[::-1].tolist() if paths[row].as_py() == encoded(path)), None)

    @cached_property
    def distinct_labels(self) -> tuple[list[Row], Array]:
        """The distinct labels and splits, as Rows with nothing else, and each row's number among them."""
        column = self.arrow["labels"].combine_chunks()
        used, codes = np.unique(column.indices, return_inverse=True)
        return [Row("", "", **_from_json(text)) for text in texts_in(column.dictionary.take(used))], codes

    def labels(self) -> Iterator[Row]:
        """Yield each row's entry of `distinct_labels`."""
        distinct, codes = self.distinct_labels
        return map(distinct.__getitem__, codes)

    def where(self, test: Callable[[Row], object]) -> Array:
        """Mark the rows whose labels and split pass a test."""
        distinct, codes = self.distinct_labels
        return np.array([bool(test(row)) for row in distinct], bool)[codes]

    @cached_property
    def is_test(self) -> Array:
        return self.where(lambda row: row.split == "test")

    @cached_property
    def is_gone(self) -> Array:
        return self.where(lambda row: row.split == "gone")

    def _relabelled(self, rows: Iterable[Row], codes: Array) -> "PhotoTable":
        texts = pa.array([encoded(_as_json(_label_values(row))) for row in rows], TEXT)
        return self.with_column("labels", texts.dictionary_encode().take(codes))

    def with_column(self, name: str, column: pa.Array | pa.ChunkedArray) -> "PhotoTable":
        return PhotoTable(self.arrow.set_column(COLUMNS.index(name), name, column))

    def restated(self, change: Callable[[Row], Row]) -> "PhotoTable":
        """Change every row's labels or split, by a rule that looks at nothing else."""
        distinct, codes = self.distinct_labels
        return self._relabelled(map(change, distinct), codes)

    def with_labels(self, changed: Mapping[int, Row]) -> "PhotoTable":
        """Take the labels and the split of some numbered rows from others."""
        distinct, codes = self.distinct_labels[0], self.distinct_labels[1].copy()
        codes[list(changed)] = len(distinct) + np.arange(len(changed))
        return self._relabelled(chain(distinct, changed.values()), codes)

    def redacted(self) -> "PhotoTable":
        suspects = np.asarray(pc.match_substring_regex(self.location_column(), "(?s)://.*[@?]"))
        if all(location == redact(location) for location in self[suspects].locations()):
            return self
        return PhotoTable.of(replace(row, location=redact(row.location)) for row in self)
