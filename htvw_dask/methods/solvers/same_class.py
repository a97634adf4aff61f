"""The same-class model of CERTH's ImageCLEF 2012 paper: one linear SVM a concept over per-feature distances.

A concept has *anchors*. The SVM sees a photo and an anchor as their cosine distances d_f, one for each
feature f, and scores  b + Σ_f w_f (d_f − mean d_f).  Where either lacks a feature, its term is left out.
It is trained with the squared hinge loss on standardised distances, from the concept's positives and as many
sampled negatives, the two weighted equally. Photos whose label for the concept is unknown take no part.

Prototype form. The one anchor is the mean of the positives.

Decontaminated prototype. The features are regressed on the labels, by ridge regression:

    x_i ≈ [i is positive] p + [i is negative] q + Σ_o [i has the concept o] s_o

over the MAX_OTHERS concepts o that most often occur with this one; only their shares s_o are penalised.
The anchor is p − q: what the concept adds to a photo whose other concepts stay the same. This takes out the
others' shares, and also whatever the positives have in common with all photos.

Leave-one-out. A training photo is measured against the prototype that the other photos give. With the
design A, M = (AᵀA + ridge)⁻¹, the coefficients B = M AᵀX and the anchor e B, that is

    e B_(−i) = e B − (e M a_iᵀ) (x_i − a_i B) / (1 − a_i M a_iᵀ)

Pairwise form. The anchors are sampled positives, the references. The SVM learns from at most MAX_PAIRS
pairs of a photo and a reference other than itself. A photo's decision is the mean of the best FUSED_SHARE of
its scores; the mean of them all would be the prototype form again, since scores are linear in the anchor.

A feature that leaves no positive or no negative distance gets no weight. If that is so for all, as with a
single positive, there is nothing to learn from and they weigh the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Literal

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, Array, Rows, dense, stack, unit_rows

MAX_OTHERS = 16
#: In photos: of a concept seen in about this many, half the share is removed.
RIDGE = 100.0
MAX_PAIRS = 20_000
FUSED_SHARE = 0.25
_ROWS_A_BLOCK = 1024
#: Lengths and deviations below this are float32 rounding.
_TINY = 1e-5
_CSR_PARTS = ("data", "indices", "indptr", "shape")


@dataclass(frozen=True)
class SameClassSpec:
    form: Literal["prototype", "pairwise"] = "prototype"
    #: Prototype form only.
    decontaminate: bool = False
    #: Pairwise form only: at most so many reference photos a concept.
    references: int = 100
    c: float = 5


@dataclass(frozen=True, eq=False)
class SameClass:
    spec: SameClassSpec
    #: For each feature, by sorted name: unit or zero rows (n_anchors, n_dims), concept after concept.
    anchors: dict[str, Rows]
    #: (n_concepts + 1,): where each concept's anchors start.
    offsets: Array
    #: (n_concepts, n_features): w and the mean distances.
    weights: Array
    centres: Array
    #: (n_concepts,)
    biases: Array

    def decision(self, inputs: Mapping[str, Rows]) -> Array:
        """Compute decision values (n_photos, n_concepts), higher for a likelier positive."""
        n_photos = next(iter(inputs.values())).shape[0]
        owner = np.repeat(np.arange(len(self.biases)), np.diff(self.offsets))
        decisions = np.zeros((n_photos, len(self.biases)))
        for start in range(0, n_photos, _ROWS_A_BLOCK):
            block = slice(start, min(start + _ROWS_A_BLOCK, n_photos))
            scores = np.tile(self.biases[owner], (block.stop - start, 1))
            for feature, (name, anchors) in enumerate(self.anchors.items()):
                deviations = _distances(inputs[name][block], anchors) - self.centres[owner, feature]
                scores += self.weights[owner, feature] * np.nan_to_num(deviations, copy=False)
            for concept, (first, end) in enumerate(pairwise(self.offsets)):
                n_fused = ceil(FUSED_SHARE * (end - first))
                decisions[block, concept] = np.sort(scores[:, first:end])[:, -n_fused:].mean(axis=1)
        return decisions

    def arrays(self) -> dict[str, Array]:
        arrays = {key: getattr(self, key) for key in ("offsets", "weights", "centres", "biases")}
        for feature, rows in enumerate(self.anchors.values()):
            key = f"anchors_{feature}"
            if sparse.issparse(rows):
                arrays |= {f"{key}_{part}": np.asarray(getattr(rows, part)) for part in _CSR_PARTS}
            else:
                arrays[key] = rows
        return arrays

    @classmethod
    def from_arrays(
        cls, spec: SameClassSpec, names: Sequence[str], arrays: Mapping[str, Array]
    ) -> "SameClass":
        """Restore a model. `names` are the features that it was fitted on, in any order."""
        anchors = {}
        for feature, name in enumerate(sorted(names)):
            key = f"anchors_{feature}"
            if key in arrays:
                anchors[name] = arrays[key]
            else:
                data, indices, indptr, shape = (arrays[f"{key}_{part}"] for part in _CSR_PARTS)
                anchors[name] = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
        return cls(spec, anchors, arrays["offsets"], arrays["weights"], arrays["centres"], arrays["biases"])


def fit_same_class(
    spec: SameClassSpec, inputs: Mapping[str, Rows], labels: Array, concepts: Sequence[int], seed: int
) -> SameClass:
    """Fit the listed columns of `labels`, int8 (n_photos, n_all_concepts), each on its own.

    `inputs` holds each feature's rows, dense or CSR: of length 1, or zero where a photo lacks the feature.
    A concept without positives or without negatives decides 0 for every photo.
    """
    names = sorted(inputs)
    features = [inputs[name] for name in names]
    present = [_present(rows) for rows in features]
    keep_sparse = [spec.form == "pairwise" and sparse.issparse(rows) for rows in features]
    blanks = [
        (sparse.csr_array if keep else np.zeros)((1, rows.shape[1]), dtype=np.float32)
        for rows, keep in zip(features, keep_sparse, strict=True)
    ]
    anchors = [[blank[:0] for blank in blanks]]
    weights, centres = np.zeros((2, len(concepts), len(names)))
    biases = np.zeros(len(concepts))
    for slot, concept in enumerate(concepts):
        positives = np.flatnonzero(labels[:, concept] == POSITIVE)
        negatives = np.flatnonzero(labels[:, concept] == NEGATIVE)
        if not len(positives) or not len(negatives):
            anchors.append(blanks)
            continue
        rng = np.random.default_rng([seed, concept])
        sample = np.concatenate([positives, rng.permutation(negatives)[: len(positives)]])
        if spec.form == "pairwise":
            references = np.sort(rng.permutation(positives)[: spec.references])
            anchors.append([rows[references] for rows in features])
            photos, distances = _pairs(features, sample, references, rng)
        else:
            design = _design(labels, concept, spec.decontaminate)
            fits = [_prototype(*pair, design, sample) for pair in zip(features, present, strict=True)]
            anchors.append([prototype for prototype, _ in fits])
            photos, distances = sample, np.column_stack([held_out for _, held_out in fits])
        is_positive = labels[photos, concept] == POSITIVE
        weights[slot], centres[slot], biases[slot] = _fit_svm(distances, is_positive, spec.c)
    offsets = np.cumsum([parts[0].shape[0] for parts in anchors])
    stacked = {name: stack([parts[feature] for parts in anchors]) for feature, name in enumerate(names)}
    return SameClass(spec, stacked, offsets, weights, centres, biases)


def _present(rows: Rows) -> Array:
    return abs(rows).sum(axis=1) > 0 if sparse.issparse(rows) else rows.any(axis=1)


def _distances(rows: Rows, anchors: Rows) -> Array:
    """Cosine distances (n_rows, n_anchors), NaN where either lacks the feature."""
    distances = 1 - dense(rows @ anchors.T)
    distances[~_present(rows)] = distances[:, ~_present(anchors)] = np.nan
    return distances


def _pairs(
    features: list[Rows], sample: Array, references: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The photo (n_pairs,) and the distances (n_pairs, n_features) of each training pair."""
    photo, reference = np.nonzero(sample[:, None] != references)
    chosen = rng.choice(len(photo), min(len(photo), MAX_PAIRS), replace=False)
    photos, photo = np.unique(sample[photo[chosen]], return_inverse=True)
    distances = [_distances(rows[photos], rows[references])[photo, reference[chosen]] for rows in features]
    return photos[photo], np.column_stack(distances)


