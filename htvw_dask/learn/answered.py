"""A run with a person's answers laid over its rows and its settings."""

from bisect import bisect_left, bisect_right
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from htvw_dask.index.features.prompts import require_words
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.execution.tasks import PhotoFile
from htvw_dask.sources.answers.log import Answer
from htvw_dask.sources.answers.overlay import over_rows, over_settings
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.images.identity import PICTURE_DIGITS
from htvw_dask.sources.rows import Row, named_few


class RowFinder:
    """Finds an index's rows by their photo's picture or digest."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._by_item = np.argsort(index.items.of_row, kind="stable")
        self._items = index.items.of_row[self._by_item]

    @cached_property
    def _by_key(self) -> Array:
        return np.argsort(self.index.items.keys.array, kind="stable")

    @cached_property
    def _stated(self) -> list[int]:
        return list(np.flatnonzero(self.index.rows.stated.where(lambda r: r.labelled or r.unknowns)).tolist())

    def digest(self, row: int) -> str:
        items = self.index.items
        return items.digests[item] if (item := items.of_row[row]) >= 0 else ""

    def _key(self, row: int) -> str:
        items = self.index.items
        return items.keys[item] if (item := items.of_row[row]) >= 0 else ""

    def picture(self, row: int) -> str:
        return self._key(row)[:PICTURE_DIGITS]

    def file(self, row: int) -> PhotoFile:
        return PhotoFile(self.index.rows[row].location, self.digest(row), key=self._key(row))

    def rows_with(self, identity: str) -> list[int]:
        items, wanted = self.index.items, identity.encode(errors="replace")
        if len(wanted) == PICTURE_DIGITS:
            keys = items.keys.array  # each is a picture and then hexadecimal digits
            ends = (bisect_left(self._by_key, end, key=keys.item) for end in (wanted, wanted + b"g"))
            numbers = self._by_key[slice(*ends)].tolist()
        else:
            numbers = range(*(find(items.digests.array, wanted) for find in (bisect_left, bisect_right)))
        spans = (slice(*np.searchsorted(self._items, [item, item + 1])) for item in numbers)
        return [row for span in spans for row in self._by_item[span].tolist()]

    def answers_for(self, row: int, answers: Answers) -> dict[str, Answer]:
        """Return a row's answers, by concept."""
        return answers.by_photo.get(self.digest(row), {}) | answers.by_photo.get(self.picture(row), {})

    def answered(self, answers: Answers, *, exclusive: bool) -> dict[int, Row]:
        """Return every row that has a label or an answer, as it stands after the answers."""
        said = {row: self.answers_for(row, answers) for at in answers.by_photo for row in self.rows_with(at)}
        rising = sorted({*self._stated, *said})
        rows = {n: (row, said.get(n, {})) for n, row in zip(rising, self.index.rows[rising], strict=True)}
        return over_rows(answers, rows, exclusive=exclusive)


def _notice_photos(run: OpenedRun, finder: RowFinder, answers: Answers) -> None:
    """Say how many answers found their photo, and what became of the others."""
    fates: dict[str, list[str]] = {"found": [], "gone": [], "lost": []}
    for identity, of_photo in answers.by_photo.items():
        rows = finder.rows_with(identity)
        fate = "lost" if not rows else "gone" if run.index.rows.is_gone[rows].all() else "found"
        fates[fate] += [answer.path for answer in of_photo.values()]
    n_found, n_answers = len(fates["found"]), sum(map(len, fates.values()))
    share = f", of which {n_found:,} found their photo" if n_found < n_answers else ""
    run.journal.notice(f"answers from reviews: {n_answers:,}{share}")
    for fate, text in ("gone", "still teach"), ("lost", "are kept, but teach nothing until they are back"):
        if paths := fates[fate]:
            names = named_few(list(dict.fromkeys(paths)))
            run.journal.notice(f"answers for photos that are gone, which {text}: {len(paths):,}, for {names}")


def with_answers(run: OpenedRun, answers: Answers) -> OpenedRun:
    """Return a copy of a run to learn from. The index in the store stays as the collection made it."""
    if not answers.key:
        return run
    finder, result = RowFinder(run.index), copy(run)
    rows = run.index.rows.with_labels(finder.answered(answers, exclusive=run.settings.labels.exclusive))
    result.index, result.settings = replace(run.index, rows=rows), over_settings(answers, run.settings)
    result.answers_key = answers.key

    for name in result.settings.descriptions:
        require_words(run.settings, f"the concept {name!r} from a review's search")
    _notice_photos(run, finder, answers)
    if removed := [concept.name for concept in answers.every() if concept.is_removed]:
        run.journal.notice(f"removed in a review, where it can be added again: {named_few(removed)}")
    wished = filter(None, map(answers.name_now, run.settings.concepts))
    if moved := [name for name in wished if "threshold" in answers.wishes(name)]:
        run.journal.notice(f"the cut from a review stands over the settings for {named_few(moved)}")
    return result
