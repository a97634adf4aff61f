"""Compare words with a run's photos, through the feature whose model reads both."""

from functools import lru_cache

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.index.backbones.network import Network, blaming, load
from htvw_dask.index.features.pretrained import PretrainedVector
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.learning.prompts import ANYTHING, direction
from htvw_dask.runtime.settings.schema import MAX_WORDS, Settings


def text_feature(settings: Settings) -> str | None:
    """Name the feature that words are compared with."""
    return next((name for name, each in settings.features_of(PretrainedVector).items() if each.text), None)


def learns_from_words(settings: Settings) -> bool:
    name = text_feature(settings)
    return bool(name and settings.features[name].weight) and not settings.learner.is_cross_validated


def require_words(settings: Settings, purpose: str) -> str:
    """Return the `text_feature`."""
    if not ((name := text_feature(settings)) and learns_from_words(settings)):
        raise InputError(f"{purpose} needs a model that reads words; make the run with --config deep-text")
    return name


def checked_words(text: str) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_WORDS:
        raise InputError(f"words must be a text of 1 to {MAX_WORDS} characters, got {text!r:.60}")
    return " ".join(text.encode(errors="replace").decode().split())


@lru_cache(maxsize=256)
def vector_of(network: Network, text: str) -> Array:
    """One text at a time, so that its vector depends on no other."""
    with blaming(network, "cannot read words"):
        return load(network).read([text])[0]


def direction_of(text: str, network: Network, n_dims: int) -> Array:
    """Give what a feature of `n_dims` is multiplied by. It begins with the summary, as one of equal parts."""
    found = direction(vector_of(network, text), [vector_of(network, each) for each in ANYTHING])
    return np.pad(found * (n_dims / len(found)) ** 0.5, (0, n_dims - len(found))).astype(np.float32)
