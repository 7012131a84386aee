"""Metric names, gains and discounts: what the metrics share with the losses that aim at them."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np

from gbrank.core.checks import check_choice, require

Gain = Literal["exponential", "linear"]
GAINS = get_args(Gain)
_HIGHEST_GRADE = 10
_LARGEST_EXPONENT = 960  # Sums of such gains still fit a float64.


def parse_metric(metric: str, known: Collection[str]) -> tuple[str, int | None]:
    """Split "ndcg@10" into ("ndcg", 10)."""
    if isinstance(metric, list | tuple):
        raise ValueError(f"metric takes one name, got {metric!r}. To measure several, use gbrank.evaluate.")
    name, at, cutoff = str(metric).strip().lower().partition("@")
    check_choice("metric", name, known)
    if at and not (cutoff.isdecimal() and 0 < int(cutoff) < 2**31):
        raise ValueError(f"The cut-off k in {metric!r} must be a whole number, 1 or more.")
    return name, int(cutoff) if at else None


def gain_for(highest_label: float) -> Gain:
    """Labels above 10 are amounts, such as seconds or revenue. 2^label would make one row the whole metric."""
    return "linear" if highest_label > _HIGHEST_GRADE else "exponential"


def gains_of(labels: np.ndarray, gain: Gain) -> np.ndarray:
    """2^label - 1, or the label itself, in float64."""
    require(labels >= 0, labels, "labels", "0 or more")
    if gain == "linear":
        return labels.astype(np.float64)
    require(labels <= _LARGEST_EXPONENT, labels, "labels", f"at most {_LARGEST_EXPONENT} unless gain='linear'")
    gains = np.exp2(labels, dtype=np.float64)
    gains -= 1
    return gains


def stop_chances(labels: np.ndarray, gain: Gain, max_label: float) -> np.ndarray:
    """ERR's chance that a row satisfies the user: (2^label - 1) / 2^max_label, or label / max_label."""
    require(labels <= max_label, labels, "labels", f"at most max_label={max_label:g} for ERR")
    return gains_of(labels, gain) / (max_label if gain == "linear" else 2.0**max_label)


def discounts_of(rows: int, cutoff: int | None = None, logarithmic: bool = True) -> np.ndarray:
    """1 / log2(rank + 1) or 1 / rank, for ranks 1 to `rows`; 0 past the cut-off."""
    ranks = np.arange(1.0, rows + 1)
    discounts = 1 / (np.log2(ranks + 1) if logarithmic else ranks)
    discounts[cutoff or rows :] = 0
    return discounts
