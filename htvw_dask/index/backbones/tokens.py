"""What one forward pass of a pretrained model gives: vectors of the whole photo, and a token for each patch.

A token of d values is stored like any local descriptor, in bytes: 128 + GAIN √d · token / |token|. One with
a value that would not fit, as after a ReLU, is shortened until it does, so that it keeps its direction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from typing import Any, Literal, Self, get_args

import numpy as np

from htvw_dask.errors import HtvwError
from htvw_dask.index.backbones.network import Backend, Network, blaming, load
from htvw_dask.index.describers import Describer
from htvw_dask.methods.arrays import Array, batches, unit_rows
from htvw_dask.methods.descriptors.local import Local
from htvw_dask.runtime.settings.schema import Images

#: A byte then reaches 8 times a token's root mean square.
GAIN = 16
#: Of a longer photo the middle is kept. Preprocessing enlarges the short side, so a strip would fill memory.
MAX_ASPECT = 8
CELL = 2
Pooling = Literal["summary", "mean", "max"]
POOLINGS: tuple[Pooling, ...] = get_args(Pooling)

Part = Literal["whole", "patches", "cells"]


@dataclass(frozen=True)
class Tokens(Describer):
    """The part `whole` is one float16 row, with a unit vector for each of POOLINGS side by side.

    The part `cells` has the mean of each square of CELL × CELL patches.
    """

    is_costly, photos_a_pass, uses_network = True, 8, True

    network: Network
    part: Part

    @property
    def n_dims(self) -> int:
        return self.network.n_dims * (len(POOLINGS) if self.part == "whole" else 1)

    @classmethod
    def describe(cls, describers: Sequence[Self], pictures: Sequence[Array]) -> list[list[Local]]:
        passed = {network: describe_batch(network, pictures) for network in {d.network for d in describers}}
        return [
            [passed[tokens.network][number].get(tokens.part) or tokens.nothing() for tokens in describers]
            for number in range(len(pictures))
        ]

    def identity(self, images: Images) -> tuple[Any, ...]:
        return float(images.max_megapixels), self.network.identity_of_tokens, self.part, *(images.bands or ())

    def computed_with(self) -> str:
        return load(self.network).computed_with

    def decoding(self, images: Images) -> Images:
        """Large enough that the model's own resizing decides the pixels."""
        return images.model_copy(update={"size": 2 * self.network.side, "enlarge": 1.0})

    def n_bytes(self, images: Images) -> int:
        if self.part == "whole":
            return 2 * self.n_dims + 12
        return self.network.n_patches // (CELL**2 if self.part == "cells" else 1) * (self.n_dims + 12)


@dataclass(frozen=True)
class Tiles(Tokens):
    """The cells of a photo's tiles, as one grid. A photo is shrunk until it has at most `most` of them."""

    is_kept, photos_a_pass = False, 1

    side: int  # in the photo's own pixels
    most: int

    @property
    def cells_a_tile(self) -> int:
        return len(range(0, isqrt(self.network.n_patches), CELL)) ** 2

    @classmethod
    def describe(cls, describers: Sequence[Self], pictures: Sequence[Array]) -> list[list[Local]]:
        return [[tiles._cells(rgb) for tiles in describers] for rgb in pictures]

    def _cells(self, rgb: Array) -> Local:
        from htvw_dask.methods.descriptors.channels import is_blank

        if is_blank(rgb):
            return self.nothing()
        n_rows, n_columns = tile_counts(len(rgb), rgb.shape[1], self.side, self.most)
        tiles = [
            tile for band in np.array_split(rgb, n_rows) for tile in np.array_split(band, n_columns, axis=1)
        ]
        grids = np.array(
            [_pooled(grid) for some in batches(tiles, 8) for grid in _forward(self.network, some)[1]]
        )
        grid = np.block([[np.moveaxis(each, 2, 0) for each in band] for band in batches(grids, n_columns)])
        y, x = (np.indices(grid.shape[1:]).reshape(2, -1) + 0.5) / np.reshape(grid.shape[1:], (2, 1))
        frames = np.column_stack([x, y, np.full(len(x), len(x) ** -0.5)]).astype(np.float32)
        return Local(as_bytes(grid.reshape(len(grid), -1).T), frames)

    def identity(self, images: Images) -> tuple[Any, ...]:
        return *super().identity(images), self.side, self.most

    def decoding(self, images: Images) -> Images:
        return images.model_copy(update={"size": round(self.side * self.most**0.5), "enlarge": 1.0})

    def n_bytes(self, images: Images) -> int:
        return self.most * super().n_bytes(images)


def tile_counts(height: int, width: int, side: int, most: int) -> tuple[int, int]:
    """Give the numbers of rows and columns of tiles, which are as nearly `side` wide as fits."""
    counts = [min(max(round(length / side), 1), most) for length in (height, width)]
    while counts[0] * counts[1] > most:
        counts[counts.index(max(counts))] -= 1
    return counts[0], counts[1]


