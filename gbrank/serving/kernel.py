"""Scoring 256 rows at a time, with no branch that depends on a row. `tables.py` describes what it reads.

Every row starts on a tree's first leaf. The splits are visited in preorder, and each moves the rows that stand on its
first leaf and go right to the first leaf of its right child.
"""

from typing import Annotated, NamedTuple

import numpy as np

from gbrank.serving.tables import (
    BLOCK,
    BOUND,
    CHANNEL,
    FIRST_CODE,
    FIRST_LEAF,
    MASK,
    MISSING,
    RIGHT_LEAF,
    SPLIT_FIELDS,
    THRESHOLDS_PER_CHANNEL,
    UNLISTED,
    Sets,
    Thresholds,
    Trees,
)
from gbrank.simd.byte_lanes import BYTE_LANES, load_bytes, repeated_byte, store_bytes
from gbrank.simd.jit import entry, jit
from gbrank.simd.lanes import LANES, Vector, doubles, floats, ints, reinterpret
from gbrank.simd.memory import Pointer, at, load, pointer_to, store, take_ticket
from gbrank.simd.scratch import Doubles, Floats, Ints, carve, columns
from gbrank.simd.small_tables import SMALL_TABLE, can_pick, pick

_STRIP = 4 * LANES  # The rows that meet a threshold together.
_BYTE_VALUES = 256
_GROUP = 8  # The trees whose leaves are added in one pass over the rows.


class Rows(NamedTuple):
    """A matrix by its address, so that every layout and both kinds of float share one compiled version."""

    address: int
    length: int
    row_bytes: int
    column_bytes: int
    item_bytes: int
    zero: float  # A value that is no larger counts as 0.


