"""Lay a person's answers over a collection's rows, its tables of judgements and the settings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from htvw_dask.runtime.settings.schema import Concept, Settings
from htvw_dask.sources.answers.log import Answer
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.rows import Row, fold

_NAMING_FIELDS = "positives", "negatives", "unknowns", "judged", "asked", "checked"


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
        result[number] = replace(row, **(_answered(fields, of_photo, exclusive) if of_photo else fields))
    return result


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
        if answer.origin != "chosen":
            kept["asked" if answer.origin == "asked" else "checked"] |= {fold(name)}
    return kept