def split(hidden: Array, pooled: Array | None) -> tuple[Array, Array]:
    """Each photo's summary (n, d) and its grid of tokens (n, rows, columns, d), from a model's outputs.

    A convolutional net gives (n, d, rows, columns). A transformer gives (n, tokens, d): a square of patches,
    after its class and register tokens if it has any.
    """
    if hidden.ndim == 4:
        grid, n_leading = hidden.transpose(0, 2, 3, 1), 0
    else:
        side = isqrt(hidden.shape[1])
        n_leading = hidden.shape[1] - side**2
        grid = hidden[:, n_leading:].reshape(len(hidden), side, side, -1)
    if pooled is None or pooled.shape[1] != grid.shape[3]:
        pooled = hidden[:, 0] if n_leading else grid.mean(axis=(1, 2))
    return pooled, grid


def measure(network: Network) -> dict[str, int]:
    """Try the model on two shapes of picture. Raises InputError if it cannot give features."""
    backend, rng = load(network), np.random.default_rng(0)
    with blaming(network, "cannot describe photos"):
        wide, tall = (
            backend.prepare(rng.integers(256, size=s, dtype="u1")) for s in ((60, 90, 3), (90, 60, 3))
        )
        if wide.shape != tall.shape or wide.ndim != 3 or wide.shape[1] != wide.shape[2]:
            raise ValueError("its preprocessing does not give one square size")
        _, grid = split(*backend.forward([wide, wide]))
        if not np.linalg.norm(grid[0] - grid[1]) <= 0.05 * np.linalg.norm(grid[0]):
            raise ValueError("it does not give the same tokens twice")
    return {"n_dims": grid.shape[3], "n_patches": grid.shape[1] * grid.shape[2], "side": wide.shape[1]}


def _middle(rgb: Array) -> Array:
    top, left = (max(0, size - MAX_ASPECT * min(rgb.shape[:2])) // 2 for size in rgb.shape[:2])
    return rgb[top : rgb.shape[0] - top, left : rgb.shape[1] - left]


@lru_cache(maxsize=256)
def _frames(backend: Backend, height: int, width: int, n_rows: int, n_columns: int) -> Array:
    """Where the patches lie in the photo. A picture of its own coordinates shows what preprocessing keeps."""
    ramps = np.zeros((height, width, 3), np.uint8)
    ramps[..., 0] = np.rint(255 * (np.arange(width) + 0.5) / width)
    ramps[..., 1] = np.rint(255 * (np.arange(height) + 0.5) / height)[:, None]
    seen = backend.prepare(_middle(ramps), do_rescale=False, do_normalize=False) / 255
    across, down = max(seen, key=lambda c: np.ptp(c[0])), max(seen, key=lambda c: np.ptp(c[:, 0]))
    x, y = (
        np.array([part.mean() for part in np.array_split(line, count)])
        for line, count in ((across[0], n_columns), (down[:, 0], n_rows))
    )
    side = np.sqrt(np.ptp(across[0]) / n_columns * np.ptp(down[:, 0]) / n_rows)
    return np.stack(np.broadcast_arrays(x, y[:, None], side), -1).reshape(-1, 3).astype(np.float32)


def as_bytes(tokens: Array) -> Array:
    scaled = GAIN * tokens.shape[1] ** 0.5 * unit_rows(tokens)
    scaled *= 127 / np.maximum(abs(scaled).max(axis=1, keepdims=True), 127)
    return np.rint(128 + scaled).astype(np.uint8)


def _pooled(grid: Array) -> Array:
    """Average a (rows, columns, d) grid over cells. The last ones may be smaller."""
    for axis in (0, 1):
        starts = np.arange(0, grid.shape[axis], CELL)
        sizes = np.diff(starts, append=grid.shape[axis]).astype(np.float32)
        grid = np.add.reduceat(grid, starts, axis) / np.expand_dims(sizes, (1 - axis, 2))
    return grid


def _forward(network: Network, pictures: Sequence[Array]) -> tuple[Array, Array]:
    backend = load(network)
    summaries, grids = split(*backend.forward([backend.prepare(_middle(rgb)) for rgb in pictures]))
    if not (np.isfinite(grids).all() and np.isfinite(summaries).all()):
        raise HtvwError(f"the model {network.model} gave NaN or infinity; try pretrained.precision=float32")
    return summaries, grids


def describe_batch(network: Network, pictures: Sequence[Array]) -> list[Mapping[Part, Local]]:
    """All parts of each decoded photo, from one forward pass. A blank photo has none."""
    from htvw_dask.methods.descriptors.channels import is_blank

    described: list[Mapping[Part, Local]] = [{} for _ in pictures]
    if not (shown := [number for number, rgb in enumerate(pictures) if not is_blank(rgb)]):
        return described
    summaries, grids = _forward(network, [pictures[n] for n in shown])
    for number, summary, grid in zip(shown, summaries, grids, strict=True):
        tokens = grid.reshape(-1, network.n_dims)
        pooled = {"summary": summary, "mean": tokens.mean(axis=0), "max": tokens.max(axis=0)}
        whole = np.concatenate([unit_rows(pooled[name]) for name in POOLINGS])
        frames = _frames(load(network), *pictures[number].shape[:2], *grid.shape[:2])
        cells, cell_frames = _pooled(grid), _pooled(frames.reshape(*grid.shape[:2], 3)).reshape(-1, 3)
        described[number] = {
            "whole": Local(whole.astype(np.float16)[None], np.array([[0.5, 0.5, 1]], np.float32)),
            "patches": Local(as_bytes(tokens), frames),
            "cells": Local(
                as_bytes(cells.reshape(-1, network.n_dims)), cell_frames * np.array([1, 1, CELL], "f4")
            ),
        }
    return described
