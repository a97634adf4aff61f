"""The stages from a collection's rows to a matrix for each feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from htvw_dask.io.rows import Row
from htvw_dask.stages.catalog import Catalog, catalog
from htvw_dask.stages.derive import Views, derive
from htvw_dask.stages.encode import SIGNATURE, Vectors, encode
from htvw_dask.stages.extract import extract
from htvw_dask.stages.items import Items, list_items
from htvw_dask.stages.job import Job
from htvw_dask.stages.labels import Training, build_training, no_usable_photo, usable_rows
from htvw_dask.stages.vocabulary import choose_basis, fit_vocabularies


@dataclass
class Features:
    catalog: Catalog
    items: Items
    training: Training
    views: Views
    vocabularies: dict[str, str]
    facts: dict[str, Any]  # for run.json


def make_features(job: Job, rows: list[Row]) -> Features:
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
    return Features(listed, items, training, views, vocabularies, {})
