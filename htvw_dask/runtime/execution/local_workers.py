"""Worker processes on this machine. One helper imports the libraries, and then runs a nanny for each."""

import asyncio
import logging
import sys
import tempfile
from importlib import import_module
from typing import Any

from htvw_dask.errors import HtvwError
from htvw_dask.runtime.execution.processes import START_METHOD, Helper, take_order

LOOPBACK = "127.0.0.1"
MIN_WORKER_BYTES = 2 * 2**30
#: How often the helper may be killed before the job gives up.
MAX_FAILURES = 20

#: Dask always opens a port for HTTP. It is on loopback and serves nothing, until it is closed again.
NO_DASHBOARD: dict[str, Any] = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
LOCAL_CONFIG = {
    "distributed.comm.require-encryption": False,  # a remote cluster's settings may be in the environment
    "distributed.scheduler.allowed-failures": 0,  # ClusterRunner decides what to try again
    "distributed.scheduler.worker-saturation": 1.0,  # a task waits for whichever worker is free first
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.target": False,  # tasks hold no results that could be spilled,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,  # or that a pause would let go
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def default_workers() -> int:
    """One a core, as far as the memory goes."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return int(max(1, min(CPU_COUNT, MEMORY_LIMIT // MIN_WORKER_BYTES)))


def dask_setup(worker: Any) -> None:
    """Dask calls this in each worker that preloads this module. The worker's loop closes the HTTP port."""
    worker.loop.add_callback(_close_http, worker)


async def _close_http(worker: Any) -> None:
    await worker
    worker.http_server.stop()


async def _supervise(n_workers: int, address: str, security: Any, scratch: str) -> None:
    """Dask's nannies restart a worker that dies, and kill one that outgrows its share of the memory."""
    import dask
    from distributed import Nanny
    from distributed.system import MEMORY_LIMIT

    logging.disable()
    tempfile.tempdir = scratch  # Dask puts the key in a file for a moment, which a kill would leave behind
    options = NO_DASHBOARD | {
        "host": LOOPBACK,
        "security": security,
        "local_directory": scratch,
        "nthreads": 1,
    }
    options |= {"memory_limit": MEMORY_LIMIT // n_workers, "preload": [__spec__.name]}
    with dask.config.set(LOCAL_CONFIG | {"distributed.worker.multiprocessing-method": START_METHOD}):
        nannies: list[Nanny] = []
        for attempts_left in reversed(range(n_workers + MAX_FAILURES)):
            try:
                nannies += [await Nanny(address, **options)] if len(nannies) < n_workers else []
            except RuntimeError:  # a worker may die of its first task before its nanny has heard from it
                if attempts_left < n_workers - len(nannies):
                    raise
        await asyncio.gather(*(nanny.finished() for nanny in nannies))


class LocalWorkers:
    """Starts to import `modules` at once, so that the workers are ready by the time that the caller is."""

    def __init__(self, *modules: str) -> None:
        self._arguments = __name__, "htvw_dask.runtime.execution.worker_side", *modules
        self._helper = Helper(*self._arguments)
        self._n_failures = 0

    def attach(self, n_workers: int, address: str, security: Any, scratch: str) -> None:
        """The key travels through a pipe, where no other account can see it."""
        self._order = n_workers, address, security, scratch
        self._helper.send(self._order)

    def keep(self) -> None:
        """Replace a helper that was killed."""
        if (status := self._helper.poll()) is None:
            return
        self._n_failures += 1
        if status == 1 or self._n_failures > MAX_FAILURES:
            raise HtvwError("the worker processes keep failing; --scheduler threads does without them")
        self._helper.stop()
        self._helper = Helper(*self._arguments)
        self._helper.send(self._order)

    def close(self) -> None:
        self._helper.stop()


if __name__ == "__main__":
    for module in sys.argv[1:]:
        import_module(module)
    asyncio.run(_supervise(*take_order()))
