"""Tree settings that suit gbrank's losses in XGBoost. docs/quality.md tells how they were chosen."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from gbrank.core.checks import check_choice, import_extra
from gbrank.hosts.presets import depth_for, is_large, is_tiny, query_count
from gbrank.losses import Loss, as_loss

_MAIN_NAMES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "n_jobs": "nthread",
    "random_state": "seed",
}
CUSTOM_OBJECTIVE = {"base_score": 0.0, "disable_default_eval_metric": 1}
SEARCH_SPACE = {
    "max_depth": (2, 10, False),
    "learning_rate": (0.02, 0.2, True),
    "subsample": (0.3, 1.0, False),
    "colsample_bylevel": (0.05, 1.0, True),
    "reg_lambda": (0.01, 100.0, True),
    "min_child_weight": (0.001, 10.0, True),
    "max_bin": [16, 64, 256],
}


def xgboost_params(
    loss: Loss | str, n_rows: int | None = None, n_queries: int | None = None, **params: Any
) -> dict[str, Any]:
    """Tree settings for data of this size, to go with `obj=xgboost_objective(loss)`.

    Further XGBoost parameters replace the preset's.
    """
    return CUSTOM_OBJECTIVE | preset(as_loss(loss), n_rows, n_queries) | check_params(params)


def preset(loss: Loss | None, n_rows: int | None, n_queries: int | None) -> dict[str, Any]:
    queries = query_count(n_rows, n_queries)
    return {
        "learning_rate": 0.1 if is_large(queries) else 0.05,
        "max_depth": depth_for(queries),
        "subsample": 0.8,
        "colsample_bylevel": 0.3 if is_large(queries) else 0.1,  # XGBoost's nearest match to LightGBM's extra_trees.
        "reg_lambda": 1.0,
        "min_child_weight": 0.001 if is_tiny(n_rows) else 0.1,  # YetiRank's Hessians add up to about 0.3 a query.
    }


def check_params(params: dict[str, Any]) -> dict[str, Any]:
    """Under one name each, so that the caller's alias replaces the preset's value."""
    for name in params:
        check_choice("XGBoost parameter", name, _known_names())
    if "objective" in params:
        raise ValueError("objective is no tree setting. Give the loss as loss=.")
    checked = {_MAIN_NAMES.get(name, name): value for name, value in params.items()}
    if isinstance(signs := checked.get("monotone_constraints"), list):  # As YAML gives it. XGBoost wants a tuple.
        checked["monotone_constraints"] = tuple(signs)
    if isinstance(groups := checked.get("interaction_constraints"), list) and all(
        isinstance(feature, int) for group in groups for feature in group
    ):
        checked["interaction_constraints"] = json.dumps(groups)  # XGBoost reads a list as one of names.
    return checked


@cache
def _known_names() -> list[str]:
    xgb = import_extra("xgboost", "xgboost")
    settings = {"num_feature": 1, "objective": "rank:ndcg", "booster": "dart", "verbosity": 0}
    found = _keys(json.loads(xgb.Booster(settings).save_config()))
    return sorted({*found, *_MAIN_NAMES, "eval_metric", "verbosity", "max_cached_hist_node"})


def _keys(config: Any) -> Iterator[str]:
    for key, value in config.items() if isinstance(config, dict) else ():
        yield from _keys(value) if isinstance(value, dict) else [key]
