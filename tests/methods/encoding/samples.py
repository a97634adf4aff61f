from typing import get_args

import numpy as np

from htvw_dask.methods.encoding.encoder import fit_encoder
from htvw_dask.methods.encoding.reduction import fit_reduction
from htvw_dask.methods.encoding.spec import Method

METHODS = get_args(Method)


def descriptors(n, seed=0, d=24):
    """Stored descriptors near a plane of 6 dimensions, and their frames."""
    basis = np.random.default_rng(99).normal(size=(6, d))
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, 6)) @ basis * 12 + rng.normal(size=(n, d)) * 8 + 110
    return values.clip(0, 255).astype(np.uint8), rng.random((n, 3), np.float32)


def fitted(spec, sample=None, seed=0, photos=None):
    values, frames = sample or descriptors(2000)
    reduction = fit_reduction(values, frames, spec)
    points = reduction.apply(values, frames)
    return fit_encoder(spec, reduction, points, points[: spec.n_words], seed, photos)
