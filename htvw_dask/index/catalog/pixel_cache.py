"""Large photos at the working size, which the catalog keeps so that no later stage opens their files.

They are only a cache: whoever misses one, or finds it damaged, reads the photo itself.
"""

import io
import threading
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from htvw_dask.errors import PhotoError
from htvw_dask.index.describers import Decoded, decode_each
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Images, Settings
from htvw_dask.runtime.storage import files, writing
from htvw_dask.sources.images.photos import content_of

#: Files on a server are fetched by several threads, which take turns to decode.
_decoding = threading.Lock()


def copy_bytes(decodings: Iterable[Images]) -> int:
    return sum(3 * decoding.size**2 for decoding in decodings)


def fits_in_budget(settings: Settings, decodings: Iterable[Images], n_photos: int) -> bool:
    return n_photos * copy_bytes(decodings) <= settings.resources.pixels_gb * 2**30


@dataclass(frozen=True)
class PixelCache:
    #: A folder for each way of decoding. It has a NumPy archive, which checks itself, for each photo.
    folders: Mapping[Images, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cache: Cache, decodings: Iterable[Images]) -> "PixelCache":
        return cls({decoding: cache.disposable(cache.url("pixels", decoding)) for decoding in decodings})

    def existing(self) -> "PixelCache":
        """Leave out the empty folders, so that nobody looks there for each photo."""
        return PixelCache({decoding: url for decoding, url in self.folders.items() if files.exists(url)})

    def _file(self, decoding: Images, digest: str) -> str:
        return files.join(self.folders[decoding], f"{content_of(digest)}.npz")

    def pays_for(self, n_bytes: int) -> bool:
        """A file that is smaller than its pixels is quicker to read again."""
        return 0 < copy_bytes(self.folders) < n_bytes

    def keep(self, digest: str, data: bytes) -> None:
        """What cannot be decoded is left to the stage that describes it, which gives the reason."""
        lacking = [decoding for decoding in self.folders if not files.exists(self._file(decoding, digest))]
        decoded: Decoded = {}
        with _decoding, suppress(PhotoError):
            decoded = decode_each(data, lacking)
        for decoding, pixels in decoded.items():
            np.savez(stream := io.BytesIO(), pixels=pixels)
            writing.write(self._file(decoding, digest), stream.getvalue())

    def read(self, digest: str, decodings: Iterable[Images]) -> Decoded | None:
        # Python 3.11 may raise SystemError when two threads parse an array's header at once.
        with suppress(KeyError, FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError, SystemError):
            return {
                decoding: np.load(io.BytesIO(files.read_bytes(self._file(decoding, digest))))["pixels"]
                for decoding in decodings
            }
        return None
