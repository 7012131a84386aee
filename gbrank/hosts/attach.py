"""Side data on a host's own dataset."""

from typing import Any

from gbrank.core.roles import checked_side


def attach(dataset: Any, *, propensity: Any = None, position: Any = None, sampling_probability: Any = None) -> Any:
    """Tie per-row data to a host's dataset, for gbrank's objectives and metrics to find.

    It replaces what was attached before, and follows the rows into folds, subsets and slices.

    Parameters
    ----------
    dataset : lightgbm.Dataset or xgboost.DMatrix
        The rows.
    propensity : array, optional
        Each row's chance of being examined.
    position : array, optional
        Where each row was shown, to learn the bias from. Give this or `propensity`.
    sampling_probability : array, optional
        Each row's chance of being drawn as a negative, for `Softmax`.

    Returns
    -------
    The dataset.

    Examples
    --------
    >>> import gbrank, lightgbm as lgb
    >>> data = gbrank.synthetic(50)
    >>> log = gbrank.simulate_clicks(data, data.features[:, 0], sessions=2)
    >>> clicks = gbrank.attach(lgb.Dataset(log.features, log.labels, group=log.group), position=log.columns["position"])
    >>> booster = lgb.train(gbrank.lightgbm_params("yetirank"), clicks, 5)
    """
    side = {"propensity": propensity, "position": position, "sampling_probability": sampling_probability}
    libraries = {kind.__module__.partition(".")[0] for kind in type(dataset).__mro__}
    if "xgboost" in libraries:
        from gbrank.hosts.xgboost.adapters import store_side

        store_side(dataset, checked_side(side, dataset.num_row()))
    elif "lightgbm" in libraries:
        from gbrank.hosts.lightgbm.adapters import keep_side

        keep_side(dataset, checked_side(side, None))
    else:
        raise TypeError(f"attach takes a LightGBM Dataset or an XGBoost DMatrix, got {type(dataset).__name__}.")
    return dataset
