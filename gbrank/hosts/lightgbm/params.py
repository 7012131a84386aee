"""Tree settings that suit gbrank's losses in LightGBM. docs/quality.md tells how they were chosen."""

from typing import Any

from gbrank.data.categories import FEW_VALUES
from gbrank.hosts.lightgbm.adapters import LightGBMObjective
from gbrank.hosts.lightgbm.random_trees import MIXING_SEED
from gbrank.hosts.lightgbm.settings import check_params
from gbrank.hosts.presets import depth_for, is_large, is_tiny, query_count
from gbrank.losses import Loss

SEARCH_SPACE: dict[str, Any] = {
    "max_depth": (2, 10, False),
    "learning_rate": (0.02, 0.2, True),
    "feature_fraction": (0.15, 1.0, False),
    "lambda_l2": (0.01, 100.0, True),
    "min_data_in_leaf": (2, 200, True),
    "max_bin": [31, 63, 255],
}
# LGBMRanker's names. A main name wins over an alias, so under these both of a caller's spellings take effect.
_ESTIMATOR_NAMES = {
    "lambda_l2": "reg_lambda",
    "lambda_l1": "reg_alpha",
    "feature_fraction": "colsample_bytree",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "min_data_in_leaf": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "boosting": "boosting_type",
    "num_threads": "n_jobs",
    "seed": "random_state",
    "verbosity": "verbose",
}


def lightgbm_params(
    loss: Loss | str, n_rows: int | None = None, n_queries: int | None = None, **params: Any
) -> dict[str, Any]:
    """The objective, with tree settings that suit it, for `lgb.train`, `lgb.cv` or `LGBMRanker`.

    Parameters
    ----------
    loss : Loss or str
        A loss, or its name.
    n_rows, n_queries : int, optional
        The size of the training data, which the settings follow. Without them, 2,000 queries are assumed.
    **params
        LightGBM parameters, which replace the preset's. One that cannot take effect is an error.

    Returns
    -------
    A dict of parameters. It turns LightGBM's default metric off.

    Examples
    --------
    >>> import gbrank
    >>> params = gbrank.lightgbm_params("yetirank", n_queries=500, learning_rate=0.1)
    >>> params["max_depth"], params["learning_rate"]
    (4, 0.1)
    """
    quiet = {"metric": "None", "verbosity": -1}  # LightGBM's NDCG refuses fractional labels and long queries.
    quiet["bagging_freq"] = 1  # It does nothing until a bagging fraction is set, which it then lets take effect.
    for_metric = {"label_gain": params.pop("label_gain")} if {"metric", "label_gain"} <= params.keys() else {}
    chosen = quiet | preset(n_rows, n_queries) | check_params(params, ("tree", "call", "cluster")) | for_metric
    return {_ESTIMATOR_NAMES.get(k, k): v for k, v in chosen.items()} | {"objective": LightGBMObjective(loss)}


def preset(n_rows: int | None, n_queries: int | None) -> dict[str, Any]:
    queries = query_count(n_rows, n_queries)
    depth = depth_for(queries)
    params = {
        "learning_rate": 0.1 if is_large(queries) else 0.05,
        "max_depth": depth,
        "num_leaves": 2**depth,
        "feature_fraction": 0.5,
        "lambda_l2": 3.0 if is_large(queries) else 1.0,
        "max_cat_to_onehot": FEW_VALUES + 2,  # LightGBM counts a bin for missing values and one for rare ones.
        # Otherwise LightGBM picks a layout by timing both, and runs can differ.
        "force_row_wise" if is_large(queries) else "force_col_wise": True,
    }
    if not is_large(queries):
        params["extra_seed"] = MIXING_SEED
    # Only where they must be: LightGBM refuses to change these two for a Dataset that is built already.
    if n_rows and is_tiny(n_rows):
        params |= {"min_data_in_leaf": max(1, n_rows // 50), "min_data_in_bin": 1}
    return params
