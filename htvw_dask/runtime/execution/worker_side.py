"""What a worker does around each task: check that it is fit for the job, and keep crashes from repeating."""

import asyncio
import logging
import os
import pickle
import platform
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from distributed import Worker, get_worker
from distributed.utils import sync
from threadpoolctl import threadpool_limits

import htvw_dask
from htvw_dask.errors import HtvwError, InputError
from htvw_dask.redaction import redact_record
from htvw_dask.runtime.execution.quarantine import run_quarantined
from htvw_dask.runtime.execution.tasks import LackingError, PhotoFile, PhotoTask, Task
from htvw_dask.runtime.execution.time_limit import make_expendable
from htvw_dask.runtime.storage import files, writing

_PROCESS = uuid.uuid4().hex

logging.getLogger("distributed.worker").addFilter(redact_record)  # it logs a failed task's arguments


def this_process() -> tuple[str, int]:
    return _PROCESS, os.getpid()


class UnfitError(InputError):
    """A worker cannot take part in the job."""


@dataclass(frozen=True)
class Requirements:
    """What a job asks of every worker, whenever it joins."""

    job: str
    version: str
    client: tuple[str, int]  # its process
    foreign: bool  # whether someone else started the cluster
    inputs: tuple[tuple[str, str], ...] = ()  # what each file stands for, and its location
    claim: str = ""  # the job's file in the run folder
    python: str = field(default_factory=platform.python_version)

    def mismatch(self, python: object, version: object) -> str:
        """What is wrong with a worker's versions. Any error but ImportError is that of a worker that left."""
        if isinstance(python, str) and python.split(".")[:2] != self.python.split(".")[:2]:
            has, ours = f"has Python {python}", self.python
        elif isinstance(version, ImportError):
            has, ours = f"cannot import htvw ({version})", self.version
        elif isinstance(version, str) and version != self.version:
            has, ours = f"has htvw {version}", self.version
        else:
            return ""
        return f"{has}, and this client has {ours}; install the same version everywhere"


def describe_worker(address: str, name: object) -> str:
    return f"worker {address}" if name in (None, address) else f"worker {name} ({address})"


def _see(who: str, what: str, location: str, shown: str) -> None:
    try:
        fs, path = files.filesystem(location)
        if fs.info(path)["size"]:
            fs.cat_file(path, start=0, end=1)
    except (OSError, HtvwError) as error:
        cause = "it is not there" if isinstance(error, FileNotFoundError) else error
        raise UnfitError(f"{who} cannot read {what}, {shown}: {cause}") from None


@lru_cache(maxsize=8)
def _check(requirements: Requirements, who: str) -> None:
    """Once for each job and worker. The claim's name is new, so no folder of the same name can pass."""
    if fault := requirements.mismatch(platform.python_version(), htvw_dask.__version__):
        raise UnfitError(f"{who} {fault}")
    for what, location in requirements.inputs:
        _see(who, what, location, location)
    if requirements.claim:
        folder = requirements.claim.rpartition("/")[0]
        _see(who, "the run folder", requirements.claim, folder)
        probe = files.join(folder, f".htvw.probe.{uuid.uuid4().hex}")
        try:
            writing.write(probe, b"")
            writing.remove(probe)
        except OSError as error:
            raise UnfitError(f"{who} cannot write in the run folder, {folder}: {error}") from None


async def check_worker(requirements: Requirements, dask_worker: Worker) -> None:
    """For `Client.run`, which would block the worker's event loop with a plain function."""
    await asyncio.to_thread(_check, requirements, describe_worker(dask_worker.address, dask_worker.name))


def one_thread_each() -> ExitStack:
    """Dask owns the cores, so BLAS and OpenCV get one thread a task, until the result is closed."""
    import cv2
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it

    stack = ExitStack()
    stack.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(1)
    stack.enter_context(threadpool_limits(1))
    return stack


@cache
def _prepare_process() -> None:
    one_thread_each()
    make_expendable()


def _warm_up(task: PhotoTask, ticket: str, worker: Worker) -> Any:
    """Another's scheduler gives a lost task to worker after worker. Its second start is in quarantine.

    The scheduler remembers the first as an event. `distributed.Event` would need a client's certificate.
    """

    def ask(request: Callable[..., Any]) -> Any:
        return sync(worker.loop, request, name=ticket)

    again = ask(worker.scheduler.event_is_set)
    ask(worker.scheduler.event_set)
    try:
        return run_quarantined(task) if again else task.run()
    finally:
        ask(worker.scheduler.event_clear)


def perform(task: Task, ticket: str, requirements: Requirements, suspect: bool) -> Any:
    """A task is a `suspect` when an earlier worker died with it."""
    worker = get_worker()
    who = describe_worker(worker.address, worker.name)
    if requirements.foreign:
        _check(requirements, who)
    try:
        if requirements.client == this_process():
            return task.run()
        _prepare_process()
        if isinstance(task, PhotoTask) and suspect:
            return run_quarantined(task)
        if isinstance(task, PhotoTask) and requirements.foreign:
            return _warm_up(task, ticket, worker)
        return task.run()
    except LackingError as lack:
        lack.worker = worker.address
        raise
    except MemoryError:
        raise HtvwError(
            f"{task.name} ran out of memory on {who}; use fewer workers or a lower resources.block_mb"
        ) from None


def perform_pickled(requirements: Requirements, suspect: bool, pickled: bytes) -> Any:
    task, ticket = pickle.loads(pickled)
    return perform(task, ticket, requirements, suspect)


def perform_on(task: PhotoTask, ticket: str, requirements: Requirements, records: Iterable[Any]) -> Any:
    """Run a task on one partition of a bag of photos, or one block of an array of them."""
    photos = [PhotoFile(*record) for record in records]
    return perform(task.on(photos), f"{ticket}-{photos[0].digest}", requirements, suspect=False)
