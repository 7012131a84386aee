"""`Lanes`: 16 numbers that compiled code holds in vector registers and treats like a small NumPy array.

Operators and the NumPy functions below work lane by lane, and a plain number is repeated across the lanes. They emit
LLVM's generic vectors, so one source serves AVX-512, AVX2 and NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

LANES = 16
INT32 = ir.IntType(32)
Vector = Any  # How annotations spell a value of type `Lanes`.


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


FLOATS, INTS, FLAGS = Lanes(types.float32), Lanes(types.int32), Lanes(types.boolean)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def has_avx512(context: Any) -> bool:
    """Whether the target holds all the lanes in one register, and has cheap masks."""
    return "+avx512f" in context.codegen().magic_tuple()[2]


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, INT32(0)), empty, [0] * LANES)


def call_llvm(builder: Any, name: str, overloaded_on: Any, result: Any, args: list[Any]) -> Any:
    name = name.format(f"v{LANES}{overloaded_on.element.intrinsic_name}")
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [a.type for a in args]), name)
    return builder.call(function, args)


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _repeat_number(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    return repeat(builder, context.cast(builder, value, source, target.dtype))


@lower_cast(Lanes, Lanes)
def _convert(context: Any, builder: Any, source: Lanes, target: Lanes, value: Any) -> Any:
    method = {
        ("bool", "int32"): "zext",
        ("bool", "float32"): "uitofp",
        ("int32", "int8"): "trunc",
        ("int32", "float32"): "sitofp",
        ("float32", "int32"): "fptosi",
        ("float32", "float64"): "fpext",
        ("float64", "float32"): "fptrunc",
    }[source.dtype.name, target.dtype.name]
    return getattr(builder, method)(value, context.get_value_type(target))


def _widest(operands: Any) -> Lanes:
    order = [types.boolean, types.int32, types.float32, types.float64]
    widest = max((operand.dtype for operand in operands if isinstance(operand, Lanes)), key=order.index, default=None)
    if widest in (None, types.boolean) and not all(isinstance(operand, Lanes | types.Boolean) for operand in operands):
        return FLOATS
    return Lanes(widest or types.boolean)


def declare(function: Any, arity: int, signature: Any = None) -> None:
    """Let `function` take lanes. `signature` maps the widest operand's type to those of the result and operands."""

    def generic(self: Any, args: Any, kwargs: Any) -> Any:
        if len(args) != arity or not any(isinstance(arg, Lanes) for arg in args):
            return None
        lanes = _widest(args[1:] if arity == 3 else args)
        return signature(lanes) if signature else lanes(*[lanes] * arity)

    infer_global(function, types.Function(type("Lanewise", (AbstractTemplate,), {"key": function, "generic": generic})))


def lanewise(functions: list[Any], arity: int, emit: Callable[..., Any], signature: Any = None) -> None:
    """Teach Numba `functions` on lanes. `emit(builder, *operands)` writes the IR."""
    for function in functions:
        declare(function, arity, signature)
        lower_builtin(function, *[Lanes] * arity)(lambda context, builder, _, args: emit(builder, *args))


def _is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: (
        getattr(builder, "f" + name)(a, b, flags=["contract"]) if _is_float(a) else getattr(builder, name)(a, b)
    )


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(symbol, a, b)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, a, b), a, b)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, a: call_llvm(builder, f"llvm.{name}.{{}}", a.type, a.type, [a])


def _numeric(lanes: Lanes) -> Any:
    lanes = FLOATS if lanes == FLAGS else lanes
    return lanes(lanes, lanes)


maximum, minimum = _extreme(">"), _extreme("<")

lanewise([operator.add, operator.iadd], 2, _arithmetic("add"), _numeric)
lanewise([operator.sub, operator.isub], 2, _arithmetic("sub"), _numeric)
lanewise([operator.mul, operator.imul], 2, _arithmetic("mul"), _numeric)
lanewise([operator.truediv, operator.itruediv], 2, _arithmetic("div"), lambda _: FLOATS(FLOATS, FLOATS))
lanewise([operator.neg], 1, lambda builder, a: builder.fneg(a), lambda _: FLOATS(FLOATS))
lanewise([operator.and_], 2, ir.IRBuilder.and_)
lanewise([operator.or_], 2, ir.IRBuilder.or_)
lanewise([operator.xor], 2, ir.IRBuilder.xor)
lanewise([operator.lshift], 2, ir.IRBuilder.shl)
lanewise([operator.rshift], 2, ir.IRBuilder.lshr)  # Shifts in zeros, as for unsigned numbers.
lanewise([np.maximum], 2, maximum)
lanewise([np.minimum], 2, minimum)
lanewise([abs, np.abs], 1, _llvm("fabs"))
lanewise([np.sqrt], 1, _llvm("sqrt"))
lanewise([np.where], 3, ir.IRBuilder.select, lambda lanes: lanes(FLAGS, lanes, lanes))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    lanewise([getattr(operator, _name)], 2, _comparison(_symbol), lambda lanes: FLAGS(lanes, lanes))


def _cast_to(target: Lanes) -> Any:
    @intrinsic
    def cast(_: Any, value: Any) -> Any:
        return target(target), lambda context, builder, signature, args: args[0]

    return cast


floats, ints, doubles = _cast_to(FLOATS), _cast_to(INTS), _cast_to(Lanes(types.float64))


@intrinsic
def reinterpret(_: Any, lanes: Lanes) -> Any:
    """The same bits: floats as ints, or ints as floats."""
    target = INTS if lanes == FLOATS else FLOATS
    return target(lanes), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(target))


def count_from(builder: Any, first: Any) -> Any:
    return builder.add(repeat(builder, first), ir.VectorType(INT32, LANES)(list(range(LANES))))


@intrinsic
def counting(_: Any, first: Any) -> Any:
    """first, first + 1, ... first + 15."""
    return INTS(types.int32), lambda context, builder, signature, args: count_from(builder, args[0])


@intrinsic
def counting_within(_: Any, first: Any, start: Any, stop: Any) -> Any:
    """Whether start <= counting(first) < stop, in one comparison. `start` must not exceed `stop`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets, length = count_from(builder, builder.sub(args[0], args[1])), builder.sub(args[2], args[1])
        return builder.icmp_unsigned("<", offsets, repeat(builder, length))

    return FLAGS(types.int32, types.int32, types.int32), emit


def fold(builder: Any, combine: Callable[..., Any], value: Any, width: int) -> Any:
    """Combine a vector's halves until `width` lanes are left."""
    while (half := value.type.count // 2) >= width:
        value = combine(builder, *(shuffle(builder, value, value, range(start, start + half)) for start in (0, half)))
    return value


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, lanes: Lanes) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.extract_element(fold(builder, combine, args[0], 1), INT32(0))

        return lanes.dtype(lanes), emit

    return reduce


total, largest, smallest = _reduction(_arithmetic("add")), _reduction(maximum), _reduction(minimum)
