"""`predict`: annotate new photos with a saved model."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from htvw_dask.api.applying import Predicted, Sources, apply_model
from htvw_dask.api.earlier_predictions import EarlierPredictions, model_key
from htvw_dask.api.unsaved import save_answers
from htvw_dask.errors import DamagedError, HtvwError, InputError
from htvw_dask.index.features.user_vectors import reads_photos
from htvw_dask.learn.description import read_description
from htvw_dask.publish.exports.labels import LABELS, labels_table, predicted_labels
from htvw_dask.publish.exports.places import seen_table
from htvw_dask.publish.exports.regions import REGIONS, regions_table
from htvw_dask.publish.exports.tables import earlier_photos, result_tables
from htvw_dask.publish.result import Result
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.runtime.execution.runners import open_runner
from htvw_dask.runtime.execution.tasks import Runner, Task
from htvw_dask.runtime.settings.loading import Overrides, load_table_settings
from htvw_dask.runtime.storage import files, writing
from htvw_dask.runtime.storage.claim import claimed
from htvw_dask.runtime.storage.outputs import SEEN, TABLES, OutputFolder
from htvw_dask.runtime.storage.retry import with_retries
from htvw_dask.sources.corpus.shards import Listed, Shard, list_shard
from htvw_dask.sources.losses import EarlierPhotos
from htvw_dask.sources.reading import read_after_run
from htvw_dask.sources.rows import Row


def _list_shards(
    runner_for: Callable[[list[str]], AbstractContextManager[Runner]], shards: Sequence[Shard]
) -> list[Listed]:
    with runner_for([shard.location for shard in shards]) as runner:
        return runner.run([Task(list_shard, shard) for shard in shards])


def _reasons(results: Sequence[Predicted]) -> list[str]:
    return [result if isinstance(result, str) else "" for result, *_ in results]


def _tables(
    rows: Sequence[Row], results: Sequence[Predicted], concepts: list[str], keys: Sequence[str]
) -> dict[str, Iterable[bytes]]:
    pairs, names = zip(rows, results, strict=True), np.array(concepts, object)
    scored = [(row.path, *result[:2]) for row, (result, *_) in pairs if not isinstance(result, str)]
    verdicts = ((row.path, each.result) for row, each in zip(rows, results, strict=True))
    regions = ((path, at) for path, each in verdicts if not isinstance(each, str) for at in each.regions)
    scores = np.reshape([row_scores for _, row_scores, _ in scored], (-1, len(concepts)))
    described = (replace(row, exif=each.exif) for row, each in zip(rows, results, strict=True))
    annotations = ((path, list(names[decided]), "predicted") for path, _, decided in scored)
    return result_tables(rows, _reasons(results), concepts, scores, annotations) | {
        LABELS: labels_table(predicted_labels(scored, concepts)),
        REGIONS: regions_table(regions),
        SEEN: seen_table(described, (each.stamp for each in results), keys),
    }


def predict(
    run: str | os.PathLike[str],
    collection: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    vectors: Sources = (),
    pretrained: str | Sequence[str] | None = None,
    precision: float | None = None,
    only_new: bool = False,
    overrides: Overrides = (),
    scheduler: str | None = None,
    workers: int | None = None,
    allow_missing: bool = False,
    quiet: bool = False,
) -> Result:
    """Annotate a collection with a run's model. The collection's labels are ignored.

    Answers that the model does not have yet are saved first.

    Parameters
    ----------
    run, collection : path or URL
        The run folder, and a folder of photos or a table.
    out : path or URL
        The folder for scores.csv, annotations.csv, labels.csv and photos.csv.
    vectors : path or mapping
        The file of the new photos' own vectors, or one for each such feature, by its name.
    pretrained : str or list of str, optional
        Where the run's pretrained models are now, if they have moved.
    precision : float, optional
        The share of right labels to aim for, in place of the run's thresholds.
    only_new : bool
        Keep the predictions that `out` holds, and add those of new or changed photos.
    overrides : mapping or list of str
        The `table.*` settings for this collection. By default the run's apply, as far as they fit.
    scheduler, workers, allow_missing, quiet
        As for `run`. A few photos are done in this process unless a scheduler is named.

    Returns
    -------
    Result

    Examples
    --------
    >>> htvw_dask.predict("run", "album", "annotated", quiet=True).n_scored
    24
    """
    run, out, source = map(files.absolute, (run, out, collection))
    writing.check_folder(out)
    folder, journal = OutputFolder(out), Journal(quiet=quiet)
    try:
        save_answers(run, journal)
    except (HtvwError, OSError) as error:  # such as a run folder that is read-only, or in use
        journal.notice(f"going on without those answers, as they cannot be saved now: {error}")
    description = read_description(run)
    if folder.is_run_folder():
        raise InputError(f"--out: {out} is a run folder, whose results would be lost; choose another folder")
    if source in [files.join(out, name) for name in TABLES]:
        raise InputError(f"--out: writing into {out} would replace the collection; choose another folder")
    folder.check(TABLES)
    earlier = EarlierPhotos() if allow_missing else earlier_photos(folder, source)
    runner_for = partial(open_runner, scheduler, workers, journal)
    with earlier.expecting(source):
        settings = description.settings
        table = settings.table.model_copy(update={"labels": ()})
        options = {
            "labels_from": "none",
            "tags_from": settings.tags.source,
            "lister": partial(_list_shards, runner_for),
        }
        found = read_after_run(os.fspath(collection), table, load_table_settings(overrides), **options)
    if reads_photos(settings):
        found.require_photos()
    journal.tell(found.summary)
    for text in found.notices:
        journal.notice(text)

    with claimed(out, journal.notice):
        before = EarlierPredictions(out if only_new else None, found.rows)
        rows = before.all_rows()
        while True:
            try:
                kept = before.keep(description, key := model_key(description, precision), run)
                if before.are_of_other_model(key, kept):
                    journal.notice(
                        "the earlier predictions are another model's, so their photos are done again"
                    )
                new = [row for row in rows if row.location not in kept.results]
                fresh = iter(
                    apply_model(description, new, vectors, pretrained, precision, runner_for, journal)
                )
                break
            except DamagedError as error:
                # Where the run folder is read-only, nothing tells a later run that its model is being read.
                if description == (description := read_description(run)):
                    raise InputError(f"{error}; run `htvw run` again to write the model anew") from error
                journal.notice("a later run has replaced the model; starting again with the new one")
        results = [kept.results.get(row.location) or kept.widened(next(fresh)) for row in rows]
        concepts, keys = kept.concepts, [kept.models.get(row.location, key) for row in rows]
        if n_older := len(keys) - keys.count(key):
            journal.notice(f"photos that are gone, and keep the predictions of an earlier model: {n_older:,}")
        earlier.check(rows, reasons := _reasons(results))
        contents = partial(_tables, rows, results, concepts, keys)
        for text in with_retries(lambda _: OutputFolder(out).replace(contents(), source), out):
            journal.notice(text)
    counts = reasons.count(""), len(rows) - reasons.count("")
    return Result(
        out, concepts, *counts, journal.notices, left_out=found.left_out, n_kept=len(rows) - len(new)
    )
