"""Intervals against the exact ones, and against populations whose truth is known."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from htvw_dask.methods.survey import design, intervals
from htvw_dask.methods.survey.intervals import Cells, Settled
from jobs.measuring import Trial, coverage, promise


def one_stratum(sampled, unsampled):
    """Each has the numbers of No, Yes and unknown."""
    return Cells(np.array([[sampled]]), np.array([[unsampled]]), np.zeros((1, 1)))


def trial(seed, share, seen):
    """The scores see only the part `seen` of the concept, and as many other photos in place of the rest."""
    rng = np.random.default_rng(seed)
    truth = rng.random(10_000) < share
    is_seen = np.where(rng.random(10_000) < seen, truth, rng.permutation(truth))
    return Trial(1 / (1 + np.exp(4 - 8 * is_seen - rng.normal(size=10_000))), truth, 0.5, rng)


@pytest.mark.parametrize(("k", "n", "size"), [(0, 100, 5000), (7, 60, 400), (30, 30, 50), (150, 300, 3000)])
def test_one_stratum_has_the_exact_hypergeometric_interval(k, n, size):
    totals = np.arange(size + 1)
    kept = totals[
        (hypergeom.cdf(k, size, totals, n) > 0.025) & (hypergeom.sf(k - 1, size, totals, n) > 0.025)
    ]
    ends = np.add(intervals.hidden_interval(one_stratum([n - k, k, 0], [0, 0, size - n])), k)
    np.testing.assert_allclose(ends, kept[[0, -1]], atol=1 + 0.04 * np.ptp(kept))


def test_what_is_not_judged_or_not_sampled_may_be_anything():
    low, high = intervals.hidden_interval(one_stratum([80, 20, 0], [0, 0, 900]))
    wider = intervals.hidden_interval(one_stratum([80, 20, 10], [0, 0, 890]))
    assert wider[0] < low < high < wider[1] - 50
    assert intervals.hidden_interval(one_stratum([0, 0, 0], [3, 4, 500])) == (0, 500)


def test_labels_from_outside_the_sample_are_not_taken_for_typical():
    """Half are wrong, and somebody has picked out all the wrong ones that the sample left."""
    cells = one_stratum([50, 50, 0], [450, 0, 450])
    assert intervals.precision_interval(cells, Settled(0))[1] == 1


@pytest.mark.parametrize("seen", [1, 0.5, 0])
def test_the_ranges_hold_however_bad_the_scores_are(seen):
    results = [
        coverage(trial(seed, share, seen)) for seed, share in enumerate([0, 0.003, 0.03, 0.1, 0.6] * 3)
    ]
    held = [r[name] for r in results for name in r if name != "width" and not name.endswith("always")]
    assert np.nanmean(held) >= 0.93


@pytest.mark.parametrize(("seen", "limit"), [(1, 0.5), (0, 1.15)])
def test_good_scores_halve_the_width_and_useless_ones_cost_little(seen, limit):
    plain = np.ptp(intervals.hidden_interval(one_stratum([291, 9, 0], [0, 0, 9700])))
    assert np.mean([coverage(trial(seed, 0.03, seen))["width"] for seed in range(8)]) <= limit * plain


def test_a_few_finds_are_checked_in_full():
    few = trial(0, 0.003, 1)
    for _ in range(3):
        few.answer_page()
    assert few.units.is_sampled[few.is_decided].all()
    assert few.ranges()["precision"] == (1, 1)


def test_a_forecast_is_near_what_it_takes():
    some = trial(1, 0.1, 1)
    some.answer_page()
    forecast, taken = design.answers_for_width(some.cells, 0.3, some.cells.n_with(1)), 0
    while np.ptp(some.ranges()["count"]) > 0.3 * some.truth.sum():
        some.answer_page()
        taken += 25
    assert taken / 2 <= forecast <= 2 * taken


@pytest.mark.parametrize("goal", ["precision", "recall"])
def test_a_guaranteed_cut_is_true_and_useless_scores_get_none_that_is_false(goal):
    assert promise(trial(0, 0.3, 1), goal, 0.95) == {f"{goal} cut": 1, f"{goal} kept": 1}
    assert promise(trial(0, 0.03, 0), goal, 0.95).get(f"{goal} kept", 1)
