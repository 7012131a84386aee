"""gbrank's losses and metrics in `xgb.train` and `xgb.cv`."""

import itertools
import json
import re
from typing import Any

import numpy as np

from gbrank.core.checks import import_extra
from gbrank.core.targets import offsets_of
from gbrank.data.folds import row_folds
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.hosts.callbacks import Fields, MetricCallback, Objective, Training
from gbrank.hosts.callers import calling, held_by_host
from gbrank.losses import Loss
from gbrank.metrics import as_metric
from gbrank.simd.threads import Team

xgb = import_extra("xgboost", "xgboost")

# XGBoost's parameters cannot hold a custom objective. This one leaves scores alone, and fails if it is ever trained.
NO_OBJECTIVE = {"objective": "reg:pseudohubererror", "huber_slope": 0}
_BIAS, _SAMPLING = "label_lower_bound", "label_upper_bound"
_KNOWN_AS_RISING = ("auc", "pre", "map", "ndcg")


def store_side(matrix: Any, side: dict[str, np.ndarray]) -> None:
    """In the labels' bounds, which follow the rows into slices and files. A position p is stored as -1 - p."""
    bias = -1.0 - side["position"] if "position" in side else side.get("propensity", np.empty(0))
    matrix.set_float_info(_BIAS, bias)
    matrix.set_float_info(_SAMPLING, side.get("sampling_probability", np.empty(0)))


def fields_of(matrix: Any) -> Fields:
    edges, bias = matrix.get_uint_info("group_ptr"), matrix.get_float_info(_BIAS)
    side = {"position": -1 - bias} if len(bias) and bias[0] < 0 else {"propensity": bias}
    side |= {"query_weight": matrix.get_weight(), "sampling_probability": matrix.get_float_info(_SAMPLING)}
    own = {"labels": matrix.get_label(), "group": np.diff(edges.astype(np.int64)) if len(edges) else None}
    return own | {role: values for role, values in side.items() if len(values)}


def _config(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_config())["learner"]


def xgboost_team(booster: Any) -> Team:
    return Team.of(int(_config(booster)["generic_param"]["nthread"]), getattr(xgb.core, "_LIB", None))


class XGBoostObjective(Objective):
    split_limits = "min_child_weight or reg_lambda"

    def begin(self, loss: BoundLoss, booster: Any, dataset: Any) -> Training:
        wholes = [one for one in held_by_host(xgb.DMatrix) if one.num_row() > dataset.num_row()]
        in_cv = wholes and getattr(calling(xgb.callback.CallbackContainer), "is_cv", True)
        if in_cv and len(wholes[-1].get_weight()) and not len(dataset.get_weight()):
            raise ValueError("xgb.cv drops query weights. Pass it **gbrank.xgboost_folds(dtrain).")
        if _config(booster)["objective"]["name"] == NO_OBJECTIVE["objective"]:  # Converters know only the usual one.
            booster.set_param({"objective": "reg:squarederror", "validate_parameters": False})
        # The default is RMSE, which means nothing here, and which aborts the process if queries have weights.
        booster.set_param("disable_default_eval_metric", 1)
        return Training(loss, xgboost_team(booster))

    def __call__(self, scores: np.ndarray, matrix: Any) -> Any:
        booster = calling(xgb.Booster, "the query weights that xgb.cv drops go unnoticed")
        return self.gradients(scores, fields_of(matrix), booster, matrix)


