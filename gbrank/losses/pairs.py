"""The pair driver. A pair loss is a term in the pair's margin, times a weight for the pair.

Rows are first laid out in scratch, by label or by rank. Each row `a` then meets the rows below it, 16 at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from gbrank.core.best_order import best_order
from gbrank.core.jit import Compiled, driver, jit
from gbrank.core.lane_math import exp
from gbrank.core.lanes import LANES, Vector, counting, floats, total
from gbrank.core.memory import as_doubles, as_ints, at, load, load_pairs, store, store_totals
from gbrank.core.noise import scramble
from gbrank.core.ranking import RANKING_COLUMNS, rank_rows
from gbrank.core.targets import Targets
from gbrank.losses.queries import NO_VALUES, Query, as_floats, column

# Scratch columns. Scores are float64 and take two: float32 would blur close scores far from the query's others.
SCORES, ORDER, GAINS, GRAD, HESS, OWN_SUMS, SPARE = 0, 2, 3, 4, 5, 6, 8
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
    counts = inside & (weight != 0.0)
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
            g, h = weighted(weight, slope, curvature, (counting(b) >= first) & (counting(b) < query.n))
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
    order, ranked_gains, own_gains = as_ints(column(query, ORDER)), column(query, GAINS), at(gains, query.start)
    rank_rows(query.scores, query.n, order, as_doubles(column(query, SCORES)), column(query, SPARE), query.stride)
    store(ranked_gains, (query.n - 1) & -LANES, 0.0)  # Leftovers in spare lanes may be subnormal, and so slow.
    for place in range(query.n):
        ranked_gains[place] = own_gains[order[place]]


@jit
def all_below(params: Any, query: Query, a: int) -> tuple[int, int, int]:
    return a + 1, (a + 1) & -LANES, LANES


class LabelOrder(NamedTuple):
    """Each query's rows by falling label, so that a row meets only those that it should beat."""

    order: np.ndarray
    first_loser: np.ndarray
    win_weights: np.ndarray
    blocks: int  # A row meets at most this many blocks of losers, evenly spaced from a random start.


def label_order(targets: Targets, max_pairs_per_row: int | None) -> LabelOrder:
    starts = targets.per_row(targets.offsets[:-1])
    order = best_order(targets, targets.labels)
    labels = targets.labels[order + starts]
    closes_run = np.append(labels[1:] != labels[:-1], True)
    closes_run[targets.offsets[1:] - 1] = True
    run_ends = np.flatnonzero(closes_run) + 1
    first_loser = (np.repeat(run_ends, np.diff(run_ends, prepend=0)) - starts).astype(np.int32)
    weights = (
        NO_VALUES if targets.propensity is None else as_floats(targets.debiased(np.ones(len(order)))[order + starts])
    )
    return LabelOrder(order, first_loser, weights, -(-int(max_pairs_per_row or 2**31) // LANES))


@driver
def over_label_pairs(pair: Compiled, rows: LabelOrder, query: Query) -> None:
    """Every pair with different labels. Row `a` is always the winner, and `pair` weighs it by `win_weight`."""
    over_pairs(pair, _losers, rows, query, _lay_out_by_label(rows, query))
    write_back(query, 1.0)


@jit
def _lay_out_by_label(rows: LabelOrder, query: Query) -> int:
    """Returns the number of rows that beat some other row."""
    order, scores, weights = as_ints(column(query, ORDER)), as_doubles(column(query, SCORES)), column(query, GAINS)
    stored, first_loser, winners = at(rows.order, query.start), at(rows.first_loser, query.start), 0
    for place in range(query.n):
        row = order[place] = stored[place]
        scores[place] = query.scores[row]
        winners += first_loser[place] < query.n
    for a in range(winners):
        weights[a] = _spacing(rows, query, first_loser[a])
        if len(rows.win_weights):
            weights[a] *= rows.win_weights[query.start + a]
    return winners


@jit
def _spacing(rows: LabelOrder, query: Query, first: int) -> int:
    blocks = (query.n - 1) // LANES - first // LANES + 1
    return 1 if blocks <= rows.blocks else (blocks - 1) // rows.blocks + 1


@jit
def _losers(rows: LabelOrder, query: Query, a: int) -> tuple[int, int, int]:
    first = at(rows.first_loser, query.start)[a]
    spacing = _spacing(rows, query, first)
    skipped = scramble(query.seed, a) % spacing if spacing > 1 else 0
    return first, (first & -LANES) + skipped * LANES, spacing * LANES


@jit
def win_weight(query: Query, a: int) -> Vector:
    return floats(column(query, GAINS)[a])
