"""Tree settings that suit gbrank's losses in LightGBM. docs/quality.md tells how they were chosen."""

from functools import cache
from typing import Any

import numpy as np

from gbrank.core.checks import check_choice
from gbrank.hosts.lightgbm.adapters import LightGBMObjective, refuse_query_bagging
from gbrank.hosts.lightgbm.random_trees import prepare_next_tree
from gbrank.hosts.presets import depth_for, is_large, is_tiny, query_count
from gbrank.losses import Loss, as_loss
from gbrank.simd.threads import Team

SEARCH_SPACE = {
    "max_depth": (2, 10, False),
    "learning_rate": (0.02, 0.2, True),
    "feature_fraction": (0.15, 1.0, False),
    "lambda_l2": (0.01, 100.0, True),
    "min_data_in_leaf": (2, 200, True),
    "max_bin": [31, 63, 255],
}


def lightgbm_params(
    loss: Loss | str, n_rows: int | None = None, n_queries: int | None = None, **params: Any
) -> dict[str, Any]:
    """The objective, with tree settings for data of this size. Further parameters replace the preset's."""
    loss = as_loss(loss)
    refuse_query_bagging(params)
    quiet = {"metric": "None", "verbosity": -1}  # LightGBM's NDCG refuses fractional labels and long queries.
    params = check_params(params)
    objective = LightGBMObjective(loss) if "extra_trees" in params else _MixingObjective(loss)
    return quiet | preset(loss, n_rows, n_queries) | params | {"objective": objective}


class _MixingObjective(LightGBMObjective):
    """Parameters cannot hold a callback, so the objective is what mixes exact trees in."""

    def begin(self, booster: Any, dataset: Any) -> Team:
        booster._gbrank_mixes = getattr(booster, "_gbrank_mixes", booster.params.get("extra_trees") is True)
        return super().begin(booster, dataset)

    def __call__(self, scores: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
        if getattr(booster := self.calling_booster(), "_gbrank_mixes", False):
            prepare_next_tree(booster)
        return super().__call__(scores, dataset)


def preset(loss: Loss | None, n_rows: int | None, n_queries: int | None) -> dict[str, Any]:
    queries = query_count(n_rows, n_queries)
    depth = depth_for(queries)
    params = {
        "learning_rate": 0.1 if is_large(queries) else 0.05,
        "max_depth": depth,
        "num_leaves": 2**depth,
        "extra_trees": not is_large(queries),
        "feature_fraction": 0.5,
        "lambda_l2": 1.0,
        "force_col_wise": True,  # Otherwise LightGBM picks a layout by timing both, and runs can differ.
    }
    # Only where they must be: LightGBM refuses to change these two for a Dataset that is built already.
    if n_rows and is_tiny(n_rows):
        params |= {"min_data_in_leaf": max(1, n_rows // 50), "min_data_in_bin": 1}
    return params


def check_params(params: dict[str, Any]) -> dict[str, Any]:
    """Under their main names, since LightGBM would let a preset's name win over the caller's alias."""
    for name in params:
        check_choice("LightGBM parameter", name, _main_names())
    checked = {_main_names()[name]: value for name, value in params.items()}
    if "objective" in checked:
        raise ValueError("objective is no tree setting. Give the loss as loss=.")
    # The preset's limit on one must not cap the caller's choice of the other.
    if isinstance(depth := checked.get("max_depth"), int):
        checked.setdefault("num_leaves", 2 ** min(depth, 10) if depth > 0 else 31)
    elif "num_leaves" in checked:
        checked.setdefault("max_depth", -1)
    if checked.get("force_row_wise"):
        checked.setdefault("force_col_wise", False)
    return checked


@cache
def _main_names() -> dict[str, str]:
    from lightgbm.basic import _ConfigAliases

    return {alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases}
