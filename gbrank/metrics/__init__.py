"""The metrics. Importing a metric's module registers it."""

from gbrank.metrics import average_precision, cascade, discounted, probability  # noqa: F401
from gbrank.metrics.base import METRICS, Empty, Metric, Scorer, as_metric
from gbrank.metrics.evaluate import Evaluation, evaluate

__all__ = ["METRICS", "Empty", "Evaluation", "Metric", "Scorer", "as_metric", "evaluate"]
