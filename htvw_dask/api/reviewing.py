"""`open_run` and `review`: correct a run by answering questions."""

import os
from typing import Any, Self

import numpy as np
import pandas as pd

from htvw_dask.api.updating import ensure_index
from htvw_dask.errors import InputError
from htvw_dask.publish.exports.frames import labels_frame, scores_frame, skipped_frame
from htvw_dask.publish.exports.labels import labels_of
from htvw_dask.review.predictions import PredictionsReview
from htvw_dask.review.session import Session
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder


class Review(Session):
    """An opened run that takes answers. `open_run` makes one, and describes it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Every answer is on disk already. Only `save` writes results."""
        self._wait_for_copies()

    def ask(self, concept: str, count: int = 5) -> list[str]:
        """Return the paths of the photos that are most worth an answer now.

        Some teach, and some are finds drawn at random, which measure the precision.
        """
        if count < 1:
            raise InputError(f"count: must be at least 1, got {count}")
        self.sync()
        return [self.gallery.rows[row].path for row, _ in self.questions(concept, count)]

    def found(self, concept: str) -> list[str]:
        """Return the paths of a concept's finds, best first: those answered Yes, then the predicted ones."""
        rows = self.exact_outcome(concept).found_rows()
        return list(self.gallery.rows[rows].paths())

    @property
    def scores(self) -> pd.DataFrame:
        """Each concept's probability, by path, after all answers so far. A concept without examples has 0."""
        self.sync()
        rows, concepts = np.flatnonzero(self.gallery.is_scored), self.concepts
        columns = np.reshape([self.exact_outcome(name).scores(rows) for name in concepts], (-1, len(rows)))
        return scores_frame(self.gallery.rows[rows].paths(), concepts, columns.T)

    @property
    def labels(self) -> pd.DataFrame:
        """What `save` would write into labels.csv."""
        scores, gallery, concepts = self.scores.to_numpy(), self.gallery, self.concepts
        numbers, answered = np.flatnonzero(gallery.is_scored), gallery.labels_after(self.answers)
        rows = gallery.rows.with_labels(answered)[numbers]
        predicted = np.reshape(
            [self.exact_outcome(name).predicted[numbers] for name in concepts], (-1, len(numbers))
        )
        return labels_frame(labels_of(rows, concepts, scores, predicted.T))

    @property
    def skipped(self) -> pd.DataFrame:
        rows, reasons = self.gallery.index.listed()
        return skipped_frame((path, why) for path, why in zip(rows.paths(), reasons, strict=True) if why)

    def precision_range(self, concept: str) -> tuple[float, float]:
        """Return a range for the share of `found` that is right: of 95% once it is measured, else of 90%."""
        self.exact_outcome(concept)
        standing = self.standing(self.spelled(concept))
        assert standing
        return standing.low, standing.high


def open_run(run: str | os.PathLike[str]) -> Any:
    """Open a run folder to answer questions, as the page of `htvw review` does. It starts no Dask.

    Parameters
    ----------
    run : path or URL
        A folder that `run` or `htvw index` wrote. One of `predict` can only be measured.

    Returns
    -------
    Review
        A context manager. Photos are named by their paths as in scores.csv.

        ask(concept, count), answer(path, concept, value)
            Get the photos most worth an answer; say True, False, or None to take it back.
        found(concept), precision_range(concept)
            The Yes answers and then the predicted photos, and a 90% range for the precision of the finds.
        sample(concept, count), measure(concept), answers_needed(concept, width), restart_sample(concept)
            Draw photos at random to answer; get the count, precision and recall with 95% ranges.
        guarantee(concept, precision=None, recall=None)
            A threshold that the sample supports, or how many more answers it needs.
        concepts, add_concept(name, description=None), rename_concept(concept, name), remove_concept(concept)
        merge_concepts(concept, into), describe_concept(concept, description)
        set_threshold(concept, threshold)
        scores, labels, skipped
            DataFrames as those of `Result`, after all answers so far.
        unsaved, save()
            Every change is on disk at once, and every later run uses it. `save` rewrites the results.

    Examples
    --------
    >>> with htvw_dask.open_run("run") as run:
    ...     run.answer("photos/000.jpg", "favourite", True)
    ...     for path in run.ask("favourite", 3):
    ...         run.answer(path, "favourite", False)
    ...     "favourite" in run.save().concepts
    True
    """
    if OutputFolder(run := files.absolute(run)).holds_predictions():
        return PredictionsReview(run)
    ensure_index(run)
    return Review(run)
