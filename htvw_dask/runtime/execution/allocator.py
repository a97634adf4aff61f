"""Tell glibc what to do with the memory of large arrays. It holds for the rest of the process."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def _set(option: int, value: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(option, value)


def keep_freed_arrays() -> None:
    """For a worker. By default, and more so under Dask's nanny, they are given back and faulted in again."""
    _set(_M_TRIM_THRESHOLD, 256 * 2**20)
    _set(_M_MMAP_THRESHOLD, 32 * 2**20)


def give_back_freed_arrays() -> None:
    """For the client of a large job, whose columns would otherwise leave holes in its heap."""
    _set(_M_MMAP_THRESHOLD, 2**20)
