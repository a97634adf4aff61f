"""Descriptors of the whole photo that are their own features: GIST, and the signature."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from htvw_dask.index.backbones.network import Network
from htvw_dask.index.describers import Classical, Describer, Signature
from htvw_dask.index.features.base import PixelFeature
from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.runtime.settings.recipes import Descriptor


class Gist(PixelFeature):
    kind: Literal["gist"]

    @property
    def can_be_source(self) -> bool:
        return True

    def describer(self, network: Network | None) -> Describer:
        return Classical(Descriptor(type="gist"))

    def load(self, url: str, describer: Describer) -> Callable[[Array, Array], Array]:
        return lambda values, frames: unit_rows(values.sum(axis=0, dtype=np.float32))


class SignatureBytes(PixelFeature):
    """Every run stores it like a feature, to keep near-duplicates in one fold."""

    kind: str = "signature"

    def describer(self, network: Network | None) -> Describer:
        return Signature()

    def load(self, url: str, describer: Describer) -> Callable[[Array, Array], Array]:
        return lambda values, frames: values.sum(axis=0, dtype=np.float32)
