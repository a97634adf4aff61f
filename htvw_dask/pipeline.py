"""`run`: the stages in order, from a collection to a run folder."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from htvw_dask.cluster import ClusterRunner, connect
from htvw_dask.errors import DamagedError, InputError
from htvw_dask.io import files, store
from htvw_dask.io.rows import Row
from htvw_dask.preflight import read_inputs
from htvw_dask.progress import Journal
from htvw_dask.results import Result, write_run
from htvw_dask.settings.loading import Config, Overrides, load_settings
from htvw_dask.settings.recipes import TagsRecipe
from htvw_dask.stages.annotate import Annotated, annotate
from htvw_dask.stages.catalog import Catalog, catalog
from htvw_dask.stages.derive import Views, derive
from htvw_dask.stages.embed import Embedding, embed
from htvw_dask.stages.encode import SIGNATURE, Vectors, encode
from htvw_dask.stages.extract import extract
from htvw_dask.stages.graph import build_graphs
from htvw_dask.stages.items import Items, list_items
from htvw_dask.stages.job import Job
from htvw_dask.stages.labels import Training, build_training, no_usable_photo, usable_rows
from htvw_dask.stages.save_model import publish_model, write_model
from htvw_dask.stages.search_index import index_for_search
from htvw_dask.stages.train import train
from htvw_dask.stages.vocabulary import choose_basis, fit_vocabularies

#: How often the same stored object may be found damaged before the storage is taken to be at fault.
MAX_REPAIRS = 2


@dataclass
class Features:
    catalog: Catalog
    items: Items
    training: Training
    views: Views
    vocabularies: dict[str, str]


def _make_features(job: Job, rows: list[Row]) -> Features:
    stage = job.journal.stage
    with stage("catalog"):
        listed = catalog(job, rows)
        pairs = zip(rows, listed.digests, strict=True)
        if not any(digest and row.positives and row.split != "test" for row, digest in pairs):
            raise no_usable_photo(rows, listed.reasons)
    with stage("extract"):
        basis = choose_basis(job, listed)
        vectors = Vectors.open(job, basis)
        extracted = extract(job, listed, vectors.wanted(listed), basis.to_sample(), basis.n_kept)
    with stage("vocabulary"):
        fit_vocabularies(job, basis, extracted.samples)
    with stage("encode"):
        encode(job, listed, vectors, extracted)
        items = list_items(job, listed, vectors)
        usable = usable_rows(job, rows, items)
        training = build_training(job, rows, usable, items, items.matrix(job, vectors, SIGNATURE))
        views = {name: [items.matrix(job, vectors, name)] * training.n_views for name in job.settings.visual}
        vocabularies = {name: plan.vocabulary for name, plan in basis.plans.items()}
        vocabularies |= derive(job, items, np.unique(items.of_row[usable]), training, views)
    return Features(listed, items, training, views, vocabularies)


def _learnable(job: Job, features: Features) -> Views:
    """The features that have a weight, and that at least two labelled photos have."""
    labelled = np.unique(features.training.items)
    views = {
        name: features.views[name]
        for name, recipe in job.settings.features.items()
        if recipe.weight and all(matrix.present[labelled].sum() > 1 for matrix in features.views[name])
    }
    if not views:
        names = ", ".join(job.settings.features)
        raise InputError(
            f"nothing can be trained: fewer than two labelled photos have any of the features {names}"
        )
    return views


def _run_stages(
    job: Job, rows: list[Row], out: str
) -> tuple[Features, Annotated, store.Meta, dict[str, Any]]:
    stage, settings = job.journal.stage, job.settings
    features = _make_features(job, rows)
    items, training, views = features.items, features.training, _learnable(job, features)
    graphs, embedding = {}, Embedding({}, {}, {}, {})
    if settings.uses_graph:
        with stage("graph"):
            built = build_graphs(job, [matrix for matrices in views.values() for matrix in matrices])
            graphs = {name: built[matrices[-1].fingerprint] for name, matrices in views.items()}
        with stage("embed"):
            embedding = embed(job, views, built)
    with stage("train"):
        inputs = embedding.views | (
            {} if settings.uses_graph and settings.learner.inputs == "eigenmaps" else views
        )
        heads = train(job, training, list(views), inputs, embedding.candidates)
    with stage("annotate"):
        tagged = np.zeros(len(items.digests), bool)
        for name, recipe in settings.features.items():
            if isinstance(recipe, TagsRecipe):
                tagged |= features.views[name][-1].present
        annotated = annotate(job, rows, items, training, heads, inputs, tagged)
        model = write_model(
            job, out, training.concepts, features.vocabularies, graphs, embedding.eigenmaps, heads
        )
    head = store.read_meta(heads[0])
    chosen = {key: head[key] for key in ("c", "stacked", "feature_weights", "graph_choices") if key in head}
    facts = {"left_out": training.left_out, "chosen": chosen, "components": embedding.components}
    facts["search"] = index_for_search(job, items, features.views, graphs)
    return features, annotated, model, facts


def _run_with_repairs(
    job: Job, rows: list[Row], out: str
) -> tuple[Features, Annotated, store.Meta, dict[str, Any]]:
    """Drop a damaged object and start over, which reuses everything else."""
    repaired: list[str] = []
    while True:
        try:
            return _run_stages(job, rows, out)
        except DamagedError as error:
            if repaired.count(error.url) >= MAX_REPAIRS:
                raise
            repaired.append(error.url)
            job.journal.notice(f"{error}; computing it again")
            files.remove(error.url)


def run(
    collection: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    config: Config = "default",
    overrides: Overrides = (),
    labels: Sequence[str | os.PathLike[str]] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    refit: bool = False,
    quiet: bool = False,
) -> Result:
    """Learn a collection's concepts from its labelled photos, annotate the rest, and write the run folder.

    `config` is a preset's name, a YAML file or a mapping. `overrides` maps dotted keys to values, or lists
    "KEY=VALUE". `labels` are tables of judgements. `scheduler` is "local", "threads" or an address; without
    one, the caller's Dask client is used if there is one, else "local". Raises InputError for bad input.
    """
    start = time.perf_counter()
    settings, out = load_settings(config, overrides), files.absolute(out)
    tables = [labels] if isinstance(labels, str | os.PathLike) else labels
    journal = Journal(quiet=quiet)
    rows = read_inputs(os.fspath(collection), [os.fspath(table) for table in tables], out, settings, journal)
    with connect(scheduler, workers) as client:
        job = Job(settings, files.join(out, "store"), ClusterRunner(client, journal), journal)
        if refit:
            files.remove(job.root)
        features, annotated, model, facts = _run_with_repairs(job, rows, out)
        facts |= {"collection": files.absolute(collection), "seconds": round(time.perf_counter() - start, 2)}
        result = write_run(job, out, rows, features.items.reasons, annotated, facts)
        publish_model(out, model)
    return result
