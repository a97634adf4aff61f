"""What is known of photos apart from their labels, and the groups that this puts them in."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.sources.rows import fold, from_json, named_few
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import texts_in

FROM_EXIF = "taken", "latitude", "longitude", "camera", "width", "height"
#: Such a column of the user's stands over the camera's time, wherever it holds a date in ISO 8601.
_DATE_COLUMNS = "taken", "date", "datetime", "timestamp"


class Grouping(NamedTuple):
    names: list[str]  # sorted; "" has the photos of which it is not known
    of_row: Array


class Details:
    def __init__(self, rows: PhotoTable) -> None:
        self._rows = rows

    def _parsed(self, column: str) -> pd.DataFrame:
        encoded = self._rows.arrow[column].combine_chunks().dictionary_encode()
        distinct = pd.DataFrame(list(map(from_json, texts_in(encoded.dictionary))), dtype=object)
        return distinct.iloc[np.asarray(encoded.indices)].reset_index(drop=True).dropna(axis=1, how="all")

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The user's own, with NaN for an empty cell."""
        return self._parsed("columns")

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Those of FROM_EXIF that any photo has, and the user's columns, whose cells stand over them."""
        exif = self._parsed("exif")
        names = dict.fromkeys([*(name for name in FROM_EXIF if name in exif), *self.columns])
        return self.columns.combine_first(exif)[list(names)]

    @property
    def has_dates(self) -> bool:
        is_named = any(fold(name) in _DATE_COLUMNS for name in self.columns)
        return is_named or bool(pc.any(pc.starts_with(self._rows.arrow["exif"], '{"taken"')).as_py())

    @cached_property
    def days(self) -> pd.Series:
        """As 2024-05-31, or ""."""
        days = pd.Series("", self.frame.index, object)
        for name in (name for name in self.frame if fold(name) in _DATE_COLUMNS):
            parts = self.frame[name].map(str).str.extract(r"^(\d{4})[-/:.](\d\d)[-/:.](\d\d)")
            days = (parts[0] + "-" + parts[1] + "-" + parts[2]).fillna(days)
        return days

    def _values(self, by: str) -> pd.Series:
        for name in sorted(self.frame, key=lambda name: name != by):
            if fold(name) == fold(by):
                return self.frame[name].fillna("").map(str)
        if by == "month":
            return self.days.str[:7]
        if by == "folder":
            folders = (path.replace("\\", "/").rpartition("/")[0] or "." for path in self._rows.paths())
            return pd.Series(folders, dtype=object)
        raise InputError(f"--by: must be one of {named_few(['folder', 'month', *self.frame])}, got {by!r}")

    def grouped(self, by: str) -> Grouping:
        """Group by a column, or else by `folder` or `month`."""
        of_row, names = pd.factorize(self._values(by).to_numpy(object), sort=True)
        return Grouping(names.tolist(), of_row)
