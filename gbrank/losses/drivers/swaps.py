"""How much a metric changes when the rows at ranks a < b swap. Ranked losses weigh pairs by it.

For every metric the change has one form, with terms that a single pass over the ranking gives:

    |gain_a - gain_b| * (upper_a - factor_a * lower_b)

With d the discount, which is 0 past the cut-off:

    DCG   upper = lower = d, factor = 1. NDCG divides the gains by the ideal DCG.
    MAP   upper_a = (N_(a-1) + 1) d_a - S_a, lower_b = N_b d_b - S_(b-1), factor = 1, where N counts the relevant
          rows so far and S sums their discounts. A relevant row's gain is 1 / (the number that could be found).
    ERR   upper_a = P_a (d_a - T_(a+1)), lower_b = P_b (d_b - T_b), factor_a = 1 / (1 - gain_a), where P is the
          chance of reaching a rank and T the ERR of the list from there on. MRR is ERR with gains of 0 and 1.
"""

from typing import NamedTuple

import numpy as np

from gbrank.core.best_order import ideal_dcg
from gbrank.core.checks import require
from gbrank.core.gains import Gain, discounts_of, gains_of, parse_metric, stop_chances
from gbrank.core.targets import Targets
from gbrank.losses.drivers.pairs import Pair
from gbrank.simd.jit import jit
from gbrank.simd.lanes import LANES, Vector
from gbrank.simd.memory import Pointer, at, store

SWAP_METRICS = ("ndcg", "dcg", "map", "mrr", "err")
BINARY_METRICS = ("map", "mrr")
DCG, MAP, ERR = range(3)
_LEAST_CHANCE = 1e-7  # Keeps ERR's factor finite. P holds the same value, so it cancels.


class Swaps(NamedTuple):
    kind: int
    gains: np.ndarray
    discounts: np.ndarray


def swaps_of(kind: int, gains: np.ndarray, discounts: np.ndarray) -> Swaps:
    require(np.abs(gains) < 1e30, gains, "the labels' gains", "below 1e30")
    return Swaps(kind, gains.astype(np.float32, copy=False), np.append(discounts, np.zeros(LANES)).astype(np.float32))


def swaps_matter(targets: Targets, metric: str, gain: Gain) -> np.ndarray:
    """For each query, whether two of its rows have different gains."""
    if parse_metric(metric, SWAP_METRICS)[0] in BINARY_METRICS:
        return targets.varies(targets.labels > 0)
    if targets.propensity is None:
        return targets.varies(targets.labels)
    return targets.varies(targets.debiased(gains_of(targets.labels, gain)))


def idle_swap_options(metric: str) -> dict[str, str]:
    name = parse_metric(metric, SWAP_METRICS)[0]
    idle = {"gain": f"{name!r} only asks whether a label is above 0"} if name in BINARY_METRICS else {}
    return idle if name == "err" else idle | {"max_label": "Only 'err' has a top grade"}


def metric_swaps(
    targets: Targets, metric: str, gain: Gain, max_label: float = 4, ideal_cutoff: int | None = None
) -> Swaps:
    name, cutoff = parse_metric(metric, SWAP_METRICS)
    discounts = discounts_of(targets.longest, cutoff, logarithmic=name.endswith("dcg"))
    if name.endswith("dcg"):
        gains = gains_of(targets.labels, gain)
        if name == "ndcg":
            ideal = ideal_dcg(targets, gains, cutoff or ideal_cutoff)
            gains /= targets.per_row(np.where(ideal > 0, ideal, 1))
        return swaps_of(DCG, targets.debiased(gains), discounts)
    if targets.propensity is not None:
        raise ValueError(f"propensity= cannot debias {metric!r}, which is no sum over rows. Aim at 'ndcg' or 'dcg'.")
    if name == "err":
        return swaps_of(ERR, stop_chances(targets.labels, gain, max_label), discounts)
    relevant = np.sign(gains_of(targets.labels, "linear"))
    if name == "mrr":
        return swaps_of(ERR, relevant, discounts)
    return swaps_of(MAP, relevant / targets.per_row(targets.per_query(np.add, relevant).clip(1, cutoff)), discounts)


@jit
def swap_change(pair: Pair) -> Vector:
    """The size of the change, with the sign of a's gain less b's."""
    lower = pair.b.discount
    if pair.metric == ERR:
        lower = lower / np.maximum(1.0 - pair.a.gain, _LEAST_CHANCE)
    return (pair.a.gain - pair.b.gain) * abs(pair.a.discount - lower)


@jit
def swap_terms(
    swaps: Swaps, gains: Pointer, ranks: int, lists: int, upper: Pointer, lower: Pointer
) -> tuple[Pointer, Pointer]:
    """The terms of `lists` rankings. Rank r of ranking l is entry `r * lists + l` of `gains` and of the results."""
    discounts = at(swaps.discounts, 0)
    if swaps.kind == DCG:
        if lists == 1:
            return discounts, discounts
        for rank in range(ranks):
            store(upper, rank * lists, discounts[rank])
        return upper, upper
    for first in range(lists):
        if swaps.kind == MAP:
            _precision_terms(at(gains, first), discounts, ranks, lists, at(upper, first), at(lower, first))
        else:
            _cascade_terms(at(gains, first), discounts, ranks, lists, at(upper, first), at(lower, first))
    return upper, lower


@jit
def _precision_terms(gains: Pointer, discounts: Pointer, ranks: int, step: int, upper: Pointer, lower: Pointer) -> None:
    found, discount_sum = 0.0, 0.0
    for rank in range(ranks):
        relevant, discount = gains[rank * step] > 0, discounts[rank]
        lower[rank * step] = (found + relevant) * discount - discount_sum
        discount_sum += relevant * discount
        upper[rank * step] = (found + 1) * discount - discount_sum
        found += relevant


@jit
def _cascade_terms(gains: Pointer, discounts: Pointer, ranks: int, step: int, upper: Pointer, lower: Pointer) -> None:
    rest = 0.0
    for rank in range(ranks - 1, -1, -1):
        lead = upper[rank * step] = discounts[rank] - rest
        lower[rank * step] = lead * (1.0 - gains[rank * step])
        rest += gains[rank * step] * lead
    reach = 1.0
    for rank in range(ranks):
        upper[rank * step] *= reach
        lower[rank * step] *= reach
        reach = reach * max(1.0 - gains[rank * step], _LEAST_CHANCE) if reach > 1e-20 else 0.0
