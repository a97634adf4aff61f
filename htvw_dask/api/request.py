"""What a job is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from htvw_dask.runtime.settings.loading import Config, Overrides

if TYPE_CHECKING:
    from htvw_dask.index.step import Check


@dataclass(frozen=True)
class Request:
    collection: str
    out: str
    config: Config | None = None
    overrides: Overrides = ()
    #: Of judgements.
    tables: Sequence[str] = ()
    refit: bool = False
    allow_missing: bool = False
    index_only: bool = False
    folders_are_labels: bool = True
    #: Leave the results as they are if nothing has changed.
    only_if_changed: bool = False
    checks: Sequence["Check"] = ()
    #: Another run folder, whose concepts this one takes over.
    from_run: str = ""
