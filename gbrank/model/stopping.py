"""Choosing the number of trees on held-out queries."""

from typing import NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.metrics import Metric
from gbrank.metrics.significance import paired_difference
from gbrank.model.blend import Shares, blended_scorer
from gbrank.simd.threads import Team


class _Best(NamedTuple):
    trees: int
    merit: float
    per_query: np.ndarray


class Stopper:
    """Watches the held-out metric after each tree.

    On a few hundred queries that curve is mostly noise, and its early peaks are mostly luck. So a peak before
    `min_trees` wins only if it is significantly higher than the best later one.
    """

    def __init__(self, metric: Metric, targets: Targets, shares: Shares | None, min_trees: int, patience: int) -> None:
        self.curve: list[float] = []
        self.metric, self._scorer = metric, blended_scorer(metric, targets, shares)
        self._init_score = targets.side.get("init_score", 0.0)
        self._min_trees, self._patience, self.patience = min_trees, patience, max(patience, min_trees)
        self._best = self._late_best = self._last = _Best(0, -np.inf, np.empty(0))

    def __call__(self, scores: np.ndarray, team: Team) -> bool:
        scores = np.add(scores, self._init_score, dtype=np.float64)
        if not np.isfinite(scores).all():
            raise ValueError(f"Scores stopped being finite at tree {len(self.curve) + 1}. Lower the learning rate.")
        values = self._scorer.per_query(self.metric.reading(scores), team)
        self.curve.append(self._scorer.mean(values))
        sign, trees = 1 if self.metric.maximize else -1, len(self.curve)
        now = self._last = _Best(trees, sign * self.curve[-1], sign * values)
        if now.merit > self._best.merit:
            self._best = now
        if trees >= self._min_trees and now.merit > self._late_best.merit:
            self._late_best = now
        return trees >= self.last_tree

    @property
    def last_tree(self) -> int:
        """Where the run stops, unless the metric improves."""
        return max(self._min_trees, self._best.trees + self._patience)

    @property
    def trees_to_keep(self) -> int:
        """A cheap guess at `best_trees`."""
        return max(self._min_trees, self._best.trees)

    @property
    def best_trees(self) -> int:
        if self._late_best.trees in (0, self._best.trees):
            return self._best.trees
        return self._best.trees if self._beats(self._late_best) else self._late_best.trees

    @property
    def overfits(self) -> bool:
        """Whether the trees after the peak have done harm."""
        return self._best.trees < self._last.trees and self._beats(self._last)

    def _beats(self, later: _Best) -> bool:
        lead = paired_difference(self._best.per_query, later.per_query, self._scorer.weights)
        # The peak is the best of many rounds, so it is held to the bar of several comparisons.
        return lead.mean > lead.margin(comparisons=10)
