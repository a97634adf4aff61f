"""An opened run, which every step and stage is given: the settings, the store, the index and the workers."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np

from htvw_dask.errors import DamagedError, InputError
from htvw_dask.index.photos import Index
from htvw_dask.methods.arrays import Array
from htvw_dask.redaction import redact_all
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import PhotoGraph, Runner, Task
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix

T = TypeVar("T")

#: Each stage's folders in the store, with the version of the algorithm that fills them. Raise a version
#: whenever the same inputs would give another result: all that was made from the old one is then made again.
FOLDERS = {
    "catalog": {
        "started": 1,  # exists from a run's start until it has finished
        "latest": 1,  # the last job and index, and what the last refit added to every fingerprint
        "photos": 2,  # an index
        "hashes": 1,  # each file's size, time and hash
        "pixels": 1,  # large photos at the working size. It is only a cache, which `clean` drops
    },
    "extract": {
        "basis": 1,  # which photos the visual vocabularies were fitted on
        "descriptors": 1,  # batches of descriptors, whole or sampled
    },
    "vocabulary": {
        "points": 1,  # a sample of descriptors after PCA
        "centres": 1,  # mini-batch k-means on those
        "vocabulary": 1,  # a fitted feature
    },
    "encode": {
        "documents": 1,  # the tags of every item
        "vectors": 1,  # a feature's rows
        "index": 1,  # where each row of a matrix lies
    },
    "graph": {"projection": 1, "projected": 1, "neighbours": 1},
    "embed": {"eigenmaps": 1},
    "train": {
        "training": 1,  # labels and folds
        "words": 1,  # the direction of a name or a description
        "gathered": 1,  # the training rows of a matrix
        "gram": 1,
        "tuning": 1,  # feature weights and graph choices
        "fits": 1,  # a group of concepts' classifiers
        "heads": 1,  # all classifiers with their calibration
    },
    "annotate": {
        "scores": 1,
        "search": 1,  # the matrices that `similar` reads
        "thumbnails": 1,  # batches of the report's small photos
        "pictures": 1,  # the report's map and visual words
    },
}
VERSIONS = {kind: version for folders in FOLDERS.values() for kind, version in folders.items()}
#: These are large, and quick to make again from the others. A job removes them when it has finished.
SCRATCH = "points", "gathered", "gram"


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def ranges_of(n_rows: int, size: int) -> list[range]:
    return [range(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def block_url(folder: str, rows: range) -> str:
    return files.join(folder, f"{rows.start}-{rows.stop}")


def latest(folder: str, what: str) -> store.Meta:
    """Read a run folder's note of its last "job", "index", "catalog" or "refit"; empty if it has had none."""
    return store.find(files.join(folder, "store", "latest", store.fingerprint(what))) or {}


