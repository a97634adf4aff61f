"""A run's store as a cache: a result is named by its inputs, and computed if it is missing."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array, Rows, batches, distinct, ranges_of
from htvw_dask.redaction import redact_all
from htvw_dask.runtime import upgrade
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.tasks import PhotoGraph, Runner, Task
from htvw_dask.runtime.settings.schema import DECODER
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.batches import BatchIndex, batch_url
from htvw_dask.runtime.storage.matrix import Matrix, write_block

#: Each stage's folders in the store, with the version of the algorithm that fills them. Raise a version
#: whenever the same inputs would give another result: all that was made from the old one is then made again.
FOLDERS = {
    "catalog": {
        "started": 1,  # exists from a run's start until it has finished
        "latest": 1,  # the last job and index, and what the last refit added to every fingerprint
        "photos": 3,  # an index
        "hashes": 2,  # each file's size, time and hash
        "shards": 1,  # each shard's rows and hashes
        "pixels": 1,  # large photos at the working size. It is only a cache, which `clean` drops
    },
    "extract": {
        "basis": 1,  # which photos something was fitted on
        "descriptors": 1,  # batches of descriptors, whole or sampled
    },
    "vocabulary": {
        "points": 1,  # a sample of descriptors after PCA
        "centres": 1,  # mini-batch k-means on those
        "vocabulary": 1,  # a fitted feature
    },
    "encode": {
        "vectors": 1,  # a feature's rows
        "index": 1,  # where each row of a matrix lies
    },
    "graph": {"projection": 1, "projected": 1, "nodes": 1, "neighbours": 1},
    "embed": {"eigenmaps": 1},
    "train": {
        "training": 1,  # labels and folds
        "words": 1,  # the direction of a name or a description
        "gathered": 1,  # the training rows of a matrix
        "gram": 1,
        "tuning": 1,  # feature weights and graph choices
        "sample": 1,  # the short vectors that every concept learns from
        "fits": 2,  # a group of concepts' classifiers
        "heads": 2,  # all classifiers with their calibration
    },
    "annotate": {
        "detectors": 2,  # a group of concepts' detectors
        "scores": 2,
        "places": 1,  # the boxes in a block of finds
        "duplicates": 1,  # each item's group of near-duplicates
        "search": 1,  # the matrices that `similar` reads
        "thumbnails": 1,  # batches of the report's small photos
        "pictures": 1,  # the report's map and visual words
    },
}
VERSIONS = {kind: version for folders in FOLDERS.values() for kind, version in folders.items()}
#: These are large, and quick to make again from the others. A job removes them when it has finished.
SCRATCH = "points", "gathered", "gram"
#: What was fitted stays until the rows that came or went are this share of those that it was fitted on.
MAX_DRIFT = 0.2


def block_url(folder: str, rows: range) -> str:
    return files.join(folder, f"{rows.start}-{rows.stop}")


def _note_url(folder: str, what: str) -> str:
    return files.join(folder, "store", "latest", store.fingerprint(what))


def latest(folder: str, what: str) -> store.Meta:
    """Read a run folder's note of its last "job", "index", "catalog" or "refit"; empty if it has had none."""
    return store.find(_note_url(folder, what)) or {}


def forget(folder: str, what: str) -> None:
    store.drop(_note_url(folder, what))


class Origin(NamedTuple):
    """What a store keeps from its beginning, or from its last refit."""

    #: It is part of every fingerprint.
    salt: Sequence[str] = ()
    format: int = upgrade.FORMAT_VERSION
    decoder: int = DECODER

    @classmethod
    def of(cls, folder: str) -> "Origin":
        if "format" in (note := latest(folder, "refit")) or not files.exists(
            files.join(folder, "store/vectors")
        ):
            return cls(**note)
        decoder = DECODER
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            decoder = upgrade.decoder_of(
                latest(folder, "index") or files.read_json(files.join(folder, "run.json"))
            )
        return cls(note.get("salt", ()), 2, decoder)


class MatrixPlan(NamedTuple):
    """How to compute the rows of a matrix that its folder lacks."""

    folder: str
    ids: Array
    #: All rows, in the order in which their inputs are quickest to read.
    order: Array
    row_bytes: int
    #: For some rows, the call that gives them on a worker.
    call: Callable[[Array], Callable[[], Rows]]
    half: bool = False

    @classmethod
    def along(
        cls, source: Matrix, folder: str, row_bytes: int, compute: Callable[[Array], Rows]
    ) -> "MatrixPlan":
        """Plan a row for each of the `source`'s, which `compute` makes of their numbers."""
        return cls(folder, source.ids(), source.stored_order(), row_bytes, partial(partial, compute))


