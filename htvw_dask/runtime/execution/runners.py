"""Choose where a job runs, without importing Dask yet."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from htvw_dask.errors import InputError
from htvw_dask.runtime.execution.local_workers import LocalWorkers
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import Runner

#: Up to this many photos, starting workers would take longer than the work.
MAX_INLINE = 200


def _has_client() -> bool:
    if distributed := sys.modules.get("distributed"):
        try:
            return bool(distributed.default_client())
        except ValueError:
            pass
    return False


@contextmanager
def reserve(scheduler: str | None, workers: int | None, module: str) -> Iterator[str | LocalWorkers | None]:
    """What `open_cluster` takes. Local workers import `module` while the caller does its own imports."""
    if workers is not None and workers < 1:
        raise InputError(f"workers: must be at least 1, got {workers}")
    if scheduler not in (None, "local", "threads") and ":" not in str(scheduler):
        raise InputError(
            f"--scheduler: must be local, threads or an address such as tcp://host:8786, got {scheduler!r}"
        )
    if scheduler == "local" or (scheduler is None and not _has_client()):
        with closing(LocalWorkers(module)) as local:
            yield local
    else:
        yield scheduler


@contextmanager
def open_runner(
    scheduler: str | None, workers: int | None, journal: Journal, photos: list[str], model: str = ""
) -> Iterator[Runner]:
    """For `predict` and exports. `photos` and the `model` folder are what the workers must see."""
    if scheduler is None and workers is None and len(photos) <= MAX_INLINE and not _has_client():
        yield Runner(journal)
        return
    with reserve(scheduler, workers, "htvw_dask.api.applying") as reserved:
        from htvw_dask.runtime.execution.cluster import open_cluster

        with open_cluster(reserved, workers, journal) as runner:
            runner.require(photos=photos, files={"the model": model} if model else None)
            yield runner
