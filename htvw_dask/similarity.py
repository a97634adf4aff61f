"""`similar`: the photos of a run's collection that look most like one example.

The similarity is the weighted mean, over the visual features, of the cosine between two photos' vectors.
"""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.errors import DamagedError, InputError, PhotoError
from htvw_dask.graph.projection import Projection
from htvw_dask.io import files, store
from htvw_dask.io.matrix import Matrix
from htvw_dask.io.photos import read_photo, stamp
from htvw_dask.io.results import read_origins
from htvw_dask.model import load_model, read_description


class Match(NamedTuple):
    path: str  # as in scores.csv
    similarity: float  # 1 for a copy


def _similarities(root: str, features: Mapping[str, Any], vectors: Mapping[str, Array]) -> Array:
    """(n_items,), from one stored block at a time."""
    total, weights = np.zeros(1), 0.0
    for name, feature in features.items():
        query, fields = vectors[name], feature["matrix"]
        if not query.any():
            continue
        if feature["projection"]:
            projection = Projection.from_arrays(store.read(files.join(root, feature["projection"])))
            query = projection.apply(query[None])[0]
        matrix = Matrix(**fields | {"root": root, "index": files.join(root, fields["index"])})
        cosines = np.empty(matrix.n_rows)
        for at, piece in matrix.pieces(np.arange(matrix.n_rows)):
            cosines[at] = piece @ query
        total, weights = total + feature["weight"] * cosines, weights + feature["weight"]
    if not weights:
        raise PhotoError("nothing to go on: it is blank, very faint or too small")
    return np.clip(total / weights, -1, 1)


def similar(run: str | os.PathLike[str], photo: str | os.PathLike[str], *, top: int = 10) -> list[Match]:
    """The `top` photos most like `photo`, best first, without `photo` itself.

    `photo` is any picture file, or a path as in scores.csv. The run's store is read in this process.
    """
    if top < 1:
        raise InputError(f"--top: must be at least 1, got {top}")
    run, photo = files.absolute(run), os.fspath(photo)
    description, root = read_description(run), files.join(run, "store")
    try:
        index = files.join(root, files.read_json(files.join(run, "run.json"))["search"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run} has no readable run.json; give the folder that `htvw run` wrote") from error
    origins, location = read_origins(run), files.absolute(photo)
    if photo in origins and not files.exists(location):
        location = origins[photo][0]
    try:
        features, items = store.read_meta(index)["features"], store.read(index)["items"]
        if not features:
            raise InputError(f"{run} was made from tags alone, and `similar` needs a visual feature")
        if len(items) != len(origins):
            raise DamagedError(index, "it does not match origins.csv")
        stamp(location)
        model = load_model(description["folder"], json.dumps(description["settings"]), description["n_heads"])
        scores = _similarities(root, features, model.encode(read_photo(location)))[items]
    except PhotoError as error:
        raise InputError(f"{photo}: {error}") from error
    except DamagedError as error:
        raise InputError(f"`similar` needs the run's store, but {error}; run `htvw run` again") from error
    others = np.flatnonzero([own != location for own, _ in origins.values()])
    paths = list(origins)
    best = others[np.argsort(-scores[others], kind="stable")[:top]]
    return [Match(paths[row], float(scores[row])) for row in best]
