"""Visual words over a grid of cells, which are kept too, so that a concept can say where it is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from htvw_dask.errors import InputError
from htvw_dask.index.backbones.network import TYPICAL, Network
from htvw_dask.index.backbones.tokens import Tiles, Tokens
from htvw_dask.index.describers import Describer
from htvw_dask.index.features.visual_words import Words
from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.methods.regions.cells import Cells
from htvw_dask.runtime.settings.recipes import Descriptor
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.settings.section import Count
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Matrix

TILE = 336
#: No direction is stretched to more than so many times the longest one's scale.
MAX_WHITENING = 30


class Regions(Words):
    """With a weight of 0 it only shows the places. Otherwise its detectors add to the scores too."""

    kind: Literal["regions"]  # type: ignore[assignment]
    descriptor: Descriptor = Descriptor(type="pretrained")
    pca: Count = 112
    #: The side of a tile in the photo's own pixels. Without it, the cells are those of the whole photo.
    tile: Annotated[int, Field(ge=64, le=1024)] | None = None
    max_tiles: Annotated[Count, Field(le=256)] = 36

    def check(self, settings: Settings, network: Network | None = None) -> None:
        if self.descriptor.type != "pretrained" or self.position or len(settings.features_of(Regions)) > 1:
            raise InputError("a run has one feature of kind regions, of pretrained patches and no `position`")
        super().check(settings, network)

    def describer(self, network: Network | None) -> Describer:
        network = network or TYPICAL
        return Tiles(network, "cells", self.tile, self.max_tiles) if self.tile else Tokens(network, "cells")

    def statistics(self, points: Array) -> dict[str, Array]:
        deviations = points.std(axis=0)
        return {"deviations": deviations.clip(max(deviations.max() / MAX_WHITENING, 1e-6))}

    def load(self, url: str, describer: Describer) -> Callable[[Array, Array], Array]:
        """A photo of one tile lacks the vector, since the words of its finer patches say more."""
        encode = super().load(url, describer)
        if not isinstance(describer, Tiles):
            return encode
        return lambda values, frames: encode(values, frames) * (len(values) > describer.cells_a_tile)

    def load_cells(self, url: str) -> Callable[[Local], Cells]:
        from htvw_dask.methods.encoding.codebook import assign
        from htvw_dask.methods.encoding.reduction import Reduction

        arrays = store.read_shared(url)
        reduction, centres = Reduction.from_arrays(arrays), np.array(arrays["centres"])

        def cells_of(local: Local) -> Cells:
            points = reduction.apply(*local) if len(local.values) else np.empty((0, centres.shape[1]), "f4")
            return Cells.of(
                points / arrays["deviations"], local.frames[:, :2], assign(points, centres)[0][:, 0]
            )

        return cells_of


def regions_feature(settings: Settings) -> str | None:
    return next(iter(settings.features_of(Regions)), None)


def cell_arrays(photos: Sequence[Cells]) -> dict[str, Array]:
    """Give what a block of vectors holds of its photos' cells."""
    columns = dict(zip(Cells._fields, map(np.concatenate, zip(*photos, strict=True)), strict=True))
    return columns | {"ends": np.cumsum([len(photo.values) for photo in photos])}


def _from_arrays(arrays: Mapping[str, Array], row: int) -> Cells:
    at = slice(arrays["ends"][row - 1] if row else 0, arrays["ends"][row])
    return Cells(*(arrays[name][at].copy() for name in Cells._fields))


def cells_by_block(matrix: Matrix, items: Array) -> Iterator[tuple[Array, list[Cells]]]:
    """Yield some items' cells, a stored block at a time, with their positions in `items`."""
    for at, url, rows in matrix.blocks(items):
        arrays = store.read(url, [*Cells._fields, "ends"])
        yield at, [_from_arrays(arrays, row) for row in rows.tolist()]


def read_cells(matrix: Matrix, items: Array) -> list[Cells]:
    found = {
        at: cells
        for places, photos in cells_by_block(matrix, items)
        for at, cells in zip(places, photos, strict=True)
    }
    return [found[at] for at in range(len(items))]
