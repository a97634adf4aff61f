"""How many of a concept's finds are right: calibration, the cut, and a range for the precision.

A photo of value v shows the concept with probability p(v) = σ((v − middle) / softness). Both numbers are
uncertain, so everything here is an average over a grid of them. A point of the grid is weighed by:

the prior   from where the examples lie in the archive. Its constants are fitted by jobs/archives/prior.py.
examples    They are drawn from the concept's photos, so each has the likelihood p(v) / Σ p over the archive.
            This is what tells the concept's share of the archive, without a single negative.
answers     p(v) or 1 − p(v). That holds however the product chose the photo, as it did not know the answer.

Given negatives count for nothing: they are other concepts' examples, and unlike the rest of the archive.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, betaln, expit, log_expit, logit, softmax

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.positive_unlabelled import MIN_HEIGHT, estimate_background, is_zero_shot
from htvw_dask.methods.statistics.calibration import PRECISIONS, lowest_cuts
from htvw_dask.methods.statistics.metrics import ranking_curve

#: How a photo came to be labelled: a person picked it, the product asked about it, or it was drawn at random.
GIVEN, ASKED, DRAWN = 0, 1, 2

#: Times a profile's statistics: the curve's middle, its log softness, and the log spread of the middle.
PRIOR = np.array(
    [
        [0.9, -0.86, 0.31, 0.61, 0.1, -0.08, 0.08, -0.04, -0.38, 1.02, -0.03, -0.4, -0.29],
        [-2.2, -0.52, 0.23, 0.27, 0.12, 0.12, 0.25, 0.34, 0.22, 0.46, 0.69, 1.17, -0.47],
        [-0.94, 0.15, 0.25, 0.47, 0.71, -0.01, 0.1, 0.24, -0.08, -0.08, 0.67, 0.24, -0.66],
    ]
)
#: The same for a concept that rests on words.
ZERO_SHOT_PRIOR = np.array(
    [
        [1.51, 0.08, -0.36, -0.29, -0.47, -0.2, -0.01, 0.29, 0.5, 0.1, 0.29, 0.4, -0.22],
        [-2.08, -0.42, 0.22, -0.08, 0.53, -0.19, -0.29, 0.13, 0.02, -0.02, -0.02, -0.35, -0.01],
        [-1.03, 0.03, 0.15, 0.17, 0.19, -0.23, 0.2, 0.29, -0.3, -0.34, 0.07, 0.14, 0.0],
    ]
)
#: The prior was not fitted beyond these.
MAX_STATISTIC, PRIOR_LIMITS = 3, ((0, -3.8, -2), (3.5, -0.3, 0))
SOFTNESS_SPREAD = 0.3
TAILS = 6
#: Examples are seldom a fair draw, so their likelihood is tempered, and more so past FULL_TRUST of them.
EXAMPLE_TRUST, FULL_TRUST = 0.35, 8
COVERAGE = 0.9
#: However sure the curve is, a find may still be wrong, or right.
STRAY = 0.1
#: The curve's own error on a precision is that of so many random answers.
CURVE_TRUST = 50.0
#: From this chance a find is sure. The examples' accuracy counts as so many answers about such guesses.
SURE, GUESS_TRUST = 0.9, 5.0
#: The chance that someone wrote down only their Yes answers, and again that they wrote down only No.
ONE_SIDED = 0.1
#: A photo that is less likely than this is no find, even where the F1 would gain from it.
MIN_SCORE = 0.45
N_BINS, N_MIDDLES, N_SOFTNESSES, N_QUANTILES, MAX_TRIALS = 192, 49, 11, 40, 400


class Estimate(NamedTuple):
    found: int
    #: A 90% range for the share of the finds that are right. Without finds it is 0 to 1.
    low: float
    high: float
    #: The expected precision and recall.
    precision: float
    recall: float


class Histogram(NamedTuple):
    """One concept's photos, counted in bins of rising value."""

    values: Array
    unlabelled: Array
    examples: Array
    #: Rows for the asked No and Yes, then for the drawn No and Yes.
    answers: Array

    @classmethod
    def of(cls, values: Array, labels: Array, origins: Array) -> "Histogram":
        span = max(float(np.ptp(values)), 1e-9)
        bins = ((values - values.min()) * ((N_BINS - 1) / span)).astype(np.intp)
        kinds = np.where(labels == UNKNOWN, 6, 2 * origins + labels)
        counts = np.bincount(kinds.astype(np.intp) * N_BINS + bins, minlength=7 * N_BINS).reshape(7, -1)
        used = counts.any(axis=0)
        means = np.bincount(bins, values, N_BINS)[used] / counts.sum(axis=0)[used]
        return cls(means, counts[6, used], counts[1, used], counts[2:6, used])

    def log_likelihood(self, logits: Array) -> Array:
        """Return the log-likelihood of calibration curves, given as (n_curves, n_bins) log-odds."""
        yes = log_expit(logits)
        no = yes - logits
        asked_no, asked_yes, drawn_no, drawn_yes = self.answers
        asked = no @ asked_no + yes @ asked_yes
        if not (asked_no.any() and asked_yes.any()):
            asked = np.logaddexp(asked, np.log(ONE_SIDED))
        total = asked + no @ drawn_no + yes @ drawn_yes
        archive = self.unlabelled + self.answers.sum(axis=0)
        if (n_examples := self.examples.sum()) and archive.any():
            odds = yes + np.log(n_examples / (np.exp(yes) @ archive + 1e-30))[:, None]
            likelihood = odds @ self.examples + log_expit(-odds) @ (archive + self.examples)
            total += likelihood * EXAMPLE_TRUST * min(1, (FULL_TRUST / n_examples) ** 0.5)
        return total


