"""How much a dataset can teach, which is what the presets depend on."""

from collections.abc import Sequence
from typing import NamedTuple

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
        queries = int(data.units.max()) + 1
        factor = len(data.group) / queries * (_CLICK_NOISE if data.columns.keys() & {"position", "propensity"} else 1)
        if "propensity" in data.columns and data.labels.any():
            weights = data.targets.debiased(np.ones(len(data.labels)))[data.labels != 0]
            factor *= float((weights**2).sum() / weights.sum())
        return cls(len(data.labels), queries, factor)

    @classmethod
    def together(cls, parts: Sequence["Evidence"]) -> "Evidence":
        rows, queries, factors = zip(*parts, strict=True)
        return cls(sum(rows), sum(queries), float(np.average(factors, weights=rows)))
