"""LambdaRank (Burges, 2010): BPR with each pair weighted by the metric's change if its two rows swap.

    weight = |change| / (0.01 + |s_i - s_j|),  or |change| alone without `normalize`

Rows are ranked by score, with ties in row order. The defaults are LightGBM's, and give its trees.
"""

from dataclasses import dataclass

import numpy as np

from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.core.gains import GAINS, Gain
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.pairs import Pair, Term, logistic_pair
from gbrank.losses.drivers.queries import Kernel
from gbrank.losses.drivers.ranked_pairs import ranked_pairs
from gbrank.losses.drivers.swaps import idle_swap_options, metric_swaps, swap_change, swaps_matter
from gbrank.simd.jit import jit


@jit
def _pair(normalize: bool, pair: Pair) -> Term:
    change = swap_change(pair)
    slope, curvature = logistic_pair(change, pair)
    return change / np.where(pair.scores_differ & normalize, abs(pair.gap) + 0.01, 1.0), slope, curvature


@register("lambdarank")
@dataclass(frozen=True)
class LambdaRank(Loss):
    """The pairwise logistic loss, with each pair weighted by a metric's change if its two rows swap.

    Parameters
    ----------
    metric : str, default="ndcg"
        "ndcg", "dcg", "map", "mrr" or "err", with an optional "@k".
    truncation : int or None, default=30
        Only pairs with a row this high count, and plain "ndcg" takes its ideal DCG here. None takes every pair.
    normalize : bool, default=True
        Divide a pair's weight by 0.01 + its score gap, and damp a query's total, as LightGBM does. That would undo
        inverse propensities, so they turn it off.
    gain : {"exponential", "linear"}, default="exponential"
        A label's gain: 2^label - 1, or the label itself. "map" and "mrr" have none.
    max_label : float, default=4
        The top grade. Only "err" takes it.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.LambdaRank(normalize=False)
    >>> grad, hess = loss.grad_hess([0.3, 0.2, 0.1], [0, 2, 1], group=[3])
    >>> print(grad.round(3), hess.round(3))
    [ 0.236 -0.194 -0.041] [0.11  0.094 0.052]
    """

    metric: str = "ndcg"
    truncation: int | None = 30
    normalize: bool = True
    gain: Gain = "exponential"
    max_label: float = 4

    def __post_init__(self) -> None:
        if self.truncation is not None:
            check_count("truncation", self.truncation)
        check_choice("normalize", self.normalize, (True, False))
        check_choice("gain", self.gain, GAINS)
        check_positive("max_label", self.max_label, 100)
        self._refuse_idle(idle_swap_options(self.metric))

    def teaches(self, targets: Targets) -> np.ndarray:
        return swaps_matter(targets, self.metric, self.gain)

    def kernel(self, targets: Targets) -> Kernel:
        swaps = metric_swaps(targets, self.metric, self.gain, self.max_label, self.truncation)
        normalize = self.normalize and targets.propensity is None
        return ranked_pairs(_pair, targets, swaps, self.truncation, options=normalize, damped=normalize)
