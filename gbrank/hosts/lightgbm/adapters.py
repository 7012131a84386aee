"""gbrank's losses and metrics in `lgb.train`, `lgb.cv` and `LGBMRanker`."""

import warnings
from typing import Any, NoReturn

import lightgbm as lgb
import numpy as np

from gbrank.core.checks import as_numbers
from gbrank.core.targets import offsets_of, query_of_rows
from gbrank.data.folds import row_folds
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.hosts.callbacks import Fields, MetricCallback, Objective, Training
from gbrank.hosts.callers import calling
from gbrank.hosts.lightgbm.random_trees import mixer_for
from gbrank.hosts.lightgbm.settings import ADVICE, USES, main_names, under_main_names
from gbrank.hosts.settings import is_set
from gbrank.losses import Loss
from gbrank.metrics import as_metric
from gbrank.simd.threads import Team

_IN_THE_PRESET = ("learning_rate", "num_leaves", "feature_fraction", "lambda_l2")
_NO_BOOSTER = "every tree is exact, and bagging_by_query and lgb.cv's folds go unchecked"


def keep_side(dataset: lgb.Dataset, side: dict[str, np.ndarray]) -> None:
    vars(dataset)["_gbrank_side"] = {name: values.copy() for name, values in side.items()}
    vars(dataset).pop("save_binary", None)
    if side:
        vars(dataset)["save_binary"] = _refuse_saving


def _refuse_saving(filename: Any) -> NoReturn:
    raise ValueError("LightGBM's binary file cannot hold attached data. Save first, and attach after each loading.")


def _side(dataset: Any) -> Fields:
    """A subset, such as a fold of `lgb.cv`, has none of its own, but knows its rows in the full dataset."""
    own = getattr(dataset, "_gbrank_side", {})
    if own or dataset.used_indices is None or dataset.reference is None:
        return own
    whole, (cut_from, side) = _side(dataset.reference), getattr(dataset, "_gbrank_cut", (None, {}))
    if whole is not cut_from:
        rows = dataset.reference.num_data()
        side = {name: as_numbers(values, name, rows)[dataset.used_indices] for name, values in whole.items()}
        dataset._gbrank_cut = whole, side
    return side


def _unpacked(first: Any, second: Any, weight: Any, group: Any) -> tuple[np.ndarray, Fields, Any]:
    """The scores, the fields and any Dataset. `lgb.train` passes (scores, Dataset), and LGBMRanker four arrays."""
    if not isinstance(second, lgb.Dataset):
        return second, {"labels": first, "group": group, "weight": weight}, None
    own = {"labels": second.get_label(), "group": second.get_group(), "weight": second.get_weight()}
    return first, own | _side(second), second


def lightgbm_team(params: dict[str, Any]) -> Team:
    return Team.of(int(under_main_names(params).get("num_threads", 0)), getattr(lgb.basic, "_LIB", None))


def _check_dataset(dataset: Any) -> None:
    whole = dataset if dataset.used_indices is None else dataset.reference
    if whole is not dataset and calling(lgb.CVBooster) is not None:
        sizes = np.asarray(whole.get_group())
        kept = np.bincount(query_of_rows(sizes)[dataset.used_indices], minlength=len(sizes))
        if ((kept > 0) & (kept < sizes)).any():
            raise ValueError("lgb.cv has split queries between folds. Pass folds=gbrank.lightgbm_folds(train_set).")
    if whole.get_position() is not None and not _side(dataset).keys() & {"position", "propensity"}:
        warnings.warn("The Dataset's positions are not used. Call gbrank.attach(dataset, position=...).", stacklevel=2)


def _check_params(params: dict[str, Any]) -> None:
    if is_set(params, "bagging_by_query"):
        raise ValueError(
            "LightGBM draws no bag for a custom objective under bagging_by_query, and learns little or nothing. "
            "Leave it out: bagging_fraction alone samples rows."
        )
    unread = [name for name in params if USES.get(name) == "objective" and name != "label_gain"]  # Metrics read that.
    if unread and "tweedie_variance_power" not in unread:  # A loaded booster lists every parameter.
        advice = ADVICE.get(unread[0], "Leave it out.")
        warnings.warn(f"{unread[0]} does nothing under a custom objective. {advice}", stacklevel=2)


