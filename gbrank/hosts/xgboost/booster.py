"""Training, predicting and saving with XGBoost.

Models carry no feature names: onnxmltools refuses most names, and reads "f1" as the second column.
"""

from pathlib import Path
from typing import Any

import numpy as np
import xgboost as xgb
from scipy import sparse

from gbrank.core.gains import gains_of
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix, Schema
from gbrank.hosts.base import Job, Trained, dense
from gbrank.hosts.callbacks import attach, attached
from gbrank.hosts.xgboost.adapters import xgboost_objective, xgboost_team
from gbrank.hosts.xgboost.params import CUSTOM_OBJECTIVE, SEARCH_SPACE, check_params, preset
from gbrank.hosts.xgboost.trees import trees

__all__ = ["SEARCH_SPACE", "check_params", "preset", "trees"]

MODEL_FILE = "model.json"
L2 = "reg_lambda"
_BATCH_CELLS = 2**24


def train(job: Job) -> Trained:
    try:
        return _train(job)
    except xgb.core.XGBoostError as error:
        raise ValueError(f"XGBoost refused to train: {str(error).partition('Stack trace')[0].strip()}") from error


def _train(job: Job) -> Trained:
    params = {"seed": job.seed, "nthread": job.threads} | job.params
    labels, objective = job.train.labels, None
    if isinstance(job.objective, str):
        if "weight" in job.train.columns:
            raise ValueError("XGBoost's own ranking objectives take query weights, not row weights.")
        params["objective"] = job.objective
        if job.objective == "rank:ndcg" and "ndcg_exp_gain" not in params:  # Its own gain needs whole labels.
            labels, params["ndcg_exp_gain"] = gains_of(labels, "exponential"), False
    else:
        params, objective = CUSTOM_OBJECTIVE | {"base_score": job.start} | params, xgboost_objective(job.objective)
    matrices = [_matrix(job.train, params, label=labels, group=job.train.group, weight=job.train.targets.query_weights)]
    attach(
        matrices[0],
        **{name: job.train.columns.get(name) for name in ("propensity", "position", "sampling_probability")},
    )
    if "weight" in job.train.columns:  # A DMatrix with groups has no place for them.
        attached(matrices[0])["weight"] = job.train.columns["weight"]
    if job.valid is not None:
        matrices.append(_matrix(job.valid, params))
    booster = xgb.Booster(params, matrices)
    for tree in range(job.trees):
        booster.update(matrices[0], tree, objective)
        if job.watch is not None and job.watch(booster.predict(matrices[1], output_margin=True), xgboost_team(booster)):
            break
    return Trained(booster.copy(), objective)


def _matrix(data: RankingData, params: dict[str, Any], **fields: Any) -> xgb.DMatrix:
    types = feature_types(data.schema)
    return xgb.DMatrix(
        dense(data.features), nthread=params["nthread"], feature_types=types, enable_categorical=True, **fields
    )


def feature_types(schema: Schema) -> list[str] | None:
    return ["c" if name in schema.categories else "q" for name in schema.names] if schema.categories else None


def adopt(booster: xgb.Booster) -> tuple[xgb.Booster, list[str]]:
    """A user's own booster, and its features' names. All its trees stay, as they do in its own `predict`."""
    return booster, list(booster.feature_names or (f"f{index}" for index in range(booster.num_features())))


def finished(booster: xgb.Booster, count: int, features: Matrix) -> xgb.Booster:
    return booster[:count]


def predict(booster: xgb.Booster, matrix: Matrix, threads: int) -> np.ndarray:
    booster.set_param({"nthread": threads})
    step = max(1, _BATCH_CELLS // matrix.shape[1]) if sparse.issparse(matrix) else matrix.shape[0]
    batches = (dense(matrix[start : start + step]) for start in range(0, matrix.shape[0], step))
    return np.concatenate(
        [booster.inplace_predict(batch, predict_type="margin") for batch in batches], dtype=np.float64
    )


def importances(booster: xgb.Booster) -> np.ndarray:
    gains = booster.get_score(importance_type="total_gain")
    return np.array([gains.get(f"f{index}", 0.0) for index in range(booster.num_features())])


def save(booster: xgb.Booster, path: Path) -> None:
    """By XGBoost's own rule: JSON under a name that ends in .json, and its binary form under any other."""
    path.write_bytes(booster.save_raw("json" if path.suffix.lower() == ".json" else "ubj"))


def load(path: Path) -> xgb.Booster:
    return xgb.Booster(model_file=bytearray(path.read_bytes()))
