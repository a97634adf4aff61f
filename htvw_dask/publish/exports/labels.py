"""labels.csv: a row for each label, which says where the label came from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from htvw_dask.methods.arrays import Array
from htvw_dask.publish.exports.tables import (
    ORIGINS,
    open_table,
    read_annotations,
    read_origins,
    read_scores,
    table_of,
)
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.rows import Row, fold
from htvw_dask.sources.tables.escaping import restore

LABELS = "labels.csv"


class Label(NamedTuple):
    path: str
    concept: str
    score: float  # NaN for a concept that could not be learned
    source: str  # given, answered or predicted


def labels_of(
    rows: Iterable[Row], concepts: Sequence[str], scores: Iterable[Array], predicted: Array
) -> Iterator[Label]:
    """List the labels of scored rows. Those that came with a `test` row are only for measuring."""
    columns = {concept: column for column, concept in enumerate(concepts)}
    for row, row_scores, row_predicted in zip(rows, scores, predicted, strict=True):
        sources = {concepts[column]: "predicted" for column in row_predicted.nonzero()[0]}
        for name in row.positives if row.split != "test" else ():
            sources[name] = "answered" if fold(name) in row.judged else "given"
        for name, source in sorted(sources.items()):
            yield Label(
                row.path, name, float(row_scores[columns[name]] if name in columns else "nan"), source
            )


def predicted_labels(scored: Iterable[tuple[str, Array, Array]], concepts: Sequence[str]) -> Iterator[Label]:
    """List the labels of photos that have none given, each with its path, its scores and its decisions."""
    for path, scores, decided in scored:
        for column in decided.nonzero()[0].tolist():
            yield Label(path, concepts[column], float(scores[column]), "predicted")


def labels_table(labels: Iterable[Label]) -> Iterator[bytes]:
    cells = ((path, name, f"{score:.10g}".replace("nan", ""), source) for path, name, score, source in labels)
    return table_of(Label._fields, cells)


def _from_annotations(folder: str) -> list[Label]:
    paths, concepts, scores = read_scores(folder, gaps=True)
    has_origins = files.exists(files.join(folder, "run.json")) and files.exists(files.join(folder, ORIGINS))
    origins, places = read_origins(folder) if has_origins else {}, {p: n for n, p in enumerate(paths)}
    return [
        Label(
            path,
            name,
            float(
                scores[places[path], concepts.index(name)] if name in concepts and path in places else "nan"
            ),
            "given" if name in origins.get(path, ("", ()))[1] else "predicted",
        )
        for path, names, _ in read_annotations(folder)
        for name in names
    ]


def read_labels(folder: str) -> list[Label]:
    """Read labels.csv. Format 1 had none, and a person may have corrected annotations.csv since."""
    results = OutputFolder(folder)
    if not all(results.is_current(name) for name in (LABELS, "annotations.csv")):
        return _from_annotations(folder)
    return [
        Label(restore(path), restore(concept), float(score or "nan"), source)
        for _, (path, concept, score, source) in open_table(folder, LABELS).rows()
    ]
