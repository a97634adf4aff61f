"""A run with a person's answers laid over its rows and its settings."""

from copy import copy
from dataclasses import replace

from htvw_dask.index.features.prompts import require_words
from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.sources.answers.overlay import over_settings
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.labels import concepts_of
from htvw_dask.sources.rows import fold, named_few


def _notice_photos(index: Index, journal: Journal, finder: RowFinder, answers: Answers) -> None:
    """Say how many answers found their photo, and what became of the others."""
    fates: dict[str, list[str]] = {"found": [], "gone": [], "lost": []}
    for identity, of_photo in answers.by_photo.items():
        rows = finder.rows_with(identity)
        fate = "lost" if not rows else "gone" if index.rows.is_gone[rows].all() else "found"
        fates[fate] += [answer.path for answer in of_photo.values()]
    n_found, n_answers = len(fates["found"]), sum(map(len, fates.values()))
    share = f", of which {n_found:,} found their photo" if n_found < n_answers else ""
    if n_answers:
        journal.notice(f"answers from reviews: {n_answers:,}{share}")
    for fate, text in ("gone", "still teach"), ("lost", "are kept, but teach nothing until they are back"):
        if paths := fates[fate]:
            names = named_few(list(dict.fromkeys(paths)))
            journal.notice(f"answers for photos that are gone, which {text}: {len(paths):,}, for {names}")


def with_answers(run: OpenedRun, answers: Answers) -> OpenedRun:
    """Return a copy of a run to learn from. The index in the store stays as the collection made it."""
    if not answers.key:
        return run
    finder, result = RowFinder(run.index), copy(run)
    rows = run.index.rows.with_labels(finder.answered(answers, exclusive=run.settings.labels.exclusive))
    result.index, result.settings = replace(run.index, rows=rows), over_settings(answers, run.settings)
    result.answers, result.unanswered_rows = answers, run.index.rows

    for name in result.settings.descriptions:
        require_words(run.settings, f"the concept {name!r} from a review's search")
    _notice_photos(run.index, run.journal, finder, answers)
    if disputed := {each.name: len(each.disputes) for each in answers.concepts.values() if each.disputes}:
        run.journal.notice(
            f"photos on which two people disagree: {sum(disputed.values()):,}, for "
            f"{named_few(list(disputed))}; they teach nothing until you settle them in `htvw review`"
        )
    if removed := [concept.name for concept in answers.every() if concept.is_removed]:
        run.journal.notice(f"removed in a review, where it can be added again: {named_few(removed)}")
    named = set(map(fold, (*concepts_of(rows), *result.settings.descriptions)))
    if empty := [name for name in answers.own_names if fold(name) not in named]:
        run.journal.notice(f"left out {named_few(empty)}: no photo is labelled with it")
    wished = filter(None, map(answers.name_now, run.settings.concepts))
    if moved := [name for name in wished if "threshold" in answers.wishes(name)]:
        run.journal.notice(f"the cut from a review stands over the settings for {named_few(moved)}")
    return result
