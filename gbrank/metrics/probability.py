"""Metrics of probabilities. Each is a mean over rows, which a query joins with the weight of its size.

With propensities, the chance of a click is the probability times the propensity.
"""

import numpy as np

from gbrank.core.checks import require
from gbrank.core.targets import Targets
from gbrank.metrics.base import Metric, query_weights, register
from gbrank.metrics.rankings import PerQuery

BINS = 10
_LEAST = 1e-15


class _OverRows(Metric):
    maximize, takes_cutoff, takes_probabilities, can_debias = False, False, True, True

    def row_values(self, chances: np.ndarray, targets: Targets) -> np.ndarray:
        raise NotImplementedError

    def sums(self, targets: Targets) -> PerQuery:
        labels = targets.labels
        require((labels >= 0) & (labels <= 1), labels, "labels", f"from 0 to 1 for {self}")
        seen = 1.0 if targets.propensity is None else targets.propensity
        return lambda chances, team: targets.per_query(np.add, self.row_values(chances * seen, targets))

    def best(self, judged: Targets) -> np.ndarray:
        return judged.sizes

    def emphasis(self, targets: Targets, best: np.ndarray) -> np.ndarray:
        return best


@register("logloss")
class LogLoss(_OverRows):
    def row_values(self, chances: np.ndarray, targets: Targets) -> np.ndarray:
        chances = chances.clip(_LEAST, 1 - _LEAST)
        return -(targets.labels * np.log(chances) + (1 - targets.labels) * np.log1p(-chances))


@register("ece")
class CalibrationError(_OverRows):
    """The mean distance between predicted and observed rates, in ten bins that hold equal numbers of rows."""

    def row_values(self, chances: np.ndarray, targets: Targets) -> np.ndarray:
        bins, errors = probability_bins(chances), chances - targets.labels
        weights = targets.per_row(query_weights(targets))
        return errors * np.sign(np.bincount(bins, errors * weights))[bins]


def probability_bins(chances: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.quantile(chances, np.arange(1, BINS) / BINS), chances)
