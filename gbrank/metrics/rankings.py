"""The metrics' driver: rank each query exactly, and hand the ranking to a metric's kernel."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lanes import LANES, smallest
from gbrank.simd.memory import Pointer, at, load, take_ticket
from gbrank.simd.ranking import Ranked, rank_rows
from gbrank.simd.scratch import Doubles, carve, column_stride, columns
from gbrank.simd.threads import Team

PerQuery = Callable[[np.ndarray, Team], np.ndarray]
"""(finite float64 scores, team) -> one value for each query."""


class _Scratch(NamedTuple):
    ranked: Ranked
    ranked_gains: Doubles
    kept_scores: Doubles
    kept_gains: Doubles
    spare: Doubles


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
    start, own = lists.offsets[query], carve(_Scratch, work, lists.stride)
    n, scores, gains = lists.offsets[query + 1] - start, at(lists.scores, start), at(lists.gains, start)
    if lists.depth <= LANES and n > 4 * LANES:
        n = _keep_contenders(scores, gains, n, own.kept_scores, own.kept_gains)
        scores, gains = own.kept_scores, own.kept_gains
    rank_rows(scores, n, own.ranked)
    for rank in range(n):
        own.ranked_gains[rank] = gains[own.ranked.order[rank]]
    return Ranking(n, min(n, lists.depth), own.ranked.scores, own.ranked_gains, at(lists.discounts, 0), own.spare)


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
        team.run(partial(entry, lists), len(scores), columns(_Scratch) * stride)
        return lists.values

    return per_query
