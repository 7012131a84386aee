"""Binary cross-entropy, row by row: the loss whose sigmoid(score) is a probability.

    L = -sum of y log(p) + (1 - y) log(1 - p),  p = sigmoid(s)

With propensities, p = propensity * sigmoid(s): the likelihood of a click that needs both examination and relevance.
The Hessian is then the expected one, since the exact one can be negative.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbrank.core.checks import require
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.queries import Kernel, Query, as_floats
from gbrank.simd.jit import jit
from gbrank.simd.lane_math import exp
from gbrank.simd.lanes import LANES, Vector, floats
from gbrank.simd.memory import at, load_until, store_until


class BCEParams(NamedTuple):
    labels: np.ndarray
    propensity: np.ndarray


@jit
def chances(query: Query, row: int) -> tuple[Vector, Vector]:
    """sigmoid(score) and its complement, for 16 rows."""
    odds = exp(floats(load_until(query.scores, row, query.n, 0.0)))
    complement = 1.0 / (1.0 + odds)
    return odds * complement, complement


@jit
def _query(params: BCEParams, query: Query) -> None:
    for row in range(0, query.n, LANES):
        p, not_p = chances(query, row)
        label, unexplained = load_until(at(params.labels, query.start), row, query.n, 0.0), floats(1.0)
        if len(params.propensity):
            seen = load_until(at(params.propensity, query.start), row, query.n, 1.0)
            p, unexplained = seen * p, not_p / (1.0 - seen + seen * not_p)
        store_until(query.grad, row, query.n, (p - label) * unexplained)
        store_until(query.hess, row, query.n, p * not_p * unexplained)


def probability_labels(targets: Targets, loss: Loss) -> np.ndarray:
    labels = targets.labels
    require((labels >= 0) & (labels <= 1), labels, "labels", f"from 0 to 1 for {type(loss).__name__}")
    return as_floats(labels)


@register("bce")
@dataclass(frozen=True)
class BCE(Loss):
    """Pointwise log loss, for labels from 0 to 1. sigmoid(score) is then a probability. It has no options.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.BCE()
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-0.5  0.5] [0.25 0.25]
    """

    @property
    def calibrated(self) -> bool:
        return True

    @property
    def compares_rows(self) -> bool:
        return False

    def kernel(self, targets: Targets) -> Kernel:
        return Kernel(_query, BCEParams(probability_labels(targets, self), as_floats(targets.propensity)))
