"""`count`: how many photos show each concept, with ranges."""

import os

import numpy as np
import pandas as pd

from htvw_dask.api.reviewing import open_run
from htvw_dask.learn.measuring.survey import Count
from htvw_dask.review.measuring import Measurer
from htvw_dask.sources.details import Grouping


def count(run: str | os.PathLike[str], by: str | None = None) -> pd.DataFrame:
    """Count the photos that show each concept, after all answers so far.

    Parameters
    ----------
    run : path or URL
        A folder that `run` or `predict` wrote.
    by : str, optional
        "folder", "month", "camera", or a column of the collection's table.

    Returns
    -------
    DataFrame
        A row for each `concept` and, with `by`, each `group`. Of its `photos`, `given` came with the label
        and `labelled` have it now. Once the concept is `measured`, the true number is about `estimate`, and
        between `low` and `high` with 95% confidence. `out_of_date` says that photos were added since.

    Examples
    --------
    >>> htvw_dask.count("run", by="folder").columns[:4].tolist()
    ['concept', 'group', 'photos', 'given']
    """
    review: Measurer = open_run(run)
    grouping, lines = review.details.grouped(by) if by else None, []
    for concept in review.concepts:
        survey = review.final_survey(concept)
        state = (
            survey.measurement.measured,
            survey.measurement.measured and survey.measurement.n_out_of_date > 0,
        )
        groups = grouping or Grouping([""], np.zeros(len(survey.units.labels), int))
        lines += [(concept, *each, *state) for each in survey.counts(groups)]
    frame = pd.DataFrame(lines, columns=["concept", *Count._fields, "measured", "out_of_date"], dtype=object)
    types = {"measured": bool, "out_of_date": bool} | {
        n: kind for n, kind in Count.__annotations__.items() if kind is not str
    }
    return frame.astype(types).drop(columns=[] if by else ["group"])
