"""Cross-entropy over a query's rows.

    L = -sum of y_i log(p_i),  p = softmax(s - log q)

q is each row's sampling probability (the LogQ correction), or 1 for a slate that was shown. Labels are not
normalised, so a query weighs the sum of its labels. The Hessian is the exact diagonal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbrank.core.gains import gains_of
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.queries import NO_VALUES, Kernel, Query, as_floats
from gbrank.simd.jit import jit
from gbrank.simd.lane_math import exp
from gbrank.simd.lanes import LANES, Vector, counting, doubles, floats, largest, total
from gbrank.simd.memory import at, load, load_until, store, store_until
from gbrank.simd.scratch import Floats, carve


class SoftmaxParams(NamedTuple):
    labels: np.ndarray
    log_q: np.ndarray


class _Scratch(NamedTuple):
    exps: Floats


@jit
def _logits(params: SoftmaxParams, query: Query, row: int) -> Vector:
    scores = load_until(query.scores, row, query.n, -np.inf)
    return scores - load_until(at(params.log_q, query.start), row, query.n, 0.0) if len(params.log_q) else scores


@jit
def _query(params: SoftmaxParams, query: Query) -> None:
    labels, own, highest = at(params.labels, query.start), carve(_Scratch, query.work, query.stride), doubles(-np.inf)
    for row in range(0, query.n, LANES):
        highest = np.maximum(highest, _logits(params, query, row))
    top, exp_sums, label_sums = largest(highest), floats(0.0), floats(0.0)
    for row in range(0, query.n, LANES):
        exps = np.where(counting(row) < query.n, exp(floats(_logits(params, query, row) - top)), 0.0)
        store(own.exps, row, exps)
        exp_sums, label_sums = exp_sums + exps, label_sums + load_until(labels, row, query.n, 0.0)
    exp_sum, label_sum = total(exp_sums), total(label_sums)
    for row in range(0, query.n, LANES):
        share = load(own.exps, row) / exp_sum
        store_until(query.grad, row, query.n, share * label_sum - load_until(labels, row, query.n, 0.0))
        store_until(query.hess, row, query.n, share * (1.0 - share) * label_sum)


@register("softmax")
@dataclass(frozen=True)
class Softmax(Loss):
    """The listwise loss for "which of these did the user pick?". Labels are 0 or more. It has no options.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.Softmax()
    >>> grad, hess = loss.grad_hess([0.0, 0.0, 0.0, 0.0], [1, 0, 0, 0], group=[4])
    >>> print(grad.round(3), hess.round(3))
    [-0.75  0.25  0.25  0.25] [0.188 0.188 0.188 0.188]
    """

    side_data = ("propensity", "sampling_probability")

    def teaches(self, targets: Targets) -> np.ndarray:
        return targets.per_query(np.maximum, targets.labels) > 0

    def kernel(self, targets: Targets) -> Kernel:
        labels = as_floats(targets.debiased(gains_of(targets.labels, "linear")))
        log_q = NO_VALUES if targets.sampling_probability is None else as_floats(np.log(targets.sampling_probability))
        return Kernel(_query, SoftmaxParams(labels, log_q), _Scratch)
