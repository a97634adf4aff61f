"""Publish: from classifiers to the tables, the model and the report, which replace the last ones as a set."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from htvw_dask.exports.labels import LABELS, labels_of, labels_table
from htvw_dask.exports.tables import ORIGINS, origins_table, result_tables
from htvw_dask.model.description import FORMAT_VERSION, idle_models
from htvw_dask.model.result import Result
from htvw_dask.model.run import OpenedRun
from htvw_dask.report.page import render
from htvw_dask.stages.annotate.audit import doubtful_labels_table, duplicates_table
from htvw_dask.stages.annotate.report import compose_report
from htvw_dask.stages.annotate.save_model import write_model
from htvw_dask.stages.annotate.scores import Annotated, annotate
from htvw_dask.stages.annotate.search_index import index_for_search
from htvw_dask.steps.learn import Trained, tagged_items
from htvw_dask.storage import store, writing
from htvw_dask.storage.claim import Claim
from htvw_dask.storage.outputs import OutputFolder
from htvw_dask.storage.retry import patiently

_PACKAGES = "htvw", "dask", "dask-ml", "numba", "numpy", "pillow", "scikit-learn", "scipy", "zarr"
_CHOICES = "c", "hints", "guesses", "stacked", "feature_weights", "graph_choices"


def _describe(run: OpenedRun, trained: Trained, annotated: Annotated) -> dict[str, Any]:
    """Compose run.json."""
    index, head = run.index, store.read_meta(trained.heads[0])
    models = {name: network.model_dump() for name, network in index.networks.items()}
    return {
        "format_version": FORMAT_VERSION,
        "versions": {name: version(name) for name in _PACKAGES},
        "settings": run.settings.as_json(),
        "stages": run.journal.as_json(),
        "photos": {"scored": len(annotated.rows), "skipped": len(index.rows) - len(annotated.rows)},
        "thresholds": dict(zip(annotated.concepts, annotated.thresholds.tolist(), strict=True)),
        "notices": run.journal.notices,
        "left_out": trained.training.left_out,
        "chosen": {key: head[key] for key in _CHOICES if key in head},
        "components": trained.embedding.components,
        **({"pretrained": next(iter(models.values())), "models": models} if models else {}),
        "search": index_for_search(run, trained.graphs),
        "collection": index.collection,
        "answers": run.answers_key,
        "seconds": run.journal.seconds(),
        "store": sorted(run.used),
    }


def annotate_all(run: OpenedRun, trained: Trained) -> Annotated:
    inputs, tagged = trained.views | trained.embedding.views, tagged_items(run, trained.views)
    return annotate(run, trained.training, trained.heads, inputs, tagged)


def publish(run: OpenedRun, trained: Trained, claim: Claim) -> Result:
    """Write the results, while holding the folder's `claim`."""
    rows, items, training, embedding = run.index.rows, run.index.items, trained.training, trained.embedding
    with run.journal.stage("annotate"):
        annotated = annotate_all(run, trained)
        model = write_model(
            run, training.concepts, trained.vocabularies, trained.graphs, embedding.eigenmaps, annotated.heads
        )
        report = compose_report(run, training, annotated, trained.features, embedding)
    description = _describe(run, trained, annotated)
    skipped = [(path, reason) for path, reason in zip(rows.paths, items.reasons, strict=True) if reason]

    def contents() -> dict[str, Iterable[bytes]]:
        tables = result_tables(
            rows, items.reasons, training.concepts, annotated.scores, annotated.annotations()
        )
        return tables | {
            LABELS: labels_table(
                labels_of(annotated.rows, annotated.concepts, annotated.scores, annotated.predicted)
            ),
            "doubtful_labels.csv": doubtful_labels_table(run, annotated),
            "duplicates.csv": duplicates_table(run, annotated),
            ORIGINS: origins_table(annotated.rows),
            "metrics.json": [writing.json_bytes(annotated.metrics, indent=1)],
            "report.html": [render(report, description, skipped)],
            "run.json": [writing.json_bytes(description, indent=1)],
            "model/model.json": [model.as_bytes()],
        }

    claim.check()
    for text in patiently(lambda at: OutputFolder(at).replace(contents(), run.index.collection), run.folder):
        run.journal.notice(text)
    for folder in idle_models(run.folder, claim.last_beat() or 0):
        writing.remove_below(folder)
    n_scored = len(annotated.rows)
    return Result(
        run.folder, training.concepts, n_scored, len(skipped), run.journal.notices, annotated.metrics
    )
