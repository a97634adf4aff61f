"""`run` and `index`: from a collection to a run folder. Slow imports wait until the workers begin theirs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from htvw_dask.api.request import Request
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.runners import reserve
from htvw_dask.runtime.settings.loading import Config, Overrides

if TYPE_CHECKING:
    from htvw_dask.publish.result import Result


def run(
    collection: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    config: Config | None = None,
    overrides: Overrides = (),
    labels: Sequence[str | os.PathLike[str]] = (),
    from_run: str | os.PathLike[str] | None = None,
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
    from_run : path or URL, optional
        Another run, whose concepts, examples and answers this one takes over, and a new one its settings.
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
    request = Request(os.fspath(collection), os.fspath(out), config, overrides, tables, refit, allow_missing)
    return run_steps(replace(request, from_run=os.fspath(from_run or "")), scheduler, workers, quiet=quiet)


def run_steps(
    request: Request, scheduler: str | None, workers: int | None, *, quiet: bool = False
) -> "Result":
    with reserve(scheduler, workers, "htvw_dask.publish.step") as reserved:
        from htvw_dask.api.job import run_request

        return run_request(request, reserved, workers, Journal(quiet=quiet))
