"""A pretrained model's vector of the whole photo."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.index.backbones.network import TYPICAL, Network
from htvw_dask.index.backbones.tokens import POOLINGS, Pooling, Tokens
from htvw_dask.index.describers import Describer
from htvw_dask.index.features.base import PixelFeature
from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.settings.section import Several


class PretrainedVector(PixelFeature):
    kind: Literal["pretrained"]
    pooling: Several[Pooling] = ("summary", "mean")
    #: In place of the run's model.
    pretrained: Pretrained | None = None
    #: Its model also reads words, so concepts' names and descriptions are compared with its summary.
    text: bool = False

    def check(self, settings: Settings, network: Network | None = None) -> None:
        if self.text and self.pooling[0] != "summary":
            raise InputError("with `text`, the first pooling must be summary, which words are compared with")

    def own_model(self) -> Pretrained | None:
        return self.pretrained

    def describer(self, network: Network | None) -> Describer:
        return Tokens(network or TYPICAL, "whole")

    def load(self, url: str, describer: Describer) -> Callable[[Array, Array], Array]:
        chosen = [POOLINGS.index(name) for name in self.pooling]
        return lambda values, frames: unit_rows(
            values.sum(axis=0, dtype=np.float32).reshape(len(POOLINGS), -1)[chosen].ravel()
        )

    def encoding_identity(self) -> tuple[Any, ...]:
        return self.pooling
