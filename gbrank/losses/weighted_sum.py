"""A weighted sum of losses, written `YetiRank() + 0.1 * QueryRMSE()`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbrank.core.checks import check_positive
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, as_loss, register
from gbrank.losses.drivers.queries import Gradients
from gbrank.simd.threads import Team


@register("sum")
@dataclass(frozen=True)
class WeightedSum(Loss):
    """A weighted sum of losses, which `+` and `*` also make.

    Parameters
    ----------
    terms : sequence of (float, loss) pairs
        A positive weight, and a loss or its name. Every term must be able to use the side data that the sum is given.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.BPR() + 0.5 * gbrank.QueryRMSE()
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-0.75  0.75] [0.75 0.75]
    """

    terms: Any

    def __post_init__(self) -> None:
        terms: list[tuple[float, Loss]] = []
        for term in self.terms if isinstance(self.terms, tuple | list) else [self.terms]:
            if not isinstance(term, tuple | list) or len(term) != 2:
                raise ValueError(f"Each term must be a [weight, loss] pair, got {term!r}.")
            weight, loss = term[0], as_loss(term[1])
            check_positive("A term's weight", weight)
            inner = loss.terms if isinstance(loss, WeightedSum) else [(1.0, loss)]
            terms += [(float(weight) * inner_weight, part) for inner_weight, part in inner]
        if not terms:
            raise ValueError("A sum needs at least one term.")
        object.__setattr__(self, "terms", tuple(terms))

    @property
    def calibrated(self) -> bool:
        return all(loss.calibrated for _, loss in self.terms)

    @property
    def compares_rows(self) -> bool:
        return all(loss.compares_rows for _, loss in self.terms)

    def teaches(self, targets: Targets) -> np.ndarray:
        return np.logical_or.reduce([loss.teaches(targets) for _, loss in self.terms])

    def bind(self, targets: Targets, hessian_floor: float = 0.0) -> Gradients:
        return summed([(weight, loss, targets) for weight, loss in self.terms], hessian_floor)


def summed(terms: list[tuple[float, Loss, Targets]], hessian_floor: float) -> Gradients:
    parts = [loss.bind(_scaled(targets, weight), hessian_floor) for weight, loss, targets in terms]

    def gradients(scores: np.ndarray, round: int, team: Team) -> tuple[np.ndarray, np.ndarray]:
        grad, hess = parts[0](scores, round, team)
        for part in parts[1:]:
            part_grad, part_hess = part(scores, round, team)
            grad += part_grad
            hess += part_hess
        return grad, hess

    return gradients


def _scaled(targets: Targets, weight: float) -> Targets:
    if weight == 1:
        return targets
    given = np.ones(len(targets.sizes)) if targets.query_weights is None else targets.query_weights
    return targets.replacing(query_weight=weight * given)
