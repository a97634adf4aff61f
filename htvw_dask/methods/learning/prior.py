"""The prior over a concept's calibration curves: where a cut is likely to lie, before any label is counted.

A small network looks at each possible middle of the curve: how many photos and examples lie above it, and
whether it lies in a valley between two kinds of photos. It gives that middle a weight, and a likely softness.
`python -m jobs.archives --write` fits the network on drawn archives, and writes prior.json.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.learner import MIN_HEIGHT, Method, estimate_background

#: The grid of curves, on the scale of `Profile.scaled`.
STEPS = np.linspace(-2.4, 3.3, 72)
MIDDLES, LOG_SOFTNESSES = (
    0.5 + 0.5 * np.sinh(STEPS),
    np.linspace(np.log(0.025), np.log(1.6), 14, dtype=np.float32),
)
#: Of a log softness around the network's guess, with Student's tails of so many degrees of freedom.
SOFTNESS_SPREAD, TAILS = 0.3, 4
#: No middle is less likely than this times the likeliest, so that labels can overrule the network.
LOG_FLOOR = -9
N_BINS = 128
WEIGHTS_FILE = Path(__file__).with_name("prior.json")


class Network(NamedTuple):
    hidden: Array  # (n_features, n_units)
    output: Array  # (n_units, 2)

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """Return the hidden units, and for each middle its log weight and its likely log softness."""
        units = np.tanh(features @ self.hidden)
        return units, units @ self.output + np.array([0, -2], np.float32)


@cache
def fitted_network() -> Network:
    return Network(*map(np.array, json.loads(WEIGHTS_FILE.read_text())))


def log_softness_prior(likely: Array) -> Array:
    """Give each middle's log probabilities of the softnesses, along a new last axis."""
    logs = -(TAILS + 1) / 2 * np.log1p(((LOG_SOFTNESSES - likely[..., None]) / SOFTNESS_SPREAD) ** 2 / TAILS)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True)))


def log_prior(features: Array, network: Network) -> Array:
    """Return (n_middles, n_softnesses) log weights."""
    weights, likely = network(features)[1].T
    return np.asarray(np.logaddexp(weights - weights.max(), LOG_FLOOR)[:, None] + log_softness_prior(likely))


def _share_above(values: Array, softness: float) -> Array:
    typical = (
        np.quantile(values, (np.arange(32) + 0.5) / 32, method="nearest") if values.size else np.full(1, -9)
    )
    return np.asarray(expit((typical - MIDDLES[:, None]) / softness).mean(axis=1))


class Profile(NamedTuple):
    """The scale of a concept's values: the background lies at 0, and the examples at about 1."""

    background: float
    deviation: float
    height: float

    @classmethod
    def of(cls, archive: Array, examples: Array) -> "Profile":
        background, deviation = map(float, estimate_background(archive))
        least = (float(archive.max()) - background) / (
            MIN_HEIGHT * MIDDLES[-2]
        )  # so that some curve finds nothing
        return cls(background, max(deviation, least), max(examples.mean() - background, 0))

    @property
    def unit(self) -> float:
        return float(np.hypot(self.height, MIN_HEIGHT * self.deviation))

    def scaled(self, values: Array) -> Array:
        return (values - self.background) / self.unit

    def _of_archive(self, archive: Array, examples: Array) -> list[Array]:
        counts, edges = np.histogram(archive, N_BINS)
        offsets = (edges[1:] + edges[:-1]) / 2 - MIDDLES[:, None]
        is_above = expit(offsets / 0.03)
        above, below = is_above @ counts + 1, (1 - is_above) @ counts + 1
        narrow, wide = (np.exp(-((offsets / width) ** 2) / 2) @ counts + 1 for width in (0.06, 0.2))
        reach = (is_above * offsets) @ counts / above
        logs = [above / len(archive), below / len(archive), np.minimum(above, 100), narrow / wide]
        logs += narrow / above, narrow / below, wide / above, wide / below
        return [*(np.log(each) / 3 for each in logs), reach, (MIDDLES + reach - np.median(examples))]

    def features(
        self,
        archive: Array,
        examples: Array,
        negatives: Array,
        method: Method,
        n_answers: int,
        *,
        is_fair: bool,
    ) -> Array:
        """Describe each middle, (n_middles, n_features). `negatives` are those that the collection lists."""
        archive, examples, negatives = map(self.scaled, (archive, examples, negatives))
        outdoing = (archive > np.median(examples)).mean()
        of_concept = (
            1,
            self.height / self.unit,
            self.deviation / self.unit,
            2 * self.height,
            10 * self.deviation,
            self.background,
            max(method.n_distinct, 1) ** -0.5,
            examples.std(),
            2 * outdoing,
            np.log(outdoing + 0.002) / 3,
            (archive > np.median(negatives)).mean() - 0.5 if negatives.size else 0,
            bool(negatives.size),
            method.name == "classes",
            method.name == "words",
            is_fair,
            np.log1p(min(n_answers, 30)) / 3,
        )
        of_middle = (
            STEPS / 2,
            2 * (self.background + MIDDLES * self.unit),
            np.arcsinh(MIDDLES * self.unit / self.deviation / 3),
            _share_above(examples, 0.05),
            _share_above(examples, 0.2),
            np.sqrt(_share_above(negatives, 0.05)),
            *self._of_archive(archive, examples),
        )
        return np.column_stack(np.broadcast_arrays(*of_concept, *of_middle)).clip(-3, 3).astype(np.float32)
