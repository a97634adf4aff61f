"""The recipes under `features`. docs/reference/settings.md explains each setting."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator
from pydantic_core import PydanticCustomError

from htvw_dask.methods.descriptors.spec import DescriptorType, Sampling
from htvw_dask.methods.encoding.spec import TopologySpec
from htvw_dask.runtime.settings.section import Count, Section, Several

#: Each kind of feature, and its module and class in index/features/.
KINDS = {
    "words": "visual_words:Words",
    "regions": "regions:Regions",
    "gist": "gist:Gist",
    "pretrained": "pretrained:PretrainedVector",
    "vectors": "user_vectors:UserVectors",
    "tags": "tags:TagTerms",
    "topics": "topics:Topics",
}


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


class TopologySettings(Section):
    order: Annotated[Count, Field(le=65)] = TopologySpec.order
    angle: Annotated[float, Field(ge=0, lt=180)] = TopologySpec.angle
    ratio: Annotated[float, Field(gt=1)] | None = TopologySpec.ratio
    cap: Annotated[Count, Field(le=64)] = TopologySpec.cap
    edges: Literal["related", "random"] = TopologySpec.edges
    weight: Annotated[float, Field(gt=0, le=100)] = TopologySpec.weight


class Recipe(Section):
    """What the settings know of every feature. Its kind's class adds its settings, and how it is made."""

    #: Whether it is made from the photos' tags.
    reads_tags: ClassVar[bool] = False

    kind: str
    weight: Annotated[float, Field(ge=0)] = 1.0

    @property
    def sources(self) -> tuple[str, ...]:
        """The features that it is made from."""
        return ()

    @property
    def can_be_source(self) -> bool:
        """Whether its values are like counts, and depend on no label."""
        return False


def kind_of(recipe: Any) -> type[Recipe]:
    """Return the class for a feature's settings."""
    kind = recipe.get("kind", "words") if isinstance(recipe, Mapping) else getattr(recipe, "kind", "words")
    if not isinstance(kind, str) or kind not in KINDS:
        raise PydanticCustomError("kind", "must be one of {kinds}", {"kinds": ", ".join(KINDS)})
    found: type[Recipe] = resolve_name(f"htvw_dask.index.features.{KINDS[kind]}")
    return found


AnyRecipe = Annotated[
    SerializeAsAny[Recipe], BeforeValidator(lambda value: kind_of(value).model_validate(value))
]
