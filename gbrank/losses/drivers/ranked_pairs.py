"""The pairs of a loss whose weights depend on the current ranks. Tied scores keep row order."""

import math
from typing import Any, NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.losses.drivers import bundles, pairs
from gbrank.losses.drivers.bundles import BUNDLE_ROWS, Bundle
from gbrank.losses.drivers.pairs import Pair, PairScratch, Row, Term
from gbrank.losses.drivers.queries import NO_VALUES, Batch, Kernel, Query
from gbrank.losses.drivers.swaps import DCG, Swaps, swap_terms
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lane_math import EXP_RANGE, exp, log
from gbrank.simd.lanes import LANES, Vector, floats, largest
from gbrank.simd.memory import Pointer, at, gather, load, load_until, store
from gbrank.simd.scratch import Floats, carve, columns


class RankedPairs(NamedTuple):
    options: Any
    swaps: Swaps
    top: int  # Only pairs with a row this high count.
    damped: bool
    by_distance: np.ndarray  # Padded by a lane's width at both ends.


class _Scratch(NamedTuple):
    rows: PairScratch
    exps: Floats
    upper: Floats
    lower: Floats


class _Ranking(NamedTuple):
    params: RankedPairs
    upper: Pointer
    lower: Pointer
    exps: Pointer
    spread: float


def ranked_pairs(
    pair: Compiled,
    targets: Targets,
    swaps: Swaps,
    truncation: int | None,
    options: Any = (),
    damped: bool = False,
    by_distance: np.ndarray = NO_VALUES,
) -> Kernel:
    """`pair(options, Pair)` gives a `Term`, and must not care which row of a pair is a.

    It gets `by_distance[d - 1]` for ranks d apart. `damped` applies `_damping`.
    """
    top = min(int(np.count_nonzero(swaps.discounts)), int(truncation or targets.longest))
    pairs.check_pair_count(targets, top, "Set truncation.")
    table = np.pad(by_distance, (LANES + 1, targets.longest + LANES - len(by_distance))).astype(np.float32)
    params = RankedPairs(options, swaps, top, damped, table)
    return Kernel(pair, params, max(_Scratch, Bundle, key=columns), BUNDLE_ROWS, alone=_query, bundled=_short_queries)


@driver
def _query(pair: Compiled, params: RankedPairs, query: Query) -> None:
    own = carve(_Scratch, query.work, query.stride)
    ranking = _rank(params, own, query)
    pull = pairs.over_pairs(_meet, pairs.all_below, pair, ranking, own.rows, query, min(params.top, query.n - 1))
    pairs.write_back(own.rows, query, _damping(params.damped, pull))


@jit
def _rank(params: RankedPairs, own: _Scratch, query: Query) -> _Ranking:
    pairs.lay_out_by_rank(own.rows, query, params.swaps.gains)
    scores = own.rows.ranked.scores
    for place in range(0, query.n, LANES):
        store(own.exps, place, exp(floats(load_until(scores, place, query.n, scores[0]) - scores[0])))
    upper, lower = swap_terms(params.swaps, own.rows.values, query.n, 1, own.upper, own.lower)
    return _Ranking(params, upper, lower, own.exps, scores[0] - scores[query.n - 1])


@driver
def _meet(pair: Compiled, ranking: _Ranking, rows: PairScratch, a: int, b: int, gap: Vector) -> Term:
    params, spread = ranking.params, ranking.spread
    row_a = Row(floats(rows.values[a]), floats(ranking.upper[a]), floats(ranking.exps[a]))
    row_b = Row(load(rows.values, b), load(ranking.lower, b), load(ranking.exps, b))
    by_distance = load(params.by_distance, LANES + b - a)
    return pair(params.options, Pair(row_a, row_b, gap, spread < EXP_RANGE, params.swaps.kind, spread > 0, by_distance))


@driver
def _short_queries(pair: Compiled, params: RankedPairs, batch: Batch, work: np.ndarray, first: int, last: int) -> int:
    """DCG's change needs only the two rows' ranks, so the rows can stay where they are, in bundles."""
    start, stop = bundles.short_slots(batch, first, last if params.swaps.kind == DCG else first)
    bundle = carve(Bundle, work, BUNDLE_ROWS)
    for slot in range(start, stop, LANES):
        count = min(LANES, stop - slot)
        end = bundles.lay_out(bundle, batch, params.swaps.gains, slot, count)
        exps_fit, scores_differ = _rank_bundle(bundle, end, params.swaps.discounts)
        pull = _bundle_pairs(pair, params, bundle, end, exps_fit, scores_differ)
        bundles.write_back(bundle, end, _damping(params.damped, pull), batch, slot)
    return stop


@jit
def _rank_bundle(bundle: Bundle, end: int, discounts: np.ndarray) -> tuple[bool, Vector]:
    low, high = bundles.score_ranges(bundle, end)
    bundles.count_ranks(bundle, end)
    for a in range(0, end, LANES):
        store(bundle.discounts, a, gather(discounts, load(bundle.ranks, a)))
        store(bundle.exps, a, exp(floats(load(bundle.scores, a) - high)))
    return largest(high - low) < EXP_RANGE, high > low


@driver
def _bundle_pairs(
    pair: Compiled, params: RankedPairs, bundle: Bundle, end: int, exps_fit: bool, scores_differ: Vector
) -> Vector:
    sizes, pull = load(bundle.sizes, 0), floats(0.0)
    for b in range(LANES, end, LANES):
        row_b = Row(load(bundle.gains, b), load(bundle.discounts, b), load(bundle.exps, b))
        score_b, rank_b, grad_b, hess_b = load(bundle.scores, b), load(bundle.ranks, b), floats(0.0), floats(0.0)
        real, leads = sizes > b // LANES, rank_b < params.top
        for a in range(0, b, LANES):
            row_a = Row(load(bundle.gains, a), load(bundle.discounts, a), load(bundle.exps, a))
            gap, rank_a = floats(load(bundle.scores, a) - score_b), load(bundle.ranks, a)
            by_distance = gather(at(params.by_distance, LANES), np.maximum(rank_a - rank_b, rank_b - rank_a))
            both = Pair(row_a, row_b, gap, exps_fit, DCG, scores_differ, by_distance)
            weight, slope, curvature = pair(params.options, both)
            g, h = pairs.weighted(weight, slope, curvature, real & (leads | (rank_a < params.top)))
            store(bundle.grad, a, load(bundle.grad, a) + g)
            store(bundle.hess, a, load(bundle.hess, a) + h)
            grad_b, hess_b, pull = grad_b - g, hess_b + h, pull + abs(g)
        store(bundle.grad, b, grad_b)
        store(bundle.hess, b, hess_b)
    return pull


@jit
def _damping(damped: bool, pull: Vector) -> Vector:
    """LightGBM's factor for a query: log2(1 + p) / p, where p is twice the sum of the pairs' gradients."""
    above_one = floats(1.0 + 2.0 * pull)  # Dividing by the rounded value keeps the ratio exact near 0.
    ratio = np.where(above_one > 1.0, log(above_one) / (above_one - 1.0), 1.0) * (1 / math.log(2))
    return ratio if damped else floats(1.0)
