"""LightGBM on a cluster."""

from typing import Any

import numpy as np
from lightgbm import DaskLGBMRanker

from gbrank.data.schema import Schema
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.hosts.callbacks import Fields, Training
from gbrank.hosts.dask.partitions import Partitions
from gbrank.hosts.lightgbm.adapters import LightGBMObjective, lightgbm_team
from gbrank.hosts.lightgbm.booster import QUIET
from gbrank.hosts.lightgbm.model_text import native_names
from gbrank.losses import Loss


class _Worker(LightGBMObjective):
    """Reads its side data from the sample weights, which LightGBM only passes on."""

    sees_all_rows = False
    role = "weight"

    def gradients(self, scores: np.ndarray, fields: Fields, booster: Any, dataset: Any) -> Any:
        values = fields.pop("weight")
        return super().gradients(scores, fields | {self.role: values}, booster, dataset)

    def begin(self, loss: BoundLoss, booster: Any, dataset: Any) -> Training:
        return Training(loss, lightgbm_team(booster.params))  # Workers cannot mix in random trees.


def train(parts: Partitions, loss: Loss, params: dict[str, Any], trees: int, seed: int, schema: Schema) -> Any:
    class WithoutJobs(DaskLGBMRanker):
        """LightGBM warns that it ignores n_jobs on Dask, even where that is its own default."""

        def get_params(self, deep: bool = True) -> dict[str, Any]:
            return {name: value for name, value in super().get_params(deep).items() if name != "n_jobs"}

    objective: Any = _Worker(loss)
    objective.role = parts.role
    settings: dict[str, Any] = QUIET | {"seed": seed} | params
    ranker = WithoutJobs(client=parts.client, objective=objective, n_estimators=trees, **settings)
    ranker.fit(
        parts.features(),
        parts.per_row(lambda data: data.labels),
        group=parts.array(lambda data: data.group, [(count,) for count in parts.queries]),
        sample_weight=parts.channel_values(),
        feature_name=native_names(schema.names),
        categorical_feature=schema.categorical,
    )
    return ranker.booster_
