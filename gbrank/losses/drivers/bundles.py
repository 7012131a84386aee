"""Short queries, 16 at a time. Alone, each would leave most lanes idle and wait on its own results."""

from typing import NamedTuple

import numpy as np

from gbrank.losses.drivers.queries import SHORT_ROWS, Batch
from gbrank.simd.jit import jit
from gbrank.simd.lanes import LANES, Vector, ints
from gbrank.simd.memory import at, load, store
from gbrank.simd.scratch import Doubles, Floats, Ints

BUNDLE_ROWS = SHORT_ROWS * LANES
_NO_SCORE = -1e300  # Ranks the rows past a query's end last.


class Bundle(NamedTuple):
    """One query in each lane: row r of query l is entry `r * LANES + l`. Entries from `end` on are not in use."""

    scores: Doubles
    gains: Floats
    grad: Floats
    hess: Floats
    ranks: Ints
    discounts: Floats
    exps: Floats
    rows: Ints  # Where each entry lies in the batch, from the first query's start.
    starts: Ints  # This and the next have one entry for each lane.
    sizes: Ints


@jit
def short_slots(batch: Batch, first: int, last: int) -> tuple[int, int]:
    """The range of short queries that leads the slots [first, last) of the schedule."""
    while first < last and batch.schedule[first] < 0:
        first += 1
    stop = first
    while stop < last and _span(batch, stop)[1] <= SHORT_ROWS:
        stop += 1
    return first, stop


@jit
def _span(batch: Batch, slot: int) -> tuple[int, int]:
    """The first row and the size of the query in a slot of the schedule."""
    offsets = at(batch.offsets, batch.schedule[slot])
    return offsets[0], offsets[1] - offsets[0]


@jit
def lay_out(bundle: Bundle, batch: Batch, all_gains: np.ndarray, slot: int, count: int) -> int:
    """Fill the bundle with `count` queries from `slot` on, and return its `end`. Spare lanes repeat the last one."""
    origin = _span(batch, slot)[0]
    for lane in range(LANES):
        start, bundle.sizes[lane] = _span(batch, slot + min(lane, count - 1))
        bundle.starts[lane] = start - origin
    starts, sizes, longest = load(bundle.starts, 0), load(bundle.sizes, 0), bundle.sizes[LANES - 1]
    scores, gains = at(batch.scores, origin), at(all_gains, origin)
    for row in range(longest):  # The schedule puts the longest last.
        store(bundle.rows, row * LANES, starts + np.minimum(sizes - 1, row))
    for entry in range(longest * LANES):
        row = bundle.rows[entry]
        bundle.scores[entry], bundle.gains[entry] = scores[row], gains[row]
    for row in range(longest):
        store(bundle.scores, row * LANES, np.where(sizes > row, load(bundle.scores, row * LANES), _NO_SCORE))
        store(bundle.grad, row * LANES, 0.0)
        store(bundle.hess, row * LANES, 0.0)
    return longest * LANES


@jit
def write_back(bundle: Bundle, end: int, scale: Vector, batch: Batch, slot: int) -> None:
    for entry in range(0, end, LANES):
        store(bundle.grad, entry, load(bundle.grad, entry) * scale)
        store(bundle.hess, entry, load(bundle.hess, entry) * scale)
    origin = _span(batch, slot)[0]
    grad, hess = at(batch.grad, origin), at(batch.hess, origin)
    for entry in range(end - 1, -1, -1):  # Backwards, as the entries past a query's end name its last row too.
        row = bundle.rows[entry]
        grad[row], hess[row] = bundle.grad[entry], bundle.hess[entry]


@jit
def score_ranges(bundle: Bundle, end: int) -> tuple[Vector, Vector]:
    low = high = load(bundle.scores, 0)
    for row in range(1, end // LANES):
        scores = load(bundle.scores, row * LANES)
        low, high = np.where(load(bundle.sizes, 0) > row, np.minimum(low, scores), low), np.maximum(high, scores)
    return low, high


@jit
def count_ranks(bundle: Bundle, end: int) -> None:
    """Write each row's rank from 0, by falling score with ties in row order."""
    for b in range(0, end, LANES):
        own, rank = load(bundle.scores, b), ints(b // LANES)
        for a in range(0, b, LANES):
            passes = ints(own > load(bundle.scores, a))
            rank -= passes
            store(bundle.ranks, a, load(bundle.ranks, a) + passes)
        store(bundle.ranks, b, rank)