class ScoreProfile(NamedTuple):
    """Scale-free statistics of a concept's values, which the prior is regressed on."""

    background: float
    unit: float
    statistics: Array

    @classmethod
    def of(cls, values: Array, labels: Array, origins: Array, *, zero_shot: bool = False) -> "ScoreProfile":
        positive = labels == POSITIVE
        given = positive & (origins == GIVEN)
        # A concept that rests on words has values of a fixed scale, on which a clear case has 1.
        examples = np.ones(1) if zero_shot else values[given if given.any() else positive]
        others = values[~given] if not given.all() else values
        background, deviation = estimate_background(others)
        height = max(float(examples.mean()) - background, 0) if examples.size else 0
        unit = max(float(np.hypot(height, MIN_HEIGHT * deviation)), 1e-6)
        count, scatter = max(len(examples), 1), ((examples - background - height) ** 2).sum() / unit**2
        between, above = np.histogram((others - background) / unit, [0.35, 0.65, np.inf])[0]
        valley = np.log((between + 2) / (above + 2)) / 3
        statistics = (
            1,
            height / unit,
            deviation / unit,
            count**-0.5,
            np.sqrt((scatter + 0.3) / (count + 1)),  # how much the examples differ
            np.log((others > background + height).mean() + 0.002) / 3 + 1,  # how many photos outdo them
            *(np.quantile(others, [0.75, 0.9, 0.98, 0.997]) - background) / unit,  # the archive's upper tail
            valley,  # whether a gap parts two kinds of photos
            min(valley, 0),
            (np.quantile(examples, 0.1) - background) / unit if examples.size else 0,  # the weakest examples
        )
        return cls(background, unit, np.minimum(statistics, MAX_STATISTIC))


def curve_logits(scaled: Array, middles: Array, log_softnesses: Array) -> Array:
    """Give (n_curves, n_values) log-odds. Middles are on a scale that shrinks the far ones, as a log does."""
    return (scaled - 0.3 * np.sinh(middles.clip(-9, 9)[:, None])) / np.exp(log_softnesses[:, None])


def log_prior(middles: Array, log_softnesses: Array, prior: Array) -> Array:
    """`prior` is PRIOR times the statistics. Student's tails let answers overrule it."""
    middle, log_softness, log_spread = prior
    distances = ((middles - middle) / np.exp(log_spread)) ** 2
    distances += ((log_softnesses - log_softness) / SOFTNESS_SPREAD) ** 2
    return -(TAILS + 2) / 2 * np.log1p(distances / TAILS)


