"""A run with a person's answers laid over its rows and its settings."""

from bisect import bisect_left, bisect_right
from copy import copy
from dataclasses import replace

import numpy as np

from htvw_dask.collection.answers import Answers
from htvw_dask.collection.rows import Row, fold, named_few
from htvw_dask.model.run import OpenedRun
from htvw_dask.model.words import require_words


class RowFinder:
    """Finds an index's rows by their photo's hash, and knows those that have any label."""

    def __init__(self, run: OpenedRun) -> None:
        self._run, of_row = run, run.index.items.of_row
        self._by_item = np.argsort(of_row, kind="stable")
        self._items = of_row[self._by_item]
        self.stated = np.flatnonzero(run.index.rows.stated.where(lambda r: r.labelled or r.unknowns)).tolist()

    def digest(self, row: int) -> str:
        items = self._run.index.items
        return items.digests[item] if (item := items.of_row[row]) >= 0 else ""

    def rows_with(self, digest: str) -> list[int]:
        digests, wanted = self._run.index.items.digests.array, digest.encode(errors="replace")
        start, stop = np.searchsorted(
            self._items, [bisect_left(digests, wanted), bisect_right(digests, wanted)]
        )
        return list(self._by_item[start:stop].tolist())

    def answered(self, answers: Answers) -> dict[int, Row]:
        """Return every row that has a label or an answer, as it stands after the answers."""
        numbers = {*self.stated, *(row for digest in answers.by_photo() for row in self.rows_with(digest))}
        rising = sorted(numbers)
        found = zip(self._run.index.rows[rising], map(self.digest, rising), strict=True)
        rows = dict(zip(rising, found, strict=True))
        return answers.over_rows(rows, exclusive=self._run.settings.labels.exclusive)


def with_answers(run: OpenedRun, answers: Answers) -> OpenedRun:
    """Return a copy of a run to learn from. The index in the store stays as the collection made it."""
    if not answers.key:
        return run
    finder, result = RowFinder(run), copy(run)
    rows = run.index.rows.with_labels(finder.answered(answers))
    result.index, result.settings = replace(run.index, rows=rows), answers.over_settings(run.settings)
    result.answers_key = answers.key

    for name in result.settings.descriptions:
        require_words(run.settings, f"the concept {name!r} from a review's search")
    n_answers = sum(map(len, answers.photos.values()))
    run.journal.notice(f"answers from reviews: {n_answers:,}")
    if gone := [
        next(iter(of.values())).path for at, of in answers.by_photo().items() if not finder.rows_with(at)
    ]:
        run.journal.notice(
            f"answered photos that are gone or changed, whose answers are kept: {named_few(gone)}"
        )
    if removed := [name for name, now in answers.renamed.items() if now is None]:
        run.journal.notice(f"removed in a review, where it can be added again: {named_few(removed)}")
    if moved := [name for name in run.settings.concepts if fold(name) in answers.thresholds]:
        run.journal.notice(f"the cut from a review stands over the settings for {named_few(moved)}")
    return result
