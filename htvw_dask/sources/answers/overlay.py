"""Lay a person's answers over a collection's rows, its tables of judgements and the settings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from htvw_dask.runtime.settings.schema import Concept, Settings
from htvw_dask.sources.answers.log import Answer
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.rows import LabelledBox, Row, fold

_NAMING_FIELDS = "positives", "negatives", "unknowns", "judged", "asked", "checked", "sampled"
_FIELD_OF_ORIGIN = {"asked": "asked", "drawn": "checked", "sampled": "sampled"}


def over_settings(answers: Answers, settings: Settings) -> Settings:
    wishes = {now: wish for name, wish in settings.concepts.items() if (now := answers.name_now(name))}
    for concept in answers.concepts.values():
        if concept.wishes:
            changes = concept.wishes | {"threshold": None} if settings.labels.exclusive else concept.wishes
            wishes[concept.name] = wishes.get(concept.name, Concept()).model_copy(update=changes)
    return settings.model_copy(update={"concepts": wishes})


def over_rows(
    answers: Answers,
    rows: Mapping[int, tuple[Row, Mapping[str, Answer]]],
    stated: Iterable[str],
    *,
    exclusive: bool,
) -> dict[int, Row]:
    """Apply everything to numbered rows, each with its photo's answers. The collection names `stated`.

    Whoever labelled the collection did not think of a concept that was added later, so a listed row is
    no negative of that.
    """

    @cache
    def translate(names: frozenset[str]) -> frozenset[str]:
        return frozenset(filter(None, map(answers.name_now, names)))

    known = translate(frozenset(stated))
    added, result = frozenset(answers.own_names) - known, {}
    for number, (row, of_photo) in rows.items():
        fields: dict[str, Any] = {kind: translate(getattr(row, kind)) for kind in _NAMING_FIELDS}
        fields["judged"] = frozenset(map(fold, fields["judged"]))
        if row.listed:
            fields["unknowns"] |= added - fields["positives"] - fields["negatives"]
        of_photo = _beside_given(row, fields, of_photo)
        fields = _answered(fields, of_photo, exclusive) if of_photo else fields
        result[number] = replace(row, **fields, boxes=_boxes(answers, row, of_photo))
    return result


def _boxes(answers: Answers, row: Row, of_photo: Mapping[str, Answer]) -> tuple[LabelledBox, ...]:
    """A concept's drawn boxes replace its given ones."""
    drawn = [LabelledBox(name, *box, True) for name, answer in of_photo.items() for box in answer.boxes]
    given = (box._replace(concept=answers.name_now(box.concept) or "") for box in row.boxes)
    return *drawn, *(box for box in given if not (box.concept in of_photo and of_photo[box.concept].boxes))


def _beside_given(
    row: Row, fields: Mapping[str, frozenset[str]], answers: Mapping[str, Answer]
) -> dict[str, Answer]:
    """A sampled photo or its copy may have a label. That goes on teaching, unless the answer corrects it."""
    kept = {}
    for name, answer in answers.items():
        is_implied = row.listed and not row.incomplete and name not in fields["unknowns"]
        is_given = row.split != "test" and (is_implied or name in fields["positives"] | fields["negatives"])
        if answer.source and row.split == "gone":  # it was asked about another archive
            kept[name] = answer.model_copy(update={"origin": "chosen"})
        elif answer.origin != "sampled" or not is_given:
            kept[name] = answer
        elif answer.value != (name in fields["positives"]):
            kept[name] = answer.model_copy(update={"origin": "chosen"})
    return kept


def _answered(
    fields: Mapping[str, frozenset[str]], answers: Mapping[str, Answer], exclusive: bool
) -> dict[str, frozenset[str]]:
    keys = frozenset(map(fold, answers))
    kept = {
        kind: frozenset(name for name in names if fold(name) not in keys) for kind, names in fields.items()
    }
    if exclusive and any(answer.value for answer in answers.values()):
        kept |= {"positives": frozenset(), "negatives": kept["negatives"] | kept["positives"]}
    kept["judged"] |= keys
    for name, answer in answers.items():
        kept["positives" if answer.value else "negatives"] |= {name}
        if answer.origin == "sampled":
            kept["unknowns"] |= fields["unknowns"] & {name}  # as the learner is to see it
        if answer.origin != "chosen":
            kept[_FIELD_OF_ORIGIN[answer.origin]] |= {fold(name)}
    return kept
