"""The pair driver. A pair loss is a term in the pair's margin, times a weight for the pair.

Rows are first laid out in scratch, by label or by rank. Each row `a` then meets the rows below it, 16 at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.losses.drivers.queries import Query
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lane_math import exp
from gbrank.simd.lanes import LANES, Vector, counting_within, floats, total
from gbrank.simd.memory import at, load, load_pairs, store, store_pairs, store_totals
from gbrank.simd.ranking import Ranked, rank_rows
from gbrank.simd.scratch import FloatPairs, Floats

MAX_PAIRS = 4 * 10**10
Term = tuple[Vector, Vector, Vector]
"""A pair's weight, which is negative where row a should lose, and the term's two derivatives in the winner's margin."""


class Row(NamedTuple):
    gain: Vector
    discount: Vector  # Its rank's, or for MAP and ERR its part of the change under a swap (see swaps.py).
    exp: Vector  # Of its score, less the query's top one.


class Pair(NamedTuple):
    """Sixteen pairs of ranked rows, as a loss's `_pair` function sees them. Either row may be the better one."""

    a: Row
    b: Row
    gap: Vector  # a's score less b's.
    exps_fit: bool  # Whether the query's scores lie close enough for their exps to fit float32.
    metric: int
    scores_differ: Vector = True  # Only `ranked_pairs` gives this and the next. Whether any in the query do.
    by_distance: Vector = 0.0  # The loss's own table, at the distance between the two ranks.


class PairScratch(NamedTuple):
    """A query's rows in the order of their labels or scores."""

    ranked: Ranked  # Scores stay float64: float32 would blur close scores far from the query's others.
    values: Floats  # Each row's gain, label or weight, as the loss needs.
    grad: Floats  # From the pairs in which a row is b,
    hess: Floats
    own_sums: FloatPairs  # and both from those in which it is a.


def check_pair_count(targets: Targets, partners: int | None, advice: str) -> None:
    """Refuse a query that would take minutes in every round. A row meets `partners` others, or all."""
    if targets.longest * min(partners or targets.longest, targets.longest) > MAX_PAIRS:
        raise ValueError(
            f"Query {targets.sizes.argmax()} has {targets.longest:,} rows, and so more pairs than the limit of "
            f"{MAX_PAIRS:,}. {advice}"
        )


@jit
def logistic_term(margin: Vector) -> tuple[Vector, Vector]:
    """First and second derivative of log(1 + exp(-margin))."""
    return _logistic_of_exps(floats(1.0), floats(1.0), exp(margin))


@jit
def logistic_pair(weight: Vector, pair: Pair) -> tuple[Vector, Vector]:
    """The same for a pair that a wins where `weight` is positive, and b elsewhere.

    One exp for each row stands in for one for each pair, if they fit.
    """
    exp_a, exp_b = (pair.a.exp, pair.b.exp) if pair.exps_fit else (floats(1.0), exp(-pair.gap))
    return _logistic_of_exps(np.where(weight > 0.0, exp_b, exp_a), exp_a, exp_b)


@jit
def _logistic_of_exps(loser: Vector, first: Vector, second: Vector) -> tuple[Vector, Vector]:
    share = 1.0 / (first + second)
    return -loser * share, (first * share) * (second * share)


@jit
def weighted(weight: Vector, slope: Vector, curvature: Vector, inside: Vector) -> tuple[Vector, Vector]:
    """What a pair adds to its upper row's gradient, and to both rows' Hessians."""
    weight = np.where(inside, weight, 0.0)  # Not `inside & ...`: AVX2 combines flags slowly.
    counts = weight != 0.0
    return np.where(counts, weight * slope, 0.0), np.where(counts, abs(weight) * curvature, 0.0)


@driver
def over_pairs(
    meet: Compiled, partners: Compiled, formula: Compiled, params: Any, rows: PairScratch, query: Query, top: int
) -> float:
    """Sum the pairs of the first `top` rows, and return the sum of the gradients' sizes.

    `partners(params, query, a)` gives the first row that `a` meets, the first block of rows to visit, and the step.
    `meet(formula, params, rows, a, b, gap)` gives the `Term` of `a` and the 16 rows from `b` on.
    """
    scores, grad, hess = rows.ranked.scores, rows.grad, rows.hess
    _clear(rows, query.n)
    pull = floats(0.0)
    for a in range(top):
        first, b, step = partners(params, query, a)
        own_grad, own_hess = floats(0.0), floats(0.0)
        while b < query.n:
            weight, slope, curvature = meet(formula, params, rows, a, b, floats(scores[a] - load(scores, b)))
            g, h = weighted(weight, slope, curvature, counting_within(b, first, query.n))
            store(grad, b, load(grad, b) - g)
            store(hess, b, load(hess, b) + h)
            own_grad, own_hess, pull = own_grad + g, own_hess + h, pull + abs(g)
            b += step
        store_totals(rows.own_sums, a, own_grad, own_hess)
    return total(pull)


@jit
def _clear(rows: PairScratch, n: int) -> None:
    store(rows.ranked.scores, n, 0.0)
    for row in range(0, n, LANES):
        store(rows.grad, row, 0.0)
        store(rows.hess, row, 0.0)
        store_pairs(rows.own_sums, row, 0.0, 0.0)


@jit
def write_back(rows: PairScratch, query: Query, scale: Vector | float) -> None:
    for place in range(0, query.n, LANES):
        own_grad, own_hess = load_pairs(rows.own_sums, place)
        store(rows.grad, place, (load(rows.grad, place) + own_grad) * scale)
        store(rows.hess, place, (load(rows.hess, place) + own_hess) * scale)
    for place in range(query.n):
        row = rows.ranked.order[place]
        query.grad[row], query.hess[row] = rows.grad[place], rows.hess[place]


@jit
def lay_out_by_rank(rows: PairScratch, query: Query, gains: np.ndarray) -> None:
    own_gains = at(gains, query.start)
    rank_rows(query.scores, query.n, rows.ranked)
    store(rows.values, (query.n - 1) & -LANES, 0.0)  # Leftovers in spare lanes may be subnormal, and so slow.
    for place in range(query.n):
        rows.values[place] = own_gains[rows.ranked.order[place]]


@jit
def all_below(params: Any, query: Query, a: int) -> tuple[int, int, int]:
    return a + 1, (a + 1) & -LANES, LANES
