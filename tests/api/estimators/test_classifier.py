import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import precision_score
from sklearn.svm import LinearSVC

from htvw_dask import ConceptClassifier, InputError


def concepts(n_rows, seed):
    """Rows, their labels for three concepts, and the probabilities that those were drawn with."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, 6))
    truth = expit(2 * rows[:, :3] - 1)
    return rows, (rng.random(truth.shape) < truth).astype(int), truth


def test_the_weights_are_those_of_a_linear_svm():
    rows, labels, _ = concepts(200, 0)
    scaled = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum())
    expected = LinearSVC(C=0.05, tol=1e-8).fit(scaled, labels[:, 0]).coef_[0]
    found = ConceptClassifier(0.05).fit(rows, labels[:, 0]).coef_[0]
    np.testing.assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize("stacking", [False, True])
def test_probabilities_are_calibrated_with_half_the_labels_unknown(stacking):
    (rows, labels, _), (new, _, truth) = concepts(800, 0), concepts(2000, 1)
    labels[np.random.default_rng(2).random(labels.shape) < 0.5] = -1
    found = ConceptClassifier(stacking=stacking).fit(rows, labels).predict_proba(new)
    assert np.abs(found - truth).mean() < 0.06


def test_units_and_sparseness_change_nothing():
    rows, labels, _ = concepts(150, 0)
    expected = ConceptClassifier().fit(rows, labels).predict_proba(rows)
    for same in (rows * 1e-3 + 1000, sparse.csr_array(rows)):
        np.testing.assert_allclose(
            ConceptClassifier().fit(same, labels).predict_proba(same), expected, atol=2e-3
        )


def test_groups_keep_copies_from_inflating_the_confidence():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(4)
    noise, classes, new = (
        rng.standard_normal((60, 200)),
        rng.integers(2, size=60),
        rng.standard_normal((99, 200)),
    )
    spreads = [
        ConceptClassifier().fit(noise[groups], classes[groups], given).predict_proba(new)[:, 1].std()
        for given in (groups, None)
    ]
    assert spreads[0] < spreads[1] / 2


def test_a_target_precision_holds_on_new_rows():
    (rows, labels, _), (new, truth, _) = concepts(800, 0), concepts(4000, 1)
    found = ConceptClassifier(precision=0.9).fit(rows, labels).predict(new)
    assert precision_score(truth, found, average="micro") == pytest.approx(0.9, abs=0.05)


def test_a_concept_that_cannot_be_trained_keeps_its_column():
    rows, labels, _ = concepts(100, 0)
    labels[:, 1] = 0
    with pytest.warns(UserWarning, match=r"columns \[1\]"):
        model = ConceptClassifier().fit(rows, labels)
    assert model.predict(rows).any(axis=0).tolist() == [True, False, True]
    assert not model.predict_proba(rows)[:, 1].any()


def test_one_column_with_unknowns_is_one_concept():
    rows, labels, _ = concepts(100, 0)
    labels[::3] = -1
    assert ConceptClassifier().fit(rows, labels[:, :1]).predict_proba(rows).shape == (100, 1)


def test_bad_input_is_named():
    rows, labels, _ = concepts(50, 0)
    for model, arguments, message in (
        (ConceptClassifier(), (rows, 2 * labels), "-1 for unknown, got 2"),
        (ConceptClassifier(), (rows, 0 * labels - 1), "nothing can be trained"),
        (ConceptClassifier(), (rows, labels, ["one"] * 50), "at least two groups"),
        (ConceptClassifier(), (np.ones((20_001, 1)), np.arange(20_001) % 2), "at most 20,000 rows"),
        (ConceptClassifier(precision=0.9), (rows, labels[:, 0]), "needs y as a matrix"),
        (ConceptClassifier(c=-1), (rows, labels), "^c: .* got -1"),
    ):
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)
