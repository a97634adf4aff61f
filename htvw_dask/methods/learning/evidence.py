"""What is known of one concept on some photos. Every source of evidence becomes a target and a weight."""

from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array, unit_rows
from htvw_dask.methods.statistics.folds import merge_groups

#: How a photo came by its label. The collection lists it without the concept, or states the label. Or it is
#: an answer: a person chose the photo, the product asked about it, or it was drawn at random from the finds.
IMPLIED, GIVEN, CHOSEN, ASKED, DRAWN = range(5)
#: With fewer examples, a described concept rests on its words.
MIN_EXAMPLES = 4
#: For a kernel of unit mean variance.
UNLABELLED_WEIGHT, LABELLED_WEIGHT = 0.5, 1.5
#: More near-identical photos than this share a background, and are no burst of one subject.
MAX_BURST = 20
#: Between the centred vectors of near-identical photos.
MIN_COSINE = 0.6


class Evidence(NamedTuple):
    labels: Array  # (n,): POSITIVE, NEGATIVE or UNKNOWN
    origins: Array  # (n,)
    hinted: Array | None = None  # (n,): the photo's tags name the concept
    matches: Array | None = None  # (n,): with the concept's name or description; see prompts.py
    described: bool = False  # the user gave those words in order to find it

    @property
    def is_stated(self) -> Array:
        """Mark the labels that are taken at their word. One that a photo merely lacks is weak evidence."""
        return np.asarray((self.labels != UNKNOWN) & (self.origins != IMPLIED))

    @property
    def is_zero_shot(self) -> bool:
        return is_zero_shot(self.labels, described=self.described)


def is_zero_shot(labels: Array, *, described: bool) -> bool:
    """Tell whether a concept has too few examples to outweigh its description."""
    return described and int((labels == POSITIVE).sum()) < MIN_EXAMPLES


def n_unlabelled_rows(n_listed: int, max_rows: int) -> int:
    """Say how many unlabelled photos a sample holds beside the listed ones."""
    return min(max(max_rows - n_listed, max_rows // 5), max_rows // 2)


class Groups(NamedTuple):
    """Rows with the same number, which is below their count, belong together."""

    near_identical: Array  # (n,)
    related: Array  # (n,): those, and the rows that the user has put in one group

    @classmethod
    def of(cls, n_rows: int) -> "Groups":
        return cls(np.arange(n_rows), np.arange(n_rows))

    @staticmethod
    def joined(*groupings: Array) -> Array:
        return merge_groups(len(groupings[0]), [each.tolist() for each in groupings])

    @classmethod
    def found(cls, rows: Array, near_duplicates: Array, related: Array) -> "Groups":
        """Keep the `near_duplicates` whose rows are alike too, since any dull pictures have close hashes."""
        units = unit_rows(rows)
        is_alike = np.einsum("ij,ij->i", units, units[near_duplicates]) >= MIN_COSINE
        near = np.where(is_alike, near_duplicates, np.arange(len(rows)))
        # A group that holds most rows would leave nothing to hold it out against.
        return cls(near, cls.joined(near, related) if 2 * np.bincount(related).max() <= len(rows) else near)

    def extended(self, n_added: int) -> "Groups":
        """Add rows that stand alone."""
        return Groups(*(np.append(each, len(each) + np.arange(n_added)) for each in self))


def weights_and_blocks(groups: Groups, is_listed: Array, is_answered: Array) -> tuple[Array, Array]:
    """Weigh the rows, and number the blocks that are held out together.

    A burst's listed photos weigh as one, and related listed photos are one block. So is a burst that has no
    label, or its photos would cancel each other. Beside a labelled photo the unlabelled ones stand alone:
    they show that the background which they share is not the concept.
    """
    n_rows, is_labelled, near = len(is_listed), is_listed | is_answered, groups.near_identical
    sizes, n_listed, n_labelled = (np.bincount(near, of)[near] for of in (None, is_listed, is_labelled))
    is_burst = (sizes <= MAX_BURST) & (is_labelled | (n_labelled == 0))
    blocks = np.where(is_listed | is_burst, groups.related, n_rows + np.arange(n_rows))
    weights = np.where(is_labelled, LABELLED_WEIGHT, UNLABELLED_WEIGHT)
    return weights / np.where(is_listed, np.minimum(n_listed, MAX_BURST), 1), blocks
