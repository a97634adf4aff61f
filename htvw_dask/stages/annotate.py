"""Annotate: score every item in blocks on the workers, and turn the scores into each row's result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from htvw_dask.arrays import UNKNOWN, Array
from htvw_dask.heads import Head, decide, route, terms_of
from htvw_dask.io import files, store
from htvw_dask.io.matrix import Matrix
from htvw_dask.io.rows import Row, label_matrix
from htvw_dask.learning.metrics import measure
from htvw_dask.stages.derive import Views
from htvw_dask.stages.items import Items
from htvw_dask.stages.job import Job
from htvw_dask.stages.labels import Training
from htvw_dask.stages.train import held_out_url


@dataclass
class Annotated:
    """The rows that could be scored."""

    numbers: Array  # their places in the collection
    rows: list[Row]
    concepts: list[str]
    scores: Array
    thresholds: Array  # (n_concepts,) of the first head
    decisions: Array
    metrics: dict[str, Any]

    def annotations(self) -> Iterator[tuple[str, list[str], str]]:
        """A row that only has judgements keeps its other predictions, and is `given` only if it has none."""
        names = np.array(self.concepts, object)
        for row, decided in zip(self.rows, self.decisions, strict=True):
            predicted = set(names[decided])
            if row.split == "test" or not (row.listed or row.positives or row.negatives):
                yield row.path, sorted(predicted), "predicted"
                continue
            added = set() if row.listed else predicted - row.positives - row.negatives
            yield row.path, sorted(row.positives | added), "predicted" if added else "given"


def _score(url: str, rows: range, heads: Sequence[str], inputs: Mapping[str, Matrix]) -> None:
    own = {source: matrix.take(np.asarray(rows)) for source, matrix in inputs.items()}
    store.write(url, {"scores": np.array([Head.load(head).probabilities(own) for head in heads])})


def _score_items(job: Job, heads: Sequence[str], inputs: Views, tagged: Array) -> Array:
    sources = {term.source: inputs[term.source][-1] for h in heads for term in terms_of(store.read_meta(h))}
    folder = job.url("scores", [job.name(head) for head in heads])
    ranges = job.ranges(len(tagged), 4 * sum(matrix.n_dims for matrix in sources.values()))
    calls = [(files.join(folder, f"{rows.start}-{rows.stop}"), rows, heads, sources) for rows in ranges]
    job.ensure(_score, calls)
    return np.concatenate([route(store.read(url)["scores"], tagged[rows]) for url, rows, *_ in calls])  # type: ignore[arg-type]


def annotate(
    job: Job,
    rows: Sequence[Row],
    items: Items,
    training: Training,
    heads: Sequence[str],
    inputs: Views,
    tagged: Array,
) -> Annotated:
    numbers = np.flatnonzero(items.of_row >= 0)
    own, place = items.of_row[numbers], training.of_row[numbers]
    trained = place >= 0
    scores = _score_items(job, heads, inputs, tagged)[own]
    held_out = [store.read(held_out_url(head))["probabilities"] for head in heads]
    scores[trained] = route(held_out, tagged[training.items])[place[trained]]
    thresholds = [store.read(head, ["thresholds"])["thresholds"] for head in heads]
    decisions = decide(scores, route(thresholds, tagged[own]), exclusive=job.settings.labels.exclusive)

    scored, concepts = [rows[number] for number in numbers.tolist()], training.concepts
    validated = measure(scores[trained], decisions[trained], training.labels[place[trained]], concepts)
    metrics: dict[str, Any] = {"cross_validation": validated}
    test = np.array([row.split == "test" for row in scored])
    truth = label_matrix(
        [row for row in scored if row.split == "test"], concepts, job.settings.labels.missing
    )
    if (truth != UNKNOWN).any() and (tested := measure(scores[test], decisions[test], truth, concepts)):
        metrics["test"] = tested
    return Annotated(numbers, scored, concepts, scores, thresholds[0], decisions, metrics)
