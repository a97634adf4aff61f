"""inputs · weightsᵀ + bias, for the thin matrices of a search, with each row's maxima found on the way.

BLAS would repack the weights for every block of points, and leave the bias and the maxima to another pass.
Here the weights are packed once, into panels that stay in the first-level cache. Six rows of a panel
are summed in registers. Every sum runs in the same order, whatever the block or the panel's width.
"""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from htvw_dask.methods.arrays import Array
from htvw_dask.methods.simd.lanes import LANES, kernel

_ROWS = 6
#: In lanes. Six rows of four fill 3/4 of AVX-512's registers, as six rows of one do on AVX2 and NEON.
_WIDE = 4 if "+avx512f" in os.environ.get("NUMBA_CPU_FEATURES", codegen.get_host_cpu_features()) else 1
_BLOCK_SCORES = 2**17
_PADDING_SCORE = -1e30


def _tile(n_lanes: int) -> Any:
    """Make the instruction that fills six rows from `top`, `n_lanes` lanes from `left`.

    Past the last row it repeats that row.
    """
    vector, fused = ir.VectorType(ir.FloatType(), LANES), ("contract",)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        typed = zip(signature.args[:5], args, strict=False)
        inputs, panels, bias, values, maxima = (context.make_array(t)(context, builder, a) for t, a in typed)
        top, left = args[5:]
        n_rows, depth = cgutils.unpack_tuple(builder, inputs.shape)
        last, number = builder.sub(n_rows, top.type(1)), top.type

        def address(array: Any, *offsets: Any) -> Any:
            pointer = array.data
            for offset in offsets:
                pointer = builder.gep(pointer, [number(offset) if isinstance(offset, int) else offset])
            return pointer

        def lanes(*where: Any) -> Any:
            return builder.bitcast(address(*where), vector.as_pointer())

        rows = [builder.add(top, number(row)) for row in range(_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        starts = [builder.load(lanes(bias, left, LANES * lane), align=4) for lane in range(n_lanes)]
        sums = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            at = builder.mul(left, depth), builder.mul(loop.index, number(LANES * n_lanes))
            weights = [builder.load(lanes(panels, *at, LANES * lane), align=4) for lane in range(n_lanes)]
            for row, row_sums in zip(rows, sums, strict=True):
                value = builder.load(address(inputs, builder.mul(row, depth), loop.index))
                value = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
                value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), LANES)(None))
                for weight, total in zip(weights, row_sums, strict=True):
                    product = builder.fmul(value, weight, flags=fused)
                    builder.store(builder.fadd(builder.load(total), product, flags=fused), total)
        for row, row_sums in zip(rows, sums, strict=True):
            kept = lanes(maxima, builder.mul(row, number(LANES)))
            largest = builder.load(kept, align=4)
            for lane, total in enumerate(map(builder.load, row_sums)):
                target = lanes(values, builder.mul(row, bias.nitems), left, LANES * lane)
                builder.store(total, target, align=4)
                largest = builder.select(builder.fcmp_ordered(">", total, largest), total, largest)
            builder.store(largest, kept, align=4)

    def typer(
        _: Any, inputs: Any, panels: Any, bias: Any, values: Any, maxima: Any, top: Any, left: Any
    ) -> Any:
        return types.void(inputs, panels, bias, values, maxima, types.intp, types.intp), emit

    return intrinsic(typer)


_wide_tile, _narrow_tile = _tile(_WIDE), _tile(1)


@kernel
def _apply(inputs: Array, panels: Array, bias: Array, n_wide: int, values: Array) -> Array:
    maxima = np.full((len(inputs), LANES), -np.inf, np.float32)
    for left in range(0, n_wide, _WIDE * LANES):
        for top in range(0, len(inputs), _ROWS):
            _wide_tile(inputs, panels, bias, values, maxima, top, left)
    for left in range(n_wide, len(bias), LANES):
        for top in range(0, len(inputs), _ROWS):
            _narrow_tile(inputs, panels, bias, values, maxima, top, left)
    return maxima


def _aligned(n_values: int) -> Array:
    """Uninitialised floats that start on a cache line."""
    spare = np.empty(n_values + LANES, np.float32)
    return spare[-spare.ctypes.data // 4 % LANES :][:n_values]


class Scores(NamedTuple):
    values: Array  # float32 (n, n_padded)
    maxima: Array  # float32 (n, 16): the largest of every 16th value, from each of the first 16


class Affine:
    """An affine map. Its outputs are padded to whole lanes, with values lower than any real one."""

    def __init__(self, weights: Array, bias: Array) -> None:
        """Shapes (n_outputs, n_inputs) and (n_outputs,)."""
        padding = -len(weights) % LANES
        padded, self._n_inputs = np.pad(weights, ((0, padding), (0, 0))), weights.shape[1]
        self._n_wide = len(padded) - len(padded) % (_WIDE * LANES)
        borders = [*range(0, self._n_wide, _WIDE * LANES), *range(self._n_wide, len(padded), LANES)]
        self._panels = _aligned(padded.size)
        self._panels[:] = np.concatenate([panel.T.ravel() for panel in np.split(padded, borders[1:])])
        self._bias = np.pad(bias.astype(np.float32), (0, padding), constant_values=_PADDING_SCORE)

    def __call__(self, inputs: Array) -> Scores:
        if inputs.shape[1] != self._n_inputs:
            raise ValueError(f"expected rows of {self._n_inputs} values, got {inputs.shape[1]}")
        values = np.empty((len(inputs), len(self._bias)), np.float32)
        inputs = np.ascontiguousarray(inputs, np.float32)
        return Scores(values, _apply(inputs, self._panels, self._bias, self._n_wide, values))

    def blocks(self, n_points: int) -> Iterator[slice]:
        """Split the points into even runs whose scores stay in the processor's cache."""
        n_blocks = -(-n_points // min(max(_BLOCK_SCORES // len(self._bias), 192), 576))
        return (slice(n_points * i // n_blocks, n_points * (i + 1) // n_blocks) for i in range(n_blocks))
