"""The listwise part of regression-compatible ranking (Bai et al., 2023), mixed with BCE.

    L = (1 - alpha) BCE + alpha * (-sum of y_i log(q_i)) / sum(y),  q_i = p_i / sum(p),  p = sigmoid(s)

p = E[y] suits both parts, so scores stay probabilities. The listwise Hessian keeps only its positive term.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbrank.core.checks import check_positive
from gbrank.core.targets import Targets
from gbrank.losses.base import register
from gbrank.losses.bce import BCE, chances, probability_labels
from gbrank.losses.drivers.queries import Kernel, Query
from gbrank.simd.jit import jit
from gbrank.simd.lane_math import exp
from gbrank.simd.lanes import LANES, Vector, counting, floats, total
from gbrank.simd.memory import at, load_until, store_until
from gbrank.simd.ranking import score_range

# Below this sum, p is exp(s), which soon saturates. The shares q are then taken from the scores' gaps to the top one.
_FAINT = 1e-9


class RCRParams(NamedTuple):
    labels: np.ndarray
    alpha: float


@jit
def _odds_against_top(query: Query, row: int, top: float) -> Vector:
    return exp(floats(load_until(query.scores, row, query.n, -np.inf) - top))


@jit
def _query(params: RCRParams, query: Query) -> None:
    labels, p_sums, label_sums = at(params.labels, query.start), floats(0.0), floats(0.0)
    for row in range(0, query.n, LANES):
        p_sums += np.where(counting(row) < query.n, chances(query, row)[0], 0.0)
        label_sums += load_until(labels, row, query.n, 0.0)
    p_sum, label_sum = total(p_sums), total(label_sums)
    faint, top = p_sum < _FAINT, 0.0
    if faint:
        top, p_sums = score_range(query.scores, query.n)[1], floats(0.0)
        for row in range(0, query.n, LANES):
            p_sums += _odds_against_top(query, row, top)
        p_sum = total(p_sums)
    listwise, per_label = (params.alpha, 1.0 / label_sum) if label_sum > 0 else (0.0, 0.0)
    for row in range(0, query.n, LANES):
        p, not_p = chances(query, row)
        label = load_until(labels, row, query.n, 0.0)
        share = (_odds_against_top(query, row, top) if faint else p) / p_sum
        grad = (p - label) * (1 - params.alpha) + not_p * (share - label * per_label) * listwise
        hess = p * not_p * (1 - params.alpha) + not_p * not_p * share * (1.0 - share) * listwise
        store_until(query.grad, row, query.n, grad)
        store_until(query.hess, row, query.n, hess)


@register("rcr")
@dataclass(frozen=True)
class RCR(BCE):
    """A ranking loss whose sigmoid(score) is still a probability, for labels from 0 to 1.

    Parameters
    ----------
    alpha : float, default=0.5
        The listwise share of the loss, above 0 and at most 0.999. The rest is `BCE`.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.RCR(alpha=0.8)
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-0.3  0.3] [0.1 0.1]
    """

    side_data = ()

    alpha: float = 0.5

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha, 0.999)

    def kernel(self, targets: Targets) -> Kernel:
        return Kernel(_query, RCRParams(probability_labels(targets, self), float(self.alpha)))
