"""YetiRank (Gulin, Kuralenok and Pavlov, 2011): BPR on the pairs that are neighbours in noisy rankings.

In every round, add noise to the scores, sort, and credit the pair at ranks R and R + 1 with discount(R) * c(a, b),
where a > b are its labels. A pair's weight is its mean credit over the permutations. The pair term itself is taken at
the scores without noise.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.core.gains import GAINS, Gain, discounts_of, parse_metric
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.confusion import as_confusion, signed_certainty
from gbrank.losses.drivers.noisy_rankings import NOISY_COLUMNS, Sampler, draw_exact, draw_packed, packing_of, sampler
from gbrank.losses.drivers.pairs import check_pair_count, logistic_pair, weighted
from gbrank.losses.drivers.queries import NO_VALUES, Batch, Kernel, Query, column, over_queries
from gbrank.losses.drivers.swaps import BY_RANK, SWAP_METRICS, Swaps, metric_swaps, swap_change, swap_terms, swaps_of
from gbrank.simd.jit import entry, jit
from gbrank.simd.lane_math import EXP_RANGE, exp
from gbrank.simd.lanes import LANES, counting, counting_within, floats, ints
from gbrank.simd.memory import (
    add_pair,
    as_doubles,
    as_ints,
    as_longs,
    at,
    gather,
    load,
    load_pairs,
    load_until,
    store,
    store_pairs,
    store_until,
)
from gbrank.simd.noise import GAUSSIAN, LOGISTIC, NO_NOISE, scramble
from gbrank.simd.ranking import score_range

_NOISES = {"logistic": LOGISTIC, "gaussian": GAUSSIAN, None: NO_NOISE}
# The shares of geometric credit that the ranks left out would earn. Noise moves gradients by far more than the first.
_NEGLIGIBLE_WITH_NOISE, _NEGLIGIBLE = 7e-3, 1e-9

# Scratch columns. Each row has a pair of floats in SUMS (gradient, Hessian) and in TERMS (exp of the score, gain).
SUMS, TERMS = 0, 2
# Each rank of each ranking has an entry in the others; SCORES and PAIRS take two. Drawing borrows them from SCORES on.
ROWS, SCORES, PAIRS, EXPS, RANKED_GAINS, UPPER, LOWER, SLOPES, CURVATURES = 4, 5, 7, 9, 10, 11, 12, 13, 14


class YetiRankParams(NamedTuple):
    sampler: Sampler
    swaps: Swaps
    permutations: int
    neighbors: int
    certainty: np.ndarray  # c(a, b) at [a * grades + b], negative where b > a.
    grades: int
    bound_hessian: bool


@jit
def _query(params: YetiRankParams, query: Query) -> None:
    sums, rows, spare = column(query, SUMS), as_ints(column(query, ROWS)), column(query, SCORES)
    bottom, top = score_range(query.scores, query.n)
    for row in range(0, query.n, LANES):
        exps = exp(floats(load_until(query.scores, row, query.n, top) - top))
        gains = load_until(at(params.swaps.gains, query.start), row, query.n, 0.0)
        store_pairs(column(query, TERMS), row, exps, gains)
        store_pairs(sums, row, 0.0, 0.0)
    packing, exps_fit = packing_of(params.sampler, query.n, bottom, top), top - bottom < EXP_RANGE
    ranks, left = min(params.sampler.depth, query.n), params.permutations
    while left > 0:
        seed, lists = scramble(query.seed, left), min(left, LANES) if packing.factor else 1
        if packing.factor:
            draw_packed(params.sampler, query, packing, seed, lists, rows, spare)
        else:
            draw_exact(params.sampler, query, seed, rows, spare)
        _look_up(query, ranks * lists, exps_fit)
        _credit(params, query, ranks, lists, exps_fit)
        left -= lists
    share = floats(1.0 / params.permutations)
    for row in range(0, query.n, LANES):
        grad, hess = load_pairs(sums, row)
        store_until(query.grad, row, query.n, grad * share)
        store_until(query.hess, row, query.n, hess * share)


@jit
def _look_up(query: Query, count: int, exps_fit: bool) -> None:
    """Copy the terms of the first `count` ranked rows to EXPS and RANKED_GAINS."""
    rows, pairs = as_ints(column(query, ROWS)), column(query, PAIRS)
    store_pairs(pairs, count, 1.0, 0.0)  # Leftovers in spare lanes may be subnormal, and so slow.
    for a in range(count):
        as_longs(pairs)[a] = as_longs(column(query, TERMS))[rows[a]]
    for a in range(0, count, LANES):
        exps, gains = load_pairs(pairs, a)
        store(column(query, EXPS), a, exps)
        store(column(query, RANKED_GAINS), a, gains)
    if not exps_fit:
        for a in range(count):
            as_doubles(column(query, SCORES))[a] = query.scores[rows[a]]


@jit
def _credit(params: YetiRankParams, query: Query, ranks: int, lists: int, exps_fit: bool) -> None:
    """Add the pairs of `lists` interleaved rankings to the rows' sums."""
    scores, exps, gains = as_doubles(column(query, SCORES)), column(query, EXPS), column(query, RANKED_GAINS)
    slopes, curvatures, count = column(query, SLOPES), column(query, CURVATURES), ranks * lists
    upper, lower = swap_terms(params.swaps, gains, ranks, lists, column(query, UPPER), column(query, LOWER))
    apart = lists
    for _ in range(min(params.neighbors, ranks - 1)):
        for b in range(apart, count, LANES):
            a, inside = b - apart, counting(b) < count
            weight = swap_change(params.swaps.kind, load(gains, a), load(gains, b), load(upper, a), load(lower, b))
            if params.grades:
                store(as_ints(slopes), b, np.where(inside, ints(load(gains, a) * params.grades + load(gains, b)), 0))
                weight = gather(at(params.certainty, 0), as_ints(slopes), b) * load(upper, a)
            gap = floats(load(scores, a) - load(scores, b))
            slope, curvature = logistic_pair(weight, gap, load(exps, a), load(exps, b), exps_fit)
            slope, curvature = weighted(weight, slope, floats(0.25) if params.bound_hessian else curvature, inside)
            store(slopes, b, slope)
            store(curvatures, b, curvature)
        _add_to_rows(query, count, apart)
        apart += lists


