"""The measures of annotation quality. Unknown labels are left out of each.

AP        the mean, over positives, of the precision at that positive's score; tied scores count together
iAP       the mean, for t = 0, 0.1 … 1, of the best precision at recall ≥ t
MiAP      the arithmetic mean of iAP over concepts; GMiAP is the geometric one
F-ex      the mean over photos of 2TP / (2TP + FP + FN), and 1 where both sets are empty
accuracy  the mean over classes of the share of photos whose highest score is their class
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array


def ranking_curve(scores: Array, gains: Array) -> tuple[Array, Array, Array]:
    """List the distinct scores from the highest, with the number of photos and the gains at or above each."""
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    last = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    return ranked[last], last + 1, np.cumsum(gains[order])[last]


def _known_curve(scores: Array, labels: Array) -> tuple[Array, Array]:
    known = labels != UNKNOWN
    _, n_taken, n_hits = ranking_curve(scores[known], labels[known] == POSITIVE)
    return n_hits / n_taken, n_hits


def average_precision(scores: Array, labels: Array) -> float:
    """Compute one concept's AP; NaN without a positive."""
    if not (labels == POSITIVE).any():
        return float("nan")
    precision, n_hits = _known_curve(scores, labels)
    return float(precision @ np.diff(n_hits, prepend=0) / n_hits[-1])


def interpolated_precisions(scores: Array, labels: Array, n_steps: int = 10) -> Array:
    """Find the best precision at recall ≥ i / n_steps, compared in integers so that 0.3 is 0.3."""
    precision, n_hits = _known_curve(scores, labels)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return best_from_here[np.searchsorted(n_hits * n_steps, np.arange(n_steps + 1) * n_hits[-1])]


def average_precisions(scores: Array, labels: Array) -> Array:
    """Compute the AP of each column of (n_photos, n_concepts) arrays."""
    return np.array([average_precision(scores[:, c], labels[:, c]) for c in range(labels.shape[1])])


def mean_average_precision(scores: Array, labels: Array) -> float:
    each = average_precisions(scores, labels)
    return float(np.nanmean(each)) if np.isfinite(each).any() else 0.0


def roc_area(higher: Array, lower: Array) -> float:
    """Give the area under the ROC curve: the chance that one of the first exceeds one of the second."""
    lower = np.sort(lower)
    return float((lower.searchsorted(higher) + lower.searchsorted(higher, "right")).mean() / (2 * len(lower)))


def example_f1(decisions: Array, labels: Array) -> float:
    positive = labels == POSITIVE
    chosen = decisions & (labels != UNKNOWN)
    size = positive.sum(axis=1) + chosen.sum(axis=1)
    return float(np.where(size == 0, 1, 2 * (positive & chosen).sum(axis=1) / np.maximum(size, 1)).mean())


def class_accuracy(scores: Array, labels: Array) -> float | None:
    """Average the top-1 accuracy over classes; None unless every photo has exactly one concept."""
    positive = labels == POSITIVE
    if labels.shape[1] < 2 or not (positive.sum(axis=1) == 1).all():
        return None
    truth = positive.argmax(axis=1)
    right = scores.argmax(axis=1) == truth
    return float(np.mean([right[truth == c].mean() for c in np.unique(truth)]))


def confusion(scores: Array, labels: Array, concepts: Sequence[str]) -> dict[str, dict[str, int]]:
    """Count, for each true class, the photos by the class of their highest score. Zeros are left out."""
    counts: dict[str, dict[str, int]] = {}
    pairs = np.column_stack([(labels == POSITIVE).argmax(axis=1), scores.argmax(axis=1)])
    for (true, taken), count in zip(*np.unique(pairs, axis=0, return_counts=True), strict=True):
        counts.setdefault(concepts[true], {})[concepts[taken]] = int(count)
    return counts


def measure(scores: Array, decisions: Array, labels: Array, concepts: Sequence[str]) -> dict[str, Any] | None:
    """Compute every measure, as metrics.json holds them; None if no concept has a positive."""
    judged = (labels != UNKNOWN).any(axis=1)
    scores, decisions, labels = scores[judged], decisions[judged], labels[judged]
    per_concept: dict[str, dict[str, Any]] = {}
    for c, concept in enumerate(concepts):
        positive, negative = labels[:, c] == POSITIVE, labels[:, c] == NEGATIVE
        if not positive.any():
            continue
        n_right, n_wrong = (int((decisions[:, c] & truth).sum()) for truth in (positive, negative))
        n_positives = int(positive.sum())
        per_concept[concept] = {
            "ap": average_precision(scores[:, c], labels[:, c]),
            "iap": float(interpolated_precisions(scores[:, c], labels[:, c]).mean()),
            "precision": n_right / max(n_right + n_wrong, 1),
            "recall": n_right / n_positives,
            "f1": 2 * n_right / (n_right + n_wrong + n_positives),
            "positives": n_positives,
            "negatives": int(negative.sum()),
        }
    if not per_concept:
        return None
    iap = np.array([entry["iap"] for entry in per_concept.values()])
    result: dict[str, Any] = {
        "photos": len(labels),
        "map": float(np.mean([entry["ap"] for entry in per_concept.values()])),
        "miap": float(iap.mean()),
        "gmiap": float(np.exp(np.log(iap).mean())),
        "f_ex": example_f1(decisions, labels),
    }
    if (accuracy := class_accuracy(scores, labels)) is not None:
        result |= {"accuracy": accuracy, "balanced_accuracy": accuracy}
        result["confusion"] = confusion(scores, labels, concepts)
    return result | {"per_concept": per_concept}
