"""The interface of the feature kinds: how each is checked, fitted, computed and loaded.

A kind's class holds its settings. It belongs to one of two families here, unless it is read from a file.
What `fit` returns is saved as one stored object, and `load` is given that object's URL.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from htvw_dask.errors import InputError
from htvw_dask.index.backbones.network import Network, Networks
from htvw_dask.index.describers import Describer
from htvw_dask.methods.arrays import Array, Rows
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.recipes import Recipe
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage.store import Meta

#: Each photo's tags.
Documents = Sequence[tuple[str, ...]]


class Feature(Recipe):
    def check(self, settings: Settings, network: Network | None = None) -> None:
        """Raise InputError for what cannot work, before any photo is read."""


class PixelFeature(Feature):
    """Made from the descriptors of one photo."""

    def describer(self, network: Network | None) -> Describer:
        """Say what it takes from a photo. Without its `network`, that serves only to estimate sizes."""
        raise NotImplementedError

    def load(self, url: str, describer: Describer) -> Callable[[Array, Array], Array]:
        """Return the function from a photo's descriptors and their frames to its vector, which may be 0."""
        raise NotImplementedError

    def own_model(self) -> Pretrained | None:
        """Return the pretrained model that it reads in place of the run's."""
        return None

    def max_dims(self, describer: Describer) -> int:
        return describer.n_dims

    def encoding_identity(self) -> tuple[Any, ...]:
        """Return what decides its vectors beside its descriptors and its vocabulary, for fingerprints."""
        return ()


class FitSample(NamedTuple):
    """The photos that a derived feature is fitted on."""

    documents: Documents
    sources: list[Rows]
    labels: Array | None


class DerivedFeature(Feature):
    """Made from a photo's tags, or from its other features."""

    #: It is fitted on at most so many photos.
    max_sample: ClassVar[int]

    def fit(self, sample: FitSample, settings: Settings) -> tuple[dict[str, Array], Meta]:
        """Return arrays and meta data to save, with `n_dims`; or with `reads_labels`, to ask for those."""
        raise NotImplementedError

    def load(self, url: str) -> Callable[[Documents, Mapping[str, Rows]], Rows]:
        """Return the function from photos' tags and their earlier features to their vectors."""
        raise NotImplementedError

    def outside_inputs(self, settings: Settings) -> tuple[str, ...]:
        """Return the checksums of the other files that `fit` reads."""
        return ()


@contextmanager
def about_feature(name: str) -> Iterator[None]:
    """Name the feature in any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"features.{name}: {error}") from error


def check_features(settings: Settings, networks: Networks | None = None) -> None:
    for name, feature in settings.features_of(Feature).items():
        with about_feature(name):
            feature.check(settings, (networks or {}).get(name))


def wanted_models(settings: Settings) -> dict[str, Pretrained]:
    """Give the pretrained model of each feature that reads one."""
    return {
        name: feature.own_model() or settings.pretrained
        for name, feature in settings.features_of(PixelFeature).items()
        if feature.describer(None).uses_network
    }


def network_record(settings: Settings, name: str) -> str:
    """Name a feature's Network among the vocabularies, with which a saved model keeps it."""
    return "_pretrained" + (f"-{name}" if settings.features_of(PixelFeature)[name].own_model() else "")
