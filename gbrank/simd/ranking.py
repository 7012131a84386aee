"""The exact ranking of one query: by falling score, with ties in row order.

Scores are rounded to 24-bit levels, which sort without branches. The few rows that rounding merged are then put right.
"""

from typing import NamedTuple

import numpy as np

from gbrank.simd.jit import jit
from gbrank.simd.lanes import LANES, counting, doubles, floats, ints, largest, smallest
from gbrank.simd.memory import Pointer, load, load_until, store
from gbrank.simd.scratch import Doubles, Ints

_COUNTED = 256  # Up to this many rows, a row's index fits beside its level and counting beats a radix sort.
_DIGIT = 8
_BINS = 1 << _DIGIT
_LEVELS = 2.0**24 - 4


class Ranked(NamedTuple):
    """A query's rows from best to worst, their scores in that order, and room to sort them."""

    order: Ints
    scores: Doubles
    levels: Ints
    spare: Ints
    bin_starts: Ints


@jit
def score_range(scores: Pointer, n: int) -> tuple[float, float]:
    high = low = doubles(scores[0])
    for row in range(0, n, LANES):
        some = load_until(scores, row, n, scores[0])
        high, low = np.maximum(high, some), np.minimum(low, some)
    return smallest(low), largest(high)


@jit
def rank_rows(scores: Pointer, n: int, into: Ranked) -> None:
    """Scores must be finite."""
    order, ranked, levels, spare = into.order, into.scores, into.levels, into.spare
    low, high = score_range(scores, n)
    factor = _LEVELS / max(high / 2 - low / 2, 1e-300)  # Halves cannot overflow.
    for row in range(0, n, LANES):
        store(levels, row, ints(floats((high / 2 - load_until(scores, row, n, high) * 0.5) * factor)))
    if n <= _COUNTED:
        _order_by_counting(levels, n, order, spare)
    else:
        _order_by_radix(levels, n, order, spare, into.bin_starts)
    previous, in_order = high, True
    for place in range(n):
        score = ranked[place] = scores[order[place]]
        previous, in_order = score, in_order & (score <= previous)
    if not in_order:
        _repair(order, ranked, n)


@jit
def _order_by_counting(keys: Pointer, n: int, order: Pointer, ranks: Pointer) -> None:
    for first in range(0, n, LANES):
        store(keys, first, ((load(keys, first) - 2**23) << 8) | counting(first))
    for first in range(0, n, 2 * LANES):
        own, next_own, rank, next_rank = load(keys, first), load(keys, first + LANES), ints(0), ints(0)
        for other in range(n):
            rank, next_rank = rank + (own > keys[other]), next_rank + (next_own > keys[other])
        store(ranks, first, rank)
        store(ranks, first + LANES, next_rank)
    for row in range(n):
        order[ranks[row]] = row


@jit
def _order_by_radix(levels: Pointer, n: int, order: Pointer, spare: Pointer, starts: Pointer) -> None:
    source, target = spare, order
    for row in range(0, n, LANES):
        store(source, row, counting(row))
    for shift in range(0, 24, _DIGIT):
        for digit in range(0, _BINS, LANES):
            store(starts, digit, 0)
        for row in range(n):
            starts[(levels[row] >> shift) & (_BINS - 1)] += 1
        start = 0
        for digit in range(_BINS):
            starts[digit], start = start, start + starts[digit]
        for place in range(n):
            row = source[place]
            digit = (levels[row] >> shift) & (_BINS - 1)
            start = starts[digit]
            target[start], starts[digit] = row, start + 1
        source, target = target, source


@jit
def _repair(order: Pointer, ranked: Pointer, n: int) -> None:
    """An insertion sort, which turns into Shell's sort if rows have far to go, as when an outlier took the levels."""
    gap, budget = 1, 8 * n
    while gap:
        for place in range(gap, n):
            row, score, hole = order[place], ranked[place], place
            while hole >= gap and (ranked[hole - gap], row) < (score, order[hole - gap]):
                order[hole], ranked[hole] = order[hole - gap], ranked[hole - gap]
                hole, budget = hole - gap, budget - 1
            order[hole], ranked[hole] = row, score
            if budget < 0:
                break
        if budget < 0:
            gap, budget = n // 2, 2**62
        else:
            gap = 1 if gap == 2 else gap * 5 // 11
