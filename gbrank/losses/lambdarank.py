"""LambdaRank (Burges, 2010): BPR with each pair weighted by the metric's change if its two rows swap.

Rows are ranked by score, with ties in row order. The defaults are LightGBM's, and give its trees.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.core.gains import GAINS, Gain, parse_metric
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers import pairs
from gbrank.losses.drivers.bundles import BUNDLE_COLUMNS, BUNDLE_FLOATS, Bundle, count_ranks, over_bundles, score_ranges
from gbrank.losses.drivers.pairs import (
    Term,
    all_below,
    lay_out_by_rank,
    logistic_pair,
    over_pairs,
    weighted,
    write_back,
)
from gbrank.losses.drivers.queries import Batch, Kernel, Query, column, over_schedule
from gbrank.losses.drivers.swaps import DCG, SWAP_METRICS, Swaps, metric_swaps, swap_change, swap_terms
from gbrank.simd.jit import entry, jit
from gbrank.simd.lane_math import EXP_RANGE, exp, log
from gbrank.simd.lanes import LANES, Vector, floats, largest
from gbrank.simd.memory import Pointer, as_doubles, as_ints, at, gather, load, load_until, store


class LambdaRankParams(NamedTuple):
    swaps: Swaps
    top: int
    normalize: bool


class _Ranking(NamedTuple):
    kind: int
    gains: Pointer
    upper: Pointer
    lower: Pointer
    exps: Pointer
    exps_fit: bool
    by_gap: bool


@jit
def _term(change: Vector, gap: Vector, exp_a: Vector, exp_b: Vector, exps_fit: bool, by_gap: Vector) -> Term:
    slope, curvature = logistic_pair(change, gap, exp_a, exp_b, exps_fit)
    return change / np.where(by_gap, abs(gap) + 0.01, 1.0), slope, curvature


@jit
def _damping(params: LambdaRankParams, pull: Vector) -> Vector:
    """log2(1 + p) / p, where p is twice the sum of the pairs' gradients."""
    above_one = floats(1.0 + 2.0 * pull)  # Dividing by the rounded value keeps the ratio exact near 0.
    ratio = np.where(above_one > 1.0, log(above_one) / (above_one - 1.0), 1.0) * (1 / math.log(2))
    return ratio if params.normalize else floats(1.0)


@jit
def _pair(ranking: _Ranking, query: Query, a: int, b: int, gap: Vector) -> Term:
    gain_a, upper_a = floats(ranking.gains[a]), floats(ranking.upper[a])
    change = swap_change(ranking.kind, gain_a, load(ranking.gains, b), upper_a, load(ranking.lower, b))
    return _term(change, gap, floats(ranking.exps[a]), load(ranking.exps, b), ranking.exps_fit, ranking.by_gap)


@jit
def _query(params: LambdaRankParams, query: Query) -> None:
    lay_out_by_rank(query, params.swaps.gains)
    scores, gains = as_doubles(column(query, pairs.SCORES)), column(query, pairs.VALUES)
    exps, spread = column(query, pairs.SPARE), scores[0] - scores[query.n - 1]
    for place in range(0, query.n, LANES):
        store(exps, place, exp(floats(load_until(scores, place, query.n, scores[0]) - scores[0])))
    spare = column(query, pairs.SPARE + 1), column(query, pairs.SPARE + 2)
    upper, lower = swap_terms(params.swaps, gains, query.n, 1, spare[0], spare[1])
    ranking = _Ranking(
        params.swaps.kind, gains, upper, lower, exps, spread < EXP_RANGE, params.normalize & (spread > 0)
    )
    pull = over_pairs(_pair, all_below, ranking, query, min(params.top, query.n - 1))
    write_back(query, _damping(params, pull))


