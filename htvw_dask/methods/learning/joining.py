"""Join concepts' fits on a sample into one Scorer, which reads the photos' own vectors."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.basis import Basis
from htvw_dask.methods.learning.inputs import Inputs
from htvw_dask.methods.learning.learner import ConceptFit
from htvw_dask.methods.learning.prompts import Prompts
from htvw_dask.methods.learning.scorer import HeldOutValues, LinearClassifiers, Scorer


def join_fits(
    inputs: Inputs, basis: Basis, fits: Sequence[ConceptFit], labels: Array, words: Prompts | None = None
) -> Scorer:
    """`labels` are the sample's. The Scorer gives its unlabelled photos their held-out values."""
    weights, intercepts = basis.weights(inputs, np.column_stack([fit.coefficients for fit in fits]))
    if words:
        words.add_to(weights, inputs, np.array([fit.share for fit in fits]))
    held_out, is_unknown = None, labels == UNKNOWN
    if (is_open := is_unknown.any(axis=1)).any():
        values = np.column_stack([fit.held_out[: len(labels)] for fit in fits]).astype(np.float32)
        probes, sketches = basis.sketch(inputs)
        held_out = HeldOutValues(probes, sketches[is_open], np.where(is_unknown, values, np.nan)[is_open])
    classifiers = LinearClassifiers(inputs.terms(-1, 0), inputs.scaling, weights, intercepts, held_out)
    return Scorer.uncalibrated(classifiers, len(fits), chosen={"methods": [fit.method for fit in fits]})
