"""The recipes under `features`. docs/settings.md explains each setting."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from htvw_dask.descriptors.spec import DescriptorType, Sampling
from htvw_dask.encoding.spec import EncoderSpec, Method, TopologySpec
from htvw_dask.settings.section import Count, Section, Several

#: The longest vector that a feature may give.
MAX_DIMS = 4_000_000


class Descriptor(Section):
    type: Literal[DescriptorType, "pretrained"] = "sift"
    sampling: Sampling = "dense"
    bins: Several[Annotated[int, Field(ge=2, le=64)]] = (4, 6, 8)
    step: Annotated[Count, Field(le=256)] = 4
    root: bool = True
    colour: bool = False
    mirror: bool = False

    @model_validator(mode="after")
    def _check_patches(self) -> Self:
        changed = self.model_dump(exclude={"type"}, exclude_defaults=True)
        if self.type == "pretrained" and changed:
            raise ValueError(f"the pretrained model decides its patches, so `{min(changed)}` cannot be set")
        return self


class Topology(Section):
    order: Annotated[Count, Field(le=65)] = TopologySpec.order
    angle: Annotated[float, Field(ge=0, lt=180)] = TopologySpec.angle
    ratio: Annotated[float, Field(gt=1)] | None = TopologySpec.ratio
    cap: Annotated[Count, Field(le=64)] = TopologySpec.cap
    edges: Literal["related", "random"] = TopologySpec.edges


class _Recipe(Section):
    weight: Annotated[float, Field(ge=0)] = 1.0


class WordsRecipe(_Recipe):
    """Local descriptors, encoded with a vocabulary."""

    kind: Literal["words"] = "words"
    descriptor: Descriptor = Descriptor()
    encoder: Method = "fisher"
    words: Annotated[Count, Field(le=16_384)] = 128
    pca: Count | None = None
    position: bool = False
    neighbours: Annotated[Count, Field(le=64)] = EncoderSpec.neighbours
    topology: Topology = Topology()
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

    def max_dims(self, descriptor_dims: int) -> int:
        """The length of a photo's vector, or a little more."""
        spec = self.encoder_spec()
        width = min(self.pca or descriptor_dims, descriptor_dims) + 3 * self.position
        per_cell = {"fisher": 2 * width, "vlad": width, "super-vector": width + 1}.get(self.encoder, 1)
        n_cells = self.words * (self.topology.cap + 1 if self.topology.order > 1 else 1)
        return per_cell * n_cells * sum(rows * columns for rows, columns in spec.pyramid)

    def encoder_spec(self) -> EncoderSpec:
        return EncoderSpec(
            method=self.encoder,
            n_words=self.words,
            topology=TopologySpec(**self.topology.model_dump()),
            pyramid=tuple((int(level[0]), int(level[2])) for level in self.pyramid),
            **self.model_dump(include={"pca", "position", "neighbours", "pooling", "power", "top"}),
        )


class GistRecipe(_Recipe):
    kind: Literal["gist"]

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor(type="gist")


Pooling = Literal["summary", "mean", "max"]


class PretrainedRecipe(_Recipe):
    """The pretrained model's vector of the whole photo."""

    kind: Literal["pretrained"]
    pooling: Several[Pooling] = ("summary", "mean")


class VectorsRecipe(_Recipe):
    """The user's own vectors."""

    kind: Literal["vectors"]
    file: Annotated[str, Field(min_length=1)]
    missing: Literal["error", "skip"] = "error"


class TagsRecipe(_Recipe):
    kind: Literal["tags"]
    unit: Literal["tags", "stems"] = "tags"
    size: Annotated[Count, Field(le=200_000)] = 5000
    select: Literal["frequency", "chi2"] = "frequency"
    min_count: Count = 2
    weighting: Literal["tfidf", "counts"] = "tfidf"
    wordnet: Literal["none", "filter", "kernel"] = "none"
    language: str = "english"


class TopicsRecipe(_Recipe):
    """pLSA over other features."""

    kind: Literal["topics"]
    of: Several[str]
    topics: Annotated[Count, Field(le=1000)] = 100


def _kind(value: Any) -> Any:
    return value.get("kind", "words") if isinstance(value, dict) else getattr(value, "kind", "words")


VisualRecipe = WordsRecipe | GistRecipe | PretrainedRecipe
Recipe = Annotated[
    Annotated[WordsRecipe, Tag("words")]
    | Annotated[GistRecipe, Tag("gist")]
    | Annotated[PretrainedRecipe, Tag("pretrained")]
    | Annotated[VectorsRecipe, Tag("vectors")]
    | Annotated[TagsRecipe, Tag("tags")]
    | Annotated[TopicsRecipe, Tag("topics")],
    Discriminator(_kind),
]
RECIPES: dict[str, type[Section]] = {
    "words": WordsRecipe,
    "gist": GistRecipe,
    "pretrained": PretrainedRecipe,
    "vectors": VectorsRecipe,
    "tags": TagsRecipe,
    "topics": TopicsRecipe,
}
