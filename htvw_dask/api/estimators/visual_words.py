"""Photos in, vectors out: one feature of `kind: words`."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from htvw_dask.api.estimators.parameters import as_settings
from htvw_dask.errors import InputError, PhotoError
from htvw_dask.index.describers import Classical, describe_photo
from htvw_dask.index.features.visual_words import MAX_DIMS, Words
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.methods.encoding.codebook import refine
from htvw_dask.methods.encoding.encoder import fit_encoder
from htvw_dask.methods.encoding.reduction import fit_reduction
from htvw_dask.sources.images.sources import as_file

_DEFAULT = Words()
_GROUPS = "descriptor", "topology", "images", "sample"


def _listed(photos: Any) -> list[Any]:
    if isinstance(photos, str | bytes | os.PathLike) or hasattr(photos, "columns") or not np.iterable(photos):
        raise InputError(f"X: must be a list of paths or of pixel arrays, got a {type(photos).__name__}")
    return list(photos)


class VisualWords(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn a vocabulary of local descriptors, and encode each photo as one float32 vector of length 1.

    X is a sequence of paths, URLs or RGB pixel arrays, of any sizes.

    Parameters
    ----------
    encoder, words, pca, position, neighbours, pooling, pyramid, power, top
        The settings of a feature of kind `words`.
    descriptor, topology, images, sample : mapping, optional
        That group's settings.
    random_state : int

    Attributes
    ----------
    centres_ : ndarray of shape (n_words, n_dims)
    related_ : ndarray
        Each word's related words, padded with -1.

    Examples
    --------
    >>> photos = ["photos/photos/000.jpg", "photos/photos/001.jpg"]
    >>> htvw_dask.VisualWords("hard", 8).fit_transform(photos).shape
    (2, 8)
    """

    def __init__(
        self,
        encoder: str = _DEFAULT.encoder,
        words: int = _DEFAULT.words,
        *,
        topology: Mapping[str, Any] | None = None,
        descriptor: Mapping[str, Any] | None = None,
        pca: int | None = _DEFAULT.pca,
        position: bool = _DEFAULT.position,
        neighbours: int = _DEFAULT.neighbours,
        pooling: str = _DEFAULT.pooling,
        pyramid: Sequence[str] = _DEFAULT.pyramid,
        power: float = _DEFAULT.power,
        top: int | None = _DEFAULT.top,
        images: Mapping[str, Any] | None = None,
        sample: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.encoder = encoder
        self.words = words
        self.topology = topology
        self.descriptor = descriptor
        self.pca = pca
        self.position = position
        self.neighbours = neighbours
        self.pooling = pooling
        self.pyramid = pyramid
        self.power = power
        self.top = top
        self.images = images
        self.sample = sample
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.string = False, True, True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _describe(self, photos: list[Any], number: int) -> Local:
        photo = photos[number]
        try:
            return describe_photo(as_file(photo), self._images, Classical(self._descriptor))
        except PhotoError as error:
            name = f" ({photo})" if isinstance(photo, str | os.PathLike) else ""
            raise InputError(f"X[{number}]{name}: {error}") from error

    def _draw(self, photos: list[Any], n_photos: int, n_descriptors: int, seed: int) -> list[Array]:
        """A shuffled sample: the descriptors' values, their frames, and their photos' numbers."""
        rng = np.random.default_rng(seed)
        chosen, parts = rng.permutation(len(photos))[:n_photos], []
        for number in chosen:
            values, frames = self._describe(photos, number)
            kept = rng.permutation(len(values))[: -(-n_descriptors // len(chosen))]
            parts.append((values[kept], frames[kept], np.full(len(kept), number)))
        order = rng.permutation(sum(len(values) for values, *_ in parts))
        if not order.size:
            raise InputError(f"X: needs a photo that is neither blank nor tiny, got none among {len(chosen)}")
        return [np.concatenate(column)[order] for column in zip(*parts, strict=True)]

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        given = {k: v for k, v in self.get_params().items() if v is not None or k not in _GROUPS}
        settings = as_settings(given, "features.words", shared=("images", "sample"))
        recipe, sample, seed = settings.features_of(Words)["words"], settings.sample, settings.seed
        if recipe.describer(None).uses_network:
            raise InputError("a pretrained model's patches serve only `run` and `predict`")
        if (n_dims := recipe.max_dims(recipe.describer(None))) > MAX_DIMS:
            raise InputError(f"words: a vector may have at most {MAX_DIMS:,} values, got {n_dims:,}")
        self._images, self._descriptor, spec = settings.images, recipe.descriptor, recipe.encoder_spec()
        values, frames, owners = self._draw(_listed(X), sample.photos, sample.descriptors, seed)
        reduction = fit_reduction(values, frames, spec)
        points = reduction.apply(values, frames)
        n_words = recipe.n_words(len({row.tobytes() for row in values}))
        if n_words < recipe.words:
            message = (
                f"too few distinct descriptors for {recipe.words} words, so the vocabulary has {n_words}"
            )
            warnings.warn(message, stacklevel=2)
        self._encoder = fit_encoder(spec, reduction, points, refine(points, points[:n_words]), seed, owners)
        self.centres_, self.related_ = self._encoder.centres, self._encoder.related
        self._n_features_out = self._encoder.n_dims
        return self

    def transform(self, X: Iterable[Any]) -> Array:
        """(n_photos, n_dims). A photo without descriptors, such as a blank one, gets zeros."""
        check_is_fitted(self)
        photos = _listed(X)
        vectors = np.empty((len(photos), self._encoder.n_dims), np.float32)
        for number in range(len(photos)):
            vectors[number] = self._encoder.encode(*self._describe(photos, number))
        return vectors
