"""Sixteen float32 lanes as one numba value, with ``+``, ``-`` and ``*`` lane by lane.

For the loops that LLVM does not vectorise by itself, such as one over two orientation histograms.
Only generic LLVM vector instructions are emitted, so any CPU runs them at its own width.
Offsets count items from the start of a C-contiguous array and are not checked.

numba's cache does not notice a change here: delete the package's ``__pycache__`` folders after one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from htvw_dask.methods.simd.jit import njit

LANES = 16

#: The decorator of most kernels. Division does not raise, so that loops vectorise.
kernel: Any = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})

#: Marks a constant as float32; a bare one would turn the whole expression into float64.
F: Any = np.float32

_FLAGS = ("contract", "nnan", "nsz")
_INT = ir.IntType(32)
_FLOATS, _INTS, _BYTES = (ir.VectorType(item, 16) for item in (ir.FloatType(), _INT, ir.IntType(8)))


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), pointee.as_pointer())


def _is_contiguous(array: Any, dtype: Any) -> bool:
    return bool(array.dtype == dtype and array.layout == "C")


@intrinsic
def _load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return (_LANES(array, types.intp), emit) if _is_contiguous(array, types.float32) else None


@intrinsic
def _load_halves(_: Any, array: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), 8)
        addresses = (_address(context, builder, signature, (args[0], at), half) for at in args[1:])
        return builder.shuffle_vector(*(builder.load(at, align=4) for at in addresses), _INTS([*range(16)]))

    return (_LANES(array, types.intp, types.intp), emit) if _is_contiguous(array, types.float32) else None


@intrinsic
def _store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _FLOATS), align=4)

    def emit_bytes(context: Any, builder: Any, signature: Any, args: Any) -> None:
        truncated = builder.trunc(builder.fptosi(args[2], _INTS), _BYTES)
        builder.store(truncated, _address(context, builder, signature, args, _BYTES), align=1)

    signature = types.void(array, types.intp, _LANES)
    if _is_contiguous(array, types.uint8):
        return signature, emit_bytes
    return (signature, emit) if _is_contiguous(array, types.float32) else None


load: Any = _load  # (array, offset)
load_halves: Any = _load_halves  # (array, offset, offset): eight lanes from each
store: Any = _store  # (array, offset, lanes); into uint8 it truncates, and lanes must lie in [0, 256)


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM from (builder, *operands) into one that kernels call on operands."""

    def define(emit: Callable[..., Any]) -> Any:
        typed = signature, lambda context, builder, _, operands: emit(builder, *operands)
        # numba reads the number of operands from the typing function's parameters.
        by_count = {1: lambda _, a: typed, 2: lambda _, a, b: typed, 4: lambda _, a, b, c, d: typed}
        return intrinsic(by_count[len(signature.args)])

    return define


@_instruction(_LANES(_LANES, _LANES))
def halves(builder: Any, a: Any, b: Any) -> Any:
    """The first eight lanes of a and the last eight of b."""
    return builder.shuffle_vector(a, b, _INTS([*range(8), *range(24, 32)]))


@_instruction(_LANES(types.float32))
def spread(builder: Any, number: Any) -> Any:
    """One number in every lane."""
    first = builder.insert_element(_FLOATS(ir.Undefined), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS([0] * 16))


@_instruction(types.float32(_LANES))
def total(builder: Any, sums: Any) -> Any:
    """The sum of the lanes."""
    for bit in (8, 4, 2, 1):
        sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, _INTS([i ^ bit for i in range(16)])))
    return builder.extract_element(sums, _INT(0))


@_instruction(_LANES(_LANES, _LANES, _LANES, _LANES))
def where_above(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a > b, and `no` in the others."""
    return builder.select(builder.fcmp_ordered(">", a, b), yes, no)


@_instruction(types.int64(_LANES, _LANES))
def at_least(builder: Any, a: Any, b: Any) -> Any:
    """An integer whose bit l says that a ≥ b in lane l."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES)), ir.IntType(64))


@_instruction(types.int64(types.int64))
def lowest_bit(builder: Any, mask: Any) -> Any:
    """The index of the lowest set bit of a mask that is not 0."""
    return builder.cttz(mask, cgutils.true_bit)


def _unary(name: str) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32"), [a])

    return _instruction(_LANES(_LANES))(emit)


def _extreme(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return _instruction(_LANES(_LANES, _LANES))(emit)


absolute, square_root = _unary("fabs"), _unary("sqrt")
least, greatest = _extreme("<"), _extreme(">")
count_bits = _instruction(types.int64(types.int64))(ir.IRBuilder.ctpop)


def _define_operator(symbol: Any, instruction: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(symbol, Lanes, Lanes)(
        lambda context, builder, signature, args: instruction(builder, *args, flags=_FLAGS)
    )


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
