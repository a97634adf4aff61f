"""`load_model`: a saved model in this process, for a service or a notebook."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from htvw_dask.errors import HtvwError, InputError
from htvw_dask.index.backbones.network import load
from htvw_dask.index.features.user_vectors import UserVectors
from htvw_dask.learn.description import read_description
from htvw_dask.learn.model import PHOTOS_AT_ONCE, Model, networks_now
from htvw_dask.methods.arrays import ranges_of
from htvw_dask.publish.exports.frames import labels_frame, regions_frame, scores_frame, skipped_frame
from htvw_dask.publish.exports.labels import predicted_labels
from htvw_dask.runtime.storage import files
from htvw_dask.sources.images.sources import as_file
from htvw_dask.sources.keywords.reading import add_as_tags
from htvw_dask.sources.rows import Collection, Row, as_tags, names_in


class _Tables(NamedTuple):
    scores: pd.DataFrame
    labels: pd.DataFrame
    skipped: pd.DataFrame


class Predictions(_Tables):
    """It unpacks as three tables, and has a fourth."""

    regions: pd.DataFrame


def _listed(images: Any) -> list[Any]:
    is_pixels = isinstance(images, np.ndarray) and images.dtype.kind in "fbiu"
    is_one = is_pixels and (images.ndim == 2 or (images.ndim == 3 and images.shape[2] in (3, 4)))
    is_one |= isinstance(images, str | bytes | bytearray | memoryview) or not np.iterable(images)
    return [images] if is_one else list(images)


def _files(images: Iterable[Any]) -> Iterator[bytes | str]:
    for image in images:
        try:
            yield as_file(image)
        except (HtvwError, OSError) as error:
            yield str(error) or type(error).__name__


class LoadedModel:
    """A model in memory. `load_model` makes one, and describes it."""

    def __init__(self, run: str, pretrained: str | Sequence[str] | None) -> None:
        description = read_description(run)
        if description.settings.features_of(UserVectors):
            raise InputError(f"{run} learned from your own vectors; give the new ones to `predict` instead")
        networks = networks_now(description, pretrained)
        for network in networks.values():
            load(network)
        self._model, self.concepts = Model(description, networks.items()), list(description.concepts)

    def _own_tags(self, name: str | int) -> tuple[str, ...]:
        if isinstance(name, int) or self._model.settings.tags.source != "keywords":
            return ()
        return add_as_tags(Collection([Row(name, files.absolute(name))]), {}).rows[0].tags

    def predict(self, images: Any, tags: Sequence[str | Iterable[str]] | None = None) -> Predictions:
        """Annotate one picture or several. One that cannot be read is listed in `skipped`."""
        images = _listed(images)
        names = [os.fspath(at) if isinstance(at, str | os.PathLike) else n for n, at in enumerate(images)]
        if tags is None:
            documents = list(map(self._own_tags, names))
        elif isinstance(tags, str) or len(tags) != len(images):
            raise InputError(f"tags: needs a list with an entry for each of the {len(images)} pictures")
        else:
            documents = [as_tags(names_in(each) if isinstance(each, str) else each) for each in tags]
        results = []
        for part in ranges_of(len(images), PHOTOS_AT_ONCE):
            encoded = self._model.encode(_files(images[part.start : part.stop]))
            results += self._model.judge(encoded, documents[part.start : part.stop])
        pairs = list(zip(names, results, strict=True))
        scored: list[Any] = [(name, *result[:2]) for name, result in pairs if not isinstance(result, str)]
        scores = np.reshape([row for _, row, _ in scored], (-1, len(self.concepts)))
        found = Predictions(
            scores_frame((name for name, _, _ in scored), self.concepts, scores),
            labels_frame(predicted_labels(scored, self.concepts)),
            skipped_frame((name, result) for name, result in pairs if isinstance(result, str)),
        )
        found.regions = regions_frame(
            (n, at) for n, each in pairs if not isinstance(each, str) for at in each.regions
        )
        return found


def load_model(run: str | os.PathLike[str], *, pretrained: str | Sequence[str] | None = None) -> LoadedModel:
    """Load a run's model once, to annotate pictures in this process. It writes nothing and starts no Dask.

    Parameters
    ----------
    run : path or URL
        A run folder, or a copy of its model/ folder.
    pretrained : str or list of str, optional
        Where the run's pretrained models are now, if they have moved.

    Returns
    -------
    LoadedModel
        Several threads may use it at once.

        concepts
            The names, in the order of the columns of `scores`.
        predict(images, tags=None)
            `images` are paths, URLs, bytes, PIL images or RGB arrays, and `tags` has each one's tags. It
            gives the DataFrames `scores`, `labels`, `skipped` and `regions`, as those of `Result`. A picture
            that has no path goes by its position in `images`.

    Examples
    --------
    >>> found = htvw_dask.load_model("run").predict(["album/dog/000.jpg", b"no picture"])
    >>> found.scores.index.tolist(), found.skipped.path.tolist()
    (['album/dog/000.jpg'], [1])
    """
    return LoadedModel(files.absolute(run), pretrained)
