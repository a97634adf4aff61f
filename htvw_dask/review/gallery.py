"""A run's photos as a review sees them. A photo is known by the number of its row in the index."""

import re
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np

from htvw_dask.errors import InputError, PhotoError
from htvw_dask.index.features.user_vectors import reads_photos
from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.similarity import Similarity
from htvw_dask.learn.measuring.population import UnitIds
from htvw_dask.learn.regions import cell_matrix
from htvw_dask.methods.arrays import Array
from htvw_dask.review.clusters import ShortVectors
from htvw_dask.review.regions import QuickRegions
from htvw_dask.review.text_search import Matcher
from htvw_dask.runtime.storage import files
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.details import Details
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.losses import if_moved
from htvw_dask.sources.rows import Row, fold

MAX_FOLDERS = 50
N_PROBED, PROBE_EVERY = 4, 60.0  # seconds


def _is_there(location: str) -> bool:
    """Only local files are looked at, since a server could keep the page waiting."""
    return files.is_url(location) or files.exists(location)


class Gallery(RowFinder):
    def __init__(self, run: OpenedRun) -> None:
        super().__init__(run.index)
        self.run, self.rows, self.items = run, run.index.rows, run.index.items.of_row
        self.is_scored = (self.items >= 0) & ~self.rows.is_gone
        self.scored = np.flatnonzero(self.is_scored)
        self.is_skipped = (self.items < 0) & ~self.rows.is_gone
        self.is_test = self.rows.is_test
        self.is_usable = (self.items >= 0) & ~self.is_test
        #: The rows whose item has another row too.
        self.copies = np.flatnonzero(self.is_scored & (np.bincount(self.items + 1)[self.items + 1] > 1))
        #: One row of each item that may be learned from, by rising item, which is a random order.
        usable = np.flatnonzero(self.is_usable)
        self.distinct = usable[np.unique(self.items[usable], return_index=True)[1]]
        named = *run.settings.descriptions, *self._stated_concepts
        self.given_concepts = list({fold(name): name for name in named}.values())
        self._advice = 0.0, ""
        #: Each page of a listing asks again.
        self.similarity_to = lru_cache(maxsize=2)(self._similarity_to)
        self.source_names = {*run.settings.concepts, *concepts_of(self.rows)}

    def labels_after(self, answers: Answers) -> dict[int, Row]:
        return self.answered(answers, exclusive=self.run.settings.labels.exclusive)

    def number(self, path: str) -> int:
        if (number := self.rows.find(path)) is None:
            raise InputError(f"{path!r} is not in the run; write paths as in scores.csv")
        if reason := self.run.index.items.reasons[number]:
            raise InputError(f"{path!r} was skipped: {reason}")
        return number

    def advice_if_moved(self) -> str:
        """Say what to do if none of a few photos is where the run last saw it."""
        if time.monotonic() > self._advice[0]:
            rows = np.flatnonzero(self.is_scored)
            places = self.rows[rows[:: len(rows) // N_PROBED + 1]].locations()
            has_moved = reads_photos(self.run.settings) and not any(map(_is_there, places))
            advice = f"The photos of {self.index.collection} are not there. {if_moved(self.run.folder)}"
            self._advice = time.monotonic() + PROBE_EVERY, advice if has_moved else ""
        return self._advice[1]

    @cached_property
    def regions(self) -> QuickRegions | None:
        return QuickRegions(self.run, matrix) if (matrix := cell_matrix(self.run)) else None

    @cached_property
    def unit_ids(self) -> UnitIds:
        return UnitIds.of(self.run.folder, self.index)

    @cached_property
    def details(self) -> Details:
        """Of the scored rows."""
        return Details(self.rows[self.scored])

    @cached_property
    def short_vectors(self) -> ShortVectors:
        return ShortVectors(self.run)

    def _similarity_to(self, items: tuple[int, ...]) -> Array:
        with suppress(PhotoError):
            return Similarity.of(self.run).to_items(np.array(items))
        return np.zeros(len(self.index.items))

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.run, hold=True)

    @cached_property
    def _folders(self) -> tuple[Array, list[str]]:
        """Give each row's folder by number, and the folders, which end in a slash."""
        numbers: dict[str, int] = {}
        of_row = [
            numbers.setdefault(path.replace("\\", "/").rpartition("/")[0], len(numbers))
            for path in self.rows.paths()
        ]
        return np.array(of_row), [f"{folder}/" for folder in numbers]

    def in_folder(self, text: str) -> Array:
        """Mark the rows below the folders of this name or, if there are none, whose path holds this text."""
        of_row, folders = self._folders
        text, paths = text.replace("\\", "/").strip("/").casefold(), [f"/{at.casefold()}" for at in folders]
        is_named = [f"/{text}/" in path for path in paths]
        return np.array(is_named if any(is_named) else [text in path for path in paths])[of_row]

    def folders_like(self, text: str) -> list[str]:
        """Suggest folders whose path holds some text, the outer ones first."""
        found = Counter(
            each[: m.start()] for each in self._folders[1] for m in re.finditer("(?<=[^/.])/", each)
        )
        matching = (folder for folder in found if text.casefold() in folder.casefold())
        return sorted(matching, key=lambda folder: (folder.count("/"), folder))[:MAX_FOLDERS]
