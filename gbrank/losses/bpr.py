"""Bayesian personalised ranking (Rendle et al., 2009).

    L = sum over pairs with y_i > y_j of log(1 + exp(-(s_i - s_j)))

Pairs stay within a query. The Hessian is the exact diagonal.
"""

from dataclasses import dataclass

import numpy as np

from gbrank.core.checks import check_count
from gbrank.core.targets import Targets
from gbrank.losses.base import Loss, register
from gbrank.losses.drivers.label_pairs import LabelOrder, label_order, over_label_pairs, win_weight
from gbrank.losses.drivers.pairs import PAIR_COLUMNS, Term, check_pair_count, logistic_term
from gbrank.losses.drivers.queries import Batch, Kernel, Query, over_queries
from gbrank.simd.jit import entry, jit
from gbrank.simd.lanes import Vector


@jit
def _pair(rows: LabelOrder, query: Query, a: int, b: int, gap: Vector) -> Term:
    slope, curvature = logistic_term(gap)
    return win_weight(query, a), slope, curvature


@jit
def _query(rows: LabelOrder, query: Query) -> None:
    over_label_pairs(_pair, rows, query)


@entry
def _queries(rows: LabelOrder, batch: Batch, counter: np.ndarray, work: np.ndarray) -> bool:
    return over_queries(_query, rows, batch, counter, work)


@register("bpr")
@dataclass(frozen=True)
class BPR(Loss):
    """The pairwise logistic loss over all pairs, whose cost is quadratic in a query's size.

    With `max_pairs_per_row`, each row meets a fresh random sample of about that many worse rows in every round,
    weighted so that the expected gradient is unchanged.
    """

    max_pairs_per_row: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, 2**63 - 1)
        if self.max_pairs_per_row is not None:
            check_count("max_pairs_per_row", self.max_pairs_per_row)

    def kernel(self, targets: Targets) -> Kernel:
        check_pair_count(targets, self.max_pairs_per_row, "Set max_pairs_per_row.")
        rows = label_order(targets, self.max_pairs_per_row)
        return Kernel(_queries, rows, PAIR_COLUMNS, targets.longest, targets.varies(targets.labels), int(self.seed))
