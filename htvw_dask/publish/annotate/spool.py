"""A number for each photo and concept, kept in a temporary file where memory would be short."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from htvw_dask.methods.arrays import Array

MAX_HELD_BYTES, ROWS_AT_ONCE = 2**24, 2**14


class Spool:
    """It is indexed like a float64 matrix, and gives copies. Ask for a column or for some rows at a time."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.shape = n_rows, n_columns
        self._held = np.zeros(self.shape, order="F") if 8 * n_rows * n_columns <= MAX_HELD_BYTES else None
        if self._held is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for _ in range(n_columns):  # a full disk is an error here, and would be a crash in a mapping
                self._file.write(bytes(8 * n_rows))
            self._file.flush()

    def _matrix(self) -> Array:
        """A mapping counts as the process's memory for as long as it lasts."""
        if self._held is None:
            return np.memmap(self._file, np.float64, shape=self.shape, order="F")
        return self._held

    def __getitem__(self, key: Any) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(columns, slice):
            each = [self[rows, column] for column in range(self.shape[1])[columns]]
            return np.stack(each, axis=-1) if each else self._matrix()[rows, columns]
        return np.array(self._matrix()[rows, columns])

    def __setitem__(self, key: Any, values: Array) -> None:
        self._matrix()[key] = values

    def spans(self) -> Iterator[slice]:
        return (slice(start, start + ROWS_AT_ONCE) for start in range(0, self.shape[0], ROWS_AT_ONCE))

    def __iter__(self) -> Iterator[Array]:
        for span in self.spans():
            yield from self[span]
