"""Metrics that sum gain x discount over the ranks. Tied rows share their gains, which averages over their orders."""

import numpy as np

from gbrank.core.best_order import ideal_dcg
from gbrank.core.gains import discounts_of
from gbrank.core.targets import Targets
from gbrank.metrics.base import Metric, register, relevant_counts
from gbrank.metrics.rankings import Lists, PerQuery, Ranking, bind_rankings, over_rankings, tie_at
from gbrank.simd.jit import entry, jit


@jit
def _query(ranking: Ranking) -> float:
    value, first = 0.0, 0
    while first < ranking.depth:
        tied, gain = tie_at(ranking, first)
        for rank in range(first, min(first + tied, ranking.depth)):
            value += gain / tied * ranking.discounts[rank]
        first += tied
    return value


@entry
def _queries(lists: Lists, counter: np.ndarray, work: np.ndarray) -> None:
    over_rankings(_query, lists, counter, work)


@register("dcg")
class DCG(Metric):
    """The sum of gain / log2(rank + 1). The gain is 2^label - 1, or the label with gain="linear"."""

    can_debias = graded = True

    def sums(self, targets: Targets) -> PerQuery:
        gains = targets.debiased(targets.gains(self.gain))
        return bind_rankings(_queries, targets, gains, discounts_of(targets.longest, self.cutoff))


class _Share(Metric):
    """A share of the best that the query allows.

    Dividing by a debiased best would cancel a lone click's correction, so the query's weight takes it on.
    """

    can_debias = True

    def emphasis(self, targets: Targets, best: np.ndarray) -> np.ndarray | float:
        if targets.propensity is None:
            return 1.0
        return best / np.where(best > 0, self.best(targets.replacing(propensity=None)), 1)


@register("ndcg")
class NDCG(_Share, DCG):
    """DCG over that of the best order of the query's judged rows."""

    def best(self, judged: Targets) -> np.ndarray:
        return ideal_dcg(judged, judged.debiased(judged.gains(self.gain)), self.cutoff)


@register("precision")
class Precision(Metric):
    """Relevant rows in the top k over k, also in a shorter list. Without k, over the list's length."""

    can_debias = True

    def sums(self, targets: Targets) -> PerQuery:
        return _hits(targets, self.cutoff, 1 / (self.cutoff or targets.per_row(targets.sizes)))


@register("recall")
class Recall(_Share):
    """Relevant rows in the top k over all the relevant rows."""

    def sums(self, targets: Targets) -> PerQuery:
        return _hits(targets, self.cutoff, 1.0)

    def best(self, judged: Targets) -> np.ndarray:
        return judged.per_query(np.add, judged.debiased(judged.relevance))


def _hits(targets: Targets, cutoff: int | None, worth: np.ndarray | float) -> PerQuery:
    gains = targets.debiased(targets.relevance) * worth
    return bind_rankings(_queries, targets, gains, np.sign(discounts_of(targets.longest, cutoff)))


@register("auc")
class AUC(Metric):
    """The share of a query's (relevant, other) pairs that are in order. A missed row wins no pair."""

    takes_cutoff = False

    def sums(self, targets: Targets) -> PerQuery:
        rank_sums = bind_rankings(_queries, targets, targets.relevance, np.arange(1.0, targets.longest + 1))
        found = relevant_counts(targets)
        worst = found * targets.sizes - found * (found - 1) / 2
        return lambda scores, team: worst - rank_sums(scores, team)

    def best(self, judged: Targets) -> np.ndarray:
        relevant = relevant_counts(judged)
        return relevant * (judged.sizes - relevant)
