"""One vector a photo for each pixel feature, through `map_blocks` over batches of photos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from htvw_dask.index.backbones.network import Networks
from htvw_dask.index.catalog.pixel_cache import PixelCache
from htvw_dask.index.catalog.stage import Catalog
from htvw_dask.index.describers import Describer
from htvw_dask.index.extract import (
    Extracted,
    alike,
    batch_meta,
    batch_size,
    describe_catalogued,
    descriptors_url,
    photo_batches,
)
from htvw_dask.index.features.base import PixelFeature
from htvw_dask.index.features.gist import SignatureBytes
from htvw_dask.index.features.regions import Regions, cell_arrays
from htvw_dask.index.photos import SIGNATURE
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.arrays import Array, places_in
from htvw_dask.methods.regions.cells import Cells
from htvw_dask.methods.simd.half import to_half
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask, as_records
from htvw_dask.runtime.settings.schema import Images, Settings
from htvw_dask.runtime.storage.batches import BatchIndex, batch_url
from htvw_dask.runtime.storage.ids import ids_of
from htvw_dask.runtime.storage.matrix import Matrix, write_block


class Target(NamedTuple):
    folder: str
    feature: PixelFeature
    describer: Describer
    vocabulary: str  # "" where none is needed

    def photo_bytes(self, images: Images) -> int:
        """Estimate what a task holds of each photo: a float16 vector, and any cells after their PCA."""
        of_cells = self.describer.n_bytes(images) // 2 if isinstance(self.feature, Regions) else 0
        return 3 * self.feature.max_dims(self.describer) + of_cells


@dataclass
class PixelVectors:
    """The stored batches of each pixel feature, and of the signature."""

    targets: dict[str, Target]
    stored: dict[str, BatchIndex]

    @classmethod
    def open(
        cls, run: OpenedRun, catalog: Catalog, vocabularies: Mapping[str, str], networks: Networks
    ) -> Self:
        targets = {}
        for name, feature in {SIGNATURE: SignatureBytes(), **run.settings.features_of(PixelFeature)}.items():
            describer, vocabulary = feature.describer(networks.get(name)), vocabularies.get(name, "")
            source = run.cache.name(vocabulary or descriptors_url(run.cache, run.settings, describer))
            folder = run.cache.url("vectors", source, *feature.encoding_identity())
            targets[name] = Target(folder, feature, describer, vocabulary)
        return cls(targets, {}).of(catalog.digests)

    def of(self, digests: Array) -> Self:
        """Look up other photos."""
        return replace(self, stored={name: BatchIndex(t.folder, digests) for name, t in self.targets.items()})

    def matrices(self, root: str, digests: Array) -> dict[str, Matrix]:
        ids = ids_of(digests)
        return {name: s.matrix(root, places_in(s.keys, digests), ids) for name, s in self.stored.items()}

    def vocabularies(self) -> dict[str, str]:
        return {name: target.vocabulary for name, target in self.targets.items() if target.vocabulary}

    def computed(self) -> dict[str, list[str]]:
        ways = {name: {meta.get("computed") for meta in stored.metas} for name, stored in self.stored.items()}
        return {name: sorted(filter(None, each)) for name, each in ways.items() if any(each)}

    def wanted(self) -> dict[Describer, Array]:
        """For each describer, mark the photos that some feature still needs it of."""
        wanted: dict[Describer, Array] = {}
        for name, target in self.targets.items():
            wanted[target.describer] = self.stored[name].lacking | wanted.get(target.describer, False)
        return wanted


def _describers(targets: Sequence[Target]) -> list[Describer]:
    return list(dict.fromkeys(target.describer for target in targets))


def _encode(
    photos: list[PhotoFile], images: Images, pixels: PixelCache, targets: Sequence[Target]
) -> list[str]:
    """Apply each feature's numba kernel to a block of photos, and store the block of vectors."""
    kernels = [target.feature.load(target.vocabulary, target.describer) for target in targets]
    with_cells = {t: t.feature.load_cells(t.vocabulary) for t in targets if isinstance(t.feature, Regions)}
    blocks: dict[Target, np.ndarray] = {}
    cells: dict[Target, list[Cells]] = {target: [] for target in with_cells}
    reasons = {}
    for row, (described, reason) in enumerate(
        describe_catalogued(photos, images, pixels, _describers(targets))
    ):
        if reason:
            reasons[photos[row].digest] = reason
        for target, kernel in zip(targets, kernels, strict=True):
            vector = kernel(*described[target.describer])
            if not row:
                blocks[target] = np.empty((len(photos), len(vector)), np.float16)
            blocks[target][row] = to_half(vector)
        for target, cells_of in with_cells.items():
            cells[target].append(cells_of(described[target.describer]))
    digests = [photo.digest for photo in photos]
    for target, block in blocks.items():
        meta = batch_meta(photos, _describers(targets), target.describer, reasons)
        more = cell_arrays(cells[target]) if target in cells else {}
        write_block(batch_url(target.folder, digests), block, meta, half=True, **more)
    return []


def over_blocks(parts: Sequence[Sequence[PhotoFile]], encode_block: Callable[..., Any]) -> Any:
    """Build a Dask array of photos with a block for each batch, and map the kernels over the blocks."""
    from dask import array

    records = as_records([photo for part in parts for photo in part])
    photos = array.from_array(records, chunks=(tuple(map(len, parts)),), name=False)
    return photos.map_blocks(encode_block, chunks=(0,), meta=np.empty(0))


def encode(
    cache: Cache, settings: Settings, catalog: Catalog, vectors: PixelVectors, extracted: Extracted
) -> None:
    distinct = {target.folder: name for name, target in vectors.targets.items()}.values()
    lacking = {name: vectors.stored[name].lacking for name in distinct}
    cache.journal.expect_photos(len(needy := np.flatnonzero(np.any(list(lacking.values()), axis=0))))
    for numbers in alike(list(lacking.values()), needy):
        targets = [vectors.targets[name] for name, marks in lacking.items() if marks[numbers[0]]]
        size = batch_size(
            cache, settings, catalog, len(numbers), sum(t.photo_bytes(settings.images) for t in targets)
        )
        task = PhotoTask(_encode, [], settings.images, catalog.pixels, targets)
        parts, n_parts = photo_batches(catalog, numbers, extracted, _describers(targets), size)
        cache.compute(map(task.on, parts), n_parts, over_blocks)
    for stored in vectors.stored.values():
        stored.refresh()
