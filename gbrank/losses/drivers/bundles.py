"""Short queries, 16 at a time. Alone, each would leave most lanes idle and wait on its own results.

A bundle lies in scratch with one query in each lane: row r of query l is entry `r * LANES + l` of a column.
"""

from typing import Any, NamedTuple

import numpy as np

from gbrank.losses.drivers.queries import SHORT_ROWS, Batch
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lanes import LANES, Vector, ints
from gbrank.simd.memory import Pointer, as_doubles, as_ints, at, load, store

BUNDLE_FLOATS = SHORT_ROWS * LANES  # In each scratch column.
_SCORES, _GAINS, _GRAD, _HESS, BUNDLE_COLUMNS = 0, 2, 3, 4, 5  # The columns from BUNDLE_COLUMNS on are the kernel's.
_NO_SCORE = -1e300  # Ranks the rows past a query's end last.


class Bundle(NamedTuple):
    """`n` is the longest query's size. `grad` and `hess` start at 0."""

    n: int
    sizes: Vector
    scores: Pointer
    gains: Pointer
    grad: Pointer
    hess: Pointer
    spare: Pointer


@driver
def over_bundles(
    kernel: Compiled, params: Any, gains: np.ndarray, batch: Batch, work: np.ndarray, first: int, last: int
) -> int:
    """Run `kernel(params, bundle)` on the short queries that lead a chunk's schedule. Returns the slot after them."""
    while first < last and batch.schedule[first] < 0:
        first += 1
    stop = first
    while stop < last and _span(batch, stop)[1] <= SHORT_ROWS:
        stop += 1
    for slot in range(first, stop, LANES):
        count = min(LANES, stop - slot)
        bundle = _lay_out(batch, gains, work, slot, count)
        kernel(params, bundle)
        _write_back(batch, bundle, slot, count)
    return stop


@jit
def _span(batch: Batch, slot: int) -> tuple[int, int]:
    """The first row and the size of the query in a slot of the schedule."""
    offsets = at(batch.offsets, batch.schedule[slot])
    return offsets[0], offsets[1] - offsets[0]


@jit
def _lay_out(batch: Batch, all_gains: np.ndarray, work: np.ndarray, slot: int, count: int) -> Bundle:
    scores, gains = as_doubles(at(work, _SCORES * BUNDLE_FLOATS)), at(work, _GAINS * BUNDLE_FLOATS)
    grad, hess = at(work, _GRAD * BUNDLE_FLOATS), at(work, _HESS * BUNDLE_FLOATS)
    spare = at(work, BUNDLE_COLUMNS * BUNDLE_FLOATS)
    sizes = as_ints(spare)
    n = _span(batch, slot + count - 1)[1]  # The schedule puts the longest last.
    store(sizes, 0, 0)
    for entry in range(0, n * LANES, LANES):
        store(scores, entry, _NO_SCORE)
        store(gains, entry, 0.0)
        store(grad, entry, 0.0)
        store(hess, entry, 0.0)
    for lane in range(count):
        start, size = _span(batch, slot + lane)
        sizes[lane] = size
        own_scores, own_gains = at(batch.scores, start), at(all_gains, start)
        for row in range(size):
            scores[row * LANES + lane], gains[row * LANES + lane] = own_scores[row], own_gains[row]
    return Bundle(n, load(sizes, 0), scores, gains, grad, hess, spare)


@jit
def _write_back(batch: Batch, bundle: Bundle, slot: int, count: int) -> None:
    for lane in range(count):
        start, size = _span(batch, slot + lane)
        grad, hess = at(batch.grad, start), at(batch.hess, start)
        for row in range(size):
            grad[row], hess[row] = bundle.grad[row * LANES + lane], bundle.hess[row * LANES + lane]


@jit
def score_ranges(bundle: Bundle) -> tuple[Vector, Vector]:
    low = high = load(bundle.scores, 0)
    for row in range(1, bundle.n):
        scores = load(bundle.scores, row * LANES)
        low, high = np.where(bundle.sizes > row, np.minimum(low, scores), low), np.maximum(high, scores)
    return low, high


@jit
def count_ranks(bundle: Bundle, ranks: Pointer) -> None:
    """Write each row's rank from 0, by falling score with ties in row order."""
    for b in range(0, bundle.n * LANES, LANES):
        own, rank = load(bundle.scores, b), ints(b // LANES)
        for a in range(0, b, LANES):
            passes = ints(own > load(bundle.scores, a))
            rank -= passes
            store(ranks, a, load(ranks, a) + passes)
        store(ranks, b, rank)
