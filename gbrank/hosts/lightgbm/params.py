"""Tree settings that suit gbrank's losses in LightGBM. docs/quality.md tells how they were chosen."""

from functools import cache
from typing import Any

from gbrank.core.checks import check_choice, check_count
from gbrank.hosts.lightgbm.adapters import lightgbm_objective, refuse_query_bagging
from gbrank.losses import Loss, as_loss

SEARCH_SPACE = {
    "max_depth": (2, 10, False),
    "extra_trees": [True, False],
    "feature_fraction": (0.15, 1.0, False),
    "lambda_l2": (0.01, 100.0, True),
    "min_data_in_leaf": (2, 200, True),
    "max_bin": [31, 63, 255],
}


def lightgbm_params(loss: Loss | str, n_rows: int | None = None, **params: Any) -> dict[str, Any]:
    """The objective, with tree settings for `n_rows` training rows. Further LightGBM parameters replace the preset's."""
    loss = as_loss(loss)
    refuse_query_bagging(params)
    quiet = {"metric": "None", "verbosity": -1}  # LightGBM's NDCG refuses fractional labels and long queries.
    return quiet | preset(loss, n_rows) | check_params(params) | {"objective": lightgbm_objective(loss)}


def preset(loss: Loss | None, n_rows: int | None) -> dict[str, Any]:
    if n_rows is not None:
        check_count("n_rows", n_rows, 1, 2**63)
    rows = n_rows or 30_000
    return {
        "learning_rate": 0.05,
        "extra_trees": True,
        "feature_fraction": 0.5,
        "lambda_l2": 1.0,
        "max_depth": 6,
        "num_leaves": 63,
        "max_bin": 63,
        "min_data_in_leaf": min(20, max(1, rows // 50)),
        "force_col_wise": True,
    }


def check_params(params: dict[str, Any]) -> dict[str, Any]:
    """Under their main names, since LightGBM would let a preset's name win over the caller's alias."""
    for name in params:
        check_choice("LightGBM parameter", name, _main_names())
    checked = {_main_names()[name]: value for name, value in params.items()}
    if "objective" in checked:
        raise ValueError("objective is no tree setting. Give the loss as loss=.")
    if checked.get("force_row_wise"):
        checked.setdefault("force_col_wise", False)
    return checked


@cache
def _main_names() -> dict[str, str]:
    from lightgbm.basic import _ConfigAliases

    return {alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases}
