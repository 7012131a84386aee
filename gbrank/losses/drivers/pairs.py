"""The pair driver. A pair loss is a term in the pair's margin, times a weight for the pair.

Rows are first laid out in scratch, by label or by rank. Each row `a` then meets the rows below it, 16 at a time.
"""

from typing import Any

import numpy as np

from gbrank.core.targets import Targets
from gbrank.losses.drivers.queries import Query, column
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lane_math import exp
from gbrank.simd.lanes import LANES, Vector, counting_within, floats, total
from gbrank.simd.memory import as_doubles, as_ints, at, load, load_pairs, store, store_totals
from gbrank.simd.ranking import RANKING_COLUMNS, rank_rows

# Scratch columns. Scores are float64 and take two: float32 would blur close scores far from the query's others.
# VALUES holds each row's gain, label or weight, as the loss needs.
SCORES, ORDER, VALUES, GRAD, HESS, OWN_SUMS, SPARE = 0, 2, 3, 4, 5, 6, 8
PAIR_COLUMNS = SPARE + RANKING_COLUMNS
MAX_PAIRS = 4 * 10**10
Term = tuple[Vector, Vector, Vector]  # A pair's weight, slope and curvature.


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
def logistic_pair(weight: Vector, gap: Vector, exp_a: Vector, exp_b: Vector, exps_fit: bool) -> tuple[Vector, Vector]:
    """The same for a pair that a wins where `weight` is positive, and b elsewhere. `gap` is a's score less b's.

    One exp for each row stands in for one for each pair, unless a query's scores lie too far apart for float32.
    """
    exp_a, exp_b = (exp_a, exp_b) if exps_fit else (floats(1.0), exp(-gap))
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
def over_pairs(pair: Compiled, partners: Compiled, params: Any, query: Query, top: int) -> float:
    """Sum the pairs of the first `top` rows, and return the sum of the gradients' sizes.

    `partners(params, query, a)` gives the first row that `a` meets, the first block of rows to visit, and the step.
    `pair(params, query, a, b, gap)` gives the weight, which is negative where `a` should lose, and the term's two
    derivatives in the winner's margin. `gap` is a's score less those from b on.
    """
    scores, grad, hess = as_doubles(column(query, SCORES)), column(query, GRAD), column(query, HESS)
    _clear(query)
    pull = floats(0.0)
    for a in range(top):
        first, b, step = partners(params, query, a)
        own_grad, own_hess = floats(0.0), floats(0.0)
        while b < query.n:
            weight, slope, curvature = pair(params, query, a, b, floats(scores[a] - load(scores, b)))
            g, h = weighted(weight, slope, curvature, counting_within(b, first, query.n))
            store(grad, b, load(grad, b) - g)
            store(hess, b, load(hess, b) + h)
            own_grad, own_hess, pull = own_grad + g, own_hess + h, pull + abs(g)
            b += step
        store_totals(column(query, OWN_SUMS), a, own_grad, own_hess)
    return total(pull)


@jit
def _clear(query: Query) -> None:
    store(as_doubles(column(query, SCORES)), query.n, 0.0)
    for row in range(0, query.n, LANES):
        store(column(query, GRAD), row, 0.0)
        store(column(query, HESS), row, 0.0)
        store(column(query, OWN_SUMS), 2 * row, 0.0)
        store(column(query, OWN_SUMS), 2 * row + LANES, 0.0)


@jit
def write_back(query: Query, scale: Vector | float) -> None:
    order, grad, hess = as_ints(column(query, ORDER)), column(query, GRAD), column(query, HESS)
    for place in range(0, query.n, LANES):
        own_grad, own_hess = load_pairs(column(query, OWN_SUMS), place)
        store(grad, place, (load(grad, place) + own_grad) * scale)
        store(hess, place, (load(hess, place) + own_hess) * scale)
    for place in range(query.n):
        row = order[place]
        query.grad[row], query.hess[row] = grad[place], hess[place]


@jit
def lay_out_by_rank(query: Query, gains: np.ndarray) -> None:
    order, ranked_gains, own_gains = as_ints(column(query, ORDER)), column(query, VALUES), at(gains, query.start)
    rank_rows(query.scores, query.n, order, as_doubles(column(query, SCORES)), column(query, SPARE), query.stride)
    store(ranked_gains, (query.n - 1) & -LANES, 0.0)  # Leftovers in spare lanes may be subnormal, and so slow.
    for place in range(query.n):
        ranked_gains[place] = own_gains[order[place]]


@jit
def all_below(params: Any, query: Query, a: int) -> tuple[int, int, int]:
    return a + 1, (a + 1) & -LANES, LANES
