"""Copy what `predict` needs out of the store. The earlier model stays whole until model.json is replaced."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial

from htvw_dask.index.graph import StoredGraph
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.description import ModelDescription
from htvw_dask.learn.stored_heads import read_head
from htvw_dask.methods.graph.eigenmaps import EdgeRule, Eigenmap
from htvw_dask.runtime.execution.tasks import Task
from htvw_dask.runtime.storage import files, store


def _save_graph(url: str, graph: StoredGraph, n_landmarks: int) -> None:
    store.write(
        url, store.read(graph.projection) | {"landmarks": graph.node_points()[graph.landmarks(n_landmarks)]}
    )


def _save_eigenmap(url: str, source: str, graph: StoredGraph, n_landmarks: int, n_dims: int) -> None:
    eigenmap = Eigenmap.from_arrays(EdgeRule(), store.read(source))
    store.write(url, eigenmap.landmarks(graph.landmarks(n_landmarks), n_dims).arrays())


def write_model(
    run: OpenedRun,
    concepts: list[str],
    vocabularies: Mapping[str, str],
    graphs: Mapping[str, StoredGraph],
    eigenmaps: Mapping[str, str],
    heads: Sequence[str],
) -> ModelDescription:
    """Write the objects into a new folder. It becomes current when its description is published."""
    folder, n_landmarks = uuid.uuid4().hex[:12], run.settings.graph.landmarks
    at = partial(files.join, run.folder, "model", folder)
    terms = sorted(term for head in heads for term in read_head(head).classifiers.terms if term.k)
    tasks = [Task(store.copy, url, at("vocabulary", name)) for name, url in vocabularies.items()]
    tasks += [Task(store.copy, url, at("heads", str(number))) for number, url in enumerate(heads)]
    for name in {term.feature for term in terms}:
        tasks.append(Task(_save_graph, at("graphs", name), graphs[name], n_landmarks))
    for source, (name, _, n_dims) in {term.source: term for term in terms}.items():
        tasks.append(
            Task(
                _save_eigenmap, at("eigenmaps", source), eigenmaps[source], graphs[name], n_landmarks, n_dims
            )
        )
    run.cache.runner.run(tasks)
    return ModelDescription(
        folder=folder,
        concepts=concepts,
        n_heads=len(heads),
        settings=run.settings,
        decoder=run.cache.origin.decoder,
    )
