"""A row's id: 64 bits of a hash of its content. It is also the random key by which rows are sampled."""

from binascii import unhexlify
from functools import reduce

import numpy as np

from htvw_dask.methods.arrays import Array

#: An odd multiplier maps no two ids to one.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def ids_of(digests: Array) -> Array:
    """Shorten hexadecimal digests, which are bytes, to uint64."""
    return np.frombuffer(unhexlify(digests.astype("S16").tobytes()), ">u8").astype(np.uint64)


def combined(*columns: Array) -> Array:
    """Give each row an id that depends on its ids in all the columns."""
    return reduce(lambda total, ids: total * _MULTIPLIER + ids, columns)
