"""How much a dataset can teach, which is what the presets depend on."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from gbrank.data.ranking_data import RankingData

_CLICK_NOISE = 3


class Evidence(NamedTuple):
    """`overstatement` is the factor by which Hessians overstate what a click log knows. The L2 penalty rises by it.

    Slates of one query repeat its rows, clicks are noisier than judgments, and inverse propensities add variance.
    """

    rows: int
    queries: int  # Slates of one query count once.
    overstatement: float

    @classmethod
    def of(cls, data: RankingData) -> "Evidence":
        return cls.together([cls.totals(data)], data.units, data.columns)

    @staticmethod
    def totals(data: RankingData) -> tuple[Any, ...]:
        """The rows, and the sums of the clicks' inverse propensities and of their squares."""
        if "propensity" not in data.columns:
            return len(data.labels), 0, 0
        weights = data.targets.debiased(np.ones(len(data.labels)))[data.labels != 0]
        return len(data.labels), weights.sum(), (weights**2).sum()

    @classmethod
    def together(cls, totals: list[tuple[Any, ...]], units: np.ndarray, roles: Collection[str]) -> "Evidence":
        """From the `totals` of a table's parts."""
        (rows, weights, squares), queries = map(sum, zip(*totals, strict=True)), int(units.max()) + 1
        factor = len(units) / queries * (_CLICK_NOISE if {"position", "propensity"} & set(roles) else 1)
        return cls(rows, queries, factor * float(squares / weights) if weights else factor)
