"""Start or reach a Dask cluster, and run tasks on it through the loss of workers."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import dask.system
import numpy as np
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed, default_client
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from htvw_dask.errors import HtvwError, InputError
from htvw_dask.progress import Journal
from htvw_dask.tasks import Form, Task

LOOPBACK = "127.0.0.1"
MIN_WORKER_BYTES = 2 * 2**30
#: How often a task may lose its worker, while it runs alone, before it is taken for the cause.
MAX_CRASHES = 2

_LOCAL_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # ClusterRunner decides what to try again
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.pause": False,  # tasks hold no results that a pause would let go
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 * 2**20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
    "distributed.nanny.pre-spawn-environ.OPENCV_FOR_THREADS_NUM": 1,
}


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """Dask owns the cores, so BLAS and OpenCV in this process get one thread a task."""
    import cv2
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


def _start_local(*, processes: bool, workers: int | None) -> LocalCluster:
    n_workers = workers or max(1, min(dask.system.CPU_COUNT, MEMORY_LIMIT // MIN_WORKER_BYTES))
    return LocalCluster(
        n_workers=n_workers if processes else 1,
        threads_per_worker=1 if processes else n_workers,
        processes=processes,
        host=LOOPBACK if processes else None,
        memory_limit=MEMORY_LIMIT // n_workers if processes else None,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    """With no scheduler named: the caller's Client if there is one, else local worker processes."""
    with ExitStack() as stack:
        if scheduler is None:
            try:
                client = default_client()
            except ValueError:
                scheduler = "local"
        if scheduler in ("local", "threads"):
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            if scheduler == "threads":
                stack.enter_context(_one_thread_each())
            cluster = stack.enter_context(_start_local(processes=scheduler == "local", workers=workers))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        elif scheduler is not None:
            try:
                client = stack.enter_context(Client(scheduler, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"--scheduler: cannot reach {scheduler}: {error}") from error
        yield client


def _run_block(block: Any) -> Any:
    results = np.empty(1, object)
    results[0] = block[0].run()
    return results


class ClusterRunner:
    def __init__(self, client: Client, journal: Journal) -> None:
        self.client, self._journal = client, journal

    def _submit(self, tasks: Sequence[Task], form: Form) -> list[Future]:
        if form == "tasks":
            return list(self.client.map(Task.run, tasks, key=[task.key for task in tasks]))
        if form == "bag":
            import dask.bag

            parts = dask.bag.from_sequence(tasks, partition_size=1).map(Task.run).to_delayed()
        else:
            import dask.array

            blocks = dask.array.from_array(np.array(tasks, object), chunks=1, name=tasks[0].key)
            parts = list(blocks.map_blocks(_run_block, meta=np.empty(0, object)).to_delayed())
        return list(self.client.compute(parts))

    def _attempt(self, tasks: Sequence[Task], form: Form) -> list[Any]:
        """Each task's result, or the KilledWorker that it met."""
        self._journal.expect(len(tasks))
        futures = self._submit(tasks, form)
        results = {}
        try:
            for future in as_completed(futures, loop=self.client.loop):
                try:
                    results[future.key] = future.result() if form == "tasks" else future.result()[0]
                except KilledWorker as error:
                    results[future.key] = error
                self._journal.advance()
        except BaseException:
            self.client.cancel(futures)
            raise
        return [results[future.key] for future in futures]

    def _recover(self, task: Task) -> Any:
        """Run a task whose worker died, alone and in ever smaller parts, so that only a culprit is lost."""
        halves = task.halves()
        for _ in range(1 if halves else MAX_CRASHES):
            (result,) = self._attempt([task.again()], "tasks")
            if not isinstance(result, KilledWorker):
                return result
        if halves:
            return [entry for half in halves for entry in self._recover(half)]
        if substitute := task.without_culprit():
            return self._recover(substitute)
        raise HtvwError(
            f"{task.function.__name__.strip('_')} killed its worker {MAX_CRASHES} times, most likely "
            "for lack of memory; use fewer workers or a lower resources.block_mb"
        )

    def run(self, tasks: Sequence[Task], form: Form = "tasks") -> list[Any]:
        results = self._attempt(tasks, form) if tasks else []
        return [
            self._recover(task) if isinstance(result, KilledWorker) else result
            for task, result in zip(tasks, results, strict=True)
        ]
