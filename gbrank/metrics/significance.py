"""Paired comparisons of two models on the same queries."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Difference(NamedTuple):
    mean: float
    standard_error: float
    queries: float  # The effective number, given their weights.

    def margin(self, comparisons: int = 1) -> float:
        """Half the width of a 95% t interval, widened by Bonferroni's rule to hold for all `comparisons` at once."""
        if self.queries <= 1:
            return np.inf
        return float(stdtrit(self.queries - 1, 1 - 0.025 / max(comparisons, 1)) * self.standard_error)


def paired_difference(
    values: np.ndarray, reference: np.ndarray, weights: np.ndarray | None = None, clusters: np.ndarray | None = None
) -> Difference:
    """The weighted mean of values - reference. Queries that share a cluster code count as one observation."""
    gaps = values - reference
    shares = np.where(np.isnan(gaps), 0.0, 1.0 if weights is None else weights)
    gaps, shares = np.nan_to_num(gaps), shares / shares.sum()
    clusters = np.arange(len(gaps)) if clusters is None else clusters
    mean, queries = float((shares * gaps).sum()), float(1 / (np.bincount(clusters, shares) ** 2).sum())
    variance = (np.bincount(clusters, shares * (gaps - mean)) ** 2).sum() * queries / max(queries - 1, 1e-9)
    return Difference(mean, float(np.sqrt(variance)), queries)


def paired_rows(
    values: Mapping[str, np.ndarray | None], reference: str, weights: np.ndarray, clusters: np.ndarray
) -> dict[str, dict[str, float | None]]:
    """Each model's mean, its difference from the reference, and a margin that holds for all the models at once."""
    rows, base = {}, values[reference]
    for name, own in values.items():
        row = rows[name] = dict[str, float | None].fromkeys(("value", "difference", "margin"))
        if own is not None and (counted := (weights > 0) & ~np.isnan(own)).any():
            row["value"] = float(np.average(own[counted], weights=weights[counted]))
            if name != reference and base is not None and not np.isnan(base[counted]).all():
                gap = paired_difference(own, base, weights, clusters)
                row |= {"difference": gap.mean, "margin": gap.margin(len(values) - 1)}
    return rows
