"""Calibrate a concept's held-out values, choose its cut, and give a range for the precision of its finds.

A photo of value v shows the concept with probability p(v) = σ((v − middle) / softness). Both numbers are
uncertain, so everything here is an average over a grid of them. A point of the grid is weighed by:

the prior   from where the examples lie among the other photos' values; see prior.py.
answers     p(v) or 1 − p(v). That holds however the product chose the photo, as it did not know the answer.
listed      the same, if the collection's labelled photos are a fair sample of all. Where a label is merely
            lacking, the labels may be incomplete: a photo that shows the concept has it with the chance c.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit, log_expit, logit, logsumexp, softmax

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.evidence import ASKED, CHOSEN, DRAWN, GIVEN, IMPLIED
from htvw_dask.methods.learning.learner import Method
from htvw_dask.methods.learning.prior import (
    LOG_SOFTNESSES,
    MIDDLES,
    N_BINS,
    Network,
    Profile,
    fitted_network,
    log_prior,
)
from htvw_dask.methods.learning.scorer import Scorer
from htvw_dask.methods.statistics.thresholds import lowest_cuts

COVERAGE = 0.9
#: With fewer answers a range is a guess, and at least so wide.
MIN_ANSWERS, MIN_GUESSED_WIDTH = 5, 0.15
#: However sure the curve is, a find may still be wrong, or right.
STRAY = 0.1
#: The curve's own error on a precision is that of so many random answers.
CURVE_TRUST = 50.0
#: The chance that someone wrote down only their Yes answers, and again that they wrote down only No.
ONE_SIDED = 0.1
#: The values of c, with their prior probabilities.
COMPLETENESS = {1.0: 0.91, 0.6: 0.03, 0.3: 0.03, 0.12: 0.03}
#: A fair sample has so many photos, or most of all. High values are as common in it as in the others: within
#: so many standard errors, or within a ratio.
MIN_FAIR_ROWS, FAIR_ERRORS = 100, 3
#: That ratio, above each quantile of the examples. Held-out values come from smaller fits, and so have a
#: shorter tail than the others, however fair the sample is.
FAIR_RATIOS = {0.1: 1.3, 0.5: 2.0, 0.8: 2.5}
#: A find is clearly likelier right than wrong. Only with a fair sample may the best F1 take the cut lower.
USUAL_CUT, LOWEST_CUT = 0.55, 1 / 3
#: Beside a fair sample the prior counts for less.
FAIR_PRIOR_POWER = 0.4
#: What each of its first finds costs a curve, in log-likelihood, while a concept is not learned.
UNLEARNED_PENALTY = 6
#: A steeper sigmoid would round the best photos' scores to 1, and lose their order.
MAX_LOG_ODDS = 16
N_QUANTILES, MAX_TRIALS, N_CUTS = 40, 400, 1024


class Estimate(NamedTuple):
    found: int
    #: A 90% range for the share of the finds that are right. Without finds it is 0 to 1.
    low: float
    high: float
    is_guess: bool


def is_fair_sample(values: Array, labels: Array, origins: Array) -> bool:
    """Tell whether the photos that the collection labels could have been drawn at random from all."""
    is_listed = (labels != UNKNOWN) & (origins <= GIVEN)
    listed, others, examples = values[is_listed], values[~is_listed], values[is_listed & (labels == POSITIVE)]
    if len(listed) < min(MIN_FAIR_ROWS, len(others)) or not 0 < len(examples) < len(listed):
        return False
    if not others.size:
        return True
    cuts = np.quantile(examples, list(FAIR_RATIOS), method="lower")
    of_listed, of_others, pooled = ((each >= cuts[:, None]).mean(axis=1) for each in (listed, others, values))
    errors = np.sqrt(pooled * (1 - pooled) * (1 / len(listed) + 1 / len(others)))
    is_near = np.maximum(of_listed, of_others) <= np.minimum(of_listed, of_others) * [*FAIR_RATIOS.values()]
    return bool((is_near | (abs(of_listed - of_others) <= FAIR_ERRORS * errors)).all())


class Curves:
    """A concept's photos in bins of rising value, and every curve's log-odds in each bin."""

    def __init__(self, values: Array, labels: Array, origins: Array, method: Method) -> None:
        self.is_fair, self._is_learned = is_fair_sample(values, labels, origins), method.is_learned
        is_answer = (labels != UNKNOWN) & (origins >= ASKED)
        self.n_answers, is_archive = int(is_answer.sum()), (labels == UNKNOWN) | is_answer | self.is_fair
        archive = values[is_archive] if is_archive.any() else values
        is_example = (labels == POSITIVE) & ~(is_answer & ((labels == POSITIVE) & ~is_answer).any())
        # A concept that rests on words has values of a fixed scale, on which a clear case has 1.
        examples = values[is_example] if is_example.any() and method.name != "words" else np.ones(1)
        profile, negatives = Profile.of(archive, examples), values[(labels == NEGATIVE) & (origins < CHOSEN)]
        self.features = profile.features(
            archive, examples, negatives, method, self.n_answers, is_fair=self.is_fair
        )
        bins = ((values - values.min()) * ((N_BINS - 1) / max(float(np.ptp(values)), 1e-9))).astype(np.intp)
        kinds = np.where(labels == UNKNOWN, 0, 1 + 2 * origins + labels).astype(np.intp)
        counts = np.bincount(kinds * N_BINS + bins, minlength=(2 * DRAWN + 3) * N_BINS).reshape(-1, N_BINS)
        used = counts.any(axis=0)
        self.values = np.bincount(bins, values, N_BINS)[used] / counts.sum(axis=0)[used]
        #: By origin, and then for No and Yes.
        self.labelled = counts[1:, used].reshape(DRAWN + 1, 2, -1)
        distances = (profile.scaled(self.values) - MIDDLES[:, None, None]).astype(np.float32)
        self.logits: Array = (distances / np.exp(LOG_SOFTNESSES, dtype=np.float32)[:, None]).reshape(
            -1, used.sum()
        )
        self.counts, self.finely = self.count(archive), np.histogram(archive, N_CUTS)

    def count(self, values: Array) -> Array:
        edges = (self.values[1:] + self.values[:-1]) / 2
        return np.bincount(np.searchsorted(edges, values), minlength=len(self.values))

    def log_likelihood_of(self, counts: Array, completeness: float = 1) -> Array:
        """Give each curve's log-likelihood of (2, n_bins) counts of No and Yes."""
        (no, yes), (with_no, with_yes) = counts, counts > 0
        of_yes = log_expit(self.logits[:, with_yes]) @ yes[with_yes] + np.log(completeness) * yes.sum()
        logits = self.logits[:, with_no]
        of_no = log_expit(-logits) if completeness == 1 else np.log1p(-completeness * expit(logits))
        return np.asarray(of_yes + of_no @ no[with_no])

    def log_likelihood(self) -> Array:
        total = self.log_likelihood_of(self.labelled[ASKED])
        if not self.labelled[ASKED].any(axis=1).all():
            total = np.logaddexp(total, np.log(ONE_SIDED))
        if self.is_fair:
            listed = self.labelled[IMPLIED] + self.labelled[GIVEN]
            chances = COMPLETENESS if self.labelled[IMPLIED].any() else {1.0: 1.0}
            total += logsumexp([self.log_likelihood_of(listed, c) + np.log(p) for c, p in chances.items()], 0)
        if not self._is_learned:
            total -= UNLEARNED_PENALTY * np.minimum((self.logits > 0) @ self.counts, 5)
        return np.asarray(total + self.log_likelihood_of(self.labelled[DRAWN]))


