"""The pairs that are neighbours in noisy rankings. Their terms are averaged over the rankings."""

from typing import Any, NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.losses.drivers.bundles import BUNDLE_ROWS
from gbrank.losses.drivers.noisy_bundles import BundleScratch, Bundling, bundling, short_queries
from gbrank.losses.drivers.noisy_rankings import Draws, Sampler, draw_exact, draw_packed, packing_of, sampler
from gbrank.losses.drivers.pairs import Pair, Row, check_pair_count, weighted
from gbrank.losses.drivers.queries import SHORT_ROWS, Kernel, Query
from gbrank.losses.drivers.swaps import Swaps, swap_terms
from gbrank.simd import memory
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lane_math import EXP_RANGE, exp
from gbrank.simd.lanes import LANES, counting, counting_within, floats
from gbrank.simd.memory import at, load, load_pairs, load_until, store, store_pairs, store_until
from gbrank.simd.noise import NO_NOISE, scramble
from gbrank.simd.ranking import score_range
from gbrank.simd.scratch import FloatPairs, Floats, carve, columns


class NoisyNeighbors(NamedTuple):
    options: Any
    swaps: Swaps
    sampler: Sampler
    bundling: Bundling
    permutations: int
    neighbors: int


class _Scratch(NamedTuple):
    terms: FloatPairs  # Each row's exp and gain,
    sums: FloatPairs  # and its gradient and Hessian.
    draws: Draws  # From here on, entry `r * lists + l` is for rank r of ranking l.
    in_transit: FloatPairs  # Terms that come from the rows, or sums that go to them.
    exps: Floats
    gains: Floats
    upper: Floats
    lower: Floats
    slopes: Floats
    curvatures: Floats


def noisy_neighbors(
    pair: Compiled,
    targets: Targets,
    swaps: Swaps,
    credits: np.ndarray | None,
    options: Any,
    noise: int,
    scale: float,
    permutations: int,
    neighbors: int | None,
    seed: int,
) -> Kernel:
    """`pair(options, Pair)` gives a `Term`. Row a is the upper one, and the gap is that of the scores without noise.

    `credits` lets short queries be bundled. It says that the weight of the pair at ranks r and r + 1 is `credits[r]`
    times a number that only changes sign if the rows swap. `pair` then gets the rows in any order, with the sum of
    their credits as a's discount, and 0 as b's.
    """
    neighbors = int(min(neighbors or targets.longest, targets.longest))
    permutations = 1 if noise == NO_NOISE else int(permutations)
    depth = min(int(np.count_nonzero(swaps.discounts)) + neighbors, targets.longest)
    check_pair_count(targets, depth * neighbors * permutations // targets.longest + 1, "Lower neighbors.")
    draws, key_rows = sampler(noise, float(scale), depth)
    short = bundling(noise, float(scale), permutations, credits if neighbors == 1 else None)
    params = NoisyNeighbors(options, swaps, draws, short, permutations, neighbors)
    scratch = max(_Scratch, BundleScratch, key=columns)
    return Kernel(pair, params, scratch, max(key_rows, BUNDLE_ROWS), int(seed), short_queries, _query)


@driver
def _query(pair: Compiled, params: NoisyNeighbors, query: Query) -> None:
    own = carve(_Scratch, query.work, query.stride)
    bottom, top = _begin(query, params.swaps.gains)
    if query.n <= SHORT_ROWS and top - bottom < params.bundling.spread:
        return  # It was bundled.
    packing, exps_fit = packing_of(params.sampler, query.n, bottom, top), top - bottom < EXP_RANGE
    ranks, left = min(params.sampler.depth, query.n), params.permutations
    while left > 0:
        seed, lists = scramble(query.seed, left), min(left, LANES) if packing.usable else 1
        if packing.usable:
            draw_packed(params.sampler, query, packing, seed, lists, own.draws)
        else:
            draw_exact(params.sampler, query, seed, own.draws)
        count, scores = ranks * lists, own.draws.ranked.scores
        _look_up(query, count, exps_fit)
        upper, lower = swap_terms(params.swaps, own.gains, ranks, lists, own.upper, own.lower)
        apart = lists
        for _ in range(min(params.neighbors, ranks - 1)):
            for b in range(apart, count, LANES):
                a = b - apart
                row_a = Row(load(own.gains, a), load(upper, a), load(own.exps, a))
                row_b = Row(load(own.gains, b), load(lower, b), load(own.exps, b))
                both = Pair(row_a, row_b, floats(load(scores, a) - load(scores, b)), exps_fit, params.swaps.kind)
                weight, slope, curvature = pair(params.options, both)
                g, h = weighted(weight, slope, curvature, counting(b) < count)
                store(own.slopes, b, g)
                store(own.curvatures, b, h)
            _add_to_rows(query, count, apart)
            apart += lists
        left -= lists
    _write_back(query, 1.0 / params.permutations)


@jit
def _begin(query: Query, gains: np.ndarray) -> tuple[float, float]:
    """Write each row's terms, and return the range of the scores."""
    own = carve(_Scratch, query.work, query.stride)
    bottom, top = score_range(query.scores, query.n)
    for row in range(0, query.n, LANES):
        exps = exp(floats(load_until(query.scores, row, query.n, top) - top))
        store_pairs(own.terms, row, exps, load_until(at(gains, query.start), row, query.n, 0.0))
        store_pairs(own.sums, row, 0.0, 0.0)
    return bottom, top


@jit
def _look_up(query: Query, count: int, exps_fit: bool) -> None:
    """Copy the terms of the first `count` ranked rows to their ranks."""
    own = carve(_Scratch, query.work, query.stride)
    ranked = own.draws.ranked
    store_pairs(own.in_transit, count, 1.0, 0.0)  # Leftovers in spare lanes may be subnormal, and so slow.
    for a in range(count):
        memory.copy_pair(own.in_transit, a, own.terms, ranked.order[a])
    for a in range(0, count, LANES):
        exps, gains = load_pairs(own.in_transit, a)
        store(own.exps, a, exps)
        store(own.gains, a, gains)
    if not exps_fit:
        for a in range(count):
            ranked.scores[a] = query.scores[ranked.order[a]]


@jit
def _add_to_rows(query: Query, count: int, apart: int) -> None:
    """A row gets its pair below it and its pair above it in one visit."""
    own = carve(_Scratch, query.work, query.stride)
    for a in range(0, count, LANES):
        has_above = counting_within(a, apart, count)
        grad = load_until(own.slopes, a + apart, count, 0.0) - np.where(has_above, load(own.slopes, a), 0.0)
        hess = load_until(own.curvatures, a + apart, count, 0.0) + np.where(has_above, load(own.curvatures, a), 0.0)
        store_pairs(own.in_transit, a, grad, hess)
    for a in range(count):
        memory.add_pair(own.sums, own.draws.ranked.order[a], own.in_transit, a)


@jit
def _write_back(query: Query, share: float) -> None:
    for row in range(0, query.n, LANES):
        grad, hess = load_pairs(carve(_Scratch, query.work, query.stride).sums, row)
        store_until(query.grad, row, query.n, grad * share)
        store_until(query.hess, row, query.n, hess * share)
