"""Running a host's distributed training, and watching that its workers stay alive."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from distributed import Client

from gbrank.core.targets import query_of_rows
from gbrank.data.schema import Schema
from gbrank.hosts.callbacks import Fields
from gbrank.hosts.dask.partitions import Partitions
from gbrank.hosts.lightgbm.adapters import LightGBMObjective
from gbrank.hosts.xgboost.adapters import XGBoostObjective
from gbrank.hosts.xgboost.params import CUSTOM_OBJECTIVE
from gbrank.losses import Loss


def watched(client: Client, work: Callable[[], Any]) -> Any:
    """The result of `work`, or an error once a worker is lost: the hosts would wait for it for ever."""
    workers, result = set(client.nthreads()), Future[Any]()

    def run() -> None:
        try:
            with client.as_current():
                result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while True:
        finished = wait([result], timeout=0.5).done
        if finished and result.exception() is None:
            return result.result()
        if lost := workers - set(client.nthreads()):
            raise ConnectionError(
                f"The Dask worker {min(lost)} was lost during training, so there is no model. The others may be stuck "
                "waiting for it: call client.restart() before training again."
            )
        if finished:
            return result.result()


def _side_field(channel: str | None) -> str:
    return "weight" if channel in (None, "weight", "query_weight") else str(channel)


class _LightGBMWorker(LightGBMObjective):
    """Reads its side data from the sample weights, which LightGBM only passes on."""

    sees_all_rows = False
    side_field = "weight"

    def fields(self, dataset: Any) -> Fields:
        fields = super().fields(dataset)
        values = fields.pop("weight")
        return fields | {self.side_field: values}


class _XGBoostWorker(XGBoostObjective):
    """Reads its side data from the labels' lower bounds, since XGBoost on Dask refuses weights beside query ids."""

    sees_all_rows = False
    side_field = "weight"

    def fields(self, dataset: Any) -> Fields:
        values = dataset.get_float_info("label_lower_bound")
        return super().fields(dataset) | {self.side_field: values if len(values) else None}


def train_lightgbm(parts: Partitions, loss: Loss, params: dict[str, Any], trees: int, seed: int, schema: Schema) -> Any:
    from lightgbm import DaskLGBMRanker

    from gbrank.hosts.lightgbm.booster import native_names, with_categories

    class WithoutJobs(DaskLGBMRanker):
        """LightGBM warns that it ignores n_jobs on Dask, even where that is its own default."""

        def get_params(self, deep: bool = True) -> dict[str, Any]:
            return {name: value for name, value in super().get_params(deep).items() if name != "n_jobs"}

    objective: Any = _LightGBMWorker(loss)
    objective.side_field = _side_field(parts.channel)
    settings: dict[str, Any] = {"metric": "None", "verbosity": -1, "seed": seed, "feature_pre_filter": False} | params
    ranker = WithoutJobs(client=parts.client, objective=objective, n_estimators=trees, **settings)
    ranker.fit(
        parts.features(),
        parts.per_row(lambda data: data.labels),
        group=parts.array(lambda data: data.group, [(count,) for count in parts.queries]),
        sample_weight=parts.channel_values(),
        feature_name=native_names(schema.names),
        categorical_feature=schema.categorical,
    )
    return with_categories(ranker.booster_, schema)


def train_xgboost(parts: Partitions, loss: Loss, params: dict[str, Any], trees: int, seed: int, schema: Schema) -> Any:
    from xgboost import dask as xgboost_dask

    from gbrank.hosts.xgboost.booster import feature_types

    objective = _XGBoostWorker(loss)
    objective.side_field = _side_field(parts.channel)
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


TRAINERS = {"lightgbm": train_lightgbm, "xgboost": train_xgboost}
