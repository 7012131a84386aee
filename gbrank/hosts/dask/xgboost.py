"""XGBoost on a cluster."""

from typing import Any

import numpy as np
from xgboost import dask as xgboost_dask

from gbrank.core.targets import query_of_rows
from gbrank.data.schema import Schema
from gbrank.hosts.callbacks import Fields
from gbrank.hosts.dask.partitions import Partitions
from gbrank.hosts.xgboost.adapters import XGBoostObjective
from gbrank.hosts.xgboost.booster import feature_types
from gbrank.hosts.xgboost.params import CUSTOM_OBJECTIVE
from gbrank.losses import Loss


class _Worker(XGBoostObjective):
    """Reads its side data where `attach` keeps propensities, since XGBoost on Dask refuses weights beside query ids."""

    sees_all_rows = False
    role = "weight"

    def gradients(self, scores: np.ndarray, fields: Fields, booster: Any, dataset: Any) -> Any:
        values = fields.pop("propensity", None)
        return super().gradients(scores, fields | {self.role: values}, booster, dataset)


def train(parts: Partitions, loss: Loss, params: dict[str, Any], trees: int, seed: int, schema: Schema) -> Any:
    objective = _Worker(loss)
    objective.role = parts.role
    firsts = np.cumsum([0, *parts.queries[:-1]]).tolist()  # Rising ids, which XGBoost demands.
    matrix = xgboost_dask.DaskDMatrix(
        parts.client,
        parts.features(),
        parts.per_row(lambda data: data.labels),
        qid=parts.per_row(lambda data, first: first + query_of_rows(data.group), firsts),
        label_lower_bound=parts.channel_values(),
        feature_types=feature_types(schema),
        enable_categorical=True,
    )
    settings = CUSTOM_OBJECTIVE | {"seed": seed} | params
    return xgboost_dask.train(parts.client, settings, matrix, trees, obj=objective)["booster"]
