"""What a metric is, and the registry of metrics by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from gbrank.core.checks import check_choice, check_positive
from gbrank.core.gains import GAINS, Gain, parse_metric
from gbrank.core.targets import Targets
from gbrank.metrics.rankings import PerQuery
from gbrank.simd.threads import Team

Empty = Literal["skip", "zero", "one"]
_EMPTY_VALUES = {"skip": np.nan, "zero": 0.0, "one": 1.0}

METRICS: dict[str, type["Metric"]] = {}
MetricClass = TypeVar("MetricClass", bound=type["Metric"])


class Scorer(NamedTuple):
    """A metric made ready for one dataset. Queries that are left out have the value NaN and the weight 0."""

    per_query: PerQuery
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> float:
        return float((np.where(self.weights > 0, values, 0) * self.weights).sum() / self.weights.sum())


@dataclass(frozen=True)
class Metric:
    """A query's value is `sums / best`: what its ranking earns, over a number that only its labels decide."""

    name: ClassVar[str]
    maximize: ClassVar[bool] = True
    takes_cutoff: ClassVar[bool] = True
    takes_probabilities: ClassVar[bool] = False
    graded: ClassVar[bool] = False  # The others only ask whether a row is relevant.
    can_debias: ClassVar[bool] = False  # Inverse propensities debias only a sum over rows.

    cutoff: int | None = None
    gain: Gain = "exponential"
    empty: Empty = "skip"
    max_label: float = 4
    label: str | None = None  # Which of several labels it measures.

    def __post_init__(self) -> None:
        check_choice("gain", self.gain, GAINS)
        check_choice("empty", self.empty, _EMPTY_VALUES)
        check_positive("max_label", self.max_label, 100)
        if self.cutoff and not self.takes_cutoff:
            raise ValueError(f"{self.name} takes no cut-off, got {str(self)!r}.")

    def __str__(self) -> str:
        name = f"{self.name}@{self.cutoff}" if self.cutoff else self.name
        return name if self.label is None else f"{name} of {self.label}"

    def reading(self, scores: np.ndarray, probabilities: Callable[[np.ndarray], np.ndarray] = expit) -> np.ndarray:
        """What the metric takes of a model: its scores, or their probabilities."""
        return probabilities(scores) if self.takes_probabilities else scores

    def sums(self, targets: Targets) -> PerQuery:
        raise NotImplementedError

    def best(self, judged: Targets) -> np.ndarray:
        """0 for a query that has no value."""
        return np.sign(relevant_counts(judged))

    def emphasis(self, targets: Targets, best: np.ndarray) -> np.ndarray | float:
        """A factor on the queries' weights."""
        return 1.0

    def bind(self, targets: Targets, judged: Targets | None = None) -> Scorer:
        """`judged` holds the same queries with the rows that retrieval missed, and then any with no rows retrieved."""
        if "position" in targets.side:
            raise ValueError(f"{self} cannot be debiased by position alone. Give the evaluation data propensity=.")
        if targets.propensity is not None and not self.can_debias:
            able = ", ".join(name for name, metric in METRICS.items() if metric.can_debias)
            raise ValueError(f"propensity= cannot debias {self}. It can debias {able}.")
        judged = judged or targets
        sums, best = self.sums(targets), self.best(judged)
        has_value, unretrieved = best > 0, np.zeros(len(best) - len(targets.sizes))
        weights = query_weights(judged) * np.where(has_value, self.emphasis(judged, best), self.empty != "skip")
        if not weights.any():
            raise ValueError(f"{self} has no query to score: none with a weight above 0 holds a relevant row to rank.")
        # Among sampled negatives, the best order is that of score - log q.
        log_q = None if targets.sampling_probability is None else np.log(targets.sampling_probability)

        def per_query(scores: np.ndarray, team: Team) -> np.ndarray:
            scores = scores if log_q is None or self.takes_probabilities else scores - log_q
            values = np.full(len(best), _EMPTY_VALUES[self.empty])
            return np.divide(np.concatenate([sums(scores, team), unretrieved]), best, out=values, where=has_value)

        return Scorer(per_query, weights)


def query_weights(targets: Targets) -> np.ndarray:
    weights = np.ones(len(targets.sizes)) if targets.query_weights is None else targets.query_weights.astype(np.float64)
    if "weight" in targets.side:
        weights = weights * targets.per_query(np.add, targets.side["weight"].astype(np.float64)) / targets.sizes
    return weights


def relevant_counts(targets: Targets) -> np.ndarray:
    return targets.per_query(np.add, targets.relevance)


def register(name: str) -> Callable[[MetricClass], MetricClass]:
    def add(cls: MetricClass) -> MetricClass:
        cls.name = name
        METRICS[name] = cls
        return cls

    return add


def as_metric(metric: str, gain: Gain = "exponential", empty: Empty = "skip", max_label: float = 4) -> Metric:
    name, cutoff = parse_metric(metric, METRICS)
    return METRICS[name](cutoff, gain, empty, max_label)