def _compute_rows(url: str, ids: Array, call: Callable[[], Rows], half: bool) -> None:
    write_block(url, call(), {"photos": ids.tolist()}, half=half)


class Cache:
    def __init__(self, folder: str, runner: Runner, block_mb: float) -> None:
        self.folder, self.root, self.runner = folder, files.join(folder, "store"), runner
        self.block_bytes, self.origin = int(block_mb * 2**20), Origin.of(folder)
        #: The folders of the store that this run depends on.
        self.used = set[str]()
        self.is_afresh = False
        #: An object that exists from a run's start until it has finished.
        self.started = files.join(self.root, "started", "run")

    @property
    def journal(self) -> Journal:
        return self.runner.journal

    def note(self, what: str, meta: store.Meta) -> None:
        """Keep what `latest` reads."""
        if latest(self.folder, what) != (meta := redact_all(meta)):
            store.write(_note_url(self.folder, what), {}, meta)

    def keep_origin(self) -> None:
        self.note("refit", self.origin._asdict() | {"salt": list(self.origin.salt)})

    def start_afresh(self) -> None:
        """Change every fingerprint from now on, which leaves the earlier work whole until it is cleaned."""
        self.origin, self.used, self.is_afresh = Origin([uuid.uuid4().hex]), set(), True
        self.keep_origin()

    @contextmanager
    def origin_kept_if_refused(self) -> Iterator[None]:
        """Go back to the earlier work if bad input stops a refit."""
        origin = self.origin
        try:
            yield
        except InputError:
            if self.origin != origin:
                self.origin = origin
                self.keep_origin()
            raise

    def name(self, url: str) -> str:
        """What stands for a stored object in fingerprints, so that a run folder can be moved."""
        return url.removeprefix(self.root + "/")

    def url(self, kind: str, *inputs: Any) -> str:
        """Name the result that these inputs determine."""
        options = {"settings": upgrade.counted_settings} if self.origin.format < 3 else {}
        name = f"{kind}/{store.fingerprint(VERSIONS[kind], *inputs, *self.origin.salt, **options)}"
        if kind not in SCRATCH:
            self.used.add(name)
        return files.join(self.root, name)

    def disposable(self, url: str) -> str:
        """Leave a folder to `clean`. It only saves time, when the settings change."""
        self.used.discard(self.name(url))
        return url

    def lasting_url(self, kind: str, ids: Array, *inputs: Any) -> str:
        """Name a fit on the rows with these ids, or give the last such fit if few have come or gone since."""
        if last := store.find(basis := self.url("basis", kind, *inputs)):
            before = store.read(basis)["ids"]
            n_changed = len(np.setxor1d(distinct(before), distinct(ids), assume_unique=True))
            is_near = n_changed <= MAX_DRIFT * len(before)
            if is_near and store.find(url := files.join(self.root, last["name"])) is not None:
                self.used.add(last["name"])
                return url
        store.write(basis, {"ids": ids}, {"name": self.name(url := self.url(kind, ids, *inputs))})
        return url

    def block_rows(self, n_rows: int, row_bytes: int, at_least: int = 4) -> int:
        """Size blocks so that they fit in memory, and so that there are a few even if all rows would."""
        return max(1, min(self.block_bytes // max(row_bytes, 1), max(-(-n_rows // at_least), 256)))

    def ranges(self, n_rows: int, row_bytes: int, at_least: int = 4) -> list[range]:
        return ranges_of(n_rows, self.block_rows(n_rows, row_bytes, at_least))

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

    def matrices(self, plans: Sequence[MatrixPlan]) -> list[Matrix]:
        """Compute the rows that are not stored yet, each distinct one once."""
        tasks, found = {}, []
        for plan in plans:
            each_once, firsts, numbers = np.unique(plan.ids, return_index=True, return_inverse=True)
            stored = BatchIndex(plan.folder, each_once)
            found.append((stored, numbers, plan.ids))
            lacking = plan.order[np.isin(plan.order, firsts[stored.lacking])]
            for rows in map(np.sort, batches(lacking, self.block_rows(len(plan.ids), plan.row_bytes, 2))):
                url = batch_url(plan.folder, (ids := plan.ids[rows]).tolist())
                tasks[url] = Task(_compute_rows, url, ids, plan.call(rows), plan.half)
        self.compute(tasks.values(), len(tasks))
        for stored, _, _ in found:
            stored.refresh()
        matrices = [stored.matrix(self.root, numbers, ids) for stored, numbers, ids in found]
        self.used.update(self.name(matrix.index) for matrix in matrices)
        return matrices
