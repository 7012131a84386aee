"""Several labels at once, such as clicks and purchases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbrank.core.roles import as_role
from gbrank.core.targets import Targets
from gbrank.losses import Loss
from gbrank.losses.drivers.queries import Gradients
from gbrank.losses.weighted_sum import summed
from gbrank.metrics import Metric, Scorer

Shares = tuple[float, ...]


def shares_of(label_weights: Any, targets: Targets) -> Shares | None:
    """Each label's share of the weights, given in the labels' order or by their names. None for a single label."""
    names = list(targets.label_columns or ())
    if label_weights is None:
        if names:
            raise ValueError(f"There are {len(names)} labels, {names}. Give label_weights=, with a weight for each.")
        return None
    if not names:
        raise ValueError("label_weights needs several labels: a column of y for each weight.")
    if hasattr(label_weights, "keys"):
        if sorted(map(str, label_weights.keys())) != sorted(names):
            raise ValueError(f"label_weights must name each of the labels {names}, got {list(label_weights.keys())}.")
        label_weights = [{str(key): value for key, value in label_weights.items()}[name] for name in names]
    weights = as_role("weight", label_weights, "label_weights", len(names), "label").astype(np.float64)
    if not weights.any():
        raise ValueError("label_weights are all 0.")
    return tuple((weights / weights.sum()).tolist())


def in_order_of(names: list[str], targets: Targets) -> Targets:
    """Labels are matched by name where they have the same names, and otherwise by position."""
    columns = targets.label_columns
    if not columns or set(columns) != set(names):
        return targets
    return replace(targets, labels=columns[names[0]], label_columns={name: columns[name] for name in names})


def by_label(targets: Targets, shares: Shares | None) -> list[tuple[float, Targets]]:
    """Each label that counts, alone, with its share."""
    if shares is None or targets.label_columns is None:
        return [(1.0, targets)]
    return [(share, targets.of_label(name)) for name, share in zip(targets.label_columns, shares, strict=True) if share]


def merged(targets: Targets, shares: Shares | None) -> Targets:
    """With the labels' weighted mean as the one label."""
    parts = by_label(targets, shares)
    labels = parts[0][1].labels if len(parts) == 1 else np.sum([share * one.labels for share, one in parts], axis=0)
    return Targets(labels, targets.offsets, targets.side)


@dataclass(frozen=True)
class Blend(Loss):
    """The weighted sum of one loss's gradients under each label."""

    loss: Loss
    shares: Shares

    @property
    def calibrated(self) -> bool:
        return self.loss.calibrated

    @property
    def compares_rows(self) -> bool:
        return self.loss.compares_rows

    def teaches(self, targets: Targets) -> np.ndarray:
        return np.any([self.loss.teaches(one) for _, one in by_label(targets, self.shares)], axis=0)

    def check_learnable(self, targets: Targets) -> None:
        parts = [one for _, one in by_label(targets, self.shares)]
        self.loss.check_learnable(max(parts, key=lambda one: int(self.loss.teaches(one).sum())))

    def bind(self, targets: Targets, hessian_floor: float = 0.0) -> Gradients:
        return summed([(share, self.loss, one) for share, one in by_label(targets, self.shares)], hessian_floor)


def blended_scorer(metric: Metric, targets: Targets, shares: Shares | None) -> Scorer:
    """Its mean is the weighted mean of each label's metric. A label that no query has is passed over."""
    parts = by_label(targets, shares)
    parts = [(share, one) for share, one in parts if one.labels.any()] or parts
    if len(parts) == 1:
        return metric.bind(parts[0][1])
    scorers = [metric.bind(one) for _, one in parts]
    weights = [share * one.weights / one.weights.sum() for (share, _), one in zip(parts, scorers, strict=True)]
    return Scorer(lambda *call: np.concatenate([one.per_query(*call) for one in scorers]), np.concatenate(weights))