def _refuse_shadowed(params: dict[str, Any]) -> None:
    """Of two names for one parameter, LightGBM takes the main one or else the shortest, though the last was meant."""
    for main in _IN_THE_PRESET:
        names = [name for name in params if main_names().get(name) == main and params[name] is not None]
        taken = main if main in names else min(names, key=len, default=None)
        if taken is not None and params[taken] != params[names[-1]]:
            raise ValueError(
                f"The parameters hold {taken} and {names[-1]}, and LightGBM ignores the second. Set {taken}."
            )


class LightGBMObjective(Objective):
    split_limits = "min_data_in_leaf or min_sum_hessian_in_leaf"

    def begin(self, loss: BoundLoss, booster: Any, dataset: Any) -> Training:
        params = under_main_names(booster.params)
        _refuse_shadowed(booster.params)
        _check_params(params)
        if dataset is not None:
            _check_dataset(dataset)
        return Training(loss, lightgbm_team(params), mixer_for(params))

    def __call__(self, first: Any, second: Any, weight: Any = None, group: Any = None) -> Any:
        scores, fields, dataset = _unpacked(first, second, weight, group)
        return self.gradients(scores, fields, calling(lgb.Booster, _NO_BOOSTER), dataset)


class LightGBMMetric(MetricCallback):
    def begin(self, booster: Any, dataset: Any) -> tuple[Team, list[str]]:
        return lightgbm_team(booster.params), [result[1] for result in booster.eval_train()]

    def __call__(self, first: Any, second: Any, weight: Any = None, group: Any = None) -> tuple[str, float, bool]:
        scores, fields, dataset = _unpacked(first, second, weight, group)
        booster = calling(lgb.Booster, "a metric of LightGBM's with the same name goes unnoticed")
        return self.__name__, self.value(scores, fields, booster, dataset), self.maximize


def lightgbm_objective(loss: Loss | str) -> LightGBMObjective:
    """A loss as the `objective` of `lgb.train`, `lgb.cv` or `LGBMRanker`.

    Parameters
    ----------
    loss : Loss or str
        A loss, or its name.

    Returns
    -------
    A callable, which multiplies each row's gradient and Hessian by the row's weight. After a training on attached
    positions, its `position_bias` holds their offsets.

    Examples
    --------
    >>> import gbrank, lightgbm as lgb
    >>> data = gbrank.synthetic(50)
    >>> params = {"objective": gbrank.lightgbm_objective("yetirank"), "verbosity": -1}
    >>> lgb.train(params, lgb.Dataset(data.features, data.labels, group=data.group), 5).num_trees()
    5
    """
    return LightGBMObjective(loss)


def lightgbm_metric(metric: str = "ndcg@10", **options: Any) -> LightGBMMetric:
    """A metric as the `feval` of `lgb.train` or `lgb.cv`, or the `eval_metric` of `LGBMRanker.fit`.

    Parameters
    ----------
    metric : str
        Any metric of `evaluate`.
    **options
        `gain`, `empty` and `max_label`, as in `evaluate`.

    Returns
    -------
    A callable that gives the metric's name, its value and whether more is better.

    Examples
    --------
    >>> import gbrank, lightgbm as lgb
    >>> data = gbrank.synthetic(50)
    >>> rows = lgb.Dataset(data.features, data.labels, group=data.group)
    >>> booster = lgb.train(gbrank.lightgbm_params("bpr"), rows, 5, [rows], feval=gbrank.lightgbm_metric("mrr"))
    >>> list(booster.best_score["training"])
    ['mrr']
    """
    return LightGBMMetric(as_metric(metric, **options))


def lightgbm_folds(
    dataset: Any, n_folds: int = 5, *, split_by: Any = None, seed: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Folds of whole queries, for `lgb.cv(folds=...)`.

    Parameters
    ----------
    dataset : lightgbm.Dataset
        The rows, with their `group`.
    n_folds : int
        The number of folds.
    split_by : array, optional
        A key for each row. Queries that share one stay in one fold.
    seed : int
        Decides the folds.

    Returns
    -------
    The training rows and the held-out rows of each fold.

    Examples
    --------
    >>> import gbrank, lightgbm as lgb
    >>> data = gbrank.synthetic(30, (5, 5))
    >>> folds = gbrank.lightgbm_folds(lgb.Dataset(data.features, data.labels, group=data.group), 3)
    >>> [len(held_out) for _, held_out in folds]
    [50, 50, 50]
    """
    if dataset.group is None:  # Only then, as building the Dataset early would fix its settings.
        dataset.construct()
    group = dataset.get_group()
    return row_folds(offsets_of(group, int(np.sum(group if group is not None else 1))), n_folds, split_by, seed)
