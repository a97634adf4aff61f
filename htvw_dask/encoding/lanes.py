"""Sixteen floats as one value in numba kernels, for the loops that it does not vectorise by itself.

These emit LLVM's generic vectors, which it lowers to whatever the processor has. Arrays are
C-contiguous float32 and are addressed by a flat offset. Nothing checks bounds. Numba's cache does
not notice a change to this file: delete the package's __pycache__ after one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its stub counts the typing context as an argument

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _emit(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: operation(builder, *args)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _LANES), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def operation(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), _emit(operation)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _LANES(_LANES, _LANES), _emit(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _LANES(_LANES, _LANES), _emit(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))


@intrinsic
def where_above(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a > b, and `no` in the others."""

    def operation(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return _LANES(_LANES, _LANES, _LANES, _LANES), _emit(operation)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    def operation(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _LANES(_LANES, _LANES), _emit(operation)


@intrinsic
def at_least(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit l says that a ≥ b in lane l."""

    def operation(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_LANES, _LANES), _emit(operation)


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), _emit(lambda builder, mask: builder.ctpop(mask))


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The index of the lowest set bit of a mask that is not 0."""
    return types.int64(types.int64), _emit(lambda builder, mask: builder.cttz(mask, cgutils.true_bit))
