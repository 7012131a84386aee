"""The expected 1 / rank at which a user stops, who reads from the top and stops at each row with some chance."""

import numpy as np

from gbrank.core.gains import discounts_of, stop_chances
from gbrank.core.targets import Targets
from gbrank.metrics.base import Metric, register
from gbrank.metrics.rankings import Lists, PerQuery, Ranking, bind_rankings, over_rankings, tie_at
from gbrank.simd.jit import entry, jit

_LOG_NEGLIGIBLE = -32.0


@jit
def _query(ranking: Ranking) -> float:
    value, reach, first = 0.0, 1.0, 0
    while first < ranking.depth and reach > 1e-14:
        tied, chances = tie_at(ranking, first)
        if chances > 0:
            # Passing j tied rows is no likelier than exp(-j x their mean chance), so a huge tie takes linear time.
            read = int(min(tied, ranking.depth - first, 1 - _LOG_NEGLIGIBLE * tied / chances))
            passed_all = _pass_chances(ranking, first, tied, read)
            for j in range(read):
                value += reach * (ranking.spare[j] - ranking.spare[j + 1]) * ranking.discounts[first + j]
            reach *= passed_all
        first += tied
    return value


@jit
def _pass_chances(ranking: Ranking, first: int, tied: int, read: int) -> float:
    """Write to spare[j] the chance of passing j of the tied rows, over all their orders. Return that of passing all."""
    passes, seen, passed_all = ranking.spare, 0, 1.0
    for rank in range(first, first + tied):
        seen += ranking.gains[rank] == 0
    for j in range(read + 1):
        passes[j] = 1.0
    for rank in range(first, first + tied):
        if ranking.gains[rank] > 0:
            seen, goes_on = seen + 1, 1 - ranking.gains[rank]
            passed_all *= goes_on
            for j in range(min(seen, read), 0, -1):  # The new row is among the j with chance j / seen.
                passes[j] = ((seen - j) * passes[j] + j * goes_on * passes[j - 1]) / seen
    return passed_all


@entry
def _queries(lists: Lists, counter: np.ndarray, work: np.ndarray) -> None:
    over_rankings(_query, lists, counter, work)


@register("mrr")
class MRR(Metric):
    """1 / the rank of the first row whose label is above 0."""

    def chances(self, targets: Targets) -> np.ndarray:
        return targets.relevance

    def sums(self, targets: Targets) -> PerQuery:
        discounts = discounts_of(targets.longest, self.cutoff, logarithmic=False)
        return bind_rankings(_queries, targets, self.chances(targets), discounts)


@register("err")
class ERR(MRR):
    """A row stops the user with chance (2^label - 1) / 2^max_label, or label / max_label with gain="linear"."""

    graded = True

    def chances(self, targets: Targets) -> np.ndarray:
        return stop_chances(targets.labels, self.gain, self.max_label)
