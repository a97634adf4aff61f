"""What a worker does around each task: check that it is fit for the job, and keep crashes from repeating."""

import os
import uuid
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from distributed import Event, get_worker
from threadpoolctl import threadpool_limits

import htvw_dask
from htvw_dask.errors import HtvwError
from htvw_dask.io import files
from htvw_dask.quarantine import run_quarantined
from htvw_dask.tasks import PhotoTask, Task

_PROCESS = uuid.uuid4().hex


def this_process() -> tuple[str, int]:
    return _PROCESS, os.getpid()


class UnfitError(HtvwError):
    """A worker cannot take part in the job."""


@dataclass(frozen=True)
class Terms:
    """What a job asks of every worker, whenever it joins."""

    job: str
    version: str
    client: tuple[str, int]  # its process
    foreign: bool  # whether someone else started the cluster
    inputs: tuple[tuple[str, str], ...] = ()  # what each file stands for, and its location
    claim: str = ""  # the job's file in the run folder


def describe_worker(address: str, name: object) -> str:
    return f"worker {address}" if name in (None, address) else f"worker {name} ({address})"


def other_version(who: str, theirs: object, ours: str) -> UnfitError:
    has = f"has htvw {theirs}" if isinstance(theirs, str) else f"cannot import htvw ({theirs})"
    return UnfitError(f"{who} {has}, and this client has {ours}; install the same version everywhere")


def _see(who: str, what: str, location: str, shown: str) -> None:
    try:
        fs, path = files.filesystem(location)
        if fs.info(path)["size"]:
            fs.cat_file(path, start=0, end=1)
    except (OSError, HtvwError) as error:
        cause = "it is not there" if isinstance(error, FileNotFoundError) else error
        raise UnfitError(f"{who} cannot read {what}, {shown}: {cause}") from None


@lru_cache(maxsize=8)
def check_worker(terms: Terms, who: str) -> None:
    """Once for each job and worker."""
    if htvw_dask.__version__ != terms.version:
        raise other_version(who, htvw_dask.__version__, terms.version)
    for what, location in terms.inputs:
        _see(who, what, location, location)
    if terms.claim:
        folder = terms.claim.rpartition("/")[0]
        _see(who, "the run folder", terms.claim, folder)
        probe = files.join(folder, f".probe.{uuid.uuid4().hex[:8]}.partial")
        try:
            files.write_bytes(probe, b"")
            files.remove(probe)
        except OSError as error:
            raise UnfitError(f"{who} cannot write in the run folder, {folder}: {error}") from None
    if terms.client != this_process():
        import cv2
        import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it

        cv2.setNumThreads(1)
        threadpool_limits(1)


def _run_once_in_the_open(task: PhotoTask) -> Any:
    """Another's scheduler gives a lost task to worker after worker. Its second start is in quarantine."""
    started = Event(task.key)
    again = started.is_set()
    started.set()
    try:
        return run_quarantined(task) if again else task.run()
    finally:
        started.clear()


def perform(task: Task, terms: Terms, suspect: bool = False) -> Any:
    worker = get_worker()
    who = describe_worker(worker.address, worker.name)
    if terms.foreign:
        check_worker(terms, who)
    try:
        if isinstance(task, PhotoTask) and terms.client != this_process():
            if suspect:
                return run_quarantined(task)
            if terms.foreign:
                return _run_once_in_the_open(task)
        return task.run()
    except MemoryError:
        raise HtvwError(
            f"{task.name} ran out of memory on {who}; use fewer workers or a lower resources.block_mb"
        ) from None
