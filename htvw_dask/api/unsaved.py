"""Bring a run's results up to its answers, before another command hands them on."""

from contextlib import suppress

from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.answers.replay import Answers


def has_unsaved_answers(run: str) -> bool:
    answers = Answers.replay(AnswerLog(run))
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, AttributeError):
        return (
            bool(answers.key) and files.read_json(files.join(run, "run.json")).get("answers") != answers.key
        )
    return answers.teach and not OutputFolder(run).holds_predictions()


def save_answers(run: str, journal: Journal) -> None:
    if has_unsaved_answers(run):
        from htvw_dask.api.reviewing import open_run

        journal.notice(f"{run} has answers that were not saved yet; saving them first")
        open_run(run).save()
