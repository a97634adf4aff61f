"""Confidence intervals for totals and ratios from a stratified random sample, valid for any scores.

A cell is the part of a stratum in one domain, such as the finds or a site. Of n sampled units k are positive,
and R are not sampled. Their positives are bounded by quantiles of

    Σ_cells Binomial(R, p),    p ~ Beta(k + a, n − k) from above,    p ~ Beta(k, n − k + a) from below.

For one cell a = 1, which gives the exact hypergeometric interval. Several cells share the pseudo-count,
after Fay and Feuer (1997): each gets it in proportion to how far it would move the total, and the shares
have the Euclidean norm 1. A sampled unit that could not be judged counts against the bound, as in Manski's
bounds. Labels from outside the sample may have been chosen by any rule, so they only limit the result.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array

#: The chance that one end of a 95% interval is wrong.
TAIL = 0.025
N_DRAWS = 4000
Interval = tuple[float, float]


class Units(NamedTuple):
    """A population. Each array has an entry for each unit."""

    strata: Array  # from 1; 0 for a unit that had no chance to be drawn
    is_sampled: Array
    labels: Array  # POSITIVE, NEGATIVE or UNKNOWN, from the sample or from anywhere else
    scores: Array  # guesses of the labels. They guide the design and the forecasts, and no interval


class Settled(NamedTuple):
    """Numbers of units with a label: the true and the false positives, and the false negatives."""

    right: int
    wrong: int = 0
    missed: int = 0


@dataclass(frozen=True)
class Cells:
    """Numbers of units, by domain and stratum."""

    #: (n_domains, n_strata, 3), where the label is the last index, so that UNKNOWN is the last entry.
    sampled: Array
    unsampled: Array
    score_sums: Array  # (n_domains, n_strata)

    @classmethod
    def of(cls, units: Units, domains: Array, n_domains: int) -> Self:
        shape = n_domains, int(units.strata.max(initial=0)) + 1
        cells, size = domains.astype(np.int64) * shape[1] + units.strata, shape[0] * shape[1]
        kinds = 3 * units.is_sampled.astype(np.int8) + units.labels % 3
        counts = np.bincount(6 * cells + kinds, minlength=6 * size).reshape(*shape, 2, 3)
        return cls(counts[:, :, 1], counts[:, :, 0], np.bincount(cells, units.scores, size).reshape(shape))

    def joined(self, *domains: slice) -> "Cells":
        """Make one domain of each slice of the present ones."""
        arrays = self.sampled, self.unsampled, self.score_sums
        return Cells(*(np.stack([array[some].sum(axis=0) for some in domains]) for array in arrays))

    def __getitem__(self, domain: int) -> "Cells":
        return self.joined(slice(domain, domain + 1))

    @property
    def whole(self) -> "Cells":
        return self.joined(slice(None))

    @property
    def sizes(self) -> Array:
        return np.asarray((self.sampled + self.unsampled).sum(axis=-1))

    def n_with(self, label: int) -> int:
        return int((self.sampled + self.unsampled)[..., label].sum())


def _hidden_positives(cells: Cells, *, upper: bool) -> Array:
    """Draw from the confidence distribution of the number of positives among the units without a label."""
    sampled, rest = cells.sampled.reshape(-1, 3), cells.unsampled.reshape(-1, 3)
    n_unjudged = upper * sampled[:, UNKNOWN].sum()
    sampled, rest = sampled[rest[:, UNKNOWN] > 0], rest[rest[:, UNKNOWN] > 0]
    n, n_rest = sampled.sum(axis=1), rest.sum(axis=1)
    # The units of the kind that the bound fears, and the others.
    other = sampled[:, NEGATIVE if upper else POSITIVE]
    shifts = n_rest * other / np.maximum(n * (n + 1), 1)
    feared = n - other + np.where(n, shifts / (np.linalg.norm(shifts) or 1), 1)
    rng, shape = np.random.default_rng(upper), (N_DRAWS, len(n))
    gammas = rng.standard_gamma(feared, shape), rng.standard_gamma(other, shape)
    n_feared = rng.binomial(n_rest, gammas[0] / (gammas[0] + gammas[1]))
    positives = (n_feared if upper else n_rest - n_feared) - rest[:, POSITIVE]
    return np.asarray(positives.clip(0, rest[:, UNKNOWN]).sum(axis=1) + n_unjudged)


def _ends(lower: Array, upper: Array, tail: float) -> Interval:
    return float(np.quantile(lower, tail, method="lower")), float(
        np.quantile(upper, 1 - tail, method="higher")
    )


def hidden_interval(cells: Cells, tail: float = TAIL) -> Interval:
    """Bound the number of positives among the units without a label."""
    return _ends(_hidden_positives(cells, upper=False), _hidden_positives(cells, upper=True), tail)


def hidden_estimates(cells: Cells) -> Array:
    """Estimate that number for each domain. A cell without a judged unit gets its stratum's rate."""
    positive, judged = cells.sampled[..., POSITIVE], cells.sampled[..., :UNKNOWN].sum(axis=-1)
    overall = positive.sum() / max(judged.sum(), 1)
    of_strata = np.where(judged.any(axis=0), positive.sum(axis=0) / judged.sum(axis=0).clip(1), overall)
    rates, rest = np.where(judged, positive / judged.clip(1), of_strata), cells.unsampled
    unsampled = (rates * rest.sum(axis=-1) - rest[..., POSITIVE]).clip(0, rest[..., UNKNOWN])
    return np.asarray((unsampled + rates * cells.sampled[..., UNKNOWN]).sum(axis=1))


def precision_interval(decided: Cells, settled: Settled, tail: float = TAIL) -> Interval:
    """Bound the share of positives among the finds: the decided units without a label, and settled ones."""
    if not (n_finds := decided.n_with(UNKNOWN) + settled.right + settled.wrong):
        return 0.0, 1.0
    low, high = hidden_interval(decided, tail)
    return (settled.right + low) / n_finds, (settled.right + high) / n_finds


def recall_interval(passed: Cells, decided: Cells, settled: Settled, tail: float = TAIL) -> Interval:
    """Bound the share of all positives that are finds. Of no positives it is 1."""

    def recalls(upper: bool) -> Array:
        missed = settled.missed + _hidden_positives(passed, upper=not upper)
        right = settled.right + _hidden_positives(decided, upper=upper)
        return np.asarray(1 - missed / (right + missed).clip(1))

    return _ends(recalls(False), recalls(True), tail)


def domain_intervals(cells: Cells) -> Array:
    """Give `hidden_interval`, (n_domains, 2), for each domain. None can have more than all together."""
    intervals = np.outer((cells.sampled + cells.unsampled)[..., UNKNOWN].sum(axis=1), [0.0, 1.0])
    for domain in np.flatnonzero(cells.sampled.any(axis=(1, 2))).tolist():
        intervals[domain] = hidden_interval(cells[domain])
    return intervals.clip(max=hidden_interval(cells.whole)[1])
