"""Publish: from classifiers to the tables, the model and the report, which replace the last ones as a set."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from htvw_dask.errors import InputError
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.similarity import Similarity
from htvw_dask.learn.description import ModelDescription, idle_models, read_description
from htvw_dask.learn.regions import DETECTORS
from htvw_dask.learn.step import Trained, learn
from htvw_dask.learn.stored_heads import read_head
from htvw_dask.publish.annotate.audit import doubtful_labels_table, duplicate_groups, duplicates_table
from htvw_dask.publish.annotate.found_places import FoundPlaces
from htvw_dask.publish.annotate.row_tables import RowTables
from htvw_dask.publish.annotate.save_model import write_model
from htvw_dask.publish.annotate.scores import Annotated, annotate
from htvw_dask.publish.exports.regions import REGIONS, regions_table
from htvw_dask.publish.report.composing import compose_report
from htvw_dask.publish.report.content import Report
from htvw_dask.publish.report.page import render
from htvw_dask.publish.result import Result
from htvw_dask.redaction import redact
from htvw_dask.runtime.cache import latest
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.runtime.storage.claim import Claim
from htvw_dask.runtime.storage.outputs import RUN_FILES, OutputFolder
from htvw_dask.runtime.storage.retry import with_retries
from htvw_dask.runtime.upgrade import FORMAT_VERSION

_PACKAGES = "htvw", "dask", "dask-ml", "numba", "numpy", "pillow", "scikit-learn", "scipy", "zarr"


def _made_from(run: OpenedRun) -> str:
    """Name all that decides the results."""
    index: store.Meta = latest(run.folder, "index") | {"notices": []}
    return store.fingerprint(index, run.answers.key, list(map(version, _PACKAGES)))


def _search_record(run: OpenedRun) -> str:
    """Store what `similar` needs beside origins.csv, and return its name."""
    arrays, meta = (
        {"items": run.index.items.of_row[run.index.scored_rows()]},
        {"features": Similarity.of(run).as_json()},
    )
    return run.cache.name(run.cache.put(run.cache.url("search", arrays, meta), arrays, meta))


def _describe(run: OpenedRun, learned: Mapping[str, Any]) -> dict[str, Any]:
    """Compose run.json."""
    index, reasons = run.index, run.index.listed()[1]
    models = {name: network.model_dump() for name, network in index.networks.items()}
    return {
        "format_version": FORMAT_VERSION,
        "versions": {name: version(name) for name in _PACKAGES},
        "settings": run.settings.as_json(),
        "stages": run.journal.as_json(),
        "photos": {"scored": reasons.count(""), "skipped": len(reasons) - reasons.count("")},
        "notices": run.journal.notices,
        **learned,
        **(
            {"pretrained": next(iter(models.values())), "models": models, "computed": index.computed}
            if models
            else {}
        ),
        "decoder": run.cache.origin.decoder,
        "search": _search_record(run),
        "made_from": _made_from(run),
        "collection": redact(index.collection),
        "answers": run.answers.key,
        "seconds": run.journal.seconds(),
        "store": sorted(run.cache.used),
    }


def _replace(
    run: OpenedRun,
    claim: Claim,
    annotated: Annotated,
    model: ModelDescription,
    report: Report,
    places: FoundPlaces,
    tables: RowTables,
    learned: Mapping[str, Any],
) -> Result:
    (rows, reasons), concepts, groups = run.index.listed(), annotated.concepts, duplicate_groups(run)
    description = _describe(run, learned)
    skipped = [(rows[row].path, reason) for row, reason in enumerate(reasons) if reason]

    def contents() -> dict[str, Iterable[bytes]]:
        return tables.contents() | {
            "doubtful_labels.csv": doubtful_labels_table(annotated),
            "duplicates.csv": duplicates_table(run, annotated, groups),
            REGIONS: regions_table(places),
            "metrics.json": [writing.json_bytes(annotated.metrics, indent=1)],
            "report.html": [render(report, description, skipped)],
            "run.json": [writing.json_bytes(description, indent=1)],
            "model/model.json": [model.as_bytes()],
        }

    claim.check()
    for text in with_retries(
        lambda at: OutputFolder(at).replace(contents(), run.index.collection), run.folder
    ):
        run.journal.notice(text)
    for folder in idle_models(run.folder, claim.last_beat() or 0):
        writing.remove_below(folder)
    return Result(
        run.folder, concepts, len(annotated.rows), len(skipped), run.journal.notices, annotated.metrics
    )


def publish(run: OpenedRun, trained: Trained, claim: Claim) -> Result:
    """Write the results, while holding the folder's `claim`."""
    training, embedding = trained.training, trained.embedding
    with run.journal.stage("annotate"):
        annotated = annotate(run, trained)
        model = write_model(
            run, training.concepts, trained.vocabularies, trained.graphs, embedding.eigenmaps, annotated.heads
        )
        if annotated.regions:
            store.write(
                files.join(run.folder, "model", model.folder, DETECTORS),
                annotated.regions.detectors._asdict(),
            )
        places, tables = FoundPlaces(run, annotated), RowTables(run, annotated)
        report = compose_report(run, training, annotated, places, trained.features, embedding)
    methods = {
        name: each.method._asdict()
        for name, each in zip(annotated.concepts, annotated.posteriors, strict=True)
    }
    learned = {
        "thresholds": dict(zip(annotated.concepts, annotated.thresholds.tolist(), strict=True)),
        "left_out": training.left_out,
        "chosen": {**read_head(trained.heads[0]).chosen, "methods": methods},
        "components": embedding.components,
    }
    return _replace(run, claim, annotated, model, report, places, tables, learned)


def unchanged_result(run: OpenedRun) -> Result | None:
    """Return the last results if nothing that decides them has changed, and note this job in run.json."""
    folder = OutputFolder(run.folder)
    with suppress(InputError, IndexError):
        concepts, names = read_description(run.folder).concepts, folder.ledger.sets[0].keys() | {*RUN_FILES}
        if all(map(folder.is_current, names)):
            last, metrics = (files.read_json(files.join(run.folder, n)) for n in ("run.json", "metrics.json"))
            if last.get("made_from") == _made_from(run):
                stages = {
                    name: {"seconds": 0.0, "reused": True} for name in last["stages"]
                } | run.journal.as_json()
                content = writing.json_bytes(
                    last | {"stages": stages, "seconds": run.journal.seconds()}, indent=1
                )
                folder.replace({"run.json": [content]}, run.index.collection, amend=True)
                return Result(
                    run.folder,
                    concepts,
                    last["photos"]["scored"],
                    last["photos"]["skipped"],
                    last["notices"],
                    metrics,
                )
    return None


def learn_and_publish(run: OpenedRun, claim: Claim) -> Result:
    """Where reviews have taken away all that there was to learn, the last results give way to empty ones."""
    examples = run.index.rows.where(lambda row: row.positives)[run.index.usable_rows()]
    has_results = files.exists(files.join(run.folder, "run.json"))
    if examples.any() or run.settings.descriptions or not (run.answers.key and has_results):
        return publish(run, learn(run), claim)
    run.journal.notice("no concept with an example is left, so no photo has a label")
    with run.journal.stage("annotate"):
        annotated, model = Annotated.empty(run), write_model(run, [], {}, {}, {}, [])
        places, tables = FoundPlaces(run, annotated), RowTables(run, annotated)
    report = Report(run.folder, [], None, None, 0, 0, 0, is_fair_sample=False)
    learned: dict[str, Any] = {"thresholds": {}, "left_out": {}, "chosen": {}, "components": {}}
    return _replace(run, claim, annotated, model, report, places, tables, learned)