class _Scratch(NamedTuple):
    wide: Doubles
    narrow: Floats
    whole: Ints
    totals: Doubles
    leaves: Annotated[Doubles, _GROUP]
    reached: Annotated[Ints, _GROUP // 4]
    channels: Ints  # The first of as many as the model needs.


def scratch_floats(channels: int) -> int:
    return (columns(_Scratch) + channels // 4) * BLOCK


@entry
def score_rows(
    rows: Rows,
    features: np.ndarray,
    thresholds: Thresholds,
    sets: Sets,
    trees: Trees,
    base: float,
    scores: np.ndarray,
    counter: np.ndarray,
    work: np.ndarray,
) -> None:
    """`features` holds the matrix's column for each used feature."""
    scratch, in_float32 = carve(_Scratch, work, BLOCK), trees.leaves.itemsize == 4
    totals = pointer_to(scratch.totals, trees.leaves)
    first = take_ticket(counter) * BLOCK
    while first < rows.length:
        n, channel = min(BLOCK, rows.length - first), pointer_to(scratch.channels, np.int8)
        for slot in range(len(features)):
            _read(rows, rows.address + first * rows.row_bytes + features[slot] * rows.column_bytes, n, scratch.wide)
            _narrow(scratch.wide, n, rows.zero, in_float32, scratch.narrow)
            stop = thresholds.starts[slot + 1]
            for start in range(thresholds.starts[slot], stop, THRESHOLDS_PER_CHANNEL):
                count = min(THRESHOLDS_PER_CHANNEL, stop - start)
                if thresholds.rounded[slot] and rows.item_bytes == 8 and not in_float32:
                    _count_below(scratch.wide, n, at(thresholds.wide, start), count, scratch.whole)
                else:
                    _count_below(scratch.narrow, n, at(thresholds.narrow, start), count, scratch.whole)
                for row in range(0, n, LANES):  # Counting straight into bytes compiles to slower code.
                    store(channel, row, load(scratch.whole, row))
                channel = at(channel, BLOCK)
            if sets.channels[slot]:
                _look_up(scratch.wide, n, sets, slot, in_float32, scratch.whole, channel)
                channel = at(channel, BLOCK * sets.channels[slot])
        for row in range(0, n, LANES):
            store(totals, row, base)
        _add_trees(trees, n, scratch, totals)
        for row in range(n):
            scores[first + row] = totals[row]
        first = take_ticket(counter) * BLOCK


@jit
def _read(rows: Rows, address: int, n: int, into: Pointer) -> None:
    for row in range(n & -_STRIP, (n + _STRIP - 1) & -_STRIP, LANES):
        store(into, row, 0.0)
    if rows.item_bytes == 4:
        for row in range(n):
            into[row] = pointer_to(address + row * rows.row_bytes, np.float32)[0]
    else:
        for row in range(n):
            into[row] = pointer_to(address + row * rows.row_bytes, np.float64)[0]


@jit
def _narrow(wide: Pointer, n: int, zero: float, in_float32: bool, narrow: Pointer) -> None:
    """Leave in `wide` what the host sees. Rounded up, that lies on the same side of any float32 threshold."""
    for row in range(0, (n + _STRIP - 1) & -_STRIP, LANES):
        values = load(wide, row)
        values = doubles(floats(values)) if in_float32 else np.where(abs(values) <= zero, 0.0, values)
        bits = reinterpret(floats(values))
        store(wide, row, values)
        store(narrow, row, reinterpret(np.where(floats(values) < values, bits + 1 - 2 * (bits >> 31), bits)))


@jit
def _count_below(values: Pointer, n: int, thresholds: Pointer, count: int, counts: Pointer) -> None:
    for row in range(0, n, _STRIP):
        some, into = at(values, row), at(counts, row)
        a, b, c, d = load(some, 0), load(some, LANES), load(some, 2 * LANES), load(some, 3 * LANES)
        below_a, below_b, below_c, below_d = ints(a == a) - 1, ints(b == b) - 1, ints(c == c) - 1, ints(d == d) - 1
        for index in range(count):
            threshold = thresholds[index]
            below_a, below_b = below_a + (a > threshold), below_b + (b > threshold)
            below_c, below_d = below_c + (c > threshold), below_d + (d > threshold)
        store(into, 0, below_a)
        store(into, LANES, below_b)
        store(into, 2 * LANES, below_c)
        store(into, 3 * LANES, below_d)


@jit
def _look_up(values: Pointer, n: int, sets: Sets, slot: int, in_float32: bool, places: Pointer, into: Pointer) -> None:
    """Both hosts cut off a code's fraction. XGBoost first rules out negative values, while LightGBM reads -0.5 as 0."""
    classes, channels = at(sets.classes, sets.class_starts[slot]), sets.channels[slot]
    codes = sets.class_starts[slot + 1] - sets.class_starts[slot] - FIRST_CODE
    for row in range(n):
        value = values[row]
        listed = (value >= 0 if in_float32 else value > -1) & (value < codes)
        places[row] = classes[FIRST_CODE + int(value) if listed else UNLISTED if value == value else MISSING]
    for row in range(n):
        found = at(sets.bytes, sets.byte_starts[slot] + places[row] * channels)
        for channel in range(channels):
            into[channel * BLOCK + row] = found[channel]


@jit
def _add_trees(trees: Trees, n: int, scratch: _Scratch, totals: Pointer) -> None:
    """Each row's leaves are added in the trees' order, so the sum is the host's to the last bit."""
    channels, reached = pointer_to(scratch.channels, np.int8), pointer_to(scratch.reached, np.uint8)
    leaves, count = pointer_to(scratch.leaves, trees.leaves), len(trees.leaf_starts) - 1
    for first in range(0, count, _GROUP):
        most_leaves = 0
        for tree in range(first, first + _GROUP):
            own_leaves, own_reached = at(leaves, (tree - first) * BLOCK), at(reached, (tree - first) * BLOCK)
            if tree >= count:
                own_leaves[0] = 0.0
                _sweep(at(trees.splits, 0), 1, channels, own_reached)
                continue
            start = trees.leaf_starts[tree]
            size, splits = trees.leaf_starts[tree + 1] - start, at(trees.splits, (start - tree) * SPLIT_FIELDS)
            most_leaves = max(most_leaves, size)
            if size > min(_BYTE_VALUES, 16 * n):  # A byte cannot number these leaves, or the rows are too few to pay.
                for row in range(n):
                    own_leaves[row] = trees.leaves[start + _walk(splits, size, at(channels, row))]
                    own_reached[row] = row
            else:
                for leaf in range(0, size, LANES):
                    store(own_leaves, leaf, load(trees.leaves, start + leaf))
                _sweep(splits, size, channels, own_reached)
        _add_leaves(leaves, reached, n, can_pick() and most_leaves <= SMALL_TABLE, totals)


@jit
def _add_leaves(leaves: Pointer, reached: Pointer, n: int, in_lanes: bool, totals: Pointer) -> None:
    if in_lanes:
        for row in range(0, n, LANES):
            some = load(totals, row)
            for member in range(0, _GROUP * BLOCK, BLOCK):
                some += pick(at(leaves, member), at(reached, member + row))
            store(totals, row, some)
    else:
        for row in range(n):
            total = totals[row]
            for member in range(0, _GROUP * BLOCK, BLOCK):
                total += at(leaves, member)[reached[member + row]]
            totals[row] = total


@jit
def _sweep(splits: Pointer, size: int, channels: Pointer, reached: Pointer) -> None:
    a = b = c = d = repeated_byte(0)
    for index in range(size - 1):
        split = at(splits, index * SPLIT_FIELDS)
        a, b = _step(a, split, channels, 0), _step(b, split, channels, BYTE_LANES)
        c, d = _step(c, split, channels, 2 * BYTE_LANES), _step(d, split, channels, 3 * BYTE_LANES)
    store_bytes(reached, 0, a)
    store_bytes(reached, BYTE_LANES, b)
    store_bytes(reached, 2 * BYTE_LANES, c)
    store_bytes(reached, 3 * BYTE_LANES, d)


@jit
def _step(leaf: Vector, split: Pointer, channels: Pointer, row: int) -> Vector:
    """Two choices keep the test off the path from one `leaf` to the next, where one joint mask would not."""
    goes_right = load_bytes(channels, split[CHANNEL] + row) & split[MASK] > split[BOUND]
    return np.where(leaf == split[FIRST_LEAF], np.where(goes_right, split[RIGHT_LEAF], split[FIRST_LEAF]), leaf)


@jit
def _walk(split: Pointer, size: int, channels: Pointer) -> int:
    """One row's leaf. It lies from `low` up to `high`."""
    low, high = 0, size
    while high - low > 1:
        middle = split[RIGHT_LEAF]
        if channels[split[CHANNEL]] & split[MASK] > split[BOUND]:
            split, low = at(split, (middle - low) * SPLIT_FIELDS), middle
        else:
            split, high = at(split, SPLIT_FIELDS), middle
    return low
