"""Squared error after removing each query's mean error, as CatBoost's QueryRMSE.

    L = sum of (e_i - mean(e))^2 / 2,  e = s - y

The Hessian is 1, a bound on the exact 1 - 1/n.
"""

from dataclasses import dataclass

import numpy as np

from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.queries import Kernel, Query, as_floats
from gbrank.simd.jit import jit
from gbrank.simd.lanes import LANES, doubles, floats, total
from gbrank.simd.memory import at, load_until, store_until


@jit
def _query(centred_labels: np.ndarray, query: Query) -> None:
    sums = doubles(0.0)
    for row in range(0, query.n, LANES):
        sums += load_until(query.scores, row, query.n, 0.0)
    mean = total(sums) / query.n
    for row in range(0, query.n, LANES):
        label = load_until(at(centred_labels, query.start), row, query.n, 0.0)
        store_until(query.grad, row, query.n, floats(load_until(query.scores, row, query.n, 0.0) - mean) - label)
        store_until(query.hess, row, query.n, 1.0)


@register("queryrmse")
@dataclass(frozen=True)
class QueryRMSE(Loss):
    """Regression on the labels, with a free offset for each query. It has no options.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.QueryRMSE()
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [3, 1], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-1.  1.] [1. 1.]
    """

    def teaches(self, targets: Targets) -> np.ndarray:
        return np.ones(len(targets.sizes), bool)  # Equal labels pull their scores together.

    def kernel(self, targets: Targets) -> Kernel:
        labels = targets.debiased(targets.labels.astype(np.float64))
        return Kernel(_query, as_floats(labels - targets.per_row(targets.per_query(np.add, labels) / targets.sizes)))
