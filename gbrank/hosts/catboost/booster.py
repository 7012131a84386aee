"""Training, predicting and saving with CatBoost's own objectives."""

import inspect
import time
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from gbrank.core.checks import check_choice
from gbrank.core.targets import query_of_rows
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix
from gbrank.hosts.base import Job, Trained, dense
from gbrank.losses import Loss
from gbrank.simd.threads import Team

MODEL_FILE = "model.cbm"
L2 = "l2_leaf_reg"
SEARCH_SPACE: dict[str, Any] = {}
_OBJECTIVES = ("YetiRank", "YetiRankPairwise", "PairLogit", "QueryRMSE", "QuerySoftMax", "LambdaMart", "RMSE")


def check_params(params: dict[str, Any]) -> dict[str, Any]:
    known = set(inspect.signature(catboost.CatBoostRanker).parameters) - {"loss_function", "objective"}
    for name in params:
        check_choice("CatBoost parameter", name, sorted(known))
    return params


def preset(loss: Loss | None, n_rows: int | None, n_queries: int | None) -> dict[str, Any]:
    return {}


def train(job: Job) -> Trained:
    if not isinstance(job.objective, str):
        raise ValueError("CatBoost cannot run gbrank's losses. Use host 'lightgbm' or 'xgboost'.")
    check_choice("CatBoost objective", job.objective, _OBJECTIVES)  # It would ignore a misspelt option after a colon.
    settings = {"loss_function": job.objective, "iterations": job.trees, "random_seed": job.seed}
    settings |= {"thread_count": job.threads, "logging_level": "Silent", "allow_writing_files": False}
    settings |= {"eval_metric": "NDCG:top=10;type=Exp", "use_best_model": False}
    valid = None if job.valid is None else _pool(job.valid)
    booster = catboost.CatBoost(settings | job.params)
    try:
        booster.fit(_pool(job.train), eval_set=valid, early_stopping_rounds=job.patience if valid else None)
    except catboost.CatBoostError as error:
        raise ValueError(f"CatBoost refused to train: {error}") from error
    grown = time.perf_counter()
    # CatBoost shows no scores as it trains. Its own NDCG ends the run, and the shared evaluator then picks the length.
    if job.watch is not None:
        for scores in booster.staged_predict(valid, thread_count=job.threads):
            job.watch(scores, Team.of(job.threads))
    return Trained(booster, watching_seconds=time.perf_counter() - grown)


def _features(matrix: Matrix, categorical: list[int]) -> Any:
    if not categorical:
        return dense(matrix)
    cells = matrix.astype(object)
    cells[:, categorical] = np.nan_to_num(matrix[:, categorical], nan=-1).astype(int)
    return cells


def _pool(data: RankingData) -> catboost.Pool:
    categorical, queries = data.schema.categorical, query_of_rows(data.group)
    weights = {"weight": data.columns.get("weight"), "group_weight": data.columns.get("query_weight")}
    return catboost.Pool(_features(data.features, categorical), data.labels, categorical, group_id=queries, **weights)


def finished(booster: catboost.CatBoost, count: int, features: Matrix) -> catboost.CatBoost:
    booster.shrink(count)
    return booster


def predict(booster: catboost.CatBoost, matrix: Matrix, threads: int) -> np.ndarray:
    return booster.predict(_features(matrix, booster.get_cat_feature_indices()), thread_count=threads)


def importances(booster: catboost.CatBoost) -> np.ndarray:
    return booster.get_feature_importance(type="PredictionValuesChange")


def save(booster: catboost.CatBoost, path: Path) -> None:
    booster.save_model(str(path))


def load(path: Path) -> catboost.CatBoost:
    return catboost.CatBoost().load_model(str(path))
