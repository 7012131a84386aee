"""Tree settings that suit gbrank's losses in XGBoost. docs/quality.md tells how they were chosen."""

from typing import Any

from gbrank.data.categories import FEW_VALUES
from gbrank.hosts.presets import depth_for, is_large, is_tiny, query_count
from gbrank.hosts.xgboost.adapters import NO_OBJECTIVE
from gbrank.hosts.xgboost.settings import as_xgboost_takes, check_params
from gbrank.losses import Loss, as_loss

CUSTOM_OBJECTIVE = {"base_score": 0.0, "disable_default_eval_metric": 1}
SEARCH_SPACE: dict[str, Any] = {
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
    """Tree settings that suit a loss, to go with `obj=xgboost_objective(loss)` in `xgb.train` or `xgb.cv`.

    Without `obj=`, XGBoost stops with "slope for pseudo huber cannot be 0", where it would train squared error.

    Parameters
    ----------
    loss : Loss or str
        A loss, or its name.
    n_rows, n_queries : int, optional
        The size of the training data, which the settings follow. Without them, 2,000 queries are assumed.
    **params
        XGBoost parameters, which replace the preset's. One that cannot take effect is an error.

    Returns
    -------
    A dict of parameters. It turns XGBoost's default metric off.

    Examples
    --------
    >>> import gbrank
    >>> gbrank.xgboost_params("yetirank", n_queries=500, eta=0.1)["learning_rate"]
    0.1
    """
    as_loss(loss)
    given = as_xgboost_takes(check_params(params, ("tree", "call")))
    # XGBoost prefers the long names, so under the short ones both of a caller's spellings take effect.
    short = {"learning_rate": "eta", "reg_lambda": "lambda"}
    kept = {short.get(name, name): value for name, value in preset(n_rows, n_queries).items() if name not in given}
    return CUSTOM_OBJECTIVE | NO_OBJECTIVE | kept | given


def preset(n_rows: int | None, n_queries: int | None) -> dict[str, Any]:
    queries = query_count(n_rows, n_queries)
    # On few queries, sampling and a higher penalty stand in for LightGBM's random thresholds.
    cautious = {"subsample": 0.8, "colsample_bylevel": 0.3, "reg_lambda": 1.0 if is_tiny(n_rows) else 5.0}
    return ({"colsample_bynode": 0.4, "reg_lambda": 3.0} if is_large(queries) else cautious) | {
        "learning_rate": 0.1 if is_large(queries) else 0.05,
        "max_depth": depth_for(queries),
        "max_cat_to_onehot": FEW_VALUES + 1,
        "min_child_weight": 0.001 if is_tiny(n_rows) else 0.1,  # YetiRank's Hessians add up to about 0.3 a query.
    }
