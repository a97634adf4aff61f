"""Record which stored matrices `similar` searches, and each scored row's place in them."""

from collections.abc import Mapping

from htvw_dask.index.features.base import DerivedFeature
from htvw_dask.index.graph import StoredGraph
from htvw_dask.index.run import OpenedRun


def index_for_search(run: OpenedRun, graphs: Mapping[str, StoredGraph]) -> str:
    """Return the record's name in the store. A feature with a graph is searched in its small projection."""
    derived, items = run.settings.features_of(DerivedFeature), run.index.items
    weights = {name: recipe.weight for name, recipe in run.settings.features.items() if name not in derived}
    if not any(weights.values()):
        weights = dict.fromkeys(weights, 1.0)
    features = {}
    for name in filter(weights.get, weights):
        matrix = graphs[name].points if name in graphs else run.index.matrices[name]
        features[name] = {
            "weight": weights[name],
            "projection": run.name(graphs[name].projection) if name in graphs else "",
            "matrix": matrix.as_json(),
        }
    arrays = {"items": items.of_row[run.index.scored_rows()]}
    return run.name(run.put(run.url("search", arrays, features), arrays, {"features": features}))
