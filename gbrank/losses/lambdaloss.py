"""NDCG-Loss2++ of the LambdaLoss framework (Wang et al., 2018): BPR with each pair weighted by

    |G_i - G_j| * (|D(rank_i) - D(rank_j)| + mu * (D(d) - D(d + 1)))

where G is the gain over the ideal DCG, D(r) = 1 / log2(1 + r), and d = |rank_i - rank_j|.
"""

from dataclasses import dataclass

import numpy as np

from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.core.gains import GAINS, Gain, discounts_of
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.pairs import Pair, Term, logistic_pair
from gbrank.losses.drivers.queries import Kernel
from gbrank.losses.drivers.ranked_pairs import ranked_pairs
from gbrank.losses.drivers.swaps import metric_swaps, swaps_matter
from gbrank.simd.jit import jit


@jit
def _pair(options: tuple, pair: Pair) -> Term:
    weight = (pair.a.gain - pair.b.gain) * (abs(pair.a.discount - pair.b.discount) + pair.by_distance)
    slope, curvature = logistic_pair(weight, pair)
    return weight, slope, curvature


@register("lambdaloss")
@dataclass(frozen=True)
class LambdaLoss(Loss):
    """LambdaRank's pair weight, plus a part that grows as the two ranks come closer. Score gaps do not scale it.

    Parameters
    ----------
    mu : float, default=5
        The size of the added part. At 0, this is `LambdaRank(normalize=False)`.
    truncation : int or None, default=30
        Only pairs with a row this high count, and the ideal DCG is taken here. None takes every pair.
    gain : {"exponential", "linear"}, default="exponential"
        A label's gain: 2^label - 1, or the label itself.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.LambdaLoss(mu=5)
    >>> grad, hess = loss.grad_hess([0.3, 0.2, 0.1], [0, 2, 1], group=[3])
    >>> print(grad.round(3), hess.round(3))
    [ 1.135 -1.478  0.342] [0.535 0.728 0.35 ]
    """

    mu: float = 5
    truncation: int | None = 30
    gain: Gain = "exponential"

    def __post_init__(self) -> None:
        if self.mu != 0:
            check_positive("mu", self.mu, 1e6)
        if self.truncation is not None:
            check_count("truncation", self.truncation)
        check_choice("gain", self.gain, GAINS)

    def teaches(self, targets: Targets) -> np.ndarray:
        return swaps_matter(targets, "ndcg", self.gain)

    def kernel(self, targets: Targets) -> Kernel:
        swaps = metric_swaps(targets, "ndcg", self.gain, ideal_cutoff=self.truncation)
        by_distance = float(self.mu) * -np.diff(discounts_of(targets.longest))
        return ranked_pairs(_pair, targets, swaps, self.truncation, by_distance=by_distance)
