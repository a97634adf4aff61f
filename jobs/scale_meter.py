"""What the scale measurements share: two workers of 4 GB each, and a meter for time and memory."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import dask
import psutil
from distributed import Client

#: Dask's own value makes glibc hand every large array back to the system, which costs a page fault a page.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 256 * 2**20, "MALLOC_MMAP_THRESHOLD_": 32 * 2**20}


@contextmanager
def two_workers() -> Iterator[Client]:
    environment = {f"distributed.nanny.pre-spawn-environ.{name}": size for name, size in ALLOCATOR.items()}
    with (
        dask.config.set(environment),
        Client(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="4GB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as client,
    ):
        yield client


def cpu_seconds() -> float:
    """Of this process, which holds the client and the scheduler, and of the workers."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in [own, *own.children(recursive=True)])


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6


@contextmanager
def metered(name: str, client: Client) -> Iterator[None]:
    """Print a step's times, and the processes' peak memory since they started."""
    wall, cpu = time.perf_counter(), cpu_seconds()
    yield
    print(
        f"{name}: {time.perf_counter() - wall:.1f} s wall, {cpu_seconds() - cpu:.1f} s CPU; peak memory: "
        f"client {peak_megabytes()} MB, worker {max(client.run(peak_megabytes).values())} MB",
        flush=True,
    )
