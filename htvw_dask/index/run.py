"""An opened run folder: its settings, its store and its index."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from htvw_dask.errors import DamagedError, InputError
from htvw_dask.index import upgrade
from htvw_dask.index.catalog.examples import lasting_examples
from htvw_dask.index.photos import Index
from htvw_dask.runtime.cache import Cache, latest
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import Runner
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.upgrade import current_settings
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.images.identity import PICTURE_DIGITS
from htvw_dask.sources.table import PhotoTable


@dataclass
class OpenedRun:
    cache: Cache
    settings: Settings
    #: Those that lie over the index's rows, and the rows without them.
    answers: Answers = field(default_factory=Answers)
    unanswered_rows: PhotoTable | None = None
    #: Set by the index step, or by `from_store`.
    index: Index = field(init=False, repr=False)

    @classmethod
    def of(cls, folder: str, settings: Settings, runner: Runner) -> Self:
        cache = Cache(folder, runner, settings.resources.block_mb)
        return cls(cache, settings.with_decoder(cache.origin.decoder))

    @classmethod
    def from_store(cls, folder: str, journal: Journal | None = None) -> Self:
        """Open a run folder at its last index. Its tasks run in this process, without Dask."""
        if not (note := latest(folder, "index")):
            raise InputError(f"{folder} has no index; make one with `htvw index` or `htvw run`")
        settings = Settings.model_validate(current_settings(note["settings"]))
        run = cls.of(folder, settings, Runner(journal or Journal(quiet=True)))
        run.cache.used, run.index = set(note["store"]), run._read_index(note["name"])
        return run

    @property
    def folder(self) -> str:
        return self.cache.folder

    @property
    def journal(self) -> Journal:
        return self.cache.journal

    def start_afresh(self) -> None:
        self.cache.start_afresh()
        self.settings = self.settings.with_decoder(self.cache.origin.decoder)

    def _read_index(self, name: str) -> Index:
        arrays, meta = store.read(url := files.join(self.cache.root, name)), store.read_meta(url)
        return Index.from_stored(self.cache.root, *upgrade.current_index(self.cache, arrays, meta))

    def last_index(self) -> Index | None:
        """Read the index that the last job kept, if it is still whole."""
        with suppress(KeyError, DamagedError):
            return self._read_index(latest(self.folder, "index")["name"])
        return None

    def keep_index(self, index: Index) -> None:
        self.index, cache, (arrays, meta) = index, self.cache, index.stored(self.cache.root)
        name = cache.name(cache.put(cache.url("photos", arrays, meta), arrays, meta))
        note = {"name": name, "settings": self.settings.as_json(), "store": sorted(cache.used)}
        note["copies"] = sorted(
            index.items.keys[index.items.of_row[lasting_examples(index)]]
            .astype(f"S{PICTURE_DIGITS}")
            .astype(str)
            .tolist()
        )
        cache.note("index", note | {"notices": list(self.journal.notices)})