def _credible_interval(shares: Array, weights: Array, trust: float, n_photos: int) -> tuple[float, float]:
    """Return the shortest credible interval of a precision, as a beta-binomial mixture."""
    order, n_trials = np.argsort(shares), min(n_photos, MAX_TRIALS)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    typical = np.interp((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES, middles, shares[order]).clip(0, 1)
    right = np.arange(n_trials + 1)[:, None]
    yes, no = trust * typical + STRAY, trust * (1 - typical) + STRAY
    log_chances = betaln(right + yes, n_trials - right + no) - betaln(right + 1, n_trials - right + 1)
    below = np.cumsum([0, *softmax(log_chances, axis=0).mean(axis=1)])
    starts = np.flatnonzero(below[:-2] <= 1 - COVERAGE)
    ends = np.maximum(np.searchsorted(below, below[starts] + COVERAGE - 1e-9) - 1, starts + 1)
    # Among equally short ranges, the likeliest. None is a single point, since no unseen photo is certain.
    best = np.argmin(ends - starts - (below[ends + 1] - below[starts]))
    return starts[best] / n_trials, ends[best] / n_trials


class Posterior:
    """The posterior over one concept's calibration curves, given its held-out values and its labels."""

    def __init__(
        self, values: Array, labels: Array, origins: Array, method: Method, network: Network | None = None
    ) -> None:
        curves, self.method = Curves(values, labels, origins, method), method
        self.is_fair, self.checked = curves.is_fair, curves.n_answers
        counts, logs = curves.counts, log_prior(curves.features, network or fitted_network())
        weights = softmax(
            logs.ravel() * (FAIR_PRIOR_POWER if curves.is_fair else 1) + curves.log_likelihood()
        )
        is_likely = weights > weights.max() * 1e-5
        self._weights, self._chances = (
            weights[is_likely] / weights[is_likely].sum(),
            expit(curves.logits[is_likely]),
        )
        curves.logits, self._curves = np.empty(0), curves
        self._mean = np.clip(self._weights @ self._chances, 1e-9, 1 - 1e-9)
        self.sigmoid, self.best_cut = self._nearest_sigmoid(counts), USUAL_CUT
        if self.is_fair:  # the cut with the best expected F1 is half of that F1
            hits, taken = np.cumsum((counts * self._mean)[::-1]), np.cumsum(counts[::-1])
            self.best_cut = max(float((hits / (taken + hits[-1])).max()), LOWEST_CUT)

    def _nearest_sigmoid(self, counts: Array) -> tuple[float, float]:
        """Fit one curve to the mean of all, by least squares on the log-odds. Both cross a half together."""
        values, logits = self._curves.values, logit(self._mean)
        anchor = float(np.interp(0, logits, values))
        at_anchor, weights = (
            float(np.interp(anchor, values, logits)),
            (counts + 1) * self._mean * (1 - self._mean),
        )
        moments = weights * (values - anchor)
        slope = max(float(moments @ (logits - at_anchor) / (moments @ (values - anchor) + 1e-30)), 1e-3)
        slope = min(slope, MAX_LOG_ODDS / max(float(values[-1]) - anchor, 1e-3))
        return slope, at_anchor - slope * anchor

    def log_odds(self, values: Array) -> Array:
        return np.asarray(values, np.float64) * self.sigmoid[0] + self.sigmoid[1]

    def scores(self, values: Array) -> Array:
        """Give each value's probability of showing the concept."""
        return np.asarray(expit(self.log_odds(values)))

    def precision_cuts(self) -> Array:
        """Tabulate the thresholds for PRECISIONS, from the expected precision among the unlabelled photos."""
        counts, edges = self._curves.finely
        counts, cuts = counts[counts > 0][::-1], edges[:-1][counts > 0][::-1]
        chances = np.interp(cuts, self._curves.values, self._mean).clip(max=1 - STRAY / CURVE_TRUST)
        return lowest_cuts(self.scores(cuts), np.cumsum(counts), np.cumsum(counts * chances))

    def estimate(self, values: Array, confirmed: int = 0) -> Estimate:
        """Estimate the precision of the finds with these values, and of so many that answers `confirmed`."""
        found, is_guess = len(values) + confirmed, self.checked < MIN_ANSWERS
        low, high = 0.0, 1.0
        if len(values):
            counts = self._curves.count(values)
            counted = self._curves.labelled[[ASKED, DRAWN, *([IMPLIED, GIVEN] if self.is_fair else [])]]
            trust = CURVE_TRUST + counted[..., np.flatnonzero(counts)[0] :].sum()
            low, high = _credible_interval(
                self._chances @ counts / len(values), self._weights, trust, len(values)
            )
        if found:
            low, high = ((share * len(values) + confirmed) / found for share in (low, high))
        if is_guess and (lacking := MIN_GUESSED_WIDTH - (high - low)) > 0:
            low = float(np.clip(low - lacking / 2, 0, 1 - MIN_GUESSED_WIDTH))
            high = low + MIN_GUESSED_WIDTH
        return Estimate(found, round(float(low), 3), round(float(high), 3), is_guess)


def align_heads(
    by_head: Array, tagged: Array, labels: Array, origins: Array, method: Method
) -> tuple[Posterior, Array]:
    """Fit a concept's posterior to its heads' held-out values. Also give each head's slope and offset for it.

    The head without tags is calibrated on all photos, since it is less sure, and few of them may lack tags.
    """
    posterior, lines = (
        Posterior(np.where(tagged, by_head[0], by_head[-1]), labels, origins, method),
        [(1.0, 0.0)],
    )
    for values in by_head[1:]:
        (slope, offset), (own_slope, own_offset) = (
            posterior.sigmoid,
            Posterior(values, labels, origins, method).sigmoid,
        )
        lines.append((own_slope / slope, (own_offset - offset) / slope))
    return posterior, np.array(lines)


def on_one_scale(by_head: Array, lines: Array, tagged: Array) -> Array:
    """Give each photo the value of the head that serves it, as `align_heads` says."""
    return np.where(tagged, by_head[0], by_head[-1] * lines[-1, 0] + lines[-1, 1])


def calibrate(scorer: Scorer, posteriors: Sequence[Posterior]) -> Scorer:
    """Give a Scorer the probabilities and the thresholds of its concepts' posteriors."""
    return replace(
        scorer.rescaled(*np.array([each.sigmoid for each in posteriors]).T),
        thresholds=np.array([each.best_cut for each in posteriors]),
        precision_cuts=np.column_stack([each.precision_cuts() for each in posteriors]),
    )
