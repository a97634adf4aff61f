"""Names for the array types that the packages exchange."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
#: A row for each photo: a dense array, or a ``scipy.sparse.csr_array``.
Rows: TypeAlias = Any
Sliceable = TypeVar("Sliceable", bound=Any)

#: The three values of a label in a label matrix (int8, photos × concepts).
POSITIVE, NEGATIVE, UNKNOWN = 1, 0, -1


def dense(rows: Rows) -> Array:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def stack(blocks: list[Rows]) -> Rows:
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def unit_rows(rows: Array) -> Array:
    """Scale each row to length 1. A row of zeros stays one."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def distinct(values: Array) -> Array:
    """`np.unique` by sorting. Without counts it hashes, which takes 40 times as long for a million values."""
    return np.asarray(np.unique(values, return_counts=True)[0])


def places_in(rising: Array, wanted: Array) -> Array:
    """Find each wanted value's first place in a sorted array, or −1."""
    if not len(rising):
        return np.full(len(wanted), -1)
    # For bytes of another width, NumPy would copy the whole array.
    places = rising.searchsorted(wanted.astype(rising.dtype, copy=False)).clip(max=len(rising) - 1)
    return np.where(rising[places] == wanted, places, -1)


def ranges_of(n_rows: int, size: int) -> list[range]:
    return [range(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def batches(items: Sliceable, size: int) -> list[Sliceable]:
    return [items[start : start + size] for start in range(0, len(items), size)]