def _design(labels: Array, concept: int, decontaminate: bool) -> Array:
    """The design A (n_photos, n_regressors). Columns mark the positives, the negatives and other concepts."""
    positive, negative = labels[:, concept] == POSITIVE, labels[:, concept] == NEGATIVE
    if not decontaminate:
        return positive[:, None]
    n_shared = (labels[positive] == POSITIVE).sum(axis=0)
    n_shared[concept] = 0
    others = np.argsort(-n_shared, kind="stable")[: min(MAX_OTHERS, np.count_nonzero(n_shared))]
    has_other = (labels[:, others] == POSITIVE) & (positive | negative)[:, None]
    return np.column_stack([positive, negative, has_other])


def _prototype(rows: Rows, present: Array, design: Array, sample: Array) -> tuple[Array, Array]:
    """The unit prototype (1, n_dims), and each sampled photo's distance to the one made without it."""
    design = (design & present[:, None]).astype(np.float64)
    ridge = np.diag(RIDGE * (np.arange(design.shape[1]) >= 2))
    inverse = np.linalg.pinv(design.T @ design + ridge, rcond=1e-12, hermitian=True)
    coefficients = inverse @ dense(sparse.csr_array(design.T, dtype=np.float32) @ rows)
    target = np.zeros(design.shape[1])  # e
    target[0], target[1:2] = 1, -1

    sample_design = design[sample]
    slack = 1 - np.einsum("ij,ij->i", sample_design @ inverse, sample_design)
    alone = slack < 1e-9  # the only positive or the only negative that has the feature
    step = np.divide(sample_design @ inverse @ target, slack, out=np.zeros(len(sample)), where=~alone)
    # e B_(−i) = mix_i B − step_i x_i, so inner products with the few rows of B are all that is needed.
    mix = step[:, None] * sample_design + target
    along = np.einsum("ij,ij->i", mix, rows[sample] @ coefficients.T.astype(np.float32))
    squares = np.einsum("ij,ij->i", mix @ (coefficients @ coefficients.T), mix) - 2 * step * along + step**2
    defined = present[sample] & (squares > _TINY) & ~alone
    distances = 1 - (along - step) / np.sqrt(np.where(defined, squares, np.nan))
    return unit_rows(target[None] @ coefficients).astype(np.float32), distances


def _fit_svm(distances: Array, is_positive: Array, c: float) -> tuple[Array, Array, float]:
    """Fit w, the mean distances and b to distances (n_examples, n_features), with NaN for the missing."""
    from sklearn.svm import LinearSVC

    known = ~np.isnan(distances)
    n_features = distances.shape[1]
    usable = known[is_positive].any(axis=0) & known[~is_positive].any(axis=0)
    if not usable.any():  # 1 at the anchor, −1 at right angles to it
        return np.full(n_features, -2 / n_features), np.ones(n_features), -1
    n_known = np.maximum(known.sum(axis=0), 1)
    centres = np.nansum(distances, axis=0, dtype=np.float64) / n_known
    deviations = np.nan_to_num(distances - centres)
    scales = np.sqrt((deviations**2).sum(axis=0) / n_known)
    scales[~usable | (scales < _TINY)] = np.inf
    svm = LinearSVC(C=c, dual=False, class_weight="balanced", random_state=0)
    svm.fit(deviations / scales, is_positive)
    return svm.coef_[0] / scales, centres, svm.intercept_[0]
