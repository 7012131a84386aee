"""gbrank's losses and metrics in `lgb.train`, `lgb.cv` and `LGBMRanker`."""

import warnings
from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers
from gbrank.core.targets import offsets_of, query_of_rows
from gbrank.data.folds import row_folds
from gbrank.hosts.callbacks import Fields, MetricCallback, Objective, attached, caller_variable
from gbrank.losses import Loss
from gbrank.metrics import as_metric
from gbrank.simd.threads import Team

_THREAD_SETTINGS = ("num_threads", "num_thread", "nthread", "nthreads", "n_jobs")


def _scores_and_dataset(first: Any, second: Any) -> tuple[np.ndarray, Any]:
    """LGBMRanker passes a callback the labels and the scores instead, and keeps the Dataset to itself."""
    if not isinstance(second, np.ndarray):
        return first, second
    if (dataset := caller_variable("lightgbm.sklearn", "__call__", "dataset")) is None:
        raise TypeError("Expected scores and a LightGBM Dataset, got two arrays. For arrays, use Loss.grad_hess.")
    return second, dataset


def _fields(dataset: Any) -> Fields:
    own = {"labels": dataset.get_label(), "group": dataset.get_group(), "weight": dataset.get_weight()}
    return own | _side_data(dataset)


def _side_data(dataset: Any) -> Fields:
    """A fold of `lgb.cv` has none of its own, but knows its rows in the full dataset."""
    if attached(dataset) or dataset.used_indices is None or dataset.reference is None:
        return attached(dataset)
    whole, (cut_from, side) = _side_data(dataset.reference), getattr(dataset, "_gbrank_cut", (None, {}))
    if whole is not cut_from:
        for name, values in whole.items():
            as_numbers(values, name, dataset.reference.num_data())
        side = {name: values[dataset.used_indices] for name, values in whole.items()}
        dataset._gbrank_cut = whole, side
    return side


def lightgbm_team(params: dict[str, Any]) -> Team:
    from lightgbm.basic import _LIB

    return Team.of(next((int(params[name]) for name in _THREAD_SETTINGS if params.get(name) is not None), None), _LIB)


def refuse_query_bagging(params: dict[str, Any]) -> None:
    if str(params.get("bagging_by_query")).lower() in ("true", "1", "+"):
        raise ValueError(
            "LightGBM draws no bag for a custom objective under bagging_by_query, and learns little or nothing. "
            "Leave it out: bagging_fraction alone samples rows."
        )


def _refuse_split_queries(fold: Any) -> None:
    if fold.used_indices is not None and caller_variable("lightgbm.engine", "cv", "train_set") is not None:
        sizes = np.asarray(fold.reference.get_group())
        kept = np.bincount(query_of_rows(sizes)[fold.used_indices], minlength=len(sizes))
        if ((kept > 0) & (kept < sizes)).any():
            raise ValueError("lgb.cv has split queries between folds. Pass folds=gbrank.lightgbm_folds(train_set).")


class LightGBMObjective(Objective):
    split_limits = "min_data_in_leaf or min_sum_hessian_in_leaf"

    def fields(self, dataset: Any) -> Fields:
        return _fields(dataset)

    def calling_booster(self) -> Any:
        return caller_variable("lightgbm.basic", "update", "self")

    def begin(self, booster: Any, dataset: Any) -> Team:
        refuse_query_bagging(booster.params)
        _refuse_split_queries(dataset)
        whole = dataset if dataset.used_indices is None else dataset.reference
        if whole.get_position() is not None and not _side_data(dataset).keys() & {"position", "propensity"}:
            warnings.warn(
                "The Dataset's positions are not used. Call gbrank.attach(dataset, position=...).", stacklevel=2
            )
        return lightgbm_team(booster.params)

    def __call__(self, scores: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
        return super().__call__(*_scores_and_dataset(scores, dataset))


class LightGBMMetric(MetricCallback):
    def __call__(self, scores: np.ndarray, dataset: Any) -> tuple[str, float, bool]:
        scores, dataset = _scores_and_dataset(scores, dataset)
        booster = caller_variable("lightgbm.basic", "__inner_eval", "self")
        team = Team.of() if booster is None else lightgbm_team(booster.params)
        return str(self.metric), self.value(scores, dataset, _fields(dataset), team), self.maximize


def lightgbm_objective(loss: Loss | str) -> LightGBMObjective:
    """The value for `objective`. Each row's gradient and Hessian are multiplied by the row's weight."""
    return LightGBMObjective(loss)


def lightgbm_metric(metric: str = "ndcg@10", **options: Any) -> LightGBMMetric:
    """The value for `feval` or `eval_metric`. The options are `gain`, `empty` and `max_label`, as in `evaluate`."""
    return LightGBMMetric(as_metric(metric, **options))


def lightgbm_folds(
    dataset: Any, n_folds: int = 5, *, split_by: Any = None, seed: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The value for `lgb.cv(folds=...)`: whole queries, and those that share a `split_by` key kept together."""
    if dataset.group is None:  # Only then, as building the Dataset early would fix its settings.
        dataset.construct()
    group = dataset.get_group()
    return row_folds(offsets_of(group, int(np.sum(group if group is not None else 1))), n_folds, split_by, seed)
