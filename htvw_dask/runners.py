"""Choose where a short job runs, without importing Dask if it can do without."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from htvw_dask.progress import Journal
from htvw_dask.tasks import InlineRunner, Runner

#: Up to this many photos, starting workers would take longer than the work.
MAX_INLINE = 200


@contextmanager
def open_runner(
    scheduler: str | None, workers: int | None, journal: Journal, photos: list[str], model: str
) -> Iterator[Runner]:
    """`photos` and the `model` folder are what the workers must be able to read."""
    distributed = sys.modules.get("distributed")
    has_client = distributed is not None and distributed.client._get_global_client() is not None
    if scheduler is None and workers is None and len(photos) <= MAX_INLINE and not has_client:
        yield InlineRunner(journal)
        return
    from htvw_dask.cluster import ClusterRunner, connect

    with connect(scheduler, workers) as client:
        yield ClusterRunner(client, journal)
