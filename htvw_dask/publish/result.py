"""What `run` and `predict` return."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from htvw_dask.publish.exports.labels import read_labels
from htvw_dask.publish.exports.regions import read_regions
from htvw_dask.publish.exports.tables import read_scores, read_skipped

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    """A summary of what `run` or `predict` wrote.

    Attributes
    ----------
    folder : str
        Where the tables are.
    concepts : list of str
        In the order of the columns of scores.csv.
    n_scored, n_skipped : int
        How many photos have scores, and how many have a reason in photos.csv instead.
    notices : list of str
        What the job had to say about its input.
    metrics : dict
        As in metrics.json. Empty after `predict`.
    left_out : list of str
        For each reason why files in the collection have no row at all, how many they are.
    n_kept : int
        How many photos kept their earlier result under `only_new`.
    scores, labels, regions, skipped : DataFrame
        Read from the folder when first used. `scores` has a row for each path and a column for each concept.
        `labels` and `regions` are those tables, and `skipped` has the columns path and reason.

    Examples
    --------
    >>> result = htvw_dask.predict("run", "album/dog", "dogs", quiet=True)
    >>> result.n_scored, result.n_skipped
    (8, 0)
    >>> result.scores.shape
    (8, 5)
    """

    folder: str
    concepts: list[str]
    n_scored: int
    n_skipped: int
    notices: list[str]
    metrics: dict[str, Any] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    n_kept: int = 0

    @cached_property
    def scores(self) -> "pd.DataFrame":
        from htvw_dask.publish.exports.frames import scores_frame

        return scores_frame(*read_scores(self.folder, gaps=True))

    @cached_property
    def labels(self) -> "pd.DataFrame":
        from htvw_dask.publish.exports.frames import labels_frame

        return labels_frame(read_labels(self.folder))

    @cached_property
    def regions(self) -> "pd.DataFrame":
        from htvw_dask.publish.exports.frames import regions_frame

        return regions_frame(read_regions(self.folder))

    @cached_property
    def skipped(self) -> "pd.DataFrame":
        from htvw_dask.publish.exports.frames import skipped_frame

        return skipped_frame(read_skipped(self.folder).items())
