"""`search`: the photos of a run that match some words."""

import os
from typing import NamedTuple

import numpy as np

from htvw_dask.api.similarity import Match
from htvw_dask.api.updating import ensure_index
from htvw_dask.errors import InputError
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.learning.prompts import count_good_matches
from htvw_dask.review.text_search import Matcher
from htvw_dask.runtime.storage import files


class Found(NamedTuple):
    matches: list[Match]
    n_good: int


def search(run: str | os.PathLike[str], text: str, *, top: int = 10) -> Found:
    """List the photos that match some words, best first.

    Parameters
    ----------
    run : path or URL
        A run or an index whose model reads words, as that of the preset deep-text does.
    text : str
    top : int
        How many to list.

    Returns
    -------
    (matches, n_good)
        Named tuples (path, similarity), and how many photos of the whole run match well. If none does, the
        matches are only the nearest.

    Examples
    --------
    >>> htvw_dask.search("run", "a red tractor")
    Traceback (most recent call last):
    htvw_dask.errors.InputError: a search needs a model that reads words; make the run with --config deep-text
    """
    if top < 1:
        raise InputError(f"--top: must be at least 1, got {top}")
    ensure_index(run := files.absolute(run))
    index = (opened := OpenedRun.from_store(run)).index
    rows = index.scored_rows()
    matches = Matcher(opened, hold=False).to(text)[index.items.of_row[rows]]
    best = np.argsort(-matches, kind="stable")[:top]
    listed = [Match(index.rows[rows[at]].path, float(matches[at])) for at in best]
    return Found(listed, count_good_matches(matches))
