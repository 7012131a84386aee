"""64 signed bytes in vector registers. As with `Lanes`, a plain number is repeated, and the vectors are LLVM's generic
ones. A comparison gives -1 where it holds and 0 elsewhere."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from gbrank.simd.lanes import INT32, shuffle
from gbrank.simd.memory import address

BYTE_LANES = 64
_VECTOR = ir.VectorType(ir.IntType(8), BYTE_LANES)


class ByteLanes(types.Type):
    def __init__(self) -> None:
        super().__init__("ByteLanes")


BYTES = ByteLanes()


@register_model(ByteLanes)
class _ByteLanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: ByteLanes) -> None:
        super().__init__(manager, lanes, _VECTOR)


@lower_cast(types.Integer, ByteLanes)
def _repeat_byte(context: Any, builder: Any, source: Any, target: ByteLanes, value: Any) -> Any:
    empty, byte = _VECTOR(ir.Undefined), context.cast(builder, value, source, types.int8)
    return shuffle(builder, builder.insert_element(empty, byte, INT32(0)), empty, [0] * BYTE_LANES)


def _bytewise(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    def generic(self: Any, args: Any, kwargs: Any) -> Any:
        return BYTES(*[BYTES] * arity) if len(args) == arity and BYTES in args else None

    infer_global(function, types.Function(type("Bytewise", (AbstractTemplate,), {"key": function, "generic": generic})))
    lower_builtin(function, *[ByteLanes] * arity)(lambda context, builder, _, args: emit(builder, *args))


_bytewise(operator.and_, 2, ir.IRBuilder.and_)
_bytewise(operator.gt, 2, lambda builder, a, b: builder.sext(builder.icmp_signed(">", a, b), _VECTOR))
_bytewise(operator.eq, 2, lambda builder, a, b: builder.sext(builder.icmp_signed("==", a, b), _VECTOR))
_bytewise(np.where, 3, lambda builder, mask, a, b: builder.select(builder.icmp_signed("<", mask, _VECTOR(None)), a, b))


@intrinsic
def repeated_byte(_: Any, value: Any) -> Any:
    return BYTES(BYTES), lambda context, builder, signature, args: args[0]


@intrinsic
def load_bytes(_: Any, memory: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(address(context, builder, memory, *args), _VECTOR.as_pointer()), align=1)

    return BYTES(memory, types.intp), emit


@intrinsic
def store_bytes(_: Any, memory: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = address(context, builder, memory, *args[:2])
        builder.store(args[2], builder.bitcast(place, _VECTOR.as_pointer()), align=1)

    return types.none(memory, types.intp, BYTES), emit
