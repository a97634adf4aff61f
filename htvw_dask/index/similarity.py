"""How alike two photos are: the weighted mean of the cosines of their visual features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from htvw_dask.errors import PhotoError
from htvw_dask.index.features.base import DerivedFeature
from htvw_dask.index.graph import project
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.graph.projection import Projection
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.matrix import Matrix


class Space(NamedTuple):
    weight: float
    matrix: Matrix
    #: The store's name of the Projection that leads to the matrix, or "".
    projection: str = ""


def compared_features(settings: Settings, index: Index) -> dict[str, float]:
    """Give the weights of the visual features or, in a run without any, those of the others."""
    weights = {name: settings.features[name].weight for name in settings.features if name in index.matrices}
    visual = {name: w for name, w in weights.items() if name not in settings.features_of(DerivedFeature)}
    return {name: w for name, w in (visual or weights).items() if w} or dict.fromkeys(visual, 1.0)


@dataclass
class Similarity:
    spaces: dict[str, Space]

    @classmethod
    def of(cls, run: OpenedRun) -> Self:
        """In a run with graphs, the features are compared in the graphs' short projections."""
        spaces = {
            name: Space(w, run.index.matrices[name])
            for name, w in compared_features(run.settings, run.index).items()
        }
        if run.settings.uses_graph:
            long = {name: space for name, space in spaces.items() if space.matrix.present.sum() > 1}
            projected = project(run.cache, run.settings, [space.matrix for space in long.values()])
            for name, (url, points) in zip(long, projected, strict=True):
                spaces[name] = Space(long[name].weight, points, run.cache.name(url))
        return cls(spaces)

    def as_json(self) -> store.Meta:
        return {
            name: space._asdict() | {"matrix": space.matrix.as_json()} for name, space in self.spaces.items()
        }

    @classmethod
    def from_json(cls, root: str, spaces: store.Meta) -> Self:
        return cls(
            {n: Space(**s | {"matrix": Matrix.from_json(root, s["matrix"])}) for n, s in spaces.items()}
        )

    def _to(self, queries: Mapping[str, Array]) -> Array:
        if not (queries := {name: query for name, query in queries.items() if query.any()}):
            raise PhotoError("nothing to go on: it is blank, very faint or too small")
        spaces = {name: self.spaces[name] for name in queries}
        total = np.zeros(max(space.matrix.n_rows for space in spaces.values()))
        for name, (weight, matrix, _) in spaces.items():
            for at, piece in matrix.pieces(np.arange(matrix.n_rows)):
                total[at] += weight * (piece @ queries[name])
        return np.clip(total / sum(space.weight for space in spaces.values()), -1, 1)

    def to_items(self, items: Array) -> Array:
        """Give every item's mean similarity to some items."""
        return self._to({name: space.matrix.take(items).mean(axis=0) for name, space in self.spaces.items()})

    def to_photo(self, vectors: Mapping[str, Array]) -> Array:
        """Give every item's similarity to a photo with these features."""
        queries = {name: vectors[name] for name in self.spaces.keys() & vectors.keys()}
        for name, (_, matrix, projection) in self.spaces.items():
            if projection and name in queries:
                fitted = Projection.from_arrays(store.read(files.join(matrix.root, projection)))
                queries[name] = fitted.apply(queries[name][None])[0]
        return self._to(queries)
