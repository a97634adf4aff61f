"""`run` and `index`: from a collection to a run folder. Slow imports wait until the workers begin theirs."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.runners import reserve
from htvw_dask.runtime.settings.loading import Config, Overrides

if TYPE_CHECKING:
    from htvw_dask.index.step import Check
    from htvw_dask.publish.result import Result

#: The workers must find a few of so many photos, spread over the collection.
MAX_PROBED = 10_000


def run(
    collection: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    config: Config | None = None,
    overrides: Overrides = (),
    labels: Sequence[str | os.PathLike[str]] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    refit: bool = False,
    allow_missing: bool = False,
    quiet: bool = False,
) -> "Result":
    """Learn a collection's concepts from its labelled photos, annotate the rest, and write the run folder.

    Parameters
    ----------
    collection : path or URL
        A folder or archive of photos, a table, or another tool's export.
    out : path or URL
        The run folder. Finished work in it is reused.
    config : str, path or mapping, optional
        A preset's name, a YAML file, or the settings themselves. Without one, an existing run folder keeps
        its own settings, and a new one gets the preset "default".
    overrides : mapping or list of str
        Dotted keys with their values, or "KEY=VALUE".
    labels : list of paths
        Tables of judgements, ``path,concept,value``.
    scheduler : str, optional
        "local", "threads" or an address. By default the caller's Dask client if there is one, else "local".
    workers : int, optional
        How many local workers; one a core by default.
    refit : bool
        Reuse nothing.
    allow_missing : bool
        Go on although many of the last result's photos are gone.
    quiet : bool
        Show neither progress nor notices.

    Returns
    -------
    Result

    Examples
    --------
    >>> htvw_dask.run("album", "learned", config="tiny.yaml", scheduler="threads", quiet=True).concepts
    ['cat', 'dog']
    """
    tables = [os.fspath(table) for table in ([labels] if isinstance(labels, str | os.PathLike) else labels)]
    options: dict[str, Any] = {"refit": refit, "allow_missing": allow_missing, "quiet": quiet}
    return run_steps(os.fspath(collection), out, config, overrides, tables, scheduler, workers, **options)


def run_steps(
    collection: str,
    out: str | os.PathLike[str],
    config: Config | None,
    overrides: Overrides,
    tables: Sequence[str],
    scheduler: str | None,
    workers: int | None,
    *,
    refit: bool = False,
    allow_missing: bool = False,
    quiet: bool = False,
    index_only: bool = False,
    folders_are_labels: bool = True,
    checks: Sequence["Check"] = (),
) -> "Result":
    journal = Journal(quiet=quiet)
    with reserve(scheduler, workers, "htvw_dask.publish.step") as reserved:
        from htvw_dask.api.job import Job
        from htvw_dask.api.preflight import read_inputs, settings_for
        from htvw_dask.api.upkeep import drop_unused
        from htvw_dask.index.features.user_vectors import reads_photos
        from htvw_dask.index.repair import repairing
        from htvw_dask.index.run import SCRATCH, OpenedRun
        from htvw_dask.index.step import index
        from htvw_dask.learn.answered import with_answers
        from htvw_dask.publish.result import Result
        from htvw_dask.publish.step import learn_and_publish
        from htvw_dask.runtime.execution.cluster import open_cluster
        from htvw_dask.runtime.storage import files, writing
        from htvw_dask.runtime.storage.claim import claimed
        from htvw_dask.sources.answers.log import AnswerLog
        from htvw_dask.sources.answers.replay import Answers
        from htvw_dask.sources.table import RowTable

        out = files.absolute(out)
        settings = settings_for(collection, out, config, overrides, folders_are_labels=folders_are_labels)
        found, own_checks, relabel = read_inputs(
            collection, tables, out, settings, journal, allow_missing=allow_missing, index_only=index_only
        )
        rows, places = RowTable.of(found.rows), list(map(files.absolute, tables))
        job = Job(files.absolute(collection), settings.as_json(), places, os.getcwd(), index_only)
        with claimed(out, journal.notice) as claim, open_cluster(reserved, workers, journal) as runner:
            some = slice(None, None, len(rows) // MAX_PROBED + 1)
            photos = list(rows.locations(some)) if reads_photos(settings) else []
            runner.require(photos=photos, claim=claim.location)
            opened = OpenedRun(out, settings, journal, runner)

            def steps() -> Result:
                index(
                    opened,
                    files.absolute(collection),
                    rows,
                    checks=[*own_checks, *checks],
                    relabel=relabel,
                    refit=refit,
                )
                if not index_only:
                    return learn_and_publish(with_answers(opened, Answers.replay(AnswerLog(out))), claim)
                skipped = Counter(filter(None, opened.index.listed()[1]))
                for reason, count in skipped.most_common(5):
                    example = rows[opened.index.items.reasons.index(reason)].path
                    journal.notice(f"skipped {count}, such as {example}: {reason}")
                return Result(out, [], len(rows) - skipped.total(), skipped.total(), journal.notices)

            result = repairing(opened, claim, steps)
            opened.note("job", job._asdict())
            for kind in SCRATCH:
                writing.remove_below(files.join(opened.root, kind))
            writing.remove_below(opened.started)
            if refit:
                drop_unused(claim)
            return replace(result, left_out=found.left_out)
