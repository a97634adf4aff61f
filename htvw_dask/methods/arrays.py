"""Names for the array types that the packages exchange."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
#: A row for each photo: a dense array, or a ``scipy.sparse.csr_array``.
Rows: TypeAlias = Any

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
