"""From scores to probabilities. A fitted calibrator is a few numbers, so that a run can store it as JSON."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from gbrank.core.targets import Targets

CalibrationMethod = Literal["sigmoid", "isotonic"]
_BINS = 200


@dataclass(frozen=True)
class Calibrator:
    """sigmoid(slope * score + intercept) or, if there are knots, the line through them."""

    slope: float = 1.0
    intercept: float = 0.0
    knots: list[list[float]] | None = None  # The scores, and the probabilities at them.

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if self.knots is not None:
            return np.interp(scores, self.knots[0], self.knots[1])
        return expit(self.slope * scores + self.intercept)


def fit_calibrator(method: CalibrationMethod, scores: np.ndarray, targets: Targets) -> Calibrator:
    """A row with propensity p counts as p of a showing, so the result is the chance of a click once examined."""
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    weights = targets.weights()
    weights = np.ones(len(scores)) if weights is None else weights / weights.mean()
    clicks, showings = weights * targets.labels, weights * (1 if targets.propensity is None else targets.propensity)
    if not clicks.any() or (targets.labels == 1).all():
        raise ValueError("Calibration needs held-out rows of both outcomes, but their labels are all alike.")
    if method == "isotonic":
        fitted = IsotonicRegression(y_min=0, y_max=1).fit(
            scores, targets.debiased(targets.labels.astype(float)), showings
        )
        # Half a click either way: the data cannot show that anything is certain.
        doubt = 0.5 / (showings.sum() + 1)
        return Calibrator(knots=[fitted.X_thresholds_.tolist(), fitted.y_thresholds_.clip(doubt, 1 - doubt).tolist()])
    if targets.propensity is not None:  # One row can have more clicks than showings, but a bin of rows hardly.
        edges = np.quantile(scores, np.arange(1, _BINS) / _BINS)
        _, bins = np.unique(np.searchsorted(edges, scores), return_inverse=True)
        scores = np.bincount(bins, scores) / np.bincount(bins)
        clicks, showings = np.bincount(bins, clicks), np.bincount(bins, showings)
    outcomes, counts = np.repeat([1, 0], len(scores)), np.concatenate([clicks, (showings - clicks).clip(0)])
    fitted = LogisticRegression(C=100).fit(np.tile(scores, 2)[:, None], outcomes, counts)
    return Calibrator(float(fitted.coef_[0, 0]), float(fitted.intercept_[0]))
