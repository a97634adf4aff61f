"""Every setting of a run, with its default and its limits. docs/reference/settings.md explains each."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from htvw_dask.redaction import redact_all
from htvw_dask.runtime.settings.pretrained import Pretrained
from htvw_dask.runtime.settings.recipes import AnyRecipe
from htvw_dask.runtime.settings.section import Count, Positive, Section, Several

MAX_WORDS = 500  # characters
DECODER = 3
Kind = TypeVar("Kind")
#: YAML reads the name 2019 as a number.
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else () if value is None else [value]
    ),
]


def _one_or_three(bands: tuple[int, ...] | None) -> tuple[int, ...] | None:
    if bands and len(bands) not in (1, 3):
        raise ValueError("name one band, or three as in [4, 3, 2]")
    return bands


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("must be a code page such as cp1252, cp1251 or shift_jis") from None
    return name


class Images(Section):
    size: Annotated[int, Field(ge=32, le=2048)] = 256
    enlarge: Annotated[float, Field(ge=1, le=8)] = 1.5
    max_megapixels: Positive = 250
    #: Of a TIFF with so many bands, those that become red, green and blue, or the one that becomes grey.
    bands: Annotated[Several[Count] | None, AfterValidator(_one_or_three)] = None
    _decoder: int = DECODER

    @property
    def decoder(self) -> int:
        """The version of `decode`. It is no setting: a store and a model keep their first one."""
        return self._decoder

    def with_decoder(self, decoder: int) -> Self:
        (images := self.model_copy())._decoder = decoder
        return images


class Labels(Section):
    source: Literal["folders", "keywords", "none"] = Field("folders", alias="from")
    missing: Literal["negative", "unknown"] = "negative"
    exclusive: bool = False
    keywords: Names = ()
    #: The subfolders that are concepts, or "all". Without it, dates and the like are none.
    folders: Names = ()


class TableSettings(Section):
    """Which columns of a table hold what, and where its photos lie. What is not set is found out."""

    path: Name | None = None
    labels: Names = ()
    tags: Names = ()
    root: Name | None = None
    #: The code page of a file that is not Unicode.
    encoding: Annotated[Name, AfterValidator(_known_encoding)] | None = None


class Tags(Section):
    source: Literal["table", "keywords"] = Field("table", alias="from")


class Sample(Section):
    photos: Count = 1000
    descriptors: Annotated[int, Field(ge=100, le=2_000_000)] = 150_000


class GraphSettings(Section):
    neighbours: Several[Annotated[Count, Field(le=5000)]] = (100,)
    dimensions: Several[Annotated[Count, Field(le=2000)]] = (100,)
    weights: Literal["binary", "inner-product", "heat"] = "binary"
    symmetry: Literal["union", "mutual"] = "union"
    scaling: Literal["unit", "raw"] = "unit"
    projection: Annotated[int, Field(ge=2, le=256)] = 256
    landmarks: Annotated[int, Field(ge=10, le=20_000)] = 20_000
    max_exact: Count = 40_000
    max_edges: Annotated[int, Field(ge=1000)] = 10_000_000


class SameClassSettings(Section):
    form: Literal["prototype", "pairwise"] = "prototype"
    decontaminate: bool = False
    references: Annotated[Count, Field(le=1000)] = 100


class Learner(Section):
    kind: Literal["svm", "cross-validated", "same-class"] = "svm"
    inputs: Literal["features", "eigenmaps", "both"] = "both"
    eigenmap_weight: Positive = 0.2
    feature_weights: Literal["given", "learned"] = "given"
    c: Several[Annotated[float, Field(gt=0, le=1e4)]] = (0.25, 1.0, 4.0, 16.0)
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    hints: bool = False
    stacking: bool = False
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    same_class: SameClassSettings = SameClassSettings()
    max_rows: Annotated[int, Field(ge=10)] = 10_000

    @property
    def is_cross_validated(self) -> bool:
        """Whether these settings ask for something that only the papers' learners have."""
        theirs = {"kind", "c", "folds", "stacking"}
        return self.inputs == "eigenmaps" or bool(self.model_dump(include=theirs, exclude_defaults=True))


class Concept(Section):
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    #: It goes before `precision`.
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    #: Words for a model that reads them. With these the concept needs no examples.
    description: (
        Annotated[str, Field(pattern=r"\S", max_length=MAX_WORDS, coerce_numbers_to_str=True)] | None
    ) = None


class Resources(Section):
    """These change how the work is divided, not its result."""

    batch: Annotated[Count, Field(le=4096)] | None = None
    block_mb: Positive = 256
    descriptors_gb: Annotated[float, Field(ge=0)] = 4
    pixels_gb: Annotated[float, Field(ge=0)] = 8
    requests_a_host: Annotated[Count, Field(le=32)] = 4


class Settings(Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    images: Images = Images()
    pretrained: Pretrained = Pretrained()
    labels: Labels = Labels()
    tags: Tags = Tags()
    table: TableSettings = TableSettings()
    features: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")], AnyRecipe]
    sample: Sample = Sample()
    graph: GraphSettings = GraphSettings()
    learner: Learner = Learner()
    concepts: dict[str, Concept] = Field(default_factory=dict)
    resources: Resources = Resources()
    wordnet: str | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not any(recipe.weight for recipe in self.features.values()):
            raise ValueError("features: at least one must have a weight above 0")
        for name, concept in self.concepts.items():
            if self.labels.exclusive and (concept.precision, concept.threshold) != (None, None):
                raise ValueError(
                    f"concepts.{name}: labels.exclusive gives each photo its top concept, with no threshold"
                )
        countable: list[str] = []
        for name, recipe in self.features.items():
            for source in recipe.sources:
                if source not in countable:
                    raise ValueError(
                        f"features.{name}.of: must name gist, topics or frequency-chosen tags features "
                        f"that stand before it, got {source!r}"
                    )
            if recipe.can_be_source:
                countable.append(name)
        return self

    def with_decoder(self, decoder: int) -> Self:
        return self.model_copy(update={"images": self.images.with_decoder(decoder)})

    def features_of(self, kind: type[Kind]) -> dict[str, Kind]:
        """Select the features of one class or family, by name."""
        return {name: recipe for name, recipe in self.features.items() if isinstance(recipe, kind)}

    @property
    def uses_graph(self) -> bool:
        return self.learner.kind != "same-class" and self.learner.inputs != "features"

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: concept.description for name, concept in self.concepts.items() if concept.description}

    def needs_tags(self, name: str) -> bool:
        recipe = self.features[name]
        return recipe.reads_tags or any(map(self.needs_tags, recipe.sources))

    def as_json(self) -> dict[str, object]:
        return dict(redact_all(self.model_dump(mode="json", by_alias=True)))
