"""Looking up lanes of indices in a table that fits in a few registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gbrank.simd.lanes import INT32, LANES, Lanes, call_llvm, has_avx512, shuffle
from gbrank.simd.memory import address

SMALL_TABLE = 32
_REGISTER_BITS = 512


@intrinsic
def can_pick(_: Any) -> Any:
    """Whether the target can `pick`. Without AVX-512, plain loads are quicker."""
    return types.boolean(), lambda context, *_: context.get_constant(types.boolean, has_avx512(context))


@intrinsic
def pick(_: Any, table: Any, indices: Any) -> Any:
    """`table[indices[:16]]`, for a table of 32 numbers and for indices that are bytes. It needs `can_pick()`."""
    bits = table.dtype.bitwidth
    width, whole = _REGISTER_BITS // bits, ir.IntType(bits)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def register(which: int, first: int) -> Any:
            place = address(context, builder, signature.args[which], args[which], INT32(first))
            kind = ir.VectorType(context.get_value_type(signature.args[which].dtype), width)
            return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)

        if not has_avx512(context):
            return context.get_value_type(signature.return_type)(ir.Undefined)
        parts = []
        for first_lane in range(0, LANES, width):
            wanted = builder.zext(register(1, first_lane), ir.VectorType(whole, width))
            picked = _permute(builder, register(0, 0), wanted, register(0, width))
            if 2 * width < SMALL_TABLE:
                later = builder.icmp_unsigned(">=", wanted, wanted.type([2 * width] * width))
                others = _permute(builder, register(0, 2 * width), wanted, register(0, 3 * width))
                picked = builder.select(later, others, picked)
            parts.append(picked)
        return shuffle(builder, parts[0], parts[-1], range(LANES))

    return Lanes(table.dtype)(table, indices), emit


def _permute(builder: Any, low: Any, indices: Any, high: Any) -> Any:
    """LLVM has no generic shuffle by variable indices. This one ignores an index's upper bits."""
    name = f"llvm.x86.avx512.vpermi2var.{'pd' if low.type.element == ir.DoubleType() else 'ps'}.512"
    return call_llvm(builder, name, low.type, low.type, [low, indices, high])
