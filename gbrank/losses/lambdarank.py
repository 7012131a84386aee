"""LambdaRank (Burges, 2010): BPR with each pair weighted by the metric's change if its two rows swap.

Rows are ranked by score, with ties in row order. The defaults are LightGBM's, and give its trees.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.core.gains import GAINS, Gain, parse_metric
from gbrank.core.jit import entry, jit
from gbrank.core.lane_math import EXP_RANGE, exp, log
from gbrank.core.lanes import LANES, Vector, floats
from gbrank.core.memory import Pointer, as_doubles, load, load_until, store
from gbrank.core.targets import Targets
from gbrank.losses import pairs
from gbrank.losses.base import Loss, register
from gbrank.losses.pairs import all_below, lay_out_by_rank, logistic_of_exps, over_pairs, write_back
from gbrank.losses.queries import Batch, Kernel, Query, column, over_queries
from gbrank.losses.swaps import SWAP_METRICS, Swaps, metric_swaps, swap_change, swap_terms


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
def _pair(ranking: _Ranking, query: Query, a: int, b: int, gap: Vector) -> tuple[Vector, Vector, Vector]:
    gain_a, upper_a = floats(ranking.gains[a]), floats(ranking.upper[a])
    change = swap_change(ranking.kind, gain_a, load(ranking.gains, b), upper_a, load(ranking.lower, b))
    # One exp for each row in place of one for each pair, unless the scores lie too far apart for float32.
    upper, lower = (floats(ranking.exps[a]), load(ranking.exps, b)) if ranking.exps_fit else (floats(1.0), exp(-gap))
    slope, curvature = logistic_of_exps(np.where(change > 0.0, lower, upper), upper, lower)
    return change / (gap + 0.01) if ranking.by_gap else change, slope, curvature


@jit
def _query(params: LambdaRankParams, query: Query) -> None:
    lay_out_by_rank(query, params.swaps.gains)
    scores, gains = as_doubles(column(query, pairs.SCORES)), column(query, pairs.GAINS)
    exps, spread = column(query, pairs.SPARE), scores[0] - scores[query.n - 1]
    for place in range(0, query.n, LANES):
        store(exps, place, exp(floats(load_until(scores, place, query.n, scores[0]) - scores[0])))
    spare = column(query, pairs.SPARE + 1), column(query, pairs.SPARE + 2)
    upper, lower = swap_terms(params.swaps, gains, query.n, 1, spare[0], spare[1])
    ranking = _Ranking(
        params.swaps.kind, gains, upper, lower, exps, spread < EXP_RANGE, params.normalize & (spread > 0)
    )
    pull = 2.0 * over_pairs(_pair, all_below, ranking, query, min(params.top, query.n - 1))
    above_one = floats(1.0 + pull)  # Dividing by the rounded value keeps log2(1 + pull) / pull exact near 0.
    damping = np.where(above_one > 1.0, log(above_one) / (above_one - 1.0), 1.0) * (1 / math.log(2))
    write_back(query, damping if params.normalize else floats(1.0))


@entry
def _queries(params: LambdaRankParams, batch: Batch, counter: np.ndarray, work: np.ndarray) -> bool:
    return over_queries(_query, params, batch, counter, work)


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
        return Kernel(_queries, params, pairs.PAIR_COLUMNS, targets.longest, targets.varies(swaps.gains))
