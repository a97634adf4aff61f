"""How busy the client and the scheduler keep many workers, whose tasks only sleep for their real times.

    python -m jobs.scale_scheduler WORKERS PHOTOS_A_TASK MS_A_PHOTO [--rounds N]

The workers are Dask's own, each with its own port, in four processes. The tasks take the encode stage's way
to them, each with its photos. Every worker gets --rounds tasks on average, whose times vary by a tenth.
"""

import argparse
import asyncio
import multiprocessing
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, Worker

from htvw_dask.index.encode.pixels import over_blocks
from htvw_dask.runtime.execution.cluster import ClusterRunner
from htvw_dask.runtime.execution.local_workers import LOOPBACK, NO_DASHBOARD
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask

N_PROCESSES = 4


def serve(address: str, n_workers: int) -> None:
    async def work() -> None:
        options: dict[str, Any] = NO_DASHBOARD | {"host": LOOPBACK, "nthreads": 1, "memory_limit": None}
        workers = [await Worker(address, **options) for _ in range(n_workers)]
        await asyncio.gather(*(worker.finished() for worker in workers))

    asyncio.run(work())


def sleep(photos: list[PhotoFile], ms_a_photo: float) -> list[float]:
    seconds = len(photos) * ms_a_photo / 1000 * np.random.default_rng(int(photos[0].digest)).uniform(0.9, 1.1)
    time.sleep(seconds)
    return [seconds]


def tasks(n_tasks: int, size: int, ms_a_photo: float) -> Iterator[PhotoTask]:
    for first in range(0, n_tasks * size, size):
        numbers = (f"{number:024}" for number in range(first, first + size))
        photos = [
            PhotoFile(f"s3://archive/{first}.tar/{n}.jpg", n, extra=(None,), key=n * 2) for n in numbers
        ]
        yield PhotoTask(sleep, photos, ms_a_photo)


def busy_share(n_workers: int, size: int, ms_a_photo: float, n_rounds: int) -> float:
    with (
        LocalCluster(n_workers=0, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0") as cluster,
        Client(cluster) as client,
    ):
        for part in np.array_split(range(n_workers), N_PROCESSES):
            arguments = cluster.scheduler_address, len(part)
            multiprocessing.get_context("spawn").Process(target=serve, args=arguments, daemon=True).start()
        client.wait_for_workers(n_workers)
        runner, n_tasks = ClusterRunner(client, Journal(quiet=True)), n_workers * n_rounds
        list(runner.stream(tasks(n_workers, 1, 100), n_workers, over_blocks))  # the workers' imports
        start = time.perf_counter()
        slept = np.sum(list(runner.stream(tasks(n_tasks, size, ms_a_photo), n_tasks, over_blocks)))
        return float(slept / n_workers / (time.perf_counter() - start))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workers", type=int)
    parser.add_argument("photos_a_task", type=int)
    parser.add_argument("ms_a_photo", type=float)
    parser.add_argument("--rounds", type=int, default=8)
    print(f"the workers were busy {busy_share(*vars(parser.parse_args()).values()):.0%} of the time")
