"""The noisy neighbours of short queries, with one query in each lane.

A short query has few pairs, and its rankings meet them again and again. So each ranking only adds to its pairs'
credits, and a pair's term is taken once, at the end.

Rows are sorted by exp(score / scale) * exp(noise), where the exp of logistic noise is u / (1 - u) for a uniform u. The
bits of positive floats sort as ints do, and the lowest give way to the row's index.

A row's u starts at random, and moves on by a fixed step for each ranking, modulo 1. So within a ranking the rows'
noises are independent, while a row's noises spread evenly over the rankings, which lowers the variance. The steps are
square roots of primes, as in Richtmyer's sequence, so that no rows move in step.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gbrank.losses.drivers import bundles
from gbrank.losses.drivers.bundles import BUNDLE_ROWS, Bundle
from gbrank.losses.drivers.noisy_rankings import pad_last_block
from gbrank.losses.drivers.pairs import Pair, Row, weighted
from gbrank.losses.drivers.queries import SHORT_ROWS, Batch, seed_of
from gbrank.losses.drivers.swaps import DCG
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lane_math import EXP_RANGE, exp
from gbrank.simd.lane_sort import BLOCK, Network, network, sort_group
from gbrank.simd.lanes import LANES, floats, ints, reinterpret, total
from gbrank.simd.memory import at, load, store
from gbrank.simd.noise import LOGISTIC, seeded, uniform_of
from gbrank.simd.scratch import Floats, Ints, carve

_ROW_MASK = SHORT_ROWS - 1
_PRIMES = [n for n in range(2, 5 * SHORT_ROWS) if all(n % factor for factor in range(2, n))]
_STEPS = (np.sqrt(_PRIMES) % 1 * 2**32).astype(np.uint32).view(np.int32)
_MOST_PERMUTATIONS = 2**17  # Leaves the top credit 8,192 units.


class Bundling(NamedTuple):
    spread: float  # A query is bundled if its scores lie closer than this.
    credits: np.ndarray  # For the pair at each rank and the next, in whole units: ints are quicker to add in memory.
    unit: float
    network: Network


class BundleScratch(NamedTuple):
    bundle: Bundle
    seeds: Ints  # One for each lane.
    states: Ints  # Each row's u, in units of 2^-32.
    plain_keys: Floats
    keys: Ints
    credits: Annotated[Ints, SHORT_ROWS // 2]  # Those of rows a < b start at `(b * (b - 1) / 2 + a) * LANES`.


def bundling(noise: int, scale: float, permutations: int, credits: np.ndarray | None) -> Bundling:
    """Queries are bundled only with logistic noise and `credits`."""
    sorter = network(SHORT_ROWS // BLOCK)
    if credits is None or noise != LOGISTIC or permutations > _MOST_PERMUTATIONS:
        return Bundling(0.0, np.empty(0, np.int32), 0.0, sorter)
    unit = float(credits.max()) * permutations / 2**30
    units = np.rint(credits[:SHORT_ROWS].astype(np.float64) / unit).astype(np.int32)
    return Bundling(EXP_RANGE * min(scale, 1.0), np.trim_zeros(units, "b"), unit, sorter)


@driver
def short_queries(pair: Compiled, params: Any, batch: Batch, work: np.ndarray, first: int, last: int) -> int:
    """If a query's scores lie too far apart, all slots are handed on, and those that were bundled must be skipped."""
    start, stop = bundles.short_slots(batch, first, last if params.bundling.spread else first)
    own, left = carve(BundleScratch, work, BUNDLE_ROWS), stop
    for slot in range(start, stop, LANES):
        count = min(LANES, stop - slot)
        end = bundles.lay_out(own.bundle, batch, params.swaps.gains, slot, count)
        if _begin(params, own, end, batch, slot, count):
            left = first
        _add_credits(params, own, end)
        _take_terms(pair, params.options, own, end)
        bundles.write_back(own.bundle, end, params.bundling.unit / params.permutations, batch, slot)
    return left


@jit
def _begin(params: Any, own: BundleScratch, end: int, batch: Batch, slot: int, count: int) -> bool:
    """Write the seeds, exps and keys without noise. Returns whether some query's scores lie too far apart."""
    bundle, rows = own.bundle, end // LANES
    for lane in range(LANES):
        own.seeds[lane] = seed_of(batch, batch.schedule[slot + min(lane, count - 1)])
    low, high = bundles.score_ranges(bundle, end)
    for row in range(rows):
        below_top = floats(load(bundle.scores, row * LANES) - high)
        exps = exp(below_top)
        key = exps if params.sampler.scale == 1 else exp(below_top * (1.0 / params.sampler.scale))
        store(own.plain_keys, row * LANES, np.where(load(bundle.sizes, 0) > row, key, 0.0))
        store(own.states, row * LANES, seeded(load(own.seeds, 0), row))
        store(bundle.exps, row * LANES, exps)
    for place in range(rows * (rows - 1) // 2):
        store(own.credits, place * LANES, 0)
    return total(ints(high - low < params.bundling.spread)) < LANES


@jit
def _add_credits(params: Any, own: BundleScratch, end: int) -> None:
    rows, keys, credits = end // LANES, own.keys, params.bundling.credits
    ranks = min(rows - 1, len(credits))
    for _ in range(params.permutations):
        _rank(params, own, rows)
        for rank in range(ranks):  # The keys give way to the places of their pairs' credits.
            upper, lower = load(keys, rank * LANES) & _ROW_MASK, load(keys, (rank + 1) * LANES) & _ROW_MASK
            a, b = np.minimum(upper, lower), np.maximum(upper, lower)
            store(keys, rank * LANES, b * (b - 1) * (LANES // 2) + a * LANES)
        for rank in range(ranks):
            places, credit = at(keys, rank * LANES), credits[rank]
            for lane in range(LANES):
                own.credits[places[lane] + lane] += credit


@jit
def _rank(params: Any, own: BundleScratch, rows: int) -> None:
    """Sort the keys under the next noise. The rows past a query's end come last."""
    pad_last_block(own.keys, rows)
    for row in range(rows):
        state = load(own.states, row * LANES)
        store(own.states, row * LANES, state + _STEPS[row])
        uniform = uniform_of(state)
        key = load(own.plain_keys, row * LANES) * uniform / (1.0 - uniform)
        store(own.keys, row * LANES, (reinterpret(key) & ~_ROW_MASK) | row)
    sort_group(own.keys, 0, (rows + BLOCK - 1) // BLOCK, params.bundling.network)


@driver
def _take_terms(pair: Compiled, options: Any, own: BundleScratch, end: int) -> None:
    bundle, place = own.bundle, 0
    for b in range(LANES, end, LANES):
        row_b = Row(load(bundle.gains, b), floats(0.0), load(bundle.exps, b))
        real, grad_b, hess_b = load(bundle.sizes, 0) > b // LANES, floats(0.0), floats(0.0)
        for a in range(0, b, LANES):
            row_a = Row(load(bundle.gains, a), floats(load(own.credits, place + a)), load(bundle.exps, a))
            gap = floats(load(bundle.scores, a) - load(bundle.scores, b))
            weight, slope, curvature = pair(options, Pair(row_a, row_b, gap, True, DCG))
            g, h = weighted(weight, slope, curvature, real)
            store(bundle.grad, a, load(bundle.grad, a) + g)
            store(bundle.hess, a, load(bundle.hess, a) + h)
            grad_b, hess_b = grad_b - g, hess_b + h
        store(bundle.grad, b, grad_b)
        store(bundle.hess, b, hess_b)
        place += b
