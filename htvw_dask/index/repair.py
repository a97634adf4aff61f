"""Carry steps through although the store may be damaged."""

from collections.abc import Callable
from typing import TypeVar

from htvw_dask.errors import DamagedError
from htvw_dask.methods.arrays import batches
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import Task
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.claim import Claim

T = TypeVar("T")

#: How often the same stored object may be found damaged before the storage is taken to be at fault.
MAX_REPAIRS = 2


def _drop_all_damaged(cache: Cache) -> None:
    urls = store.objects(cache.root)
    with cache.journal.stage("verify"):
        parts = cache.runner.run(
            [Task(store.drop_damaged, part) for part in batches(urls, len(urls) // 256 + 8)]
        )
    if n_dropped := sum(parts):
        cache.journal.notice(f"further damaged objects in the store: {n_dropped}; computing them again")


def repairing(cache: Cache, claim: Claim, steps: Callable[[], T]) -> T:
    """Drop an object that `steps` finds damaged, and start over, which reuses everything else.

    Where there are two there may be thousands, so the second has the workers read the whole store.
    """
    repaired: list[str] = []
    while True:
        try:
            return steps()
        except DamagedError as error:
            claim.check()
            if repaired.count(error.url) >= MAX_REPAIRS or not error.url.startswith(cache.root + "/"):
                raise
            repaired.append(error.url)
            cache.journal.notice(f"{error}; computing it again")
            store.drop(error.url)
            if len(repaired) == 2:
                _drop_all_damaged(cache)
