"""Every query's rows by falling value."""

import numpy as np

from gbrank.core.gains import discounts_of
from gbrank.core.targets import Targets
from gbrank.simd.jit import entry
from gbrank.simd.memory import at
from gbrank.simd.ranking import Ranked, rank_rows
from gbrank.simd.scratch import carve, column_stride, columns, scratch


def best_order(targets: Targets, values: np.ndarray) -> np.ndarray:
    """As int32 indices within the query, with ties in row order."""
    return _ranked(targets, values, np.empty(0))[0]


def ideal_dcg(targets: Targets, gains: np.ndarray, cutoff: int | None) -> np.ndarray:
    return _ranked(targets, gains, discounts_of(min(targets.longest, cutoff or targets.longest)))[1]


def _ranked(targets: Targets, values: np.ndarray, discounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = values.astype(np.float64, copy=False)
    order, sums = np.empty(len(values), np.int32), np.zeros(len(targets.sizes))
    stride = column_stride(targets.longest)
    with scratch(columns(Ranked) * stride) as (work,):
        _rank(values, discounts, targets.offsets, order, sums, work, stride)
    return order, sums


@entry
def _rank(
    values: np.ndarray,
    discounts: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    sums: np.ndarray,
    work: np.ndarray,
    stride: int,
) -> None:
    ranked = carve(Ranked, work, stride)
    for query in range(len(sums)):
        start, n, total = offsets[query], offsets[query + 1] - offsets[query], 0.0
        rank_rows(at(values, start), n, ranked)
        own_order = at(order, start)
        for rank in range(n):
            own_order[rank] = ranked.order[rank]
        for rank in range(min(n, len(discounts))):
            total += ranked.scores[rank] * discounts[rank]
        sums[query] = total