@jit
def _bundle(params: LambdaRankParams, bundle: Bundle) -> None:
    """DCG's change needs only the two rows' ranks, so the rows stay where they are."""
    ranks, discounts, exps = as_ints(bundle.spare), at(bundle.spare, BUNDLE_FLOATS), at(bundle.spare, 2 * BUNDLE_FLOATS)
    scores, gains, grad, hess, end = bundle.scores, bundle.gains, bundle.grad, bundle.hess, bundle.n * LANES
    low, high = score_ranges(bundle)
    exps_fit, by_gap = largest(high - low) < EXP_RANGE, (high > low) & params.normalize
    count_ranks(bundle, ranks)
    for a in range(0, end, LANES):
        store(discounts, a, gather(at(params.swaps.discounts, 0), ranks, a))
        store(exps, a, exp(floats(load(scores, a) - high)))
    pull = floats(0.0)
    for b in range(LANES, end, LANES):
        score_b, gain_b, discount_b, exp_b = load(scores, b), load(gains, b), load(discounts, b), load(exps, b)
        real, leads = bundle.sizes > b // LANES, load(ranks, b) < params.top
        grad_b, hess_b = floats(0.0), floats(0.0)
        for a in range(0, b, LANES):
            change = swap_change(DCG, load(gains, a), gain_b, load(discounts, a), discount_b)
            gap = floats(load(scores, a) - score_b)
            weight, slope, curvature = _term(change, gap, load(exps, a), exp_b, exps_fit, by_gap)
            g, h = weighted(weight, slope, curvature, real & (leads | (load(ranks, a) < params.top)))
            store(grad, a, load(grad, a) + g)
            store(hess, a, load(hess, a) + h)
            grad_b, hess_b, pull = grad_b - g, hess_b + h, pull + abs(g)
        store(grad, b, grad_b)
        store(hess, b, hess_b)
    damping = _damping(params, pull)
    for a in range(0, end, LANES):
        store(grad, a, load(grad, a) * damping)
        store(hess, a, load(hess, a) * damping)


@jit
def _short_queries(params: LambdaRankParams, batch: Batch, work: np.ndarray, first: int, last: int) -> int:
    if params.swaps.kind != DCG:
        return first
    return over_bundles(_bundle, params, params.swaps.gains, batch, work, first, last)


@entry
def _queries(params: LambdaRankParams, batch: Batch, counter: np.ndarray, work: np.ndarray) -> bool:
    return over_schedule(_short_queries, _query, params, batch, counter, work)


@register("lambdarank")
@dataclass(frozen=True)
class LambdaRank(Loss):
    """`metric` is "ndcg", "dcg", "map", "mrr" or "err", with an optional "@k".

    Only pairs with a row among the top `truncation` count, and plain "ndcg" takes its ideal DCG there. `normalize`
    divides a pair's weight by 0.01 + its score gap, and damps a query's total as LightGBM does. That would undo
    inverse propensities, so they turn it off.
    """

    metric: str = "ndcg"
    truncation: int | None = 30
    normalize: bool = True
    gain: Gain = "exponential"
    max_label: float = 4

    def __post_init__(self) -> None:
        parse_metric(self.metric, SWAP_METRICS)
        if self.truncation is not None:
            check_count("truncation", self.truncation)
        check_choice("normalize", self.normalize, (True, False))
        check_choice("gain", self.gain, GAINS)
        check_positive("max_label", self.max_label, 100)

    def kernel(self, targets: Targets) -> Kernel:
        swaps = metric_swaps(targets, self.metric, self.gain, self.max_label, self.truncation)
        top = min(int(np.count_nonzero(swaps.discounts)), int(self.truncation or targets.longest))
        pairs.check_pair_count(targets, top, "Set truncation.")
        params = LambdaRankParams(swaps, top, self.normalize and targets.propensity is None)
        columns, column_rows = max(pairs.PAIR_COLUMNS, BUNDLE_COLUMNS + 3), max(targets.longest, BUNDLE_FLOATS)
        return Kernel(_queries, params, columns, column_rows, useful=targets.varies(swaps.gains))
