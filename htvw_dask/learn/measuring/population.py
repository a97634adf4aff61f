"""The photos that a concept is measured on, as units that a sample can find again after any change."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from htvw_dask.index.photos import Index
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, places_in
from htvw_dask.runtime.settings.schema import Labels
from htvw_dask.runtime.storage.ids import ids_of
from htvw_dask.sources.answers.frames import read_frame
from htvw_dask.sources.answers.replay import Sample
from htvw_dask.sources.labels import distinct_labels
from htvw_dask.sources.rows import Row, fold


class Stated(NamedTuple):
    """What a person has said of one concept, for each photo."""

    labels: Array
    is_given: Array  # the label came with the collection
    is_asked: Array  # it answers a question

    @classmethod
    def of(cls, rows: Iterable[Row], concept: str, settings: Labels) -> Self:
        """The labels that come with a test row are not used."""
        (distinct, codes), key = distinct_labels(rows), fold(concept)

        def said(row: Row) -> tuple[int, bool, bool]:
            is_judged, is_asked = key in row.judged, key in row.asked | row.checked | row.sampled
            if row.split == "test" and not is_judged:
                return UNKNOWN, False, False
            is_complete = row.listed and not row.incomplete and settings.missing == "negative"
            is_denied = is_complete and key not in map(fold, row.unknowns)
            if key in map(fold, row.positives):
                label = POSITIVE
            elif key in map(fold, row.negatives) or is_denied or (settings.exclusive and row.positives):
                label = NEGATIVE
            else:
                return UNKNOWN, False, False
            return label, (is_denied and row.split != "test" and not is_asked) or not is_judged, is_asked

        labels, is_given, is_asked = np.array(list(map(said, distinct)), np.int8).reshape(-1, 3)[codes].T
        return cls(labels, is_given.astype(bool), is_asked.astype(bool))


class Population(NamedTuple):
    """Each array has an entry for each scored photo."""

    stated: Stated
    scores: Array
    #: The model takes it for the concept, whatever a sample's answer says.
    is_decided: Array
    #: It has the concept in the results.
    has_label: Array

    @classmethod
    def corrected(cls, stated: Stated, scores: Array, decisions: Array, predicted: Array) -> Self:
        """Describe results in which answers stand over the model."""
        is_decided = np.where(stated.labels == UNKNOWN, predicted, decisions)
        return cls(stated, scores, is_decided, predicted | (stated.labels == POSITIVE))


class UnitIds:
    """A photo's id is that of its picture, plus 1 for each copy before it."""

    def __init__(self, folder: str, identities: Array) -> None:
        self.folder, self._identities = folder, identities
        self._strata: dict[tuple[str, ...], Array] = {}

    @classmethod
    def of(cls, folder: str, index: Index) -> Self:
        identities = np.where(index.items.keys != b"", index.items.keys, index.items.digests).astype("S16")
        return cls(folder, identities[index.items.of_row[index.scored_rows()]])

    @cached_property
    def rising(self) -> tuple[Array, Array]:
        """The ids, and each one's photo."""
        order = np.argsort(ids := ids_of(self._identities), kind="stable")
        ids = ids[order]
        return ids + (np.arange(len(ids)) - ids.searchsorted(ids)).astype(np.uint64), order

    def id_of(self, photo: int) -> int:
        ids, order = self.rising
        first = int(ids.searchsorted(ids_of(self._identities[[photo]])[0]))
        return next(int(ids[at]) for at in range(first, len(ids)) if order[at] == photo)

    def find(self, wanted: Array) -> Array:
        """Give each id's photo, or −1 if it is gone."""
        return np.append(self.rising[1], -1)[places_in(self.rising[0], wanted)]

    def strata(self, sample: Sample) -> Array:
        """Give each photo's stratum, or 0 if it is in no frame."""
        if (key := tuple(sample.frames)) not in self._strata:
            strata, first = np.zeros(len(self._identities) + 1, np.int16), 1
            for name, n_strata in sample.frames.items():
                ids, of_frame = read_frame(self.folder, name)
                photos = self.find(ids)
                strata[photos] = np.where(strata[photos], strata[photos], of_frame.astype(np.int16) + first)
                first += n_strata
            self._strata[key] = strata[:-1]
        return self._strata[key]
