"""Carry steps through although the store may be damaged."""

from collections.abc import Callable
from typing import TypeVar

from htvw_dask.errors import DamagedError
from htvw_dask.index.run import OpenedRun, batches
from htvw_dask.runtime.execution.tasks import Task
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.claim import Claim

T = TypeVar("T")

#: How often the same stored object may be found damaged before the storage is taken to be at fault.
MAX_REPAIRS = 2


def _drop_all_damaged(run: OpenedRun) -> None:
    urls = store.objects(run.root)
    with run.journal.stage("verify"):
        parts = run.runner.run(
            [Task(store.drop_damaged, part) for part in batches(urls, len(urls) // 256 + 8)]
        )
    if n_dropped := sum(parts):
        run.journal.notice(f"further damaged objects in the store: {n_dropped}; computing them again")


def repairing(run: OpenedRun, claim: Claim, steps: Callable[[], T]) -> T:
    """Drop an object that `steps` finds damaged, and start over, which reuses everything else.

    Where there are two there may be thousands, so the second has the workers read the whole store.
    """
    repaired: list[str] = []
    while True:
        try:
            return steps()
        except DamagedError as error:
            claim.check()
            if repaired.count(error.url) >= MAX_REPAIRS or not error.url.startswith(run.root + "/"):
                raise
            repaired.append(error.url)
            run.journal.notice(f"{error}; computing it again")
            store.drop(error.url)
            if len(repaired) == 2:
                _drop_all_damaged(run)
