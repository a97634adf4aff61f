"""The job that last filled a run folder, which `update` repeats."""

import os
from contextlib import chdir

from htvw_dask.collection.answers import Answers
from htvw_dask.commands.pipeline import run_steps
from htvw_dask.errors import InputError
from htvw_dask.execution.progress import Journal
from htvw_dask.exports.tables import read_origins
from htvw_dask.model.job import Job, last_job
from htvw_dask.model.result import Result
from htvw_dask.model.run import OpenedRun, latest
from htvw_dask.storage import files, store
from htvw_dask.storage.answer_log import AnswerLog


def _required_job(run: str) -> Job:
    if job := last_job(run):
        return job
    raise InputError(f"{run} holds no run; make one with `htvw index` or `htvw run`")


def update(run: str, scheduler: str | None, workers: int | None, *, allow_missing: bool) -> Result:
    """Repeat a run's last job. After `htvw index`, it also learns once a review has given examples."""
    ensure_index(run := files.absolute(run))
    job, answers = _required_job(run), Answers.replay(AnswerLog(run))
    arguments = job.collection, run, job.settings, (), job.tables, scheduler, workers
    with chdir(job.directory if os.path.isdir(job.directory) else os.curdir):
        return run_steps(
            *arguments, allow_missing=allow_missing, index_only=job.index_only and not answers.teach
        )


def ensure_index(run: str) -> None:
    """Format 1 kept no list of its photos, so that is made from the collection. All else is reused."""
    if latest(run, "index"):
        return
    job = _required_job(run)
    run_steps(job.collection, run, job.settings, (), (), "threads", None, quiet=True, index_only=True)
    given = {path: set(labels) for path, (_, labels) in read_origins(run).items()}
    rows = OpenedRun.from_store(run, Journal(quiet=True)).index.rows
    store.drop(files.join(run, "store", "latest", store.fingerprint("job")))
    if any(given.get(row.path, row.positives) != row.positives for row in rows if row.split != "test"):
        store.drop(files.join(run, "store", "latest", store.fingerprint("index")))
        raise InputError(
            f"{run} has labels that its collection has not; run `htvw run` once more with its --labels tables"
        )
