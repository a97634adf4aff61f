"""Operations on 16 floats at once, for the scans that numba does not vectorise by itself.

They emit LLVM's generic vectors, which it lowers to whatever the processor has. Every array is
C-contiguous float32 and is addressed by a flat offset. Nothing checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its stub counts the typing context as an argument

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@intrinsic
def add_and_fold(_: Any, scores: Any, start: Any, bias: Any, maxima: Any) -> Any:
    """Add `bias` to the scores from `start` on, and set maxima[l] to the largest sum in lane l."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kinds, integer = signature.args, args[1].type
        length = context.make_array(kinds[2])(context, builder, args[2]).nitems
        best = cgutils.alloca_once_value(builder, _VECTOR([float("-inf")] * LANES))
        with cgutils.for_range_slice(builder, integer(0), length, integer(LANES)) as (offset, _):
            target = _address(context, builder, kinds[0], args[0], builder.add(args[1], offset))
            addend = builder.load(_address(context, builder, kinds[2], args[2], offset), align=4)
            total = builder.fadd(builder.load(target, align=4), addend)
            builder.store(total, target, align=4)
            held = builder.load(best)
            builder.store(builder.select(builder.fcmp_ordered(">", total, held), total, held), best)
        builder.store(builder.load(best), _address(context, builder, kinds[3], args[3], integer(0)), align=4)

    return types.void(scores, types.intp, bias, maxima), emit


@intrinsic
def at_least(_: Any, scores: Any, start: Any, floor: Any) -> Any:
    """A mask whose bit l says that the score at `start` + l is at least `floor`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_address(context, builder, signature.args[0], args[0], args[1]), align=4)
        floors = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            floors = builder.insert_element(floors, args[2], ir.IntType(32)(lane))
        bits = builder.bitcast(builder.fcmp_ordered(">=", values, floors), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(scores, types.intp, types.float32), emit


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The index of the lowest set bit of a mask that is not 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit
