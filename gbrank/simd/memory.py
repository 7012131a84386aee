"""Raw pointers, and moving lanes to and from memory. Nothing here checks bounds: inputs are validated in Python."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gbrank.simd.lanes import (
    FLOATS,
    INT32,
    INTS,
    LANES,
    Lanes,
    call_llvm,
    count_from,
    fold,
    has_avx512,
    repeat,
    shuffle,
)

Pointer = Any  # How annotations spell the result of `at`.
_ALIGNMENT = 4


def address(context: Any, builder: Any, kind: Any, memory: Any, index: Any, lanes: bool = False) -> Any:
    """IR for the address of `memory[index]`, where `memory` is an array or a pointer."""
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    pointer = builder.gep(memory, [index])
    return builder.bitcast(pointer, context.get_value_type(Lanes(kind.dtype)).as_pointer()) if lanes else pointer


@intrinsic
def at(_: Any, memory: Any, index: Any) -> Any:
    """A pointer to `memory[index]`. Unlike a slice, it costs nothing to make, pass or index."""
    return types.CPointer(memory.dtype)(memory, types.intp), (
        lambda context, builder, signature, args: address(context, builder, memory, *args)
    )


@intrinsic
def pointer_to(_: Any, place: Any, kind: Any) -> Any:
    """The memory at a pointer or at an address, as numbers of a NumPy type or of the type of an array."""
    result = types.CPointer(kind.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = builder.inttoptr if isinstance(place, types.Integer) else builder.bitcast
        return convert(args[0], context.get_value_type(result))

    return result(place, kind), emit


@intrinsic
def load(_: Any, memory: Any, index: Any) -> Any:
    """`memory[index : index + 16]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, memory, args[0], args[1], lanes=True), align=_ALIGNMENT)

    return Lanes(memory.dtype)(memory, types.intp), emit


@intrinsic
def store(_: Any, memory: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, memory, args[0], args[1], lanes=True), align=_ALIGNMENT)

    return types.none(memory, types.intp, Lanes(memory.dtype)), emit


def _below(builder: Any, index: Any, stop: Any) -> Any:
    return builder.icmp_signed(
        "<", count_from(builder, INT32(0)), repeat(builder, builder.trunc(builder.sub(stop, index), INT32))
    )


@intrinsic
def load_until(_: Any, memory: Any, index: Any, stop: Any, fill: Any) -> Any:
    """As `load`, but lanes from `stop` on are not read and hold `fill`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, memory, args[0], args[1], lanes=True)
        operands = [pointer, INT32(_ALIGNMENT), _below(builder, args[1], args[2]), args[3]]
        return call_llvm(builder, "llvm.masked.load.{}.p0", args[3].type, args[3].type, operands)

    return Lanes(memory.dtype)(memory, types.intp, types.intp, Lanes(memory.dtype)), emit


@intrinsic
def store_until(_: Any, memory: Any, index: Any, stop: Any, values: Any) -> Any:
    """As `store`, but nothing from `stop` on is written."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, memory, args[0], args[1], lanes=True)
        operands = [args[3], pointer, INT32(_ALIGNMENT), _below(builder, args[1], args[2])]
        # AMD's masked stores are slow before AVX-512, so there only a last, partial store pays for one.
        whole = builder.icmp_signed(">=", builder.sub(args[2], args[1]), args[1].type(LANES))
        with builder.if_else(whole.type(0) if has_avx512(context) else whole) as (plain, masked):
            with plain:
                builder.store(args[3], pointer, align=_ALIGNMENT)
            with masked:
                call_llvm(builder, "llvm.masked.store.{}.p0", args[3].type, ir.VoidType(), operands)

    return types.none(memory, types.intp, types.intp, Lanes(memory.dtype)), emit


@intrinsic
def gather(_: Any, values: Any, indices: Any) -> Any:
    """`values[indices]`, for lanes of indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in map(INT32, range(LANES)):
            index = builder.zext(builder.extract_element(args[1], lane), ir.IntType(64))
            value = builder.load(address(context, builder, values, args[0], index), align=_ALIGNMENT)
            result = builder.insert_element(result, value, lane)
        return result

    return Lanes(values.dtype)(values, INTS), emit


def _pair_address(builder: Any, pairs: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2).as_pointer()), [index])


def _interleave(builder: Any, left: Any, right: Any) -> Any:
    return shuffle(builder, left, right, [lane + side for lane in range(LANES) for side in (0, LANES)])


def _moving_pairs(adds: bool) -> Any:
    @intrinsic
    def move(_: Any, pairs: Any, index: Any, others: Any, other: Any) -> Any:
        """Copy or add pair number `other` of `others` to pair number `index` of `pairs`."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            target, source = _pair_address(builder, *args[:2]), _pair_address(builder, *args[2:])
            held, pair = builder.load(target, align=_ALIGNMENT), builder.load(source, align=_ALIGNMENT)
            builder.store(builder.fadd(held, pair) if adds else pair, target, align=_ALIGNMENT)

        return types.none(pairs, types.intp, others, types.intp), emit

    return move


copy_pair, add_pair = _moving_pairs(adds=False), _moving_pairs(adds=True)


@intrinsic
def store_totals(_: Any, pairs: Any, index: Any, left: Any, right: Any) -> Any:
    """Set pair number `index` to the sums of `left` and of `right`, for little more than the cost of one sum."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = fold(builder, ir.IRBuilder.fadd, _interleave(builder, *args[2:]), 2)
        builder.store(pair, _pair_address(builder, *args[:2]), align=_ALIGNMENT)

    return types.none(pairs, types.intp, FLOATS, FLOATS), emit


@intrinsic
def store_pairs(_: Any, pairs: Any, index: Any, left: Any, right: Any) -> Any:
    """Write 16 pairs of floats, from pair number `index` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        both = _interleave(builder, *args[2:])
        builder.store(
            both, builder.bitcast(_pair_address(builder, *args[:2]), both.type.as_pointer()), align=_ALIGNMENT
        )

    return types.none(pairs, types.intp, FLOATS, FLOATS), emit


@intrinsic
def load_pairs(_: Any, pairs: Any, index: Any) -> Any:
    """The left and the right halves of 16 pairs of floats, from pair number `index` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = address(context, builder, pairs, args[0], builder.add(args[1], args[1]), lanes=True)
        both = [builder.load(builder.gep(first, [INT32(half)]), align=_ALIGNMENT) for half in (0, 1)]
        halves = [shuffle(builder, both[0], both[1], range(side, 2 * LANES, 2)) for side in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(FLOATS, 2)(pairs, types.intp), emit


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """Add one to `counter[0]` atomically, and return what it held."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = context.get_constant(counter.dtype, 1)
        return builder.atomic_rmw("add", address(context, builder, counter, args[0], INT32(0)), one, "monotonic")

    return counter.dtype(counter), emit
