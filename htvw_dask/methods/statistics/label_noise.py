"""How likely it is that a given label is wrong.

A photo's true class follows softmax(α·v + β) of its held-out values v. Its label is that class, or with the
chance n_k it is class k whatever the photo shows. α, β and n are fitted by maximum likelihood, so a weak
classifier explains its errors by a low α and doubts little, while a sharp one sees them as noise.
One concept alone is two classes, No and Yes.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from htvw_dask.methods.arrays import Array

#: The share of noisy labels that is expected at first, and how far its logarithm may be from that.
USUAL_NOISE, NOISE_SPREAD = 0.02, 1.5
OFFSET_SPREAD = 3.0
#: The expected α lies between these, at this share of what the typical photos of each class suggest.
SLOPES, SEPARATION_TRUST = (2, 8), 0.25
#: A class with fewer labels than this gives too little to go on.
MIN_LABELS = 5


def chance_wrong(values: Array, classes: Array) -> Array:
    """Take held-out (n, n_classes) values and each row's given class, and give its chance of error."""
    given = np.eye(n_classes := values.shape[1])[classes]
    counts = given.sum(axis=0)
    if (counts >= MIN_LABELS).sum() < 2:
        return np.zeros(len(classes))
    values = (values - values.mean(axis=1, keepdims=True)) / (values.std(axis=0).mean() + 1e-9)
    usual = np.log(USUAL_NOISE * (counts + 1) / counts.sum())

    def explain(parameters: Array) -> tuple[Array, Array, Array, Array]:
        offsets, noise = parameters[1:].reshape(2, n_classes)
        true, shares = log_softmax(parameters[0] * values + offsets, axis=1), log_softmax(np.append(0, noise))
        faithful = shares[0] + true[np.arange(len(classes)), classes]
        total = np.logaddexp(faithful, shares[1:][classes])
        return total, np.exp(faithful - total), np.exp(true), np.exp(shares[1:])

    def loss(parameters: Array) -> tuple[float, Array]:
        total, faithful, true, noise = explain(parameters)
        errors = faithful[:, None] * (given - true)
        slopes = [(errors * values).sum()], errors.sum(axis=0), (1 - faithful) @ given - len(classes) * noise
        distances = (parameters - start) / spreads
        return distances @ distances / 2 - total.sum(), distances / spreads - np.concatenate(slopes)

    own = (values * given).sum(axis=1)
    separation = np.median(own) / (
        (1.48 * np.median(abs(own - np.median(own)))) ** 2 + 1e-9
    )  # as in a linear discriminant
    start = np.concatenate([[np.clip(SEPARATION_TRUST * separation, *SLOPES)], np.log(softmax(usual)), usual])
    spreads = np.repeat([OFFSET_SPREAD, OFFSET_SPREAD, NOISE_SPREAD], [1, n_classes, n_classes])
    _, faithful, true, _ = explain(minimize(loss, start, jac=True, method="L-BFGS-B").x)
    return (1 - faithful) * (1 - (true * given).sum(axis=1)) * (counts >= MIN_LABELS)[classes]


def chance_wrong_alone(values: Array, shown: Array) -> Array:
    """Do the same for one concept's (n,) values and whether each row is labelled with it."""
    centred = values - (values[shown].mean() + values[~shown].mean()) / 2 if 0 < shown.mean() < 1 else values
    return chance_wrong(np.column_stack([-centred, centred]), shown.astype(np.intp))
