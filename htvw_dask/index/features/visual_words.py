"""Visual words: local descriptors, encoded with a vocabulary."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from htvw_dask.errors import InputError
from htvw_dask.index.backbones.network import TYPICAL, Network
from htvw_dask.index.backbones.tokens import Tokens
from htvw_dask.index.describers import Classical, Describer
from htvw_dask.index.features.base import PixelFeature
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.encoding.spec import EncoderSpec, Method, TopologySpec
from htvw_dask.runtime.settings.recipes import Descriptor, TopologySettings
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.settings.section import Count, Several
from htvw_dask.runtime.storage import store

#: The longest vector that a feature may give.
MAX_DIMS = 4_000_000
#: A word needs this many distinct descriptors in the sample.
POINTS_A_WORD = 4


class Words(PixelFeature):
    """The vocabulary stage fits it."""

    kind: Literal["words"] = "words"
    descriptor: Descriptor = Descriptor()
    encoder: Method = "fisher"
    words: Annotated[Count, Field(le=16_384)] = 128
    pca: Count | None = None
    position: bool = False
    neighbours: Annotated[Count, Field(le=64)] = EncoderSpec.neighbours
    topology: TopologySettings = TopologySettings()
    pooling: Literal["sum", "max"] = "sum"
    pyramid: Several[str] = ("1x1",)
    power: Annotated[float, Field(gt=0, le=1)] = EncoderSpec.power
    top: Count | None = None

    @field_validator("pyramid")
    @classmethod
    def _check_levels(cls, levels: tuple[str, ...]) -> tuple[str, ...]:
        sides = [str(side) for side in range(1, 9)]
        if not all(level.partition("x")[0] in sides and level.partition("x")[2] in sides for level in levels):
            raise ValueError("each level must be ROWSxCOLUMNS, such as 2x2, with at most 8 of either")
        return levels

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.descriptor.type == "gist":
            raise ValueError("GIST describes a whole photo, so write `kind: gist` instead of a descriptor")
        if self.top is not None and self.encoder != "hard":
            raise ValueError(f"`top` needs the hard encoder, got {self.encoder}")
        return self

    def check(self, settings: Settings, network: Network | None = None) -> None:
        if (n_dims := self.max_dims(self.describer(network))) > MAX_DIMS:
            raise InputError(
                f"a photo's vector may have {MAX_DIMS:,} values, got {n_dims:,}; "
                "use fewer words, regions or edges"
            )

    def describer(self, network: Network | None) -> Describer:
        is_classical = self.descriptor.type != "pretrained"
        return Classical(self.descriptor) if is_classical else Tokens(network or TYPICAL, "patches")

    def n_words(self, n_distinct: int) -> int:
        """Return the size of the vocabulary that so many distinct descriptors can fill."""
        return max(1, min(self.words, n_distinct // POINTS_A_WORD))

    def statistics(self, points: Array) -> dict[str, Array]:
        """Return what else the vocabulary keeps of the reduced sample."""
        return {}

    def load(self, url: str, describer: Describer) -> Callable[[Array, Array], Array]:
        from htvw_dask.methods.encoding.encoder import Encoder

        return Encoder.from_arrays(self.encoder_spec(), store.read_shared(url)).encode

    def max_dims(self, describer: Describer) -> int:
        """Return the length of a photo's vector, or a little more."""
        width = min(self.pca or describer.n_dims, describer.n_dims) + 3 * self.position
        per_cell = {"fisher": 2 * width, "vlad": width, "super-vector": width + 1}.get(self.encoder, 1)
        n_cells = self.words * (self.topology.cap + 1 if self.topology.order > 1 else 1)
        return per_cell * n_cells * sum(rows * columns for rows, columns in self.encoder_spec().pyramid)

    def encoder_spec(self) -> EncoderSpec:
        return EncoderSpec(
            method=self.encoder,
            n_words=self.words,
            topology=TopologySpec(**self.topology.model_dump()),
            pyramid=tuple((int(level[0]), int(level[2])) for level in self.pyramid),
            **self.model_dump(include={"pca", "position", "neighbours", "pooling", "power", "top"}),
        )