@dataclass
class OpenedRun:
    folder: str
    settings: Settings
    journal: Journal
    runner: Runner
    #: The folders of the store that this run depends on.
    used: set[str] = field(default_factory=set)
    is_afresh: bool = False
    #: Of the answers that lie over the index's rows.
    answers_key: str = ""
    #: Set by the index step, or by `from_store`.
    index: Index = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.root = files.join(self.folder, "store")
        #: An object that exists from a run's start until it has finished.
        self.started = files.join(self.root, "started", "run")
        self._salt = latest(self.folder, "refit").get("salt", ())

    @classmethod
    def from_store(cls, folder: str, journal: Journal) -> Self:
        """Open a run folder at its last index. Its tasks run in this process, without Dask."""
        if not (note := latest(folder, "index")):
            raise InputError(f"{folder} has no index; make one with `htvw index` or `htvw run`")
        settings = Settings.model_validate(note["settings"])
        run = cls(folder, settings, journal, Runner(journal), set(note["store"]))
        run.index = Index.read(run.root, note["name"])
        return run

    def last_index(self) -> Index | None:
        """Read the index that the last job kept, if it is still whole."""
        with suppress(KeyError, DamagedError):
            return Index.read(self.root, latest(self.folder, "index")["name"])
        return None

    def note(self, what: str, meta: store.Meta) -> None:
        """Keep what `latest` reads."""
        if latest(self.folder, what) != (meta := redact_all(meta)):
            store.write(files.join(self.root, "latest", store.fingerprint(what)), {}, meta)

    def keep_index(self, index: Index) -> None:
        self.index, (arrays, meta) = index, index.stored(self.root)
        name = self.name(self.put(self.url("photos", arrays, meta), arrays, meta))
        self.note("index", {"name": name, "settings": self.settings.as_json(), "store": sorted(self.used)})

    def start_afresh(self) -> None:
        """Change every fingerprint from now on, which leaves the earlier work whole until it is cleaned."""
        self._salt, self.used, self.is_afresh = [uuid.uuid4().hex], set(), True
        self.note("refit", {"salt": self._salt})

    def name(self, url: str) -> str:
        """What stands for a stored object in fingerprints, so that a run folder can be moved."""
        return url.removeprefix(self.root + "/")

    def url(self, kind: str, *inputs: Any) -> str:
        """Where the result that these inputs determine belongs."""
        name = f"{kind}/{store.fingerprint(VERSIONS[kind], *inputs, *self._salt)}"
        if kind not in SCRATCH:
            self.used.add(name)
        return files.join(self.root, name)

    def as_cache(self, url: str) -> str:
        """Leave a folder to `clean`. It only saves time, when the settings change."""
        self.used.discard(self.name(url))
        return url

    @property
    def block_bytes(self) -> int:
        return int(self.settings.resources.block_mb * 2**20)

    def ranges(self, n_rows: int, row_bytes: int, at_least: int = 4) -> list[range]:
        """Divide rows into blocks that fit in memory, and into a few even if all would."""
        size = max(1, min(self.block_bytes // max(row_bytes, 1), max(-(-n_rows // at_least), 256)))
        return ranges_of(n_rows, size)

    def compute(self, tasks: Iterable[Task], n_tasks: int, graph: PhotoGraph | None = None) -> None:
        for _ in self.runner.stream(tasks, n_tasks, graph):
            self.journal.worked()

    def ensure(self, function: Callable[..., None], calls: Iterable[tuple[Any, ...]]) -> list[store.Meta]:
        """Call `function(url, ...)` on the workers for each object that is missing. Returns all meta data."""
        calls = list(calls)
        by_url = {call[0]: call for call in calls}
        metas = dict(zip(by_url, store.find_all(list(by_url)), strict=True))
        missing = [url for url, meta in metas.items() if meta is None]
        self.compute([Task(function, *by_url[url]) for url in missing], len(missing))
        metas |= dict(zip(missing, store.find_all(missing), strict=True))
        found = [store.read_meta(call[0]) if (meta := metas[call[0]]) is None else meta for call in calls]
        for meta in found:
            for text in meta.get("notices", ()):
                self.journal.notice(text)
        return found

    def put(self, url: str, arrays: dict[str, Array], meta: store.Meta | None = None) -> str:
        """Store something small from the client, for tasks to read by its URL."""
        if store.find(url) is None:
            store.write(url, arrays, meta)
        return url

    def matrices(
        self, function: Callable[..., None], plans: Sequence[tuple[str, list[range], tuple[Any, ...]]]
    ) -> list[Matrix]:
        """For each (folder, ranges, arguments), the matrix of the blocks that `function` writes."""
        calls = [(block_url(folder, rows), rows, *rest) for folder, ranges, rest in plans for rows in ranges]
        metas, result = iter(self.ensure(function, calls)), []
        for folder, ranges, _ in plans:
            blocks = np.repeat(np.arange(len(ranges), dtype=np.int32), [len(rows) for rows in ranges])
            offsets = np.concatenate([np.arange(len(rows), dtype=np.int32) for rows in ranges])
            urls, block_metas = [block_url(folder, rows) for rows in ranges], list(islice(metas, len(ranges)))
            result.append(Matrix.assemble(self.root, self.name(folder), urls, block_metas, blocks, offsets))
        self.used.update(self.name(matrix.index) for matrix in result)
        return result
