"""Mirror dense descriptors left to right, which only moves their values about."""

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.lanes import kernel

_LAYOUT = np.arange(12).reshape(2, 2, 3)[:, ::-1].ravel()


@kernel
def _permute(values: Array, order: Array, out: Array) -> None:
    for p in range(len(values)):
        for k in range(len(order)):
            out[p, k] = values[p, order[k]]


def mirror(values: Array, block: Array, n_dims: int, out: Array) -> None:
    """Write the mirrored values to out.

    Each whole block of the first n_dims columns takes the order `block`, and the rest of those stay.
    Columns past n_dims are a colour layout.
    """
    order = np.arange(values.shape[1])
    for start in range(0, n_dims - len(block) + 1, len(block)):
        order[start : start + len(block)] = start + block
    if len(order) > n_dims:
        order[n_dims:] = n_dims + _LAYOUT
    _permute(values, order.astype(np.uint32), out)
