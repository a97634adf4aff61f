"""From a photo's bytes to its descriptors, and from those to one vector for each visual feature."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from htvw_dask.arrays import Array, unit_rows
from htvw_dask.descriptors import describe
from htvw_dask.descriptors.local import Local
from htvw_dask.descriptors.signature import N_BYTES, signature
from htvw_dask.encoding.encoder import Encoder
from htvw_dask.io.images import decode
from htvw_dask.settings.recipes import Descriptor, VisualRecipe, WordsRecipe
from htvw_dask.settings.schema import Images

#: What is taken from a decoded photo: a descriptor, or None for the signature that finds near-duplicates.
Probe = Descriptor | None


def _spec(descriptor: Descriptor) -> describe.DescriptorSpec:
    return describe.DescriptorSpec(**descriptor.model_dump())


def probe_dims(probe: Probe) -> int:
    return N_BYTES if probe is None else describe.n_dims(_spec(probe))


def probe_bytes(probe: Probe, images: Images) -> int:
    """What a full-sized photo's descriptors take in the store."""
    count = 1 if probe is None else describe.count(_spec(probe), images.size, images.size)
    return count * (probe_dims(probe) + 12)


def nothing(probe: Probe) -> Local:
    return Local(np.empty((0, probe_dims(probe)), np.uint8), np.empty((0, 3), np.float32))


def describe_photo(data: bytes, images: Images, probes: Iterable[Probe]) -> dict[Probe, Local]:
    """Decode once, for all the probes. Raises PhotoError."""
    rgb = decode(data, **images.model_dump())
    photo = describe.Photo(rgb)
    return {probe: signature(rgb) if probe is None else photo.describe(_spec(probe)) for probe in probes}


class VisualFeature(Protocol):
    @property
    def n_dims(self) -> int: ...

    def encode(self, values: Array, frames: Array) -> Array:
        """One photo's vector; zeros if it has no descriptors."""


@dataclass(frozen=True)
class WholePhoto:
    """A descriptor of the whole photo, which is its own feature."""

    n_dims: int
    unit: bool

    def encode(self, values: Array, frames: Array) -> Array:
        vector = values.sum(axis=0, dtype=np.float32)
        return unit_rows(vector) if self.unit else vector


def probe_of(recipe: VisualRecipe | None) -> Probe:
    return None if recipe is None else recipe.descriptor


def load_visual(recipe: VisualRecipe | None, arrays: Mapping[str, Array]) -> VisualFeature:
    """The recipe None stands for the signature."""
    if isinstance(recipe, WordsRecipe):
        return Encoder.from_arrays(recipe.encoder_spec(), arrays)
    return WholePhoto(probe_dims(probe_of(recipe)), unit=recipe is not None)
