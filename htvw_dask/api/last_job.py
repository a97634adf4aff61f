"""The job that last filled a run folder. `update` repeats it, and other commands start from its settings."""

from contextlib import suppress
from typing import Any, NamedTuple

from htvw_dask.learn.description import check_format
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.settings.loading import Config
from htvw_dask.runtime.storage import files


class Job(NamedTuple):
    collection: str
    settings: dict[str, Any]
    tables: list[str]
    #: Where it was started. Settings may name files from there.
    directory: str
    index_only: bool


def last_job(run: str) -> Job | None:
    """Read the job from the store or, if that is gone, from run.json. None for a new folder."""
    if note := latest(run, "job"):
        return Job(**note)
    location = files.join(run, "run.json")
    try:
        description = files.read_json(location)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    check_format(description, location)
    with suppress(KeyError, TypeError):
        return Job(description["collection"], description["settings"], [], "", index_only=False)
    return None


def own_settings(run: str, *, index_only: bool = False) -> Config | None:
    """Return the settings that a run folder keeps when no others are given. None for a new folder.

    `htvw index` turns the folders' labels off by itself, so that does not bind a later `htvw run`.
    """
    if (job := last_job(run)) is None:
        return None
    if job.index_only and not index_only and job.settings["labels"]["from"] == "none":
        return job.settings | {"labels": job.settings["labels"] | {"from": "folders"}}
    return job.settings