@jit
def _add_to_rows(query: Query, count: int, apart: int) -> None:
    """A row gets its pair below it and its pair above it in one visit."""
    slopes, curvatures, pairs = column(query, SLOPES), column(query, CURVATURES), column(query, PAIRS)
    for a in range(0, count, LANES):
        has_above = counting_within(a, apart, count)
        grad = load_until(slopes, a + apart, count, 0.0) - np.where(has_above, load(slopes, a), 0.0)
        hess = load_until(curvatures, a + apart, count, 0.0) + np.where(has_above, load(curvatures, a), 0.0)
        store_pairs(pairs, a, grad, hess)
    for a in range(count):
        add_pair(column(query, SUMS), as_ints(column(query, ROWS))[a], pairs, a)


@entry
def _queries(params: YetiRankParams, batch: Batch, counter: np.ndarray, work: np.ndarray) -> bool:
    return over_queries(_query, params, batch, counter, work)


@register("yetirank")
@dataclass(frozen=True)
class YetiRank(Loss):
    """The defaults are CatBoost's. `discount="reciprocal"` with a `confusion` matrix is the paper's form.

    - `discount`: "geometric" is 0.15 * decay^(R - 1), and "reciprocal" is 1 / R. With noise, "geometric" ends
      where the lower ranks would earn under 0.7% of the credit: after 31 ranks by default.
    - `confusion[a][u]`: the chance that a row labelled a has true grade u. Without it, c(a, b) = a - b.
    - `hessian`: "exact" is the diagonal; "bound" is its upper bound, a quarter of the row's pair weights.
    - `metric`: credit a pair with this metric's change under a swap, in place of discount and c. `gain` and
      `max_label` are the metric's.
    - `neighbors`: credit pairs up to this many ranks apart; None is all.
    """

    permutations: int = 10
    noise: Literal["logistic", "gaussian"] | None = "logistic"
    noise_scale: float = 1.0
    discount: Literal["geometric", "reciprocal"] = "geometric"
    decay: float = 0.85
    confusion: Any = None
    hessian: Literal["exact", "bound"] = "exact"
    metric: str | None = None
    neighbors: int | None = 1
    gain: Gain = "exponential"
    max_label: float = 4
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("permutations", self.permutations)
        check_choice("noise", self.noise, _NOISES)
        check_positive("noise_scale", self.noise_scale, 1e6)
        check_choice("discount", self.discount, ("geometric", "reciprocal"))
        check_positive("decay", self.decay, 1)
        check_choice("hessian", self.hessian, ("exact", "bound"))
        check_choice("gain", self.gain, GAINS)
        check_positive("max_label", self.max_label, 100)
        check_count("seed", self.seed, 0, 2**63 - 1)
        if self.neighbors is not None:
            check_count("neighbors", self.neighbors)
        if self.confusion is not None:
            object.__setattr__(self, "confusion", as_confusion(self.confusion))
        if self.metric is not None:
            parse_metric(self.metric, SWAP_METRICS)
            self._refuse_unused(f"metric={self.metric!r} sets the credits", "confusion", "discount", "decay")
        else:
            self._refuse_unused("Without metric=, pairs are weighed by their labels", "gain", "max_label")
        if self.discount == "reciprocal":
            self._refuse_unused("The reciprocal discount has no decay", "decay")

    def _refuse_unused(self, reason: str, *options: str) -> None:
        if given := [name for name in options if getattr(self, name) != getattr(YetiRank, name)]:
            raise ValueError(f"{reason}, so leave out {' and '.join(given)}.")

    def kernel(self, targets: Targets) -> Kernel:
        swaps, neighbors = self._swaps(targets), min(self.neighbors or targets.longest, targets.longest)
        depth = min(int(np.count_nonzero(swaps.discounts)) + int(neighbors), targets.longest)
        check_pair_count(targets, depth * neighbors * self.permutations // targets.longest + 1, "Lower neighbors.")
        draws, key_floats = sampler(_NOISES[self.noise], float(self.noise_scale), depth)
        certainty = NO_VALUES if self.confusion is None else signed_certainty(self.confusion, targets).ravel()
        permutations = int(self.permutations) if self.noise else 1
        grades = len(self.confusion or ())
        params = YetiRankParams(draws, swaps, permutations, int(neighbors), certainty, grades, self.hessian == "bound")
        columns, column_rows = max(SCORES + NOISY_COLUMNS, CURVATURES + 1), max(targets.longest, key_floats)
        return Kernel(_queries, params, columns, column_rows, useful=targets.varies(swaps.gains), seed=int(self.seed))

    def _swaps(self, targets: Targets) -> Swaps:
        if self.metric is not None:
            return metric_swaps(targets, self.metric, self.gain, self.max_label)
        if self.discount == "reciprocal":
            discounts = discounts_of(targets.longest, logarithmic=False)
        else:
            negligible = _NEGLIGIBLE_WITH_NOISE if self.noise else _NEGLIGIBLE
            ranks = math.ceil(math.log(negligible, self.decay)) if self.decay < 1 else targets.longest
            discounts = np.zeros(targets.longest)
            discounts[:ranks] = 0.15 * float(self.decay) ** np.arange(min(ranks, targets.longest))
        gains = targets.debiased(targets.labels)
        if self.confusion is None and gains.dtype != np.float32:
            # Only gaps matter, and float32 keeps them best near 0.
            gains = gains - targets.per_row(targets.per_query(np.minimum, gains))
        return swaps_of(BY_RANK, gains, discounts)
