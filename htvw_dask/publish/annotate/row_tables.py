"""The tables with a line for each photo or label. Workers make them in parts, which the client only joins."""

import io
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array, ranges_of
from htvw_dask.publish.annotate.scores import Annotated, is_labelled
from htvw_dask.publish.exports.labels import LABELS, labels_of, labels_table
from htvw_dask.publish.exports.parquet import results_table
from htvw_dask.publish.exports.tables import ORIGINS, origins_table, result_tables
from htvw_dask.runtime.execution.tasks import Task
from htvw_dask.runtime.storage.outputs import DATA_SET
from htvw_dask.sources.rows import Row, fold
from htvw_dask.sources.table import PhotoTable

#: Past so many photos, the results are also a Parquet data set.
MAX_WITHOUT_DATA_SET = 50_000
#: A part has at most so many rows, and so many scores.
ROWS_A_PART, SCORES_A_PART = 2**13, 2**20
#: The client holds no more parts than this.
PARTS_AT_ONCE = 8


class Part(NamedTuple):
    rows: PhotoTable
    reasons: Sequence[str]  # why each row is skipped
    concepts: list[str]
    scores: Array  # of the rows without a reason
    predicted: Array


def _is_answered(row: Row) -> bool:
    """A row without labels is answered if answers alone have said so."""
    return any(fold(name) in row.judged for name in row.positives or row.negatives)


def _annotations(rows: Sequence[Row], part: Part) -> Iterator[tuple[str, list[str], str]]:
    """A row's source is that of its least direct label: predicted, else answered, else given."""
    names = np.array(part.concepts, object)
    for row, predicted in zip(rows, part.predicted, strict=True):
        added, labelled = set(names[predicted]), is_labelled(row)
        source = "predicted" if added or not labelled else "answered" if _is_answered(row) else "given"
        yield row.path, sorted(row.positives | added if labelled else added), source


def _tables(part: Part, is_first: bool, parquet_name: str) -> dict[str, bytes]:
    scored = list(part.rows[np.array([not reason for reason in part.reasons])])
    labels = list(labels_of(scored, part.concepts, part.scores, part.predicted))
    tables = result_tables(part.rows, part.reasons, part.concepts, part.scores, _annotations(scored, part))
    tables |= {LABELS: labels_table(labels), ORIGINS: origins_table(scored)}
    contents = {name: b"".join(islice(pieces, not is_first, None)) for name, pieces in tables.items()}
    if parquet_name:
        table = results_table([row.path for row in scored], part.concepts, part.scores, labels)
        pq.write_table(table, stream := io.BytesIO())
        contents[parquet_name] = stream.getvalue()
    return contents


def _tasks(run: OpenedRun, annotated: Annotated, spans: Sequence[range]) -> Iterator[Task]:
    rows, reasons = run.index.listed()
    for number, span in enumerate(spans):
        at, scored = (
            slice(span.start, span.stop),
            slice(*annotated.numbers.searchsorted([span.start, span.stop])),
        )
        results = annotated.concepts, annotated.scores[scored], annotated.predicted[scored]
        name = f"{DATA_SET}/part-{number:05}.parquet" if len(rows) > MAX_WITHOUT_DATA_SET else ""
        yield Task(_tables, Part(rows[at].detached(), reasons[at], *results), not number, name)


class RowTables:
    """The parts wait in a temporary file."""

    def __init__(self, run: OpenedRun, annotated: Annotated) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places = defaultdict[str, list[tuple[int, int]]](list)
        size = min(ROWS_A_PART, SCORES_A_PART // max(len(annotated.concepts), 1))
        spans = ranges_of(len(run.index.listed()[0]), size)
        tasks = _tasks(run, annotated, spans)
        while some := list(islice(tasks, PARTS_AT_ONCE)):
            for name, content in chain.from_iterable(map(dict.items, run.cache.runner.run(some))):
                self._places[name].append((self._file.tell(), self._file.write(content)))

    def _pieces(self, name: str) -> Iterator[bytes]:
        for start, size in self._places[name]:
            self._file.seek(start)
            yield self._file.read(size)

    def contents(self) -> dict[str, Iterable[bytes]]:
        return {name: self._pieces(name) for name in self._places}
