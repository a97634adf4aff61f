"""Notice that photos have suddenly gone, as when a drive is not mounted, before a good result is replaced."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import files
from htvw_dask.sources.rows import Row
from htvw_dask.sources.table import PhotoTable
from htvw_dask.sources.text_columns import decoded, text_column

#: A loss is sudden from this share and number of photos on, or when it is total.
SUDDEN_SHARE, SUDDEN_COUNT = 0.1, 3
_LIKELY_CAUSE = "Is a drive not mounted, or a folder moved? The last result is kept"
_UNLISTED = "it is no longer in its folder"


def if_moved(run: str) -> str:
    return f"If they have moved, run: {shlex.join(['htvw', 'update', run, '--collection', 'NEW'])}"


@dataclass(frozen=True)
class EarlierPhotos:
    """The photos that the last result scored."""

    paths: pa.ChunkedArray = field(default_factory=lambda: text_column(()))
    #: By their places in `paths`, the examples and their concepts.
    given: Mapping[int, Sequence[str]] = field(default_factory=dict)
    #: Whether they came from listing the same folder as now. A row leaves a table on purpose.
    same_folder: bool = False
    #: The run folder, unless they were only predicted.
    run: str = ""

    @property
    def _advice(self) -> str:
        return self.run and f". {if_moved(self.run)}"

    @contextmanager
    def expecting(self, collection: str) -> Iterator[None]:
        """Give the likely cause if the collection, while it is read, turns out to be absent or empty."""
        try:
            yield
        except InputError as error:
            if (self.paths or self.run) and not files.children(collection):
                raise InputError(f"{error}. {_LIKELY_CAUSE}{self._advice}") from error
            raise

    def check(self, rows: Sequence[Row], reasons: Sequence[str]) -> None:
        """Refuse a sudden loss among all photos, or among one concept's examples. `reasons` is by row."""
        if not self.paths:
            return
        now = np.asarray(pc.index_in(self.paths, PhotoTable.of(rows).arrow["path"]).fill_null(-1))
        stayed, is_skipped = now >= 0, np.array([*map(bool, reasons), False])[now]
        lost: dict[int, str] = {at: reasons[now[at]] for at in np.flatnonzero(is_skipped).tolist()}
        # A moved photo is still there, and a folder without any of its old photos is a new batch.
        n_vanished = len(self.paths) - len(rows)
        if self.same_folder and n_vanished > 0:
            lost |= dict.fromkeys(np.flatnonzero(~stayed)[: n_vanished * stayed.any()].tolist(), _UNLISTED)
        examples = defaultdict(list)
        for at, concepts in self.given.items() if lost else ():
            for concept in concepts:
                examples[f"examples of {concept}"].append(at)
        for name, paths in {"photos": range(len(self.paths)), **examples}.items():
            gone = [at for at in paths if at in lost]
            if gone and len(gone) >= min(max(SUDDEN_COUNT, SUDDEN_SHARE * len(paths)), len(paths)):
                reason = Counter(lost[at] for at in gone).most_common(1)[0][0]
                example = decoded(self.paths[next(at for at in gone if lost[at] == reason)].as_py())
                raise InputError(
                    f"{len(gone):,} of the last result's {len(paths):,} {name} cannot be used now, such as "
                    f"{example}: {reason}. {_LIKELY_CAUSE}; to go on without them, add --allow-missing"
                    + self._advice
                )
