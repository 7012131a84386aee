"""CatBoost with its own objectives, as a reference to compare with. It cannot run gbrank's losses."""

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from gbrank.core.checks import check_choice
from gbrank.core.targets import query_of_rows
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix, Schema
from gbrank.hosts.base import Finish, Job, dense
from gbrank.hosts.settings import ByFeature, Settings, Use, for_each
from gbrank.simd.threads import Team

MODEL_FILE = "model.cbm"
L2 = "l2_leaf_reg"
SEARCH_SPACE: dict[str, Any] = {}
DEFAULT_OBJECTIVE: str | None = "YetiRank"
IN_FLOAT32 = True
_OBJECTIVES = ("YetiRank", "YetiRankPairwise", "PairLogit", "QueryRMSE", "QuerySoftMax", "LambdaMart", "RMSE")
_LENGTH = "Use max_trees and patience."
_ADVICE = for_each(
    {
        "loss_function objective": "Give it as objective.",
        "iterations n_estimators num_boost_round num_trees early_stopping_rounds od_wait": _LENGTH,
    }
)


def check_params(params: Mapping[str, Any], allowed: Collection[Use]) -> dict[str, Any]:
    names = {name: name for name in inspect.signature(catboost.CatBoostRanker).parameters}
    uses: dict[str, Use] = {name: "call" if name in _ADVICE else "tree" for name in names}
    return Settings("CatBoost", names, uses, _ADVICE, {}).checked(params, allowed)


def by_feature(params: dict[str, Any], features: ByFeature) -> dict[str, Any]:
    signs = params.get("monotone_constraints")
    return params | {"monotone_constraints": features.values("monotone_constraints", signs, 0)} if signs else params


def rewrites_trees(params: Mapping[str, Any]) -> bool:
    return False


def is_plain_sum(params: Mapping[str, Any]) -> bool:
    return False  # Its trees cannot be read as a forest.


def preset(n_rows: int | None, n_queries: int | None) -> dict[str, Any]:
    return {}


def train(job: Job) -> catboost.CatBoost:
    check_choice("CatBoost objective", job.objective, _OBJECTIVES)  # It would ignore a misspelt option after a colon.
    settings = {"loss_function": job.objective, "iterations": job.trees, "random_seed": job.seed}
    settings |= {"thread_count": job.threads, "logging_level": "Silent", "allow_writing_files": False}
    settings |= {"eval_metric": "NDCG:top=10;type=Exp", "use_best_model": False}
    valid = None if job.valid is None else _pool(job.valid)
    booster = catboost.CatBoost(settings | job.params)
    try:
        booster.fit(_pool(job.train), eval_set=valid, early_stopping_rounds=job.watch and job.watch.patience)
    except catboost.CatBoostError as error:
        raise ValueError(f"CatBoost refused to train: {error}") from error
    # CatBoost shows no scores as it trains. Its own NDCG ends the run, and the shared evaluator then picks the length.
    if job.watch is not None:
        for scores in booster.staged_predict(valid, thread_count=job.threads):
            job.watch(scores, Team.of(job.threads))
    return booster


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


def count_trees(booster: catboost.CatBoost) -> int:
    return booster.tree_count_


def finished(booster: catboost.CatBoost, finish: Finish) -> catboost.CatBoost:
    booster.shrink(finish.trees)
    return booster


def forest(booster: catboost.CatBoost) -> None:
    return None


def predict(booster: catboost.CatBoost, matrix: Matrix, threads: int, trees: int = 0) -> np.ndarray:
    return booster.predict(_features(matrix, booster.get_cat_feature_indices()), ntree_end=trees, thread_count=threads)


def contributions(booster: catboost.CatBoost, matrix: Matrix, threads: int) -> np.ndarray:
    categorical = booster.get_cat_feature_indices()
    rows = catboost.Pool(_features(matrix, categorical), cat_features=categorical, thread_count=threads)
    return booster.get_feature_importance(rows, type="ShapValues", thread_count=threads)


def importances(booster: catboost.CatBoost) -> np.ndarray:
    return booster.get_feature_importance(type="PredictionValuesChange")


def save(booster: catboost.CatBoost, path: Path) -> None:
    booster.save_model(str(path))


def load(path: Path) -> catboost.CatBoost:
    return catboost.CatBoost().load_model(str(path))


def check_native(schema: Schema) -> None:
    raise ValueError("A CatBoost run needs no export: its model.cbm is CatBoost's own file.")


def adopt(source: Any) -> None:
    return None
