"""`--from`: take over another run's concepts, with its settings, its examples and its answers.

They go into this run's own log and its copies of photos, so that it needs the other run no longer.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from htvw_dask.api.last_job import own_settings
from htvw_dask.errors import InputError
from htvw_dask.index.catalog.gone import make_copies, worth_copying
from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import batches
from htvw_dask.redaction import redact
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.execution.tasks import PhotoTask
from htvw_dask.runtime.settings.loading import load_settings
from htvw_dask.runtime.storage import files, writing
from htvw_dask.sources.answers.log import COPIES, AnswerLog, Change, Describe, Example
from htvw_dask.sources.answers.overlay import over_settings
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.images.exif import size_in
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.rows import fold, named_few
from htvw_dask.sources.table import PhotoTable

#: Of a collection with more labelled photos, a random part is taken over.
MAX_EXAMPLES = 10_000


def open_other(other: str, out: str) -> OpenedRun:
    if (other := files.absolute(other)) == out:
        raise InputError("--from: must be another run than --out")
    if not latest(other, "index"):
        raise InputError(
            f"--from: {other} is no run folder with its store; if it is from 0.1.0, update it first"
        )
    run = OpenedRun.from_store(other)
    run.answers = Answers.replay(AnswerLog(other))
    return run


def settings_of(other: str, collection: str) -> dict[str, Any]:
    """Give the other run's settings, less those that say how to read its own collection."""
    run = open_other(other, "")
    settings = over_settings(run.answers, load_settings(own_settings(run.folder) or run.settings.as_json()))
    tree: dict[str, Any] = settings.as_json()
    if redact(collection) != run.index.collection:
        labels = {key: tree["labels"][key] for key in ("missing", "exclusive")}
        tree |= {"table": {}, "labels": labels}
    return tree


def _namer(other: Answers, own: Answers, rows: PhotoTable) -> Callable[[str], str]:
    """A concept of the other run is one of this run's if they share a name, or the one that it began with."""
    here = {fold(name): own.name_now(name) or name for name in (*concepts_of(rows), *own.own_names)}

    @cache
    def name_here(name: str) -> str:
        concept = other.concepts.get(fold(name))
        names = [name, *(sorted(concept.sources) if concept else ())]
        return next((here[fold(each)] for each in names if fold(each) in here), name)

    return name_here


def _examples(
    other: OpenedRun, finder: RowFinder, name_here: Callable[[str], str]
) -> Iterator[tuple[int, Example]]:
    def names(given: frozenset[str]) -> list[str]:
        return sorted({name_here(now) for now in map(other.answers.name_now, given) if now})

    index = other.index
    numbers = np.flatnonzero(
        index.rows.where(lambda row: row.labelled) & ~index.rows.is_test & (index.items.of_row >= 0)
    )
    numbers = numbers[np.unique(index.items.of_row[numbers], return_index=True)[1]][:MAX_EXAMPLES]
    added = set(map(name_here, other.answers.own_names)).difference(names(frozenset(concepts_of(index.rows))))
    for number, row in zip(numbers.tolist(), index.rows[numbers], strict=True):
        boxes = [
            (name, *box.relative(size_in(row.exif))[1:5])
            for box in row.boxes
            for name in names(frozenset([box.concept]))
        ]
        yield (
            number,
            Example(
                photo=finder.digest(number),
                picture=finder.picture(number),
                path=row.path.partition(" (gone, ")[0],
                positives=names(row.positives),
                negatives=names(row.negatives),
                unknowns=sorted({*names(row.unknowns), *added}),
                listed=row.listed,
                incomplete=row.incomplete,
                tags=list(row.tags),
                boxes=boxes,
            ),
        )


def _answers(other: OpenedRun, own: Answers, out: str, name_here: Callable[[str], str]) -> Iterator[Change]:
    """What was taken over before, or came from here, is not taken again."""
    for concept in other.answers.concepts.values():
        here = own.concepts.get(fold(name := name_here(concept.name)))
        disputed = ((at, answer) for at, said in concept.disputes.items() for answer in said.values())
        for identity, answer in (*concept.photos.items(), *disputed):
            source = answer.source or redact(other.folder)
            if source != redact(out) and not (here and here.imported.get((identity, source)) == answer.value):
                known = {"picture": identity} if answer.picture else {}
                yield answer.model_copy(
                    update={"id": own.id_of(name), "concept": name, "source": source} | known
                )


def _bring_copies(other: OpenedRun, run: OpenedRun, finder: RowFinder, examples: list[int]) -> list[str]:
    """Copy the photos that can be read, and else the other run's copies. List those that have neither."""
    rows = [*examples, *(row for identity in other.answers.photos() for row in finder.rows_with(identity))]
    parts = batches(worth_copying(finder, sorted(set(rows))), 32)
    run.cache.runner.run([PhotoTask(make_copies, part, run.folder, run.settings) for part in parts])
    have, lost = set(files.children(files.join(run.folder, COPIES))), []
    wanted = {finder.picture(row): other.index.rows[row].path for row in examples}
    for picture, path in (wanted | {at: each.path for at, each in other.answers.photos().items()}).items():
        if picture and picture not in have:
            lost.append(path)
            with suppress(FileNotFoundError):
                data = files.read_bytes(files.join(other.folder, COPIES, picture))
                writing.write(files.join(run.folder, COPIES, picture), data, durable=True)
                lost.pop()
    return lost


def take_over(other: OpenedRun, run: OpenedRun, rows: PhotoTable) -> None:
    """`rows` are the collection of `run`, which has no index yet."""
    own, finder = Answers.replay(log := AnswerLog(run.folder)), RowFinder(other.index)
    name_here = _namer(other.answers, own, rows)
    examples = dict(_examples(other, finder, name_here))
    lost = _bring_copies(other, run, finder, list(examples))
    new = [each for each in examples.values() if own.examples.get(each.picture or each.photo) != each]
    answers = list(_answers(other, own, run.folder, name_here))
    described = set(map(fold, over_settings(own, run.settings).descriptions))
    words = [
        Describe(id=own.id_of(name_here(name)), concept=name_here(name), description=text)
        for name, text in over_settings(other.answers, other.settings).descriptions.items()
        if fold(name_here(name)) not in described
    ]
    if changes := [*new, *words, *answers]:
        log.append(changes)
    run.journal.notice(
        f"taken over from {other.folder}: {len(new):,} example(s) and {len(answers):,} answer(s)"
    )
    if lost:
        run.journal.notice(
            f"{len(lost):,} of its photos are gone, and it has no copy of them: {named_few(lost)}"
        )
