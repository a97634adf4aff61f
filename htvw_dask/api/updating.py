"""`update`: repeat the job that last filled a run folder."""

import os
from collections.abc import Sequence
from contextlib import chdir

import numpy as np
import pyarrow.compute as pc

from htvw_dask.api.last_job import Job, last_job
from htvw_dask.api.request import Request
from htvw_dask.api.running import run_steps
from htvw_dask.errors import InputError
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.step import Check
from htvw_dask.publish.exports.tables import read_origins
from htvw_dask.publish.result import Result
from htvw_dask.runtime.cache import forget, latest
from htvw_dask.runtime.storage import files
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.table import PhotoTable


def _required_job(run: str) -> Job:
    if job := last_job(run):
        return job
    raise InputError(f"{run} holds no run; make one with `htvw index` or `htvw run`")


def _moved(job: Job, collection: str) -> Job:
    """The tables and vectors that lay in the collection's folder, or beside its table, may have moved too."""
    is_folder = files.is_folder(collection)
    old, new = (f"{at if is_folder else at.rpartition('/')[0]}/" for at in (job.collection, collection))

    def follow(name: str) -> str:
        place = name if files.is_url(name) else files.absolute(os.path.join(job.directory, name))
        return new + place.removeprefix(old) if place.startswith(old) and not files.exists(place) else name

    features = {
        name: recipe | {"file": follow(recipe["file"])} if "file" in recipe else recipe
        for name, recipe in job.settings["features"].items()
    }
    settings = job.settings | {"features": features}
    return job._replace(collection=collection, tables=list(map(follow, job.tables)), settings=settings)


def _is_the_same(run: str, collection: str) -> Check:
    """Make a check that a collection has most of the file names of a run's, so that a slip costs nothing."""
    names = OpenedRun.from_store(run).index.listed()[0].arrow["name"]

    def check(rows: PhotoTable, _: Sequence[str]) -> None:
        if 2 * (n_found := np.sum(pc.is_in(names, rows.arrow["name"]).to_numpy())) < len(names):
            raise InputError(
                f"--collection: {collection} has only {n_found:,} of the run's {len(names):,} file names; "
                "if it is the right place, add --allow-missing"
            )

    return check


def update(
    run: str,
    scheduler: str | None,
    workers: int | None,
    *,
    collection: str | None = None,
    allow_missing: bool,
) -> Result:
    """Repeat a run's last job. After `htvw index`, it also learns once a review has given examples."""
    job, checks = _required_job(run := files.absolute(run)), []
    if collection:
        job = _moved(job, files.absolute(collection))
    ensure_index(run, job)
    if collection and not allow_missing:
        checks = [_is_the_same(run, collection)]
    answers = Answers.replay(AnswerLog(run))
    has_learned = answers.teach or (answers.key and files.exists(files.join(run, "run.json")))
    request = Request(
        job.collection,
        run,
        job.settings,
        tables=job.tables,
        allow_missing=allow_missing,
        index_only=job.index_only and not has_learned,
        only_if_changed=True,
        checks=checks,
    )
    with chdir(job.directory if os.path.isdir(job.directory) else os.curdir):
        return run_steps(request, scheduler, workers)


def ensure_index(run: str, job: Job | None = None) -> None:
    """Format 1 kept no list of its photos, so that is made from the collection. All else is reused."""
    if latest(run, "index"):
        return
    job = job or _required_job(run)
    run_steps(Request(job.collection, run, job.settings, index_only=True), "threads", None, quiet=True)
    given = {path: set(labels) for path, (_, labels) in read_origins(run).items()}
    rows = OpenedRun.from_store(run).index.rows
    forget(run, "job")
    if any(given.get(row.path, row.positives) != row.positives for row in rows if row.split != "test"):
        forget(run, "index")
        raise InputError(
            f"{run} has labels that its collection has not; run `htvw run` once more with its --labels tables"
        )
