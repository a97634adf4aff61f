"""All that the page shows. Pictures are WebP files, and empty where a photo could not be read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from htvw_dask.learn.measuring.survey import Count, Measurement
from htvw_dask.publish.report.grades import grade
from htvw_dask.publish.report.quality import Quality


@dataclass(frozen=True)
class Tile:
    """One photo in a concept's gallery."""

    path: str
    score: float
    given: int  # its label for the concept
    picture: bytes


class Measured(NamedTuple):
    figures: Measurement
    n_strata: int
    n_framed: int  # the photos that the sample was drawn from
    counts: dict[str, list[Count]]  # by what they are grouped by


@dataclass(frozen=True)
class Concept:
    name: str
    n_given: int
    #: The next five are as in `archive.per_concept` of metrics.json.
    found: int
    checked: int
    precision_range: tuple[float, float]
    is_guess: bool
    advice: str
    quality: Quality
    galleries: dict[str, list[Tile]]  # by the fields of Suggestions
    measured: Measured | None = None

    @property
    def grade(self) -> str:
        return grade(
            self.found, *self.precision_range, self.measured.figures.recall_range if self.measured else None
        )


class Cell(NamedTuple):
    path: str
    concepts: list[int]


class Map(NamedTuple):
    picture: bytes
    n_columns: int
    cells: list[Cell]  # in rows from the top
    from_eigenmaps: bool


class Word(NamedTuple):
    number: int
    patches: bytes
    related: list["Word"]


class Vocabulary(NamedTuple):
    feature: str
    n_words: int
    shown: list[Word]


@dataclass(frozen=True)
class Report:
    folder: str
    concepts: list[Concept]
    map: Map | None
    words: Vocabulary | None
    n_labelled: int
    n_judgements: int
    n_annotated: int  # photos with a concept that was not given
    #: The labelled photos could have been drawn at random from all, and are no mere examples.
    is_fair_sample: bool
    #: The measures of the test photos, or else of the labelled ones, if their classes exclude each other.
    classes: dict[str, Any] | None = None
