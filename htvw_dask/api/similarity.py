"""`similar`: the photos of a run's collection that look most like one example.

A photo of the collection is compared by its stored vectors, and any other is encoded by the model.
"""

import os
from typing import NamedTuple

import numpy as np

from htvw_dask.errors import DamagedError, InputError, PhotoError
from htvw_dask.index.features.base import PixelFeature
from htvw_dask.index.similarity import Similarity
from htvw_dask.learn.description import ModelDescription, read_description
from htvw_dask.learn.model import cached_model
from htvw_dask.methods.arrays import Array
from htvw_dask.publish.exports.tables import read_origins
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.images.photos import fetch


class Match(NamedTuple):
    path: str  # as in scores.csv
    similarity: float  # 1 for a copy


def _encode(description: ModelDescription, location: str) -> dict[str, Array]:
    model = cached_model(description)
    if not model.settings.features_of(PixelFeature):
        raise PhotoError("it is not in the collection, and the run knows photos by your own vectors alone")
    (vectors,) = model.encode([fetch(location)[1]])
    if isinstance(vectors, str):
        raise PhotoError(vectors)
    return vectors


def similar(run: str | os.PathLike[str], photo: str | os.PathLike[str], *, top: int = 10) -> list[Match]:
    """List the photos of a run that look most like one example, which is itself left out.

    Parameters
    ----------
    run : path or URL
        The run folder. Its store is read in this process.
    photo : path or URL
        Any picture file, or a path as in scores.csv.
    top : int
        How many to list.

    Returns
    -------
    list of (path, similarity)
        Named tuples, best first.

    Examples
    --------
    >>> len(htvw_dask.similar("run", "photos/000.jpg", top=3))
    3
    """
    if top < 1:
        raise InputError(f"--top: must be at least 1, got {top}")
    run, photo = files.absolute(run), os.fspath(photo)
    description, root = read_description(run), files.join(run, "store")
    OutputFolder(run).check_whole()
    try:
        index = files.join(root, files.read_json(files.join(run, "run.json"))["search"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run} has no readable run.json; give the folder that `htvw run` wrote") from error
    origins, location = read_origins(run), files.absolute(photo)
    if photo in origins and not files.exists(location):
        location = origins[photo][0]
    is_example = np.array([place == location for place, _ in origins.values()])
    try:
        similarity, items = (
            Similarity.from_json(root, store.read_meta(index)["features"]),
            store.read(index)["items"],
        )
        if all(map(description.settings.needs_tags, similarity.spaces)):
            raise InputError(f"{run} was made from tags alone, and `similar` needs a visual feature")
        if len(items) != len(origins):
            raise DamagedError(index, "it does not match origins.csv")
        if is_example.any():
            scores = similarity.to_items(items[is_example][:1])[items]
        else:
            scores = similarity.to_photo(_encode(description, location))[items]
    except PhotoError as error:
        raise InputError(f"{photo}: {error}") from error
    except DamagedError as error:
        advice = "run `htvw clean RUN --verify`, then `htvw run` again"
        raise InputError(f"`similar` needs the run's store, but {error}; {advice}") from error
    others = np.flatnonzero(~is_example)
    paths = list(origins)
    best = others[np.argsort(-scores[others], kind="stable")[:top]]
    return [Match(paths[row], float(scores[row])) for row in best]
