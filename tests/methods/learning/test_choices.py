import numpy as np
import pytest
from scipy.optimize import approx_fprime

from htvw_dask.methods.learning.choice import choose, fully_labelled_rows, held_out_precisions
from htvw_dask.methods.learning.stacking import stack_concepts
from htvw_dask.methods.solvers import kernel_weights
from htvw_dask.methods.statistics.metrics import mean_average_precision


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    useful, noise = rng.standard_normal((2, 200, 30)) / 30**0.5
    labels = (useful[:, :6] > 0).astype(np.int8)
    return useful, noise, labels, np.arange(200) % 4


def test_the_closed_form_is_ridge_regression_refitted_for_each_fold(problem):
    useful, noise, labels, folds = problem
    kernels, targets, logs = (
        [useful @ useful.T, noise @ noise.T],
        kernel_weights.ridge_targets(labels),
        np.log([0.7, 0.2]),
    )
    targets, kernel, naive = targets.astype(float), 0.7 * kernels[0] + 0.2 * kernels[1], 0
    for fold in range(4):
        seen, held = folds != fold, folds == fold
        duals = np.linalg.solve(
            kernel[seen][:, seen] + kernel_weights.RIDGE * np.eye(seen.sum()), targets[seen]
        )
        naive += np.square(kernel[held][:, seen] @ duals - targets[held]).sum() / 2
    loss, gradient = kernel_weights.held_out_loss(logs, kernels, targets, folds)
    assert loss == pytest.approx(naive)
    numeric = approx_fprime(logs, lambda x: kernel_weights.held_out_loss(x, kernels, targets, folds)[0], 1e-6)
    np.testing.assert_allclose(gradient, numeric, rtol=1e-3)


def test_a_useless_feature_loses_its_weight(problem):
    useful, noise, labels, folds = problem
    weights = kernel_weights.learn_weights([useful @ useful.T, noise @ noise.T], np.ones(2), labels, folds)
    assert weights[0] > 0.85


def test_held_out_precision_does_not_reward_memorising(problem):
    useful, _, labels, folds = problem
    wide_noise = np.random.default_rng(1).standard_normal((200, 400))
    assert held_out_precisions(useful, labels, folds).mean() > 0.9
    assert held_out_precisions(wide_noise, labels, folds).mean() < 0.6


def test_a_concept_leaves_the_shared_choice_only_on_firm_evidence():
    labels = (np.arange(500)[:, None] < [400, 400, 400, 8]).astype(np.int8)
    precisions = [[0.9, 0.50, 0.5, 0.3], [0.4, 0.505, 0.6, 0.5]]
    assert choose(precisions, labels).tolist() == [0, 0, 1, 0]


def test_stacking_lends_a_weak_concept_the_evidence_of_its_companion():
    rng = np.random.default_rng(0)
    sea = rng.random(1000) < 0.3
    labels = np.column_stack([sea, sea & (rng.random(1000) < 0.7)]).astype(np.int8)
    values = labels - 0.5 + rng.normal(0, [0.3, 1.0], labels.shape)
    mixing, mixed = stack_concepts(values, labels, np.arange(1000) % 5)
    assert mixing[0, 1] > 0
    assert mean_average_precision(mixed, labels) > mean_average_precision(values, labels) + 0.05
    np.testing.assert_allclose(mixed.mean(axis=0), (values @ mixing).mean(axis=0), atol=0.05)


def test_stacking_stays_out_where_it_cannot_help():
    labels = (np.random.default_rng(0).random((100, 3)) < 0.4).astype(np.int8)
    mixing, mixed = stack_concepts(labels - 0.5, labels, np.arange(100) % 5)
    assert mixing is None
    assert (mixed == labels - 0.5).all()


@pytest.mark.parametrize(("n_complete", "label", "n_fair"), [(50, 1, 50), (49, 1, 80), (60, 0, 80)])
def test_settings_are_chosen_on_fully_labelled_rows_if_there_are_enough(n_complete, label, n_fair):
    labels = np.array([[label, 0]] * n_complete + [[1, -1]] * (80 - n_complete), np.int8)
    assert np.flatnonzero(fully_labelled_rows(labels)).tolist() == list(range(n_fair))
