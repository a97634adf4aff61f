"""Compute one photo's descriptors of any kind. A descriptor's module is imported when it is first used.

A module named in the table of spec.py defines, for the dense grid:

    on_grid(photo, spec, grid, out)   fills the first columns of out, uint8 (n_patches, ·), and returns
                                      whether any patch had something to describe
    MIRRORED                          the order of a block of values when its patch is mirrored (mirror.py)

and, for keypoints or the whole photo:

    at_keypoints(photo, spec)         returns values, uint8 (n, n_dims), and their patches, float32 (n, 4)
"""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.descriptors.grid import dense_patches, grids
from htvw_dask.methods.descriptors.local import Local, no_descriptors, relative_frames
from htvw_dask.methods.descriptors.spec import DescriptorSpec

_N_LAYOUT_DIMS = 12
_PIXELS_PER_KEYPOINT = 130


def n_dims(spec: DescriptorSpec) -> int:
    return spec.kind.n_dims + _N_LAYOUT_DIMS * spec.colour


def count(spec: DescriptorSpec, height: int, width: int) -> int:
    """Count a photo's descriptors: exactly on the dense grid, and as a typical figure for keypoints."""
    if spec.dense:
        n = sum(grid.n_patches for grid in grids(spec.bins, spec.step, height, width))
    else:
        n = 1 if spec.kind.where == "whole photo" else height * width // _PIXELS_PER_KEYPOINT
    return n * (1 + spec.mirror)


def _module(spec: DescriptorSpec) -> ModuleType:
    return import_module(f"{__package__}.{spec.kind.module}")


class DecodedPhoto:
    """A decoded photo, uint8 (height, width, 3), and what its descriptors share."""

    def __init__(self, rgb: Array) -> None:
        # One array type, or numba would compile each kernel again for read-only and strided ones.
        self.rgb = np.require(rgb, np.uint8, ["C", "W"])
        self.height, self.width = rgb.shape[:2]
        self._results: dict[tuple[Any, ...], Any] = {}

    def cached(self, compute: Callable[..., Any], *args: Any) -> Any:
        """Return ``compute(rgb, *args)``, which is computed once for all of the photo's descriptors."""
        if (key := (compute, *args)) not in self._results:
            self._results[key] = compute(self.rgb, *args)
        return self._results[key]

    def describe(self, spec: DescriptorSpec) -> Local:
        from htvw_dask.methods.descriptors.channels import is_blank

        if self.cached(is_blank):
            return no_descriptors(n_dims(spec))
        if spec.dense:
            return self._dense(spec)
        local = self._sparse(spec)
        if not spec.mirror or not len(local.values):
            return local
        return Local(*map(np.concatenate, zip(local, self._mirrored._sparse(spec), strict=True)))

    def _dense(self, spec: DescriptorSpec) -> Local:
        scales = grids(spec.bins, spec.step, self.height, self.width)
        if not scales:
            return no_descriptors(n_dims(spec))
        patches, frames = dense_patches(spec.bins, spec.step, self.height, self.width)
        n, module = len(patches), _module(spec)
        values = np.empty((n * (1 + spec.mirror), n_dims(spec)), np.uint8)
        start, described = 0, False
        for grid in scales:
            described |= module.on_grid(self, spec, grid, values[start : start + grid.n_patches])
            start += grid.n_patches
        if not described:
            return no_descriptors(n_dims(spec))
        self._append_colour_layout(spec, patches, values)
        frames = np.concatenate([frames] * (1 + spec.mirror))
        if spec.mirror:
            from htvw_dask.methods.descriptors.mirror import mirror

            mirror(values[:n], module.MIRRORED, spec.kind.n_dims, values[n:])
            frames[n:, 0] = 1 - frames[n:, 0]
        return Local(values, frames)

    def _sparse(self, spec: DescriptorSpec) -> Local:
        without_layout, patches = _module(spec).at_keypoints(self, spec)
        if not without_layout.any():
            return no_descriptors(n_dims(spec))
        values = np.empty((len(patches), n_dims(spec)), np.uint8)
        values[:, : spec.kind.n_dims] = without_layout
        self._append_colour_layout(spec, patches, values)
        return Local(values, relative_frames(patches, self.height, self.width))

    def _append_colour_layout(self, spec: DescriptorSpec, patches: Array, out: Array) -> None:
        if spec.colour:
            from htvw_dask.methods.descriptors.colour import layout, summed_colours

            layout(self.cached(summed_colours), patches, out, spec.kind.n_dims)

    @cached_property
    def _mirrored(self) -> "DecodedPhoto":
        return DecodedPhoto(self.rgb[:, ::-1])
