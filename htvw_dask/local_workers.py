"""Worker processes on this machine. One helper imports the libraries, then starts and restarts the workers."""

import asyncio
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import wait

import psutil

from htvw_dask.processes import end_with_starter, start_child, start_helper, stop_helper

LOOPBACK = "127.0.0.1"
#: When the workers together hold this share of the memory, the largest is killed and its task runs alone.
MEMORY_SHARE = 0.9

LOCAL_CONFIG = {
    "distributed.comm.require-encryption": False,  # a remote cluster's settings may be in the environment
    "distributed.scheduler.allowed-failures": 0,  # ClusterRunner decides what to try again
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.target": False,  # tasks hold no results that could be spilled,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,  # or that a pause would let go
    "distributed.admin.system-monitor.gil.enabled": False,
}


def _work(address: str, memory_limit: int) -> None:
    import dask
    from distributed import Worker

    async def serve() -> None:
        options = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "dashboard": False}
        async with Worker(address, nthreads=1, memory_limit=memory_limit, **options) as worker:  # type: ignore[arg-type]
            await worker.finished()

    logging.disable()
    with dask.config.set(LOCAL_CONFIG):
        asyncio.run(serve())
    os._exit(0)  # without waiting for a task that is still running


def _supervise(address: str, n_workers: int, modules: Sequence[str]) -> None:
    end_with_starter()
    for module in modules:
        import_module(module)
    from distributed.system import MEMORY_LIMIT

    children = []
    while True:
        while len(children) < n_workers:
            children.append(start_child(_work, address, MEMORY_LIMIT // n_workers))
        if wait([child.sentinel for child in children], 0.25):
            time.sleep(0.1)
        children = [child for child in children if child.is_alive()]
        with suppress(psutil.Error):
            sizes = [psutil.Process(child.pid).memory_info().rss for child in children]
            if sum(sizes) > MEMORY_SHARE * MEMORY_LIMIT:
                children[sizes.index(max(sizes))].kill()


@contextmanager
def local_workers(address: str, n_workers: int, modules: Sequence[str]) -> Iterator[None]:
    """Returns at once. The workers join the scheduler when `modules` are imported."""
    arguments = __name__, address, str(n_workers), *modules
    helpers, lock, stop = [start_helper(*arguments)], threading.Lock(), threading.Event()

    def keep() -> None:
        while helpers[0].wait() < 0:  # killed, as opposed to unable to start
            with lock:
                if stop.is_set():
                    return
                stop_helper(helpers[0])
                helpers[0] = start_helper(*arguments)

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        with lock:
            stop.set()
            stop_helper(helpers[0])


if __name__ == "__main__":
    _supervise(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
