"""Find the rows that a person's answers are about."""

from bisect import bisect_left, bisect_right
from functools import cache, cached_property

import numpy as np

from htvw_dask.index.photos import Index
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.execution.tasks import PhotoFile
from htvw_dask.sources.answers.log import Answer
from htvw_dask.sources.answers.overlay import over_rows
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.images.identity import PICTURE_DIGITS
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.rows import Row


class RowFinder:
    """Finds an index's rows by their photo's picture or digest."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._by_item = np.argsort(index.items.of_row, kind="stable")
        self._items = index.items.of_row[self._by_item]
        self.rows_with = cache(self._rows_with)
        #: What `answered` last made of each row and its answers. It holds while no concept changes.
        self._last: dict[int, tuple[dict[str, Answer], Row]] = {}
        self._naming: object = None

    @cached_property
    def _stated_concepts(self) -> list[str]:
        return concepts_of(self.index.rows[~self.index.rows.is_test])

    @cached_property
    def _by_key(self) -> Array:
        return np.argsort(self.index.items.keys, kind="stable")

    @cached_property
    def _stated(self) -> list[int]:
        return list(np.flatnonzero(self.index.rows.where(lambda r: r.labelled or r.unknowns)).tolist())

    def digest(self, row: int) -> str:
        items = self.index.items
        return items.digests[item].decode() if (item := items.of_row[row]) >= 0 else ""

    def _key(self, row: int) -> str:
        items = self.index.items
        return items.keys[item].decode() if (item := items.of_row[row]) >= 0 else ""

    def picture(self, row: int) -> str:
        return self._key(row)[:PICTURE_DIGITS]

    def file(self, row: int) -> PhotoFile:
        return PhotoFile(self.index.rows[row].location, self.digest(row), key=self._key(row))

    def _rows_with(self, identity: str) -> list[int]:
        items, wanted = self.index.items, identity.encode(errors="replace")
        if len(wanted) == PICTURE_DIGITS:
            keys = items.keys  # each is a picture and then hexadecimal digits
            ends = (bisect_left(self._by_key, end, key=keys.item) for end in (wanted, wanted + b"g"))
            numbers = self._by_key[slice(*ends)].tolist()
        else:
            numbers = range(*(find(items.digests, wanted) for find in (bisect_left, bisect_right)))
        spans = (slice(*np.searchsorted(self._items, [item, item + 1])) for item in numbers)
        return [row for span in spans for row in self._by_item[span].tolist()]

    def answers_for(self, row: int, answers: Answers) -> dict[str, Answer]:
        """Return a row's answers, by concept."""
        return answers.by_photo.get(self.digest(row), {}) | answers.by_photo.get(self.picture(row), {})

    def answered(self, answers: Answers, *, exclusive: bool) -> dict[int, Row]:
        """Return every row that has a label or an answer, as it stands after the answers."""
        naming = exclusive, [(c.name, c.sources, c.is_own, c.is_removed) for c in answers.every()]
        if naming != self._naming:
            self._naming, self._last = naming, {}
        said: dict[int, dict[str, Answer]] = {number: {} for number in self._stated}
        for identity in sorted(answers.by_photo, key=lambda each: len(each) == PICTURE_DIGITS):
            for number in self.rows_with(identity):
                said[number] = said.get(number, {}) | answers.by_photo[identity]
        changed = [n for n in sorted(said) if n not in self._last or self._last[n][0] != said[n]]
        rows = {n: (row, said[n]) for n, row in zip(changed, self.index.rows[changed], strict=True)}
        overlaid = over_rows(answers, rows, self._stated_concepts, exclusive=exclusive)
        self._last |= {number: (said[number], row) for number, row in overlaid.items()}
        return {number: self._last[number][1] for number in sorted(said)}