class XGBoostMetric(MetricCallback):
    def begin(self, booster: Any, dataset: Any) -> tuple[Team, list[str]]:
        return xgboost_team(booster), re.findall(r"\town-([^:]+):", booster.eval_set([(dataset, "own")]))

    def __call__(self, scores: np.ndarray, matrix: Any) -> tuple[str, float]:
        if not isinstance(matrix, xgb.DMatrix):
            raise TypeError(
                "XGBRanker hands a metric one query at a time, with no DMatrix. Use xgb.train(custom_metric=), "
                "or gbrank.Ranker(host='xgboost')."
            )
        self._direct_early_stopping()
        booster = calling(xgb.Booster, "a metric of XGBoost's with the same name goes unnoticed")
        return self.__name__, self.value(scores, fields_of(matrix), booster, matrix)

    def _direct_early_stopping(self) -> None:
        """XGBoost guesses the direction from a metric's name, and minimises those that it does not know."""
        guesses_wrong = self.maximize != self.__name__.startswith(_KNOWN_AS_RISING)
        lost = f"early stopping on {self.metric} needs maximize={self.maximize}" if guesses_wrong else None
        for callback in getattr(calling(xgb.callback.CallbackContainer, lost), "callbacks", ()):
            if isinstance(callback, xgb.callback.EarlyStopping) and callback.metric_name in (None, self.__name__):
                if callback.maximize not in (None, self.maximize):
                    raise ValueError(f"Early stopping on {self.metric} needs maximize={self.maximize}.")
                callback.maximize = self.maximize


def xgboost_objective(loss: Loss | str) -> XGBoostObjective:
    """A loss as the `obj` of `xgb.train` or `xgb.cv`.

    Parameters
    ----------
    loss : Loss or str
        A loss, or its name.

    Returns
    -------
    A callable, which multiplies each query's gradients and Hessians by the query's weight. After a training on attached
    positions, its `position_bias` holds their offsets.

    Examples
    --------
    >>> import gbrank, xgboost as xgb
    >>> data = gbrank.synthetic(50)
    >>> rows = xgb.DMatrix(data.features, data.labels, group=data.group)
    >>> booster = xgb.train(gbrank.xgboost_params("yetirank"), rows, 5, obj=gbrank.xgboost_objective("yetirank"))
    """
    return XGBoostObjective(loss)


def xgboost_metric(metric: str = "ndcg@10", **options: Any) -> XGBoostMetric:
    """A metric as the `custom_metric` of `xgb.train` or `xgb.cv`.

    Parameters
    ----------
    metric : str
        Any metric of `evaluate`.
    **options
        `gain`, `empty` and `max_label`, as in `evaluate`.

    Returns
    -------
    A callable that gives the metric's name and value. Its `maximize` says whether more is better.

    Examples
    --------
    >>> import gbrank, numpy as np, xgboost as xgb
    >>> rows = xgb.DMatrix(np.eye(2), [0, 1], group=[2])
    >>> gbrank.xgboost_metric("mrr")(np.array([2.0, 1.0]), rows)
    ('mrr', 0.5)
    """
    return XGBoostMetric(as_metric(metric, **options))


def xgboost_folds(matrix: Any, n_folds: int = 5, *, split_by: Any = None, seed: int = 0) -> dict[str, Any]:
    """Folds of whole queries that keep their weights, for `xgb.cv`.

    Parameters
    ----------
    matrix : xgboost.DMatrix
        The rows, with their `group`.
    n_folds : int
        The number of folds.
    split_by : array, optional
        A key for each row. Queries that share one stay in one fold.
    seed : int
        Decides the folds.

    Returns
    -------
    Keywords for `xgb.cv`.

    Examples
    --------
    >>> import gbrank, xgboost as xgb
    >>> data = gbrank.synthetic(50)
    >>> rows = xgb.DMatrix(data.features, data.labels, group=data.group)
    >>> callbacks = {"obj": gbrank.xgboost_objective("bpr"), "custom_metric": gbrank.xgboost_metric()}
    >>> curves = xgb.cv(gbrank.xgboost_params("bpr"), rows, 2, **callbacks, **gbrank.xgboost_folds(rows, 3))
    """
    fields = fields_of(matrix)
    offsets = offsets_of(fields["group"], matrix.num_row())
    folds = itertools.cycle(row_folds(offsets, n_folds, split_by, seed))

    def part(rows: np.ndarray) -> Any:
        queries = np.flatnonzero(np.isin(offsets[:-1], rows))
        sliced = matrix.slice(rows, allow_groups=True)
        sliced.set_group(fields["group"][queries])
        if "query_weight" in fields:
            sliced.set_weight(fields["query_weight"][queries])
        return sliced

    # xgb.cv cannot slice a matrix with groups by folds that it is given, so its own folds are swapped for these.
    return {"nfold": n_folds, "fpreproc": lambda _train, _test, params: (*map(part, next(folds)), params)}
