"""Worker processes on this machine. One helper imports the libraries, then starts and restarts them."""

import asyncio
import logging
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import wait
from typing import Any

import psutil

from htvw_dask.errors import HtvwError
from htvw_dask.runtime.execution.processes import Helper, start_child, take_order

LOOPBACK = "127.0.0.1"
MIN_WORKER_BYTES = 2 * 2**30
#: When the workers together hold this share of the memory, the largest is killed. Its task runs again later.
MEMORY_SHARE = 0.9
#: How often a worker may fail to start, or the helper be killed, before the job gives up.
MAX_FAILURES = 20
_FAILED = 70  # a worker's exit status that no crash or hang gives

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


def _work(address: str, security: Any, scratch: str, memory_limit: int) -> None:
    import dask
    from distributed import Worker

    async def serve() -> None:
        options = {**NO_DASHBOARD, "host": LOOPBACK, "security": security, "local_directory": scratch}
        async with Worker(address, nthreads=1, memory_limit=memory_limit, **options) as worker:
            worker.http_server.stop()
            await worker.finished()

    logging.disable()
    tempfile.tempdir = scratch  # Dask puts the key in a file for a moment, which a kill would leave behind
    try:
        with dask.config.set(LOCAL_CONFIG):
            asyncio.run(serve())
    except Exception:
        traceback.print_exc()
        os._exit(_FAILED)
    os._exit(0)  # without waiting for a task that is still running


def _supervise(modules: Sequence[str]) -> None:
    for module in modules:
        import_module(module)
    from distributed.system import MEMORY_LIMIT

    n_workers, *access = take_order()
    children: list[Any] = []
    n_failures = 0
    while n_failures < MAX_FAILURES:
        while len(children) < n_workers:
            children.append(start_child(_work, *access, MEMORY_LIMIT // n_workers))
        if wait([child.sentinel for child in children], 0.25):
            time.sleep(0.05)
        ended = [child for child in children if not child.is_alive()]
        n_failures += sum(child.exitcode == _FAILED for child in ended)
        children = [child for child in children if child not in ended]
        with suppress(psutil.Error):
            sizes = [psutil.Process(child.pid).memory_info().rss for child in children]
            if sum(sizes) > MEMORY_SHARE * MEMORY_LIMIT:
                children[sizes.index(max(sizes))].kill()
    os._exit(1)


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
    _supervise(sys.argv[1:])
