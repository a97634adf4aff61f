"""Time our work and a peer's in turns, and the photos that they work on."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.storage.files import read_bytes
from htvw_dask.sources.images.decoding import decode
from htvw_dask.sources.reading import read_collection

N_TURNS = 5
#: Work that has taken this many seconds gets no further turn.
ENOUGH_SECONDS = 15


class Timed(NamedTuple):
    seconds: float  # the median CPU time of a turn
    result: Any


def in_turns(*works: Callable[[], Any]) -> list[Timed]:
    times: list[list[float]] = [[] for _ in works]
    results = [None] * len(works)
    for _ in range(N_TURNS):
        for number, work in enumerate(works):
            if sum(times[number]) < ENOUGH_SECONDS:
                start = time.process_time()
                results[number] = work()
                times[number].append(time.process_time() - start)
    return [Timed(float(np.median(own)), result) for own, result in zip(times, results, strict=True)]


def row(
    work: str, peer: str, ours: Timed, theirs: Timed, agreement: str, n_descriptors: int = 0
) -> list[str]:
    def shown(seconds: float) -> str:
        return f"{n_descriptors / seconds / 1e3:,.0f}k/s" if n_descriptors else f"{seconds:.2f} s"

    ratio = f"{theirs.seconds / ours.seconds:.2f}×"
    return [work, shown(ours.seconds), peer, shown(theirs.seconds), ratio, agreement]


@cache
def photos(collection: str, n_photos: int) -> list[Array]:
    """Spread evenly over the collection."""
    rows = read_collection(collection).rows
    chosen = rows[:: max(len(rows) // n_photos, 1)][:n_photos]
    return [decode(read_bytes(row.location), size=256) for row in chosen]


@cache
def machine() -> tuple[float, float]:
    """Operations a second of BLAS's float32 matrix product, and bytes a second of a copy in memory."""
    square, source, target = np.ones((1536, 1536), np.float32), *np.ones((2, 2**26), np.float32)
    other = square.copy()
    product, copy = in_turns(lambda: square @ other, lambda: np.copyto(target, source))
    return 2 * 1536**3 / product.seconds, source.nbytes / copy.seconds


def share_of_product(n_multiplications: float, timed: Timed) -> str:
    return f"{2 * n_multiplications / timed.seconds / machine()[0]:.0%} of the matrix product's speed"
