"""Columns that read like lists, at a few bytes an entry, so that a million photos fit in little memory."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from htvw_dask.methods.arrays import Array

T = TypeVar("T")
U = TypeVar("U")

#: So many entries become Python objects at a time.
PIECE = 2**14


def hashes_of(texts: Iterable[str]) -> Array:
    """Give each text 64 bits that stand for it within this process."""
    return np.fromiter(map(hash, texts), np.int64)


class Column(Sequence[T]):
    """An integer gives an entry. A slice, or an array of numbers or marks, gives a shorter column."""

    def entries(self, span: slice) -> Iterable[T]:
        raise NotImplementedError

    def take(self, at: Array | slice) -> "Column[T]":
        raise NotImplementedError

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, int | np.integer):
            return self.take(at)
        number = range(len(self))[at]
        return next(iter(self.entries(slice(number, number + 1))))

    def pieces(self) -> Iterator[Iterable[T]]:
        return (self.entries(slice(start, start + PIECE)) for start in range(0, len(self), PIECE))

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.pieces())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


@dataclass(eq=False, repr=False)
class Texts(Column[str]):
    """Texts end to end, in UTF-8. A file's name need not be valid Unicode."""

    data: bytes | bytearray
    starts: Array
    lengths: Array

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        data, lengths = bytearray(), array("i")
        for text in texts:
            data += (encoded := text.encode("utf-8", "surrogatepass"))
            lengths.append(len(encoded))
        return cls(data, np.cumsum(lengths, dtype=np.int64) - lengths, np.array(lengths, np.int32))

    def __len__(self) -> int:
        return len(self.starts)

    def entries(self, span: slice) -> list[str]:
        data, pairs = self.data, zip(self.starts[span].tolist(), self.lengths[span].tolist(), strict=True)
        return [data[start : start + length].decode("utf-8", "surrogatepass") for start, length in pairs]

    def take(self, at: Array | slice) -> "Texts":
        return Texts(self.data, self.starts[at], self.lengths[at])

    @cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        order = np.argsort(hashes := hashes_of(self), kind="stable")
        return hashes[order], order

    def find(self, text: str) -> int | None:
        """Return the place of the last entry that equals a text."""
        hashes, order = self._by_hash
        alike = order[hashes.searchsorted(hash(text)) : hashes.searchsorted(hash(text), "right")]
        return next((number for number in alike[::-1].tolist() if self[number] == text), None)


@dataclass(eq=False, repr=False)
class Digests(Column[str]):
    """Short ASCII texts of about one length, which NumPy can sort and search."""

    array: Array

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Digests":
        return cls(np.array(list(texts), "S"))

    def __len__(self) -> int:
        return len(self.array)

    def entries(self, span: slice) -> list[str]:
        return [entry.decode() for entry in self.array[span].tolist()]

    def take(self, at: Array | slice) -> "Digests":
        return Digests(self.array[at])

    def places_of(self, texts: Iterable[str]) -> Array:
        """Find each text's first place in a rising column, or −1."""
        wanted = (texts if isinstance(texts, Digests) else Digests.of(texts)).array
        if not len(self):
            return np.full(len(wanted), -1)
        # In another width, NumPy would copy the whole column.
        places = self.array.searchsorted(wanted.astype(self.array.dtype, copy=False)).clip(max=len(self) - 1)
        return np.where(self.array[places] == wanted, places, -1)


class Coder(dict[Hashable, int]):
    """Numbers the distinct values of a growing column."""

    def __init__(self) -> None:
        self.codes = array("i")

    def add(self, value: Hashable) -> None:
        self.codes.append(self.setdefault(value, len(self)))

    def column(self) -> "Coded[Any]":
        return Coded(list(self), np.array(self.codes, np.int32))


@dataclass(eq=False, repr=False)
class Coded(Column[T]):
    """A column in which many entries are equal. Each is the number of one of the `values`."""

    values: list[T]
    codes: Array

    def __len__(self) -> int:
        return len(self.codes)

    def entries(self, span: slice) -> Iterable[T]:
        return map(self.values.__getitem__, self.codes[span].tolist())

    def take(self, at: Array | slice) -> "Coded[T]":
        return Coded(self.values, self.codes[at])

    def where(self, test: Callable[[T], object]) -> Array:
        """Mark the entries that pass a test, which sees each value once."""
        return np.array([bool(test(value)) for value in self.values], bool)[self.codes]

    def mapped(self, change: Callable[[T], U]) -> "Coded[U]":
        used, codes = np.unique(self.codes, return_inverse=True)
        return Coded([change(self.values[code]) for code in used.tolist()], codes.astype(np.int32))
