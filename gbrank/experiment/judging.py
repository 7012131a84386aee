"""Scoring a model's predictions by a config's metrics."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.data.ranking_data import RankingData
from gbrank.metrics import Metric, Scorer
from gbrank.model.blend import blended_scorer
from gbrank.model.model import Model
from gbrank.simd.threads import Team


class Predictions(NamedTuple):
    scores: np.ndarray
    probabilities: np.ndarray | None

    @classmethod
    def of(cls, model: Model, data: RankingData, threads: int | None) -> "Predictions":
        scores = model.predict(data.table, data.qid, threads, data.columns.get("init_score"))
        return cls(scores, None if model.calibrator is None else model.probabilities(scores))


class Judge:
    """Made before training, so that labels that a metric cannot take fail at once. Each label has its own metrics."""

    def __init__(self, metrics: list[Metric], data: RankingData, threads: int | None) -> None:
        self.data, self._threads = data, threads
        self.scorers: dict[Metric, Scorer] = {
            own: own.bind(targets) for metric in metrics for own, targets in _of_each_label(metric, data.targets)
        }

    def predict(self, model: Model) -> Predictions:
        return Predictions.of(model, self.data, self._threads)

    def per_query(self, predictions: Predictions) -> dict[Metric, np.ndarray]:
        """Without the metrics of probabilities, where the model gives none."""
        inputs = {m: predictions.probabilities if m.takes_probabilities else predictions.scores for m in self.scorers}
        team = Team.of(self._threads)
        return {m: self.scorers[m].per_query(given, team) for m, given in inputs.items() if given is not None}


def _of_each_label(metric: Metric, targets: Targets) -> list[tuple[Metric, Targets]]:
    named = [(replace(metric, label=name), targets.of_label(name)) for name in targets.label_columns or ()]
    return named or [(metric, targets)]


def weighted_mean(metric: Metric, model: Model, data: RankingData, threads: int | None) -> float:
    """Over the queries, and over several labels by the model's own weights."""
    scores, chances = Predictions.of(model, data, threads)
    scorer = blended_scorer(metric, data.targets, model.label_shares)
    given = chances if metric.takes_probabilities else scores
    assert given is not None
    return scorer.mean(scorer.per_query(given, Team.of(threads)))


def corrections(data: RankingData) -> str:
    """How a figure on this data differs from the plain mean over its queries, to print after it."""
    roles = data.columns.keys()
    made = {"debiased by inverse propensities": {"position", "propensity"}, "weighted by query": {"query_weight"}}
    named = [name for name, needs in made.items() if roles & needs]
    return f" ({', '.join(named)})" if named else ""
