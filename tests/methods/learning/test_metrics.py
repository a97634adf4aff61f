from fractions import Fraction

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score

from htvw_dask.methods.statistics import metrics


def naive_interpolated(scores, truth):
    points = [
        (Fraction(int(truth[scores >= cut].sum()), int(truth.sum())), truth[scores >= cut].mean())
        for cut in scores
    ]
    return np.mean([max(p for recall, p in points if recall >= Fraction(i, 10)) for i in range(11)])


@pytest.mark.parametrize("seed", range(20))
def test_precisions_match_their_definitions_with_ties_and_unknowns(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 15, 40) / 15
    labels = rng.permutation([1] * 10 + [0] * 22 + [-1] * 8)
    known = labels >= 0
    assert metrics.average_precision(scores, labels) == pytest.approx(
        average_precision_score(labels[known], scores[known])
    )
    assert metrics.interpolated_precisions(scores, labels).mean() == pytest.approx(
        naive_interpolated(scores[known], labels[known])
    )


def test_summary_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = (rng.random((200, 4)) < 0.2).astype(np.int8)
    scores = labels * 0.3 + rng.random(labels.shape) * 0.7
    result = metrics.measure(scores, scores > 0.6, labels, list("abcd"))
    iaps = [entry["iap"] for entry in result["per_concept"].values()]
    assert result["map"] == pytest.approx(average_precision_score(labels, scores))
    assert result["f_ex"] == pytest.approx(f1_score(labels, scores > 0.6, average="samples", zero_division=1))
    assert result["miap"] == pytest.approx(np.mean(iaps))
    assert result["gmiap"] == pytest.approx(np.prod(iaps) ** 0.25)
    assert "accuracy" not in result


def test_accuracy_is_the_mean_over_classes():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 100, p=[0.7, 0.2, 0.1])
    labels = np.eye(3, dtype=np.int8)[classes]
    scores = labels * 0.3 + rng.random(labels.shape)
    assert metrics.class_accuracy(scores, labels) == pytest.approx(
        balanced_accuracy_score(classes, scores.argmax(1))
    )


def test_a_concept_without_positives_is_not_measured():
    labels, scores = np.array([[1, 0], [0, 0]]), np.array([[0.9, 0.1], [0.2, 0.3]])
    assert list(metrics.measure(scores, scores > 0.5, labels, "ab")["per_concept"]) == ["a"]
    assert metrics.measure(scores, scores > 0.5, labels * 0, "ab") is None
