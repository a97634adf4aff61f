"""From a photo's bytes to its descriptors. A describer says what to take from the pixels."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from htvw_dask.errors import PhotoError
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors import describe
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.methods.descriptors.signature import N_BYTES, signature
from htvw_dask.methods.descriptors.spec import DescriptorSpec
from htvw_dask.runtime.settings.recipes import Descriptor
from htvw_dask.runtime.settings.schema import Images
from htvw_dask.sources.images.decoding import Loaded, decode

T = TypeVar("T")

AHEAD_BYTES = 2**19
NOTHING_TO_GO_ON = "nothing to go on: it is blank, very faint or too small, and has no tags"


@dataclass(frozen=True)
class Describer:
    """Features with equal describers share their descriptors."""

    #: Whether its descriptors cost far more to make again than to read, and how many photos it takes at once.
    is_costly: ClassVar[bool] = False
    photos_a_pass: ClassVar[int] = 1
    uses_network: ClassVar[bool] = False
    #: Whether its stored descriptors outlast the job, in case the settings change.
    is_kept: ClassVar[bool] = True

    @property
    def n_dims(self) -> int:
        raise NotImplementedError

    @classmethod
    def describe(cls, describers: Sequence[Self], pictures: Sequence[Array]) -> list[list[Local]]:
        """For each picture, what each of these describers gives. They may share their work."""
        raise NotImplementedError

    def identity(self, images: Images) -> tuple[Any, ...]:
        """Return all that decides its descriptors, for fingerprints."""
        raise NotImplementedError

    def computed_with(self) -> str:
        """Name this process's device and arithmetic, if there is a choice of those."""
        return ""

    def decoding(self, images: Images) -> Images:
        """Return the settings with which photos are decoded for it."""
        return images

    def n_bytes(self, images: Images) -> int:
        """Estimate what a full-sized photo's descriptors take in the store."""
        return self.n_dims + 12

    def for_display(self) -> Self:
        """Return a describer whose patches lie in the photo as it is."""
        return self

    def nothing(self) -> Local:
        return Local(np.empty((0, self.n_dims), np.uint8), np.empty((0, 3), np.float32))


Described = dict[Describer, Local]


@dataclass(frozen=True)
class Classical(Describer):
    """One of the descriptors in descriptors/."""

    settings: Descriptor

    @property
    def _spec(self) -> DescriptorSpec:
        return DescriptorSpec(**self.settings.model_dump())

    @property
    def n_dims(self) -> int:
        return describe.n_dims(self._spec)

    @classmethod
    def describe(cls, describers: Sequence[Self], pictures: Sequence[Array]) -> list[list[Local]]:
        photos = map(describe.DecodedPhoto, pictures)
        return [[photo.describe(describer._spec) for describer in describers] for photo in photos]

    def identity(self, images: Images) -> tuple[Any, ...]:
        return images, self.settings

    def n_bytes(self, images: Images) -> int:
        return describe.count(self._spec, images.size, images.size) * super().n_bytes(images)

    def for_display(self) -> Self:
        return type(self)(self.settings.model_copy(update={"mirror": False}))


@dataclass(frozen=True)
class Signature(Describer):
    """The 64 bits that find near-duplicates."""

    @property
    def n_dims(self) -> int:
        return N_BYTES

    @classmethod
    def describe(cls, describers: Sequence[Self], pictures: Sequence[Array]) -> list[list[Local]]:
        return [[signature(rgb)] for rgb in pictures]

    def identity(self, images: Images) -> tuple[Any, ...]:
        return images, None


#: A photo's pixels under each of some settings.
Decoded = Mapping[Images, Array]


def decodings_of(images: Images, describers: Iterable[Describer]) -> list[Images]:
    return list(dict.fromkeys(describer.decoding(images) for describer in describers))


def decode_each(data: bytes, decodings: Iterable[Images]) -> Decoded:
    """Raises PhotoError."""
    loaded: Loaded = {}
    return {
        decoding: decode(data, **decoding.model_dump(), version=decoding.decoder, loaded=loaded)
        for decoding in decodings
    }


def decode_to_show(data: bytes, images: Images, size: int) -> Array:
    """Decode a photo for people to look at, with the run's bands. Raises PhotoError."""
    return decode(data, size=size, max_megapixels=images.max_megapixels, bands=images.bands)


def decoded_or_reason(photo: bytes | Decoded | str, decodings: Iterable[Images]) -> Decoded | str:
    """Decode a file's bytes, or say why they cannot be. Pixels and reasons pass through."""
    try:
        return decode_each(photo, decodings) if isinstance(photo, bytes) else photo
    except PhotoError as error:
        return str(error)


def _prefetched(photos: Iterable[T]) -> Iterator[T]:
    """Fetch several small photos before the first is used."""
    waiting, n_bytes = [], 0
    for photo in photos:
        waiting.append(photo)
        parts = photo.values() if isinstance(photo, Mapping) else [photo]
        if (n_bytes := n_bytes + sum(map(sys.getsizeof, parts))) >= AHEAD_BYTES:
            yield from waiting
            waiting, n_bytes = [], 0
    yield from waiting


def describe_photos(
    photos: Iterable[bytes | Decoded | str], images: Images, describers: Collection[Describer]
) -> Iterator[Described | str]:
    """Give each photo's descriptors, or the reason why it has none, which may also be passed in its place."""
    sharing = defaultdict(list)
    for describer in dict.fromkeys(describers):
        sharing[type(describer), describer.decoding(images)].append(describer)
    decodings = decodings_of(images, describers)

    # Doing one thing to several photos keeps its code in the processor's cache, which small photos notice.
    remaining = _prefetched(decoded_or_reason(photo, decodings) for photo in _prefetched(photos))
    while batch := list(islice(remaining, max((family.photos_a_pass for family, _ in sharing), default=1))):
        sound = [pictures for pictures in batch if not isinstance(pictures, str)]
        results: list[Described] = [{} for _ in sound]
        for (family, decoding), members in sharing.items():
            found = family.describe(members, [pictures[decoding] for pictures in sound])
            for described, descriptors in zip(results, found, strict=True):
                described.update(zip(members, descriptors, strict=True))
        yield from (entry if isinstance(entry, str) else results.pop(0) for entry in batch)


def describe_photo(data: bytes | Decoded, images: Images, describer: Describer) -> Local:
    """Raises PhotoError."""
    (described,) = describe_photos([data], images, [describer])
    if isinstance(described, str):
        raise PhotoError(described)
    return described[describer]
