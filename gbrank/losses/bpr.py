"""Bayesian personalised ranking (Rendle et al., 2009).

    L = sum over pairs with y_i > y_j of log(1 + exp(-(s_i - s_j)))

Pairs stay within a query. The Hessian is the exact diagonal.
"""

from dataclasses import dataclass

from gbrank.core.checks import check_count
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.label_pairs import label_pairs
from gbrank.losses.drivers.pairs import Pair, check_pair_count, logistic_pair
from gbrank.losses.drivers.queries import Kernel
from gbrank.simd.jit import jit
from gbrank.simd.lanes import Vector, floats


@jit
def _pair(options: tuple, pair: Pair) -> tuple[Vector, Vector]:
    return logistic_pair(floats(1.0), pair)


@register("bpr")
@dataclass(frozen=True)
class BPR(Loss):
    """The pairwise logistic loss over all pairs, whose cost is quadratic in a query's size.

    Parameters
    ----------
    max_pairs_per_row : int, optional
        Compare each row with a fresh random sample of about this many worse rows in every round. The sample is
        weighted so that the expected gradient is unchanged.
    seed : int, default=0
        The seed of that sample.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.BPR()
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-0.5  0.5] [0.25 0.25]
    """

    max_pairs_per_row: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, 2**63 - 1)
        if self.max_pairs_per_row is not None:
            check_count("max_pairs_per_row", self.max_pairs_per_row)
        else:
            self._refuse_idle({"seed": "Without max_pairs_per_row, nothing is random"})

    def kernel(self, targets: Targets) -> Kernel:
        check_pair_count(targets, self.max_pairs_per_row, "Set max_pairs_per_row.")
        return label_pairs(_pair, targets, max_pairs_per_row=self.max_pairs_per_row, seed=self.seed, with_exps=True)
