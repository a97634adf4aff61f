"""A job from start to end: check the inputs, claim the folder, index, learn and publish."""

import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from htvw_dask.api.last_job import Job
from htvw_dask.api.preflight import Inputs, read_inputs, settings_for
from htvw_dask.api.request import Request
from htvw_dask.api.taking_over import open_other, take_over
from htvw_dask.api.upkeep import drop_unused
from htvw_dask.index.catalog.shards import list_shards
from htvw_dask.index.features.user_vectors import reads_photos
from htvw_dask.index.repair import repairing
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.step import index
from htvw_dask.learn.answered import with_answers
from htvw_dask.publish.result import Result
from htvw_dask.publish.step import learn_and_publish, unchanged_result
from htvw_dask.runtime.cache import SCRATCH
from htvw_dask.runtime.execution.cluster import open_cluster
from htvw_dask.runtime.execution.local_workers import LocalWorkers
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.claim import Claim, claimed
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.answers.replay import Answers

#: The workers must find a few of so many photos, spread over the collection.
MAX_PROBED = 10_000


def _index_summary(run: OpenedRun) -> Result:
    rows, reasons = run.index.listed()
    skipped = Counter(filter(None, reasons))
    for reason, count in skipped.most_common(5):
        run.journal.notice(f"skipped {count}, such as {rows[reasons.index(reason)].path}: {reason}")
    return Result(run.folder, [], len(rows) - skipped.total(), skipped.total(), run.journal.notices)


def _steps(run: OpenedRun, request: Request, inputs: Inputs, claim: Claim) -> Result:
    collection, checks = files.absolute(request.collection), [*inputs.checks, *request.checks]
    with run.cache.origin_kept_if_refused():
        index(
            run,
            collection,
            inputs.rows,
            checks=checks,
            relabel=inputs.relabel,
            hashed=inputs.hashed,
            refit=request.refit,
        )
    if request.index_only:
        return _index_summary(run)
    run = with_answers(run, Answers.replay(AnswerLog(run.folder)))
    return (request.only_if_changed and unchanged_result(run)) or learn_and_publish(run, claim)


def run_request(
    request: Request, scheduler: str | LocalWorkers | None, workers: int | None, journal: Journal
) -> Result:
    settings, out = settings_for(request), files.absolute(request.out)
    tables, taught = (
        list(map(files.absolute, request.tables)),
        open_other(request.from_run, out) if request.from_run else None,
    )
    job = Job(files.absolute(request.collection), settings.as_json(), tables, os.getcwd(), request.index_only)
    with ExitStack() as stack:

        @cache
        def started() -> tuple[Claim, OpenedRun]:
            """Only shards need the workers before the inputs have been checked."""
            claim = stack.enter_context(claimed(out, journal.notice, journal.progress))
            (runner := stack.enter_context(open_cluster(scheduler, workers, journal))).require(
                claim=claim.location
            )
            return claim, OpenedRun.of(out, settings, runner)

        inputs = read_inputs(
            request, settings, journal, lambda shards: list_shards(started()[1].cache, shards)
        )
        (claim, run), probed = started(), inputs.rows[:: len(inputs.rows) // MAX_PROBED + 1]
        to_find = [at for at in probed.locations() if not (inputs.hashed or files.is_web(at))]
        run.cache.runner.require(photos=to_find if reads_photos(settings) else [])
        if taught:
            take_over(taught, run, inputs.rows)
        result = repairing(run.cache, claim, lambda: _steps(run, request, inputs, claim))
        run.cache.note("job", job._asdict())
        for folder in (*(files.join(run.cache.root, kind) for kind in SCRATCH), run.cache.started):
            writing.remove_below(folder)
        if request.refit:
            drop_unused(claim)
        return replace(result, left_out=inputs.left_out)
