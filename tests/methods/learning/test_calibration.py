"""The calibration, where a random part of the photos is labelled."""

import numpy as np
import pytest
from scipy.special import expit

from htvw_dask.methods.learning.evidence import GIVEN
from htvw_dask.methods.learning.learner import Method
from htvw_dask.methods.learning.precision import Posterior
from htvw_dask.methods.statistics.thresholds import thresholds_for


def draw(rng, n, slope, offset):
    """The values are on the learner's scale."""
    noise = rng.standard_normal(n)
    return 0.2 + noise / 5, (rng.random(n) < expit(slope * noise + offset)).astype(np.int8)


def calibrated(values, labels):
    return Posterior(
        values, labels, np.full(len(labels), GIVEN), Method("examples", int((labels == 1).sum()))
    )


def f1(decided, truth):
    return 2 * (decided & (truth == 1)).sum() / (decided.sum() + truth.sum())


def test_recovers_a_known_sigmoid():
    values, labels = draw(np.random.default_rng(0), 20_000, 2.0, -1.0)
    np.testing.assert_allclose(calibrated(values, labels).scores(values), expit(10 * values - 3), atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_many_labels_count_although_their_held_out_values_are_shrunk(seed):
    """Folds see fewer photos than the final fit, and the other photos show the concept more often."""
    rng = np.random.default_rng(seed)
    truth = rng.random(5000) < np.repeat([0.28, 0.33], 2500)
    values = 0.28 + (0.3 * (truth - 0.28) + rng.normal(0, 0.2, 5000)) * np.repeat([0.87, 1], 2500)
    posterior = calibrated(values, np.where(np.arange(5000) < 2500, truth, -1).astype(np.int8))
    assert f1(posterior.scores(values[2500:]) >= posterior.best_cut, truth[2500:]) > 0.64


def test_never_reverses_a_ranking():
    assert calibrated(*draw(np.random.default_rng(0), 500, -3.0, 0)).sigmoid[0] > 0


@pytest.mark.parametrize("labels", [[1, 0], [1, 1], [1, -1], [1, 0, 0]])
def test_next_to_no_evidence_stays_finite(labels):
    posterior = calibrated(np.zeros(len(labels)), np.array(labels, np.int8))
    assert posterior.sigmoid[0] > 0
    assert 0 < posterior.scores(0) < 1


def test_rare_concepts_get_thresholds_near_the_best_possible():
    rng = np.random.default_rng(0)
    new_values, new_labels = draw(rng, 100_000, 3, -8)
    best = f1(expit(15 * new_values - 11) >= 1 / 3, new_labels)  # no find may be less likely than this
    posteriors = [calibrated(*draw(rng, 1000, 3, -8)) for _ in range(40)]
    assert (
        np.mean([f1(each.scores(new_values) >= each.best_cut, new_labels) for each in posteriors])
        > 0.9 * best
    )


@pytest.mark.parametrize("target", [0.7, 0.9])
def test_a_target_precision_holds_on_new_photos(target):
    posterior = calibrated(*draw(rng := np.random.default_rng(1), 5000, 3, -2))
    values, labels = draw(rng, 50_000, 3, -2)
    taken = posterior.scores(values) >= thresholds_for(posterior.precision_cuts(), target)
    assert labels[taken].mean() == pytest.approx(target, abs=0.03)


def test_a_precision_out_of_reach_gives_no_labels():
    assert (
        thresholds_for(calibrated(*draw(np.random.default_rng(2), 500, 0.1, -3)).precision_cuts(), 0.99) > 1
    )


@pytest.mark.parametrize("spread", [0, 0.02, 1])
def test_a_concept_that_cannot_be_learned_labels_next_to_nothing(spread):
    rng = np.random.default_rng(0)
    labels, values = (rng.random(2000) < 0.02).astype(np.int8), spread * rng.normal(size=2000)
    posterior = calibrated(values, labels)
    assert (posterior.scores(values) >= posterior.best_cut).sum() <= 4
