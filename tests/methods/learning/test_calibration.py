import numpy as np
import pytest

from htvw_dask.methods.statistics.calibration import (
    best_f1_threshold,
    fit_sigmoids,
    precision_cuts,
    sigmoid,
    thresholds_for,
)


def draw(rng, n, slope, offset):
    values = rng.standard_normal(n)
    return values, (rng.random(n) < sigmoid(slope * values + offset)).astype(np.int8)


def f1(decided, truth):
    return 2 * (decided & (truth == 1)).sum() / (decided.sum() + truth.sum())


def test_recovers_a_known_sigmoid():
    values, labels = draw(np.random.default_rng(0), 20_000, 2.0, -1.0)
    np.testing.assert_allclose(fit_sigmoids(values[:, None], labels[:, None]).ravel(), [2, -1], atol=0.08)


def test_never_reverses_a_ranking():
    values, labels = draw(np.random.default_rng(0), 500, -3.0, 0)
    assert fit_sigmoids(values[:, None], labels[:, None])[0, 0] > 0


@pytest.mark.parametrize("labels", [[1, 0], [1, 1], [1, -1], [1, 0, 0]])
def test_next_to_no_evidence_stays_finite(labels):
    labels = np.array(labels, np.int8)
    slope, offset = fit_sigmoids(np.zeros((len(labels), 1)), labels[:, None])[:, 0]
    assert slope > 0
    assert 0 < best_f1_threshold(sigmoid(np.full(len(labels), offset)), labels) < 1


def test_rare_concepts_get_thresholds_near_the_best_possible():
    rng = np.random.default_rng(0)
    values, labels = (
        np.column_stack(part) for part in zip(*(draw(rng, 1000, 3, -8) for _ in range(100)), strict=True)
    )
    assert 5 < labels.sum(axis=0).mean() < 20
    new_values, new_labels = draw(rng, 100_000, 3, -8)
    best = max(f1(new_values > cut, new_labels) for cut in np.linspace(1, 3.5, 50))
    reached = []
    for column, truth, (slope, offset) in zip(
        values.T, labels.T, fit_sigmoids(values, labels).T, strict=True
    ):
        threshold = best_f1_threshold(sigmoid(slope * column + offset), truth)
        reached.append(f1(sigmoid(slope * new_values + offset) >= threshold, new_labels))
    assert np.mean(reached) > 0.93 * best


@pytest.mark.parametrize("target", [0.7, 0.9])
def test_a_target_precision_holds_on_new_photos(target):
    rng = np.random.default_rng(1)
    values, labels = draw(rng, 5000, 3, -2)
    threshold = thresholds_for(precision_cuts(sigmoid(3 * values - 2)[:, None], labels[:, None]), target)
    values, labels = draw(rng, 50_000, 3, -2)
    assert labels[sigmoid(3 * values - 2) >= threshold].mean() == pytest.approx(target, abs=0.03)


def test_a_precision_out_of_reach_gives_no_labels():
    values, labels = draw(np.random.default_rng(2), 500, 0.1, -3)
    probabilities = sigmoid(0.1 * values - 3)
    assert thresholds_for(precision_cuts(probabilities[:, None], labels[:, None]), 0.99) > probabilities.max()


@pytest.mark.parametrize("spread", [0, 1])
def test_a_concept_that_cannot_be_learned_is_not_given_to_everything(spread):
    rng = np.random.default_rng(0)
    labels, values = (rng.random((2000, 1)) < 0.02).astype(np.int8), spread * rng.normal(size=(2000, 1))
    slope, offset = fit_sigmoids(values, labels)
    probabilities = sigmoid(values * slope + offset)[:, 0]
    assert (probabilities >= best_f1_threshold(probabilities, labels[:, 0])).sum() <= 2 * labels.sum()
