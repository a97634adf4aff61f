"""Choose the photos to ask a person about, and tell when more answers would gain little."""

from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.evidence import ASKED, DRAWN
from htvw_dask.methods.learning.precision import Estimate, Posterior
from htvw_dask.methods.statistics.folds import near_duplicate_groups

#: One question in so many is drawn at random from the finds.
DRAWN_EVERY = 5
#: A photo of this score teaches most.
MOST_TEACHING = 0.5
#: So many photos for each question are looked through for ones that are not near-identical.
CANDIDATES_EACH = 40
SETTLED_ANSWERS, SETTLED_WIDTH = 10, 0.2


class Questions(NamedTuple):
    rows: Array
    origins: Array  # ASKED or DRAWN


def choose_questions(
    posterior: Posterior, values: Array, count: int, cut: float, signatures: Array | None = None
) -> Questions:
    """Choose up to `count` of the photos with these values. The same answers give the same questions.

    Photos with near-identical `signatures` share a page only for want of others.
    """
    scores, checked = posterior.scores(values), posterior.checked
    found, n_drawn = np.flatnonzero(scores >= cut), (checked + count) // DRAWN_EVERY - checked // DRAWN_EVERY
    drawn = np.random.default_rng(checked).choice(found, min(n_drawn, len(found)), replace=False)
    distances, n_candidates = abs(scores - MOST_TEACHING), min(count * CANDIDATES_EACH, len(scores))
    near = np.argpartition(distances, n_candidates - 1)[:n_candidates] if n_candidates else drawn
    near = np.setdiff1d(near, drawn)
    rows = np.append(drawn, near[np.argsort(distances[near], kind="stable")])
    is_repeat = signatures is not None and near_duplicate_groups(signatures[rows]) != np.arange(len(rows))
    places = np.argsort(np.broadcast_to(is_repeat, len(rows)), kind="stable")[:count]
    return Questions(rows[places], np.where(places < len(drawn), DRAWN, ASKED))


def is_settled(posterior: Posterior, estimate: Estimate) -> bool:
    """Tell whether more answers would gain little."""
    return posterior.checked >= SETTLED_ANSWERS and estimate.high - estimate.low <= SETTLED_WIDTH
