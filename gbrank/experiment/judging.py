"""Scoring a model's predictions by a config's metrics."""

from typing import NamedTuple

import numpy as np

from gbrank.data.ranking_data import RankingData
from gbrank.metrics import Metric, Scorer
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
    """Made before training, so that labels that a metric cannot take fail at once."""

    def __init__(self, metrics: list[Metric], data: RankingData, threads: int | None) -> None:
        self.data, self._threads = data, threads
        self.scorers: dict[Metric, Scorer] = {metric: metric.bind(data.targets) for metric in metrics}

    def predict(self, model: Model) -> Predictions:
        return Predictions.of(model, self.data, self._threads)

    def per_query(self, predictions: Predictions) -> dict[Metric, np.ndarray]:
        """Without the metrics of probabilities, where the model gives none."""
        inputs = {m: predictions.probabilities if m.takes_probabilities else predictions.scores for m in self.scorers}
        team = Team.of(self._threads)
        return {m: self.scorers[m].per_query(given, team) for m, given in inputs.items() if given is not None}


def corrections(data: RankingData) -> str:
    """How a figure on this data differs from the plain mean over its queries, to print after it."""
    roles = data.columns.keys()
    made = {"debiased by inverse propensities": {"position", "propensity"}, "weighted by query": {"query_weight"}}
    named = [name for name, needs in made.items() if roles & needs]
    return f" ({', '.join(named)})" if named else ""
