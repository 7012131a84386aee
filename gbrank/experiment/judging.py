"""Scoring a model's predictions by a config's metrics."""

from typing import NamedTuple

import numpy as np

from gbrank.core.targets import Targets
from gbrank.metrics import Metric, Scorer
from gbrank.model.model import Model
from gbrank.simd.threads import Team


class Predictions(NamedTuple):
    scores: np.ndarray
    probabilities: np.ndarray | None

    @classmethod
    def of(cls, model: Model, scores: np.ndarray) -> "Predictions":
        return cls(scores, None if model.calibrator is None else model.probabilities(scores))


class Judge:
    """Made before training, so that labels that a metric cannot take fail at once."""

    def __init__(self, metrics: list[Metric], targets: Targets, threads: int | None) -> None:
        self._team = Team.of(threads)
        self.scorers: dict[Metric, Scorer] = {metric: metric.bind(targets) for metric in metrics}

    def per_query(self, predictions: Predictions) -> dict[Metric, np.ndarray]:
        """Without the metrics of probabilities, where the model gives none."""
        inputs = {m: predictions.probabilities if m.takes_probabilities else predictions.scores for m in self.scorers}
        return {
            metric: self.scorers[metric].per_query(given, self._team)
            for metric, given in inputs.items()
            if given is not None
        }
