"""gbrank's losses and metrics in `xgb.train` and `xgb.cv`."""

import itertools
import json
import weakref
from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers
from gbrank.core.targets import offsets_of
from gbrank.data.folds import row_folds
from gbrank.hosts.callbacks import Fields, MetricCallback, Objective, attach, attached, caller_variable
from gbrank.losses import Loss
from gbrank.metrics import as_metric
from gbrank.simd.threads import Team

_teams: weakref.WeakKeyDictionary[Any, Team] = weakref.WeakKeyDictionary()


def _fields(matrix: Any) -> Fields:
    edges, weights = matrix.get_uint_info("group_ptr"), matrix.get_weight()
    group = np.diff(edges.astype(np.int64)) if len(edges) else None
    own = {"labels": matrix.get_label(), "group": group, "query_weight": weights if len(weights) else None}
    return own | attached(matrix)


def xgboost_team(booster: Any) -> Team:
    if booster is None:
        return Team.of()
    if booster not in _teams:
        from xgboost.core import _LIB

        _teams[booster] = Team.of(int(json.loads(booster.save_config())["learner"]["generic_param"]["nthread"]), _LIB)
    return _teams[booster]


def _refuse_lossy_folds(fold: Any) -> None:
    whole = caller_variable("xgboost.training", "cv", "dtrain")
    if whole is not None and not hasattr(fold, "_gbrank_side_data") and (len(whole.get_weight()) or attached(whole)):
        raise ValueError("xgb.cv drops query weights and attached data. Pass it **gbrank.xgboost_folds(dtrain).")


class XGBoostObjective(Objective):
    split_limits = "min_child_weight or reg_lambda"

    def fields(self, dataset: Any) -> Fields:
        return _fields(dataset)

    def calling_booster(self) -> Any:
        return caller_variable("xgboost.core", "update", "self")

    def begin(self, booster: Any, dataset: Any) -> Team:
        _refuse_lossy_folds(dataset)
        # The default is RMSE, which means nothing here, and which aborts the process if queries have weights.
        booster.set_param("disable_default_eval_metric", 1)
        return xgboost_team(booster)


class XGBoostMetric(MetricCallback):
    def __call__(self, scores: np.ndarray, matrix: Any) -> tuple[str, float]:
        self._direct_early_stopping()
        team = xgboost_team(caller_variable("xgboost.core", "eval_set", "self"))
        return str(self.metric), self.value(scores, matrix, _fields(matrix), team)

    def _direct_early_stopping(self) -> None:
        """XGBoost guesses the direction from a metric's name, and minimises those that it does not know."""
        container = caller_variable("xgboost.callback", "after_iteration", "self")
        for callback in getattr(container, "callbacks", ()):
            if hasattr(callback, "maximize") and getattr(callback, "metric_name", "") in (None, str(self.metric)):
                if callback.maximize not in (None, self.maximize):
                    raise ValueError(f"Early stopping on {self.metric} needs maximize={self.maximize}.")
                callback.maximize = self.maximize


def xgboost_objective(loss: Loss | str) -> XGBoostObjective:
    """The value for `obj`. Each query's gradients and Hessians are multiplied by the query's weight."""
    return XGBoostObjective(loss)


def xgboost_metric(metric: str = "ndcg@10", **options: Any) -> XGBoostMetric:
    """The value for `custom_metric`. The options are `gain`, `empty` and `max_label`, as in `evaluate`."""
    return XGBoostMetric(as_metric(metric, **options))


def xgboost_folds(matrix: Any, n_folds: int = 5, *, split_by: Any = None, seed: int = 0) -> dict[str, Any]:
    """Keywords for `xgb.cv`: folds of whole queries that keep their weights and attached data."""
    fields = _fields(matrix)
    offsets = offsets_of(fields["group"], matrix.num_row())
    folds = itertools.cycle(row_folds(offsets, n_folds, split_by, seed))
    side = {name: as_numbers(values, name, matrix.num_row()) for name, values in attached(matrix).items()}

    def part(rows: np.ndarray) -> Any:
        queries = np.flatnonzero(np.isin(offsets[:-1], rows))
        sliced = matrix.slice(rows, allow_groups=True)
        sliced.set_group(fields["group"][queries])
        if fields["query_weight"] is not None:
            sliced.set_weight(fields["query_weight"][queries])
        return attach(sliced, **{name: values[rows] for name, values in side.items()})

    # xgb.cv cannot slice a matrix with groups by folds that it is given, so its own folds are swapped for these.
    return {"nfold": n_folds, "fpreproc": lambda _train, _test, params: (*map(part, next(folds)), params)}
