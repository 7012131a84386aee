"""Sixteen sorts at once, one in each lane, by Batcher's odd-even network.

Keys are int32 and end in falling order. They move in blocks of eight rows, which fit in registers: a network also
sorts blocks if each exchange merges two sorted blocks and splits the result.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gbrank.simd.jit import jit
from gbrank.simd.lanes import INT32, LANES, has_avx512, maximum, minimum
from gbrank.simd.memory import Pointer, address, at

BLOCK = 8


def _merge_steps(first: int, n: int, gap: int = 1) -> Iterator[tuple[int, int]]:
    """The exchanges that merge the two sorted halves of n wires, n being a power of two."""
    if 2 * gap >= n:
        yield first, first + gap
        return
    yield from _merge_steps(first, n, 2 * gap)
    yield from _merge_steps(first + gap, n, 2 * gap)
    yield from ((i, i + gap) for i in range(first + gap, first + n - gap, 2 * gap))


def _sort_steps(first: int, n: int) -> Iterator[tuple[int, int]]:
    if n > 1:
        yield from _sort_steps(first, n // 2)
        yield from _sort_steps(first + n // 2, n // 2)
        yield from _merge_steps(first, n)


def _keep_best_steps(n: int) -> Iterator[tuple[int, int]]:
    """The exchanges that leave the best n of two sorted lists of n wires in the first, in order.

    The winners of the first step fall and then rise, which Batcher's bitonic merge sorts.
    """
    yield from ((i, 2 * n - 1 - i) for i in range(n))
    for level in reversed(range((n - 1).bit_length())):
        yield from ((i, i + (1 << level)) for i in range(n) if (n - 1 - i) >> level & 1)


class Network(NamedTuple):
    """Exchanges of blocks. Those before `ends[b]` sort b blocks; those from `ends[-1]` on keep two groups' best."""

    steps: np.ndarray
    ends: np.ndarray


@cache
def network(group: int) -> Network:
    """The network for groups of up to `group` blocks. Missing wires stand for keys that would never move."""
    wires = 1 << (group - 1).bit_length()
    sort = [(i, j) for i, j in _sort_steps(0, wires) if j < group]
    ends = np.zeros(group + 1, np.int32)
    for step, (_, j) in enumerate(sort):
        ends[j + 1] = step + 1
    return Network(
        np.array([*sort, *_keep_best_steps(group)], np.int32).ravel(), np.maximum.accumulate(ends, dtype=np.int32)
    )


def _in_registers(context: Any, builder: Any, kind: Any, keys: Any, blocks: Any, steps: Any) -> None:
    # Without AVX-512, all 16 lanes of two blocks would need twice the registers that there are.
    width = LANES if has_avx512(context) else LANES // 2
    part, steps = ir.VectorType(INT32, width).as_pointer(), list(steps)
    firsts = [address(context, builder, kind, keys, builder.mul(b, b.type(BLOCK * LANES))) for b in blocks]
    for lane in range(0, LANES, width):
        places = [builder.gep(first, [INT32(row * LANES + lane)]) for first in firsts for row in range(BLOCK)]
        pointers = [builder.bitcast(place, part) for place in places]
        rows = [builder.load(pointer, align=4) for pointer in pointers]
        for i, j in steps:
            rows[i], rows[j] = maximum(builder, rows[i], rows[j]), minimum(builder, rows[i], rows[j])
        for pointer, row in zip(pointers, rows, strict=True):
            builder.store(row, pointer, align=4)


@intrinsic
def _sort_block(_: Any, keys: Any, block: Any) -> Any:
    return types.none(keys, types.intp), (
        lambda context, builder, _, args: _in_registers(
            context, builder, keys, args[0], args[1:], _sort_steps(0, BLOCK)
        )
    )


@intrinsic
def _exchange_blocks(_: Any, keys: Any, upper: Any, lower: Any) -> Any:
    return types.none(keys, types.intp, types.intp), (
        lambda context, builder, _, args: _in_registers(
            context, builder, keys, args[0], args[1:], _merge_steps(0, 2 * BLOCK)
        )
    )


@jit
def sort_group(keys: Pointer, first: int, stop: int, network: Network) -> None:
    """Sort blocks [first, stop). If `first` is not 0, a full sorted group lies before them, and takes their best."""
    for block in range(first, stop):
        _sort_block(keys, block)
    step, end, shift = 0, network.ends[stop - first], first
    steps = at(network.steps, 0)  # An array would test each index for being negative.
    for _ in range(2 if first else 1):
        while step < end:
            upper, lower = steps[2 * step] + shift, steps[2 * step + 1] + shift
            if lower < stop:
                _exchange_blocks(keys, upper, lower)
            step += 1
        step, end, shift = network.ends[-1], len(network.steps) // 2, 0
