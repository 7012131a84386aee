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
from gbrank.core.gains import GAINS, Gain, discounts_of
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.confusion import as_confusion, certainty_of, signed_certainty
from gbrank.losses.drivers.noisy_neighbors import noisy_neighbors
from gbrank.losses.drivers.pairs import Pair, Term, logistic_pair
from gbrank.losses.drivers.queries import Kernel
from gbrank.losses.drivers.swaps import DCG, Swaps, idle_swap_options, metric_swaps, swap_change, swaps_matter, swaps_of
from gbrank.simd.jit import jit
from gbrank.simd.lanes import floats
from gbrank.simd.noise import GAUSSIAN, LOGISTIC, NO_NOISE

_NOISES = {"logistic": LOGISTIC, "gaussian": GAUSSIAN, None: NO_NOISE}
# The shares of geometric credit that the ranks left out would earn. Noise moves gradients by far more than the first.
_NEGLIGIBLE_WITH_NOISE, _NEGLIGIBLE = 7e-3, 1e-9


class Credit(NamedTuple):
    by_metric: bool
    by_confusion: bool
    certainty: np.ndarray  # c(a, b), negative where b > a.
    bound_hessian: bool


@jit
def _pair(credit: Credit, pair: Pair) -> Term:
    if credit.by_metric:
        weight = swap_change(pair)
    elif credit.by_confusion:
        weight = certainty_of(credit.certainty, pair.a.gain, pair.b.gain) * pair.a.discount
    else:
        weight = (pair.a.gain - pair.b.gain) * pair.a.discount
    slope, curvature = logistic_pair(weight, pair)
    return weight, slope, floats(0.25) if credit.bound_hessian else curvature


@register("yetirank")
@dataclass(frozen=True)
class YetiRank(Loss):
    """The pairwise logistic loss, on the pairs that are neighbours in noisy rankings.

    The defaults are CatBoost's. `discount="reciprocal"` with a `confusion` matrix is the paper's form.

    Parameters
    ----------
    permutations : int, default=10
        The number of noisy rankings in each round.
    noise : {"logistic", "gaussian", None}, default="logistic"
        What is added to the scores. None ranks them once as they are, and takes no `permutations`, `noise_scale` or
        `seed`.
    noise_scale : float, default=1.0
        Multiplies the noise.
    discount : {"geometric", "reciprocal"}, default="geometric"
        The credit at rank R: 0.15 * decay^(R - 1), or 1 / R. With noise, "geometric" ends where the lower ranks would
        earn under 0.7% of the credit: after 31 ranks by default.
    decay : float, default=0.85
        The geometric discount's ratio, above 0 and at most 1.
    confusion : array-like of shape (grades, grades), optional
        `confusion[a][u]` is the chance that a row labelled a has true grade u. A pair's credit is then multiplied by
        the chance that its order is right, and otherwise by the gap between its labels.
    hessian : {"exact", "bound"}, default="exact"
        The diagonal, or its upper bound: a quarter of the row's pair weights.
    metric : str, optional
        Credit a pair with this metric's change under a swap, in place of `discount` and `confusion`. It is "ndcg",
        "dcg", "map", "mrr" or "err", with an optional "@k".
    neighbors : int or None, default=1
        Credit pairs up to this many ranks apart. None takes every pair.
    gain : {"exponential", "linear"}, default="exponential"
        A label's gain: 2^label - 1, or the label itself. Only "ndcg", "dcg" and "err" take it.
    max_label : float, default=4
        The top grade. Only "err" takes it.
    seed : int, default=0
        The seed of the noise.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.YetiRank(noise=None)
    >>> grad, hess = loss.grad_hess([0.3, 0.2, 0.1], [0, 2, 1], group=[3])
    >>> print(grad.round(3), hess.round(3))
    [ 0.157 -0.218  0.061] [0.075 0.107 0.032]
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
            self._refuse_unused(f"metric={self.metric!r} sets the credits", "confusion", "discount", "decay")
            self._refuse_idle(idle_swap_options(self.metric))
        else:
            self._refuse_unused("Without metric=, pairs are weighed by their labels", "gain", "max_label")
        if self.discount == "reciprocal":
            self._refuse_unused("The reciprocal discount has no decay", "decay")
        if self.noise is None:
            self._refuse_idle(dict.fromkeys(["permutations", "noise_scale", "seed"], "noise=None draws nothing"))

    def teaches(self, targets: Targets) -> np.ndarray:
        if self.metric is not None:
            return swaps_matter(targets, self.metric, self.gain)
        return targets.varies(targets.debiased(targets.labels))

    def kernel(self, targets: Targets) -> Kernel:
        confused = self.confusion is not None
        certainty = signed_certainty(self.confusion, targets) if confused else np.empty((0, 0), np.float32)
        credit = Credit(self.metric is not None, confused, certainty, self.hessian == "bound")
        draws = _NOISES[self.noise], self.noise_scale, self.permutations, self.neighbors, self.seed
        swaps = self._swaps(targets)
        return noisy_neighbors(_pair, targets, swaps, self._rank_credits(swaps), credit, *draws)

    def _rank_credits(self, swaps: Swaps) -> np.ndarray | None:
        """What the pair at each rank and the next earns, unless that depends on the other rows."""
        if self.metric is None:
            return swaps.discounts
        return -np.diff(swaps.discounts) if swaps.kind == DCG else None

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
        return swaps_of(DCG, gains, discounts)
