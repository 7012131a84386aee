"""The metrics' driver: rank each query exactly, and hand the ranking to a metric's kernel."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lanes import LANES, smallest
from gbrank.simd.memory import Pointer, as_doubles, as_ints, at, load, take_ticket
from gbrank.simd.ranking import RANKING_COLUMNS, rank_rows
from gbrank.simd.scratch import column_stride
from gbrank.simd.threads import Team

PerQuery = Callable[[np.ndarray, Team], np.ndarray]
"""(finite float64 scores, team) -> one value for each query."""

_ORDER, _RANKED, _GAINS, _KEPT_SCORES, _KEPT_GAINS, _SPARE = 0, 1, 3, 5, 7, 9


class Lists(NamedTuple):
    scores: np.ndarray
    values: np.ndarray
    gains: np.ndarray
    discounts: np.ndarray
    depth: int
    offsets: np.ndarray
    chunks: np.ndarray
    stride: int


class Ranking(NamedTuple):
    """A query's best `n` rows, which hold the first `depth` ranks and every row that ties with them."""

    n: int
    depth: int
    scores: Pointer
    gains: Pointer
    discounts: Pointer
    spare: Pointer  # Room for n + 1 float64s.


@jit
def tie_at(ranking: Ranking, first: int) -> tuple[int, float]:
    """The number of rows that tie from rank `first` on, and the sum of their gains."""
    stop, gain = first + 1, ranking.gains[first]
    while stop < ranking.n and ranking.scores[stop] == ranking.scores[first]:
        gain += ranking.gains[stop]
        stop += 1
    return stop - first, gain


@driver
def over_rankings(kernel: Compiled, lists: Lists, counter: np.ndarray, work: np.ndarray) -> None:
    while True:
        chunk = take_ticket(counter)
        if chunk >= len(lists.chunks) - 1:
            return
        for query in range(lists.chunks[chunk], lists.chunks[chunk + 1]):
            lists.values[query] = kernel(_rank(lists, query, work))


@jit
def _rank(lists: Lists, query: int, work: np.ndarray) -> Ranking:
    start, stride = lists.offsets[query], lists.stride
    n, scores, gains = lists.offsets[query + 1] - start, at(lists.scores, start), at(lists.gains, start)
    if lists.depth <= LANES and n > 4 * LANES:
        kept_scores = as_doubles(at(work, _KEPT_SCORES * stride))
        kept_gains = as_doubles(at(work, _KEPT_GAINS * stride))
        n, scores, gains = _keep_contenders(scores, gains, n, kept_scores, kept_gains), kept_scores, kept_gains
    order, ranked = as_ints(at(work, _ORDER * stride)), as_doubles(at(work, _RANKED * stride))
    ranked_gains, spare = as_doubles(at(work, _GAINS * stride)), at(work, _SPARE * stride)
    rank_rows(scores, n, order, ranked, spare, stride)
    for rank in range(n):
        ranked_gains[rank] = gains[order[rank]]
    return Ranking(n, min(n, lists.depth), ranked, ranked_gains, at(lists.discounts, 0), as_doubles(spare))


@jit
def _keep_contenders(scores: Pointer, gains: Pointer, n: int, kept_scores: Pointer, kept_gains: Pointer) -> int:
    """Drop rows that 16 others beat: those below the best score of every lane."""
    best = load(scores, 0)
    for row in range(LANES, n - LANES + 1, LANES):
        best = np.maximum(best, load(scores, row))
    bar, kept = smallest(best), 0
    for row in range(n):
        kept_scores[kept], kept_gains[kept] = scores[row], gains[row]
        kept += scores[row] >= bar
    return kept


def bind_rankings(entry: Compiled, targets: Targets, gains: np.ndarray, discounts: np.ndarray) -> PerQuery:
    stride = column_stride(targets.longest)
    shared = gains, discounts, int(np.count_nonzero(discounts)), targets.offsets, targets.chunks, stride

    def per_query(scores: np.ndarray, team: Team) -> np.ndarray:
        lists = Lists(scores, np.empty(len(targets.sizes)), *shared)
        team.run(partial(entry, lists), len(scores), (_SPARE + RANKING_COLUMNS) * stride)
        return lists.values

    return per_query
