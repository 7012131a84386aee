"""Ranking objectives for gradient boosting."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gbrank.clicks.examination import estimate_examination
    from gbrank.clicks.exploration import epsilon_greedy, plackett_luce
    from gbrank.clicks.simulation import simulate_clicks
    from gbrank.data.negatives import sample_negatives
    from gbrank.data.ranking_data import RankingData
    from gbrank.data.readers import read
    from gbrank.data.synthetic import synthetic
    from gbrank.hosts.callbacks import attach
    from gbrank.hosts.lightgbm.adapters import lightgbm_folds, lightgbm_metric, lightgbm_objective
    from gbrank.hosts.lightgbm.params import lightgbm_params
    from gbrank.hosts.xgboost.adapters import xgboost_folds, xgboost_metric, xgboost_objective
    from gbrank.hosts.xgboost.params import xgboost_params
    from gbrank.losses import (
        BCE,
        BPR,
        RCR,
        LambdaRank,
        Loss,
        PairLoss,
        QueryLoss,
        QueryRMSE,
        Softmax,
        WeightedSum,
        YetiRank,
        estimate_confusion,
        neighbor_confusion,
    )
    from gbrank.metrics import evaluate
    from gbrank.model.export import export
    from gbrank.ranker import Ranker

__version__ = "0.1.0.dev0"

# Names load on first use: Numba, polars and scikit-learn each take longer to import than `gbrank --help` should.
_MODULES = {
    "clicks.examination": "estimate_examination",
    "clicks.exploration": "epsilon_greedy plackett_luce",
    "clicks.simulation": "simulate_clicks",
    "data.negatives": "sample_negatives",
    "data.ranking_data": "RankingData",
    "data.readers": "read",
    "data.synthetic": "synthetic",
    "hosts.callbacks": "attach",
    "hosts.lightgbm.adapters": "lightgbm_folds lightgbm_metric lightgbm_objective",
    "hosts.lightgbm.params": "lightgbm_params",
    "hosts.xgboost.adapters": "xgboost_folds xgboost_metric xgboost_objective",
    "hosts.xgboost.params": "xgboost_params",
    "losses": "BCE BPR RCR LambdaRank Loss PairLoss QueryLoss QueryRMSE Softmax WeightedSum YetiRank "
    "estimate_confusion neighbor_confusion",
    "metrics": "evaluate",
    "model.export": "export",
    "ranker": "Ranker",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gbrank' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"gbrank.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
