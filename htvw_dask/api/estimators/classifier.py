"""Vectors in, a calibrated probability for each concept out."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from htvw_dask.api.estimators.parameters import as_settings
from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, Rows, dense
from htvw_dask.methods.learning import cross_validated
from htvw_dask.methods.learning.basis import Basis
from htvw_dask.methods.learning.evidence import GIVEN, Evidence, Groups, n_unlabelled_rows
from htvw_dask.methods.learning.inputs import Inputs, LearnerSpec
from htvw_dask.methods.learning.joining import join_fits
from htvw_dask.methods.learning.learner import Sample, fit_concept
from htvw_dask.methods.learning.precision import Posterior, calibrate
from htvw_dask.methods.learning.scorer import Scorer
from htvw_dask.methods.statistics.folds import assign_folds, merge_groups
from htvw_dask.methods.statistics.metrics import mean_average_precision
from htvw_dask.methods.statistics.thresholds import UNREACHABLE, thresholds_for
from htvw_dask.runtime.settings.schema import Learner, Settings

#: The Gram matrix of this many labelled rows takes 1.6 GB.
MAX_ROWS = 20_000
_VALUES = POSITIVE, NEGATIVE, UNKNOWN
_DEFAULT = Learner()


def _scaled(rows: Rows, offset: Array, scale: float) -> Rows:
    return ((rows - offset if offset.any() else rows) * scale).astype(np.float32, copy=False)


def _standardised(rows: Rows) -> tuple[Rows, Array, float]:
    """Return float32 (rows − offset) × scale, which keeps its variance whatever the mean and the unit."""
    offset = rows.mean(axis=0) if isinstance(rows, np.ndarray) else np.zeros(rows.shape[1])
    scale = 1 / (float(abs(rows - offset if offset.any() else rows).max()) or 1)
    return _scaled(rows, offset, scale), offset, scale


def _self_trained(rows: Rows, labels: Array, groups: Array, classes: bool | None) -> tuple[Scorer, Array]:
    """Return an uncalibrated Scorer, and the rows' held-out values."""
    basis, short = Basis.fit(inputs := Inputs.of(rows), len(labels))
    sample = Sample.of(short, Groups(np.arange(len(labels)), groups), labels, classes=classes)
    origins = np.full(len(labels), GIVEN)
    fits = [fit_concept(sample, Evidence(column, origins), classes=[c]) for c, column in enumerate(labels.T)]
    return join_fits(inputs, basis, fits, labels), np.column_stack([fit.held_out for fit in fits])


def _learn(
    X: Rows, labels: Array, groups: Array, settings: Settings, classes: bool | None
) -> tuple[Scorer, Array, float]:
    """Learn as the job does. Also return the offset and the scale that the Scorer expects of rows."""
    learner, is_known = settings.learner, (labels != UNKNOWN).any(axis=1)
    known, others = (
        labels[is_known],
        np.random.default_rng(settings.seed).permutation(np.flatnonzero(~is_known)),
    )
    if learner.is_cross_validated:
        taught = cross_validated.with_stand_ins(known, len(others), are_classes=bool(classes))
    else:
        n_added = min(n_unlabelled_rows(len(known), learner.max_rows), len(others))
        taught = np.pad(known, ((0, n_added), (0, 0)), constant_values=UNKNOWN)
    sample = np.append(np.flatnonzero(is_known), others[: len(taught) - len(known)])
    rows, offset, scale = _standardised(X[sample])
    groups = np.unique(groups[sample], return_inverse=True)[1]
    if learner.is_cross_validated:
        folds = assign_folds(taught, groups, learner.folds, settings.seed)
        spec = LearnerSpec(tuple(sorted(learner.c)), stacking=learner.stacking)
        scorer, held_out = cross_validated.learn(Inputs.of(rows, folds), taught, folds, spec)
    else:
        scorer, held_out = _self_trained(rows, taught, groups, classes)
    values = scorer.logits({"rows": _scaled(X, offset, scale)})
    values[sample], origins = held_out, np.full(len(labels), GIVEN)
    columns = zip(values.T, labels.T, scorer.chosen["methods"], strict=True)
    return (
        calibrate(scorer, [Posterior(v, said, origins, method) for v, said, method in columns]),
        offset,
        scale,
    )


