"""Average precision: the precision at each relevant row in the top k, summed, over min(k, relevant rows)."""

import numpy as np

from gbrank.core.gains import discounts_of
from gbrank.core.targets import Targets
from gbrank.metrics.base import Metric, register, relevant_counts
from gbrank.metrics.rankings import Lists, PerQuery, Ranking, bind_rankings, over_rankings, tie_at
from gbrank.simd.jit import entry, jit


@jit
def _query(ranking: Ranking) -> float:
    value, found, first = 0.0, 0.0, 0
    while first < ranking.depth:
        tied, relevant = tie_at(ranking, first)
        # Given a relevant row in the tie, each tied row above it is relevant with this chance.
        others = (relevant - 1) / max(tied - 1, 1)
        for above in range(min(tied, ranking.depth - first)):
            value += relevant / tied * (found + 1 + above * others) * ranking.discounts[first + above]
        found, first = found + relevant, first + tied
    return value


@entry
def _queries(lists: Lists, counter: np.ndarray, work: np.ndarray) -> None:
    over_rankings(_query, lists, counter, work)


@register("map")
class MAP(Metric):
    """A row is relevant if its label is above 0."""

    def sums(self, targets: Targets) -> PerQuery:
        discounts = discounts_of(targets.longest, self.cutoff, logarithmic=False)
        return bind_rankings(_queries, targets, targets.relevance, discounts)

    def best(self, judged: Targets) -> np.ndarray:
        return relevant_counts(judged).clip(0, self.cutoff)


@register("map_cut")
class CutMAP(MAP):
    """Over all the relevant rows, also where they outnumber k, as in trec_eval."""

    def best(self, judged: Targets) -> np.ndarray:
        return relevant_counts(judged)
