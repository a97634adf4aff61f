"""A collection's rows as columns."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.packed import Coded, Coder, Column, Texts
from htvw_dask.redaction import redact
from htvw_dask.sources.rows import Row

#: The fields of a row that say what it shows, and how it is used.
_STATED = [field.name for field in fields(Row) if field.name not in ("path", "location", "tags", "group")]
_stated_by = attrgetter(*_STATED)


def _bare_row(stated: Iterable[Any]) -> Row:
    """JSON has lists where a row has sets."""
    values: Iterable[Any] = (frozenset(value) if isinstance(value, list) else value for value in stated)
    return Row("", "", **dict(zip(_STATED, values, strict=True)))


@dataclass(eq=False, repr=False)
class RowTable(Column[Row]):
    """It makes a Row whenever one is asked for, so work on all rows is quicker on a column."""

    paths: Texts
    #: A location is a folder, with its last slash, and a name.
    folders: Coded[str]
    names: Texts
    tags: Coded[tuple[str, ...]]
    groups: Coded[str]
    #: Each row's labels and split, as a Row that has nothing else.
    stated: Coded[Row]

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "RowTable":
        if isinstance(rows, RowTable):
            return rows
        folders, tags, groups, stated = Coder(), Coder(), Coder(), Coder()

        def paths_and_names() -> Iterator[str]:
            for row in rows:
                folder, slash, name = row.location.rpartition("/")
                folders.add(folder + slash)
                tags.add(row.tags)
                groups.add(row.group)
                stated.add(_stated_by(row))
                yield from (redact(row.path), name)

        both = Texts.of(paths_and_names())
        coded = tags.column(), groups.column(), stated.column().mapped(_bare_row)
        return cls(both[::2], folders.column(), both[1::2], *coded)

    def __len__(self) -> int:
        return len(self.paths)

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def entries(self, span: slice) -> Iterator[Row]:
        columns = (column.entries(span) for column in self._columns())
        for path, folder, name, tags, group, said in zip(*columns, strict=True):
            labels = said.positives, said.negatives, said.unknowns, said.listed
            answers = said.judged, said.asked, said.checked, said.incomplete
            yield Row(path, folder + name, *labels, tags, said.split, group, *answers)

    def take(self, at: Array | slice) -> "RowTable":
        return RowTable(*(column.take(at) for column in self._columns()))

    def locations(self, at: Array | slice = slice(None)) -> Iterator[str]:
        return map(str.__add__, self.folders.take(at), self.names.take(at))

    @cached_property
    def is_test(self) -> Array:
        return self.stated.where(lambda row: row.split == "test")

    @cached_property
    def is_gone(self) -> Array:
        return self.stated.where(lambda row: row.split == "gone")

    def restated(self, change: Callable[[Row], Row]) -> "RowTable":
        """Change every row's labels or split, by a rule that looks at nothing else."""
        return replace(self, stated=self.stated.mapped(change))

    def with_labels(self, changed: Mapping[int, Row]) -> "RowTable":
        """Take the labels and the split of some numbered rows from others."""
        values, codes, new = self.stated.values, self.stated.codes.copy(), Coder()
        for row in changed.values():
            new.add(_stated_by(row))
        codes[list(changed)] = len(values) + np.array(new.codes, np.int32)
        return replace(self, stated=Coded([*values, *map(_bare_row, new.column().values)], codes))

    def redacted(self) -> "RowTable":
        if not any("://" in folder for folder in self.folders.values):
            return self
        if all(location == redact(location) for location in self.locations()):
            return self
        return RowTable.of(replace(row, location=redact(row.location)) for row in self)

    def arrays(self) -> dict[str, Array]:
        coded = self.folders, self.tags, self.groups, self.stated.mapped(_stated_by)
        values = json.dumps([column.values for column in coded], default=sorted)
        return {
            "texts": np.frombuffer(self.paths.data, np.uint8),
            "starts": np.array([self.paths.starts, self.names.starts]),
            "lengths": np.array([self.paths.lengths, self.names.lengths]),
            "values": np.frombuffer(zlib.compress(values.encode(), 1), np.uint8),
            "codes": np.array([column.codes for column in coded]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "RowTable":
        data, values = arrays["texts"].tobytes(), json.loads(zlib.decompress(arrays["values"].data))
        paths, names = (
            Texts(data, *spans) for spans in zip(arrays["starts"], arrays["lengths"], strict=True)
        )
        folders, tags, groups, stated = map(Coded, values, arrays["codes"])
        return cls(paths, folders, names, tags.mapped(tuple), groups, stated.mapped(_bare_row))