def _credible_interval(shares: Array, weights: Array, trust: float, n_photos: int) -> Array:
    """Return the shortest credible interval and the mean of a precision, as a beta-binomial mixture."""
    order, n_trials = np.argsort(shares), min(n_photos, MAX_TRIALS)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    typical = np.interp((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES, middles, shares[order])
    right = np.arange(n_trials + 1)[:, None]
    yes, no = trust * typical + STRAY, trust * (1 - typical) + STRAY
    log_chances = betaln(right + yes, n_trials - right + no) - betaln(right + 1, n_trials - right + 1)
    below = np.cumsum([0, *softmax(log_chances, axis=0).mean(axis=1)])
    starts = np.flatnonzero(below[:-1] <= 1 - COVERAGE)
    ends = np.searchsorted(below, below[starts] + COVERAGE - 1e-9) - 1
    # Among equally short ranges, the likeliest.
    best = np.argmin(ends - starts - (below[ends + 1] - below[starts]))
    return np.array([starts[best] / n_trials, ends[best] / n_trials, weights @ shares])


class PrecisionPosterior:
    """The posterior over one concept's calibration curves, given its held-out values and its labels."""

    def __init__(
        self,
        values: Array,
        labels: Array,
        origins: Array | None = None,
        *,
        alike: bool = False,
        described: bool = False,
        guessed_right: float | None = None,
    ) -> None:
        """`guessed_right` is the examples' held-out accuracy, if the values rest on guessed classes."""
        self._guessed_right = guessed_right
        origins = np.full(len(labels), GIVEN) if origins is None else origins
        self.checked = int(((origins != GIVEN) & (labels != UNKNOWN)).sum())
        self.confirmed = int(((origins != GIVEN) & (labels == POSITIVE)).sum())
        if self.confirmed == self.checked == (labels == POSITIVE).sum():
            # Yes answers with no example and no No beside them were picked as examples are.
            origins = np.where(origins == ASKED, GIVEN, origins)
        counted = np.where(origins == GIVEN, DRAWN, origins) if alike else origins
        zero_shot = is_zero_shot(labels, described=described)
        self._bins = Histogram.of(values, labels, counted)
        profile = ScoreProfile.of(values, labels, origins, zero_shot=zero_shot)
        self._unlabelled = values[labels == UNKNOWN].astype(np.float32)
        prior = np.clip((ZERO_SHOT_PRIOR if zero_shot else PRIOR) @ profile.statistics, *PRIOR_LIMITS)
        scaled = (self._bins.values - profile.background) / profile.unit
        centre, reach = prior[:2], np.array([6 * np.exp(prior[2]), 4 * SOFTNESS_SPREAD])
        steps = np.meshgrid(np.linspace(-1, 1, N_MIDDLES), np.linspace(-1, 1, N_SOFTNESSES))
        # Many answers leave few points of a grid with any weight, so it closes in on those.
        for _ in range(3):
            grid = centre + reach * np.reshape(steps, (2, -1)).T
            logits = curve_logits(scaled, grid[:, 0], grid[:, 1])
            self._weights = softmax(
                log_prior(grid[:, 0], grid[:, 1], prior) + self._bins.log_likelihood(logits)
            )
            centre, cell = self._weights @ grid, 2 * reach / [N_MIDDLES - 1, N_SOFTNESSES - 1]
            spread = np.sqrt(self._weights @ (grid - centre) ** 2)
            if (spread > 0.7 * cell).all():
                break
            reach = 5 * np.maximum(spread, cell / 2)
        self._curves = expit(logits)
        self._totals = self._curves @ self._bins.unlabelled
        self.sigmoid = self._nearest_sigmoid()

    def _nearest_sigmoid(self) -> tuple[float, float]:
        """Fit one curve to the mean of all, by weighted least squares on the log-odds."""
        mean = np.clip(self._weights @ self._curves, 1e-9, 1 - 1e-9)
        if len(mean) == 1:
            return 1.0, float(logit(mean[0]) - self._bins.values[0])
        weights = np.sqrt((self._bins.unlabelled + 1) * mean * (1 - mean))
        slope, offset = np.polyfit(self._bins.values, logit(mean), 1, w=weights)
        return float(slope), float(offset)

    def scores(self, values: Array) -> Array:
        """Give each value's probability of showing the concept."""
        return expit(np.asarray(values, np.float64) * self.sigmoid[0] + self.sigmoid[1])

    def best_cut(self) -> float:
        """Give the score from which the concept is given, unless the user asks otherwise."""
        return MIN_SCORE

    def precision_cuts(self) -> Array:
        """Tabulate the thresholds for PRECISIONS, from the expected precision among the unlabelled photos."""
        if not self._unlabelled.size:
            return np.full(len(PRECISIONS), np.nan)
        scores = self.scores(self._unlabelled)
        return lowest_cuts(*ranking_curve(scores, scores))

    def at(self, cut: float, confirmed: int | None = None) -> Estimate:
        """Estimate the unlabelled photos whose score is at least `cut`, with those that were answered Yes."""
        taken = self._unlabelled[self.scores(self._unlabelled) >= cut]
        return self.among(taken, self.confirmed if confirmed is None else confirmed)

    def _confident_precisions(self) -> Array:
        """Return posterior quantiles of the precision among confident predictions.

        Pseudo-labels confirm each other, so even a wrong one has a high value. Only answers can tell.
        """
        if self._guessed_right is None:
            return np.ones(1)
        no, yes = (
            self._bins.answers[:, self.scores(self._bins.values) > SURE].reshape(2, 2, -1).sum(axis=(0, 2))
        )
        right = GUESS_TRUST * np.clip(self._guessed_right, 1 - SURE, SURE)
        return betaincinv(right + yes, GUESS_TRUST - right + no, (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES)

    def among(self, values: Array, confirmed: int = 0) -> Estimate:
        """Estimate the precision and recall of the photos with these values, and of `confirmed` positives."""
        centres, found = self._bins.values, len(values) + confirmed
        counts = np.bincount(
            np.searchsorted((centres[1:] + centres[:-1]) / 2, values), minlength=len(centres)
        )
        hits = self._curves @ counts
        recall = float(self._weights @ np.minimum((hits + confirmed) / (self._totals + confirmed + 1e-9), 1))
        if not len(values):
            return Estimate(found, float(found > 0), 1.0, float(found > 0), recall)
        trust = CURVE_TRUST + self._bins.answers[:, np.flatnonzero(counts)[0] :].sum()
        purities = self._confident_precisions()
        possible = np.outer(hits / len(values), purities).ravel()
        weights = np.repeat(self._weights / len(purities), len(purities))
        shares = _credible_interval(possible, weights, trust, len(values))
        low, high, precision = ((shares * len(values) + confirmed) / found).tolist()
        return Estimate(found, low, high, precision, recall)
