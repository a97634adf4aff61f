"""`run`: from a collection to a run folder."""

import os
import time
from collections.abc import Sequence

from htvw_dask.cluster import ClusterRunner, connect
from htvw_dask.errors import DamagedError
from htvw_dask.io import files
from htvw_dask.io.rows import Row
from htvw_dask.preflight import read_inputs
from htvw_dask.progress import Journal
from htvw_dask.results import Result, write_run
from htvw_dask.settings.loading import Config, Overrides, load_settings
from htvw_dask.stages.job import Job
from htvw_dask.stages.save_model import publish_model
from htvw_dask.stages.sequence import Outcome, run_stages

#: How often the same stored object may be found damaged before the storage is taken to be at fault.
MAX_REPAIRS = 2


def _run_with_repairs(job: Job, rows: list[Row], out: str) -> Outcome:
    """Drop a damaged object and start over, which reuses everything else."""
    repaired: list[str] = []
    while True:
        try:
            return run_stages(job, rows, out)
        except DamagedError as error:
            if repaired.count(error.url) >= MAX_REPAIRS:
                raise
            repaired.append(error.url)
            job.journal.notice(f"{error}; computing it again")
            files.remove(error.url)


def run(
    collection: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    config: Config = "default",
    overrides: Overrides = (),
    labels: Sequence[str | os.PathLike[str]] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    refit: bool = False,
    quiet: bool = False,
) -> Result:
    """Learn a collection's concepts from its labelled photos, annotate the rest, and write the run folder.

    `config` is a preset's name, a YAML file or a mapping. `overrides` maps dotted keys to values, or lists
    "KEY=VALUE". `labels` are tables of judgements. `scheduler` is "local", "threads" or an address; without
    one, the caller's Dask client is used if there is one, else "local". Raises InputError for bad input.
    """
    start = time.perf_counter()
    settings, out = load_settings(config, overrides), files.absolute(out)
    tables = [labels] if isinstance(labels, str | os.PathLike) else labels
    journal = Journal(quiet=quiet)
    rows = read_inputs(os.fspath(collection), [os.fspath(table) for table in tables], out, settings, journal)
    with connect(scheduler, workers) as client:
        job = Job(settings, files.join(out, "store"), ClusterRunner(client, journal), journal)
        if refit:
            files.remove(job.root)
        outcome = _run_with_repairs(job, rows, out)
        outcome.facts |= {
            "collection": files.absolute(collection),
            "seconds": round(time.perf_counter() - start, 2),
        }
        result = write_run(job, out, rows, outcome)
        publish_model(out, outcome.model)
    return result
