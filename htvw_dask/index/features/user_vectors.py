"""The user's own vectors as a feature: matched to rows by path, checked, and scaled to length 1."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from htvw_dask.errors import InputError
from htvw_dask.index.features.base import Feature, PixelFeature, about_feature
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.half import to_half
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.sources.rows import Row
from htvw_dask.sources.vectors.vector_files import VectorFile, open_vectors

#: What can be wrong with a row's vector. A fault is a place in this tuple, and 0 is none.
FAULTS = ("", "no vector", "NaN or infinity in its vector", "only zeros in its vector")
NO_VECTOR, NOT_FINITE, ZEROS = 1, 2, 3
_VALUES_AT_ONCE = 2**22


class UserVectors(Feature):
    kind: Literal["vectors"]
    file: Annotated[str, Field(min_length=1)]
    missing: Literal["error", "skip"] = "error"

    def match(
        self, name: str, source: str, rows: Sequence[Row], encoding: str | None
    ) -> tuple[VectorFile, Array]:
        """Open a file, and find each row's number in it, or −1. Raises InputError."""
        with about_feature(name):
            file, paths = open_vectors(source, encoding)
            if ((numbers := file.match(paths, rows)) < 0).all():
                theirs = f"its first is {paths[0]!r}" if paths else "it has none"
                raise InputError(
                    f"no path in {file.location} is one of the collection's; "
                    f"{theirs}, and the collection's first is {rows[0].path!r}"
                )
        self.refuse_faults(name, file, rows, np.where(numbers < 0, NO_VECTOR, 0))
        return file, numbers

    def refuse_faults(self, name: str, file: VectorFile, rows: Sequence[Row], faults: Array) -> None:
        if self.missing == "error" and faults.any():
            first = int(np.flatnonzero(faults)[0])
            raise InputError(
                f"features.{name}: {file.location} has {FAULTS[faults[first]].replace(' its ', ' the ')} for "
                f"{(faults == faults[first]).sum():,} photo(s), first {rows[first].path!r}; mend the file, "
                f"or train with features.{name}.missing=skip"
            )


def reads_photos(settings: Settings) -> bool:
    """With the user's vectors and no pixel feature, the photos are never opened and need not exist."""
    return bool(settings.features_of(PixelFeature) or not settings.features_of(UserVectors))


def reason_for(name: str, fault: int) -> str:
    return f"{name}: it has {FAULTS[fault]}" if fault else ""


def read_unit(file: VectorFile, numbers: Array) -> tuple[Array, Array]:
    """These rows of the file as float16 of length 1, zeros where one has a fault, and the faults."""
    vectors = np.zeros((len(numbers), file.n_dims), np.float16)
    faults = np.full(len(numbers), NO_VECTOR, np.uint8)
    windows = numbers // file.rows_at_once
    for window in np.unique(windows[numbers >= 0]):
        wanted = np.flatnonzero(windows == window)
        first = int(numbers[wanted].min())
        stored = file.read(range(first, int(numbers[wanted].max()) + 1))
        for at in np.array_split(wanted, -(-len(wanted) * file.n_dims // _VALUES_AT_ONCE)):
            values = stored[numbers[at] - first].astype(np.float64, order="C")
            peaks = abs(values).max(axis=1)
            faults[at] = np.select([~np.isfinite(peaks), peaks == 0], [NOT_FINITE, ZEROS])
            sound = faults[at] == 0
            values = values[sound] / peaks[sound, None]  # so that no square overflows or vanishes
            values /= np.linalg.norm(values, axis=1, keepdims=True)
            vectors[at[sound]] = to_half(values.astype(np.float32))
    return vectors, faults
