"""`open_run` and `review`: correct a run by answering questions."""

import os

from htvw_dask.api.updating import ensure_index
from htvw_dask.review.session import Review
from htvw_dask.runtime.storage import files


def open_run(run: str | os.PathLike[str]) -> Review:
    """Open a run folder to answer questions, as the page of `htvw review` does. It starts no Dask.

    Parameters
    ----------
    run : path or URL
        A folder that `run` or `htvw index` wrote.

    Returns
    -------
    Review
        A context manager. Photos are named by their paths as in scores.csv.

        ask(concept, count), answer(path, concept, value)
            Get the photos most worth an answer; say True, False, or None to take it back.
        found(concept), precision_range(concept)
            The finds, best first, and a 90% range for the share of them that is right.
        concepts, add_concept(name, description=None), rename_concept(concept, name), remove_concept(concept)
        merge_concepts(concept, into), set_threshold(concept, threshold)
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
    ensure_index(run := files.absolute(run))
    return Review(run)