class ConceptClassifier(ClassifierMixin, BaseEstimator):
    """The job's learner: a linear classifier for each concept, calibrated on its held-out values.

    y is a class for each row, or an (n, n_concepts) matrix of 1 and 0. In both, -1 is unknown, and rows
    without any label are learned from as the job learns from an archive. Beside a single other class, -1 is
    a class itself.

    Parameters
    ----------
    c, folds, stacking, precision
        The settings under `learner`. Any of the first three chooses the cross-validated SVMs.
        `precision` needs a matrix.
    random_state : int

    Attributes
    ----------
    c_ : float
        The cost that cross-validation chose, or else None.
    coef_, intercept_ : ndarray
        They give each concept's log-odds.
    thresholds_ : ndarray
        With a matrix, the probabilities from which `predict` says 1.

    Examples
    --------
    >>> X, y = [[0, 1], [0, 2], [1, 3], [5, 0], [6, 0], [7, 1]], ["a", "a", "a", "b", "b", "b"]
    >>> htvw_dask.ConceptClassifier().fit(X, y).predict([[6, 1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        c: float | Sequence[float] = _DEFAULT.c,
        *,
        folds: int = _DEFAULT.folds,
        stacking: bool = _DEFAULT.stacking,
        precision: float | None = _DEFAULT.precision,
        random_state: Any = 0,
    ) -> None:
        self.c = c
        self.folds = folds
        self.stacking = stacking
        self.precision = precision
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags

    def _label_matrix(self, y: Array) -> Array:
        self._multi_label = y.ndim == 2 and (y.shape[1] > 1 or np.isin(y, _VALUES).all())
        if self._multi_label:
            if (wrong := y[~np.isin(y, _VALUES)]).size:
                raise InputError(f"y: a matrix may hold 1, 0, and -1 for unknown, got {wrong[0]}")
            self.classes_ = np.arange(y.shape[1])
            return y.astype(np.int8)
        known = (y := column_or_1d(y, warn=True)) != UNKNOWN
        if y.dtype != object or known.all():
            check_classification_targets(y)
        known |= len(np.unique(y[known])) < 2 and y.dtype != object
        self.classes_ = np.unique(y[known])
        if len(self.classes_) < 2:
            raise InputError(f"y: needs at least two classes, got the one class {y[0]}")
        if self.precision is not None:
            raise InputError(
                f"precision: needs y as a matrix, as a class is always chosen, got {self.precision}"
            )
        columns = self.classes_[1 if len(self.classes_) == 2 and known.all() else 0 :]
        return np.where(known[:, None], y[:, None] == columns, UNKNOWN).astype(np.int8)

    def fit(self, X: Rows, y: Any, groups: Any = None) -> Self:
        """Rows with equal `groups`, such as the photos of one burst, share an inner fold."""
        settings = as_settings(self.get_params(), "learner")
        learner = settings.learner
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=[np.float32, np.float64], multi_output=True
        )
        check_consistent_length(X, groups)
        labels = self._label_matrix(dense(y))
        used = np.flatnonzero((labels != UNKNOWN).any(axis=1))
        if len(used) > MAX_ROWS:
            raise InputError(
                f"y: at most {MAX_ROWS:,} rows may have labels, got {len(used):,}; use `htvw run`"
            )
        has_others = len(used) < len(labels)
        usable = (labels == POSITIVE).any(axis=0) & ((labels == NEGATIVE).any(axis=0) | has_others)
        if not usable.any():
            raise InputError("y: nothing can be trained, as no column has both a 1 and a 0")
        if not usable.all():
            columns = np.flatnonzero(~usable).tolist()
            warnings.warn(f"columns {columns} of y lack a 1 or a 0, and are never predicted", stacklevel=2)
        labels = labels[:, usable]
        together = merge_groups(len(labels), [] if groups is None else [np.asarray(groups).tolist()])
        if len(np.unique(together[used])) < 2 and not has_others:
            raise InputError("groups: calibration needs labelled rows in at least two groups, got one")

        head, offset, scale = _learn(X, labels, together, settings, None if self._multi_label else True)
        self._scorer = head, offset, scale, usable
        weights, intercepts = head.log_odds()
        self.c_ = head.chosen.get("c")
        self.coef_, self.intercept_ = np.zeros((len(usable), X.shape[1])), np.full(len(usable), -np.inf)
        self.coef_[usable], self.intercept_[usable] = scale * weights.T, intercepts - scale * offset @ weights
        if self._multi_label:
            self.thresholds_ = np.ones(len(usable))
            wanted = learner.precision
            self.thresholds_[usable] = (
                thresholds_for(head.precision_cuts, wanted) if wanted else head.thresholds
            )
            if UNREACHABLE in self.thresholds_:
                warnings.warn(f"some columns of y cannot reach a precision of {wanted}", stacklevel=2)
        return self

    def predict_proba(self, X: Rows) -> Array:
        """(n, n_classes) rows that sum to 1, or (n, n_concepts) probabilities that are each on their own."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        head, offset, scale, usable = self._scorer
        logits = np.full((X.shape[0], len(usable)), -np.inf)
        logits[:, usable] = head.logits({"rows": _scaled(X, offset, scale)})
        if self._multi_label:
            return np.asarray(expit(logits))
        return softmax(log_expit(np.hstack([-logits, logits]) if logits.shape[1] == 1 else logits), axis=1)

    def predict(self, X: Rows) -> Array:
        probabilities = self.predict_proba(X)
        if self._multi_label:
            return (probabilities >= self.thresholds_).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for classes; for a matrix, the mean average precision over the known labels."""
        check_is_fitted(self)
        if not self._multi_label:
            return super().score(X, y, sample_weight)
        probabilities, labels = self.predict_proba(X), dense(y)
        if sample_weight is not None:
            raise InputError("sample_weight: the mean average precision takes no weights")
        if labels.shape != probabilities.shape:
            raise InputError(f"y: the shape must be {probabilities.shape}, got {labels.shape}")
        return mean_average_precision(probabilities, labels)
