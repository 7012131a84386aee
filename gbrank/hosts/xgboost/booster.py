"""Training, predicting and saving with XGBoost.

Models carry no feature names: onnxmltools refuses most names, and reads "f1" as the second column.
"""

from pathlib import Path
from typing import Any

import numpy as np
import xgboost as xgb
from scipy import sparse

from gbrank.core.gains import gain_for, gains_of
from gbrank.data.schema import Matrix, Schema
from gbrank.hosts.base import Finish, Job, dense
from gbrank.hosts.presets import USUAL_LENGTH
from gbrank.hosts.xgboost.adapters import xgboost_team
from gbrank.hosts.xgboost.file_check import checked_json
from gbrank.hosts.xgboost.model_json import ModelJson, with_plain_base
from gbrank.hosts.xgboost.params import CUSTOM_OBJECTIVE, SEARCH_SPACE, preset  # noqa: F401
from gbrank.hosts.xgboost.settings import by_feature, check_params, is_plain_sum, rewrites_trees  # noqa: F401
from gbrank.serving.forest import Forest

MODEL_FILE = "model.json"
L2 = "reg_lambda"
DEFAULT_OBJECTIVE: str | None = None
IN_FLOAT32 = True
_BATCH_CELLS = 2**24


def train(job: Job) -> xgb.Booster:
    try:
        return _train(job)
    except xgb.core.XGBoostError as error:
        raise ValueError(f"XGBoost refused to train: {str(error).partition('Stack trace')[0].strip()}") from error


def _train(job: Job) -> xgb.Booster:
    params, data, objective = {"seed": job.seed, "nthread": job.threads} | job.params, job.train, job.objective
    fields: dict[str, Any] = {}
    if isinstance(objective, str):
        if "weight" in data.columns:
            raise ValueError("XGBoost's own ranking objectives take query weights, not row weights.")
        params["objective"] = objective
        fields = {"label": data.labels, "group": data.group, "weight": data.targets.query_weights}
        if objective == "rank:ndcg" and "ndcg_exp_gain" not in params:  # Its own gain needs whole labels.
            fields["label"], params["ndcg_exp_gain"] = gains_of(data.labels, gain_for(data.labels.max())), False
    else:
        params = CUSTOM_OBJECTIVE | {"base_score": job.start} | params
    columns: dict[str, Any] = {
        "nthread": params["nthread"],
        "feature_types": feature_types(data.schema),
        "enable_categorical": True,
    }
    if params.get("tree_method", "hist") == "hist" and "updater" not in params and not rewrites_trees(params):
        matrices: list[xgb.DMatrix] = [
            xgb.QuantileDMatrix(dense(data.features), max_bin=params.get("max_bin"), **columns, **fields)
        ]
    else:
        matrices = [xgb.DMatrix(dense(data.features), **columns, **fields)]
    if job.valid is not None:
        matrices.append(xgb.DMatrix(dense(job.valid.features), **columns))
    booster = xgb.Booster(params, matrices)
    team = xgboost_team(booster)
    for tree in range(job.trees):
        if tree == USUAL_LENGTH and "colsample_bylevel" in params.keys() - job.given:
            booster.set_param({"colsample_bylevel": 1})
        booster.update(matrices[0], tree, None if isinstance(objective, str) else lambda s, _: objective(s, team))
        enough = job.watch is not None and job.watch(booster.predict(matrices[-1], output_margin=True), team)
        if job.on_tree(tree + 1) or enough:
            break
    return booster


def feature_types(schema: Schema) -> list[str] | None:
    return ["c" if name in schema.categories else "q" for name in schema.names] if schema.categories else None


def count_trees(booster: xgb.Booster) -> int:
    return booster.num_boosted_rounds()


def finished(booster: xgb.Booster, finish: Finish) -> xgb.Booster:
    model = ModelJson(booster[: finish.trees])
    model.rewrite(finish.edit(model.forest()))
    model.widen(len(finish.schema.names), feature_types(finish.schema))
    if finish.earlier is not None:
        model.put_after(ModelJson(finish.earlier))
    return xgb.Booster(model_file=bytearray(bytes(model)))


def forest(booster: xgb.Booster) -> Forest:
    return ModelJson(booster).forest()


def predict(booster: xgb.Booster, matrix: Matrix, threads: int, trees: int = 0) -> np.ndarray:
    step = max(1, _BATCH_CELLS // matrix.shape[1]) if sparse.issparse(matrix) else matrix.shape[0]
    batches = (dense(matrix[start : start + step]) for start in range(0, matrix.shape[0], step))
    options: dict[str, Any] = {"iteration_range": (0, trees), "predict_type": "margin"}
    with xgb.config_context(nthread=threads):  # Unlike the booster's own setting, this belongs to the calling thread.
        return np.concatenate([booster.inplace_predict(one, **options) for one in batches], dtype=float)


def contributions(booster: xgb.Booster, matrix: Matrix, threads: int) -> np.ndarray:
    with xgb.config_context(nthread=threads):
        rows = xgb.DMatrix(dense(matrix), nthread=threads, feature_types=booster.feature_types, enable_categorical=True)
        return booster.predict(rows, pred_contribs=True)


def importances(booster: xgb.Booster) -> np.ndarray:
    gains = np.zeros(booster.num_features())
    for name, gain in booster.get_score(importance_type="total_gain").items():
        gains[int(name[1:])] = gain
    return gains


def save(booster: xgb.Booster, path: Path) -> None:
    """By XGBoost's own rule: JSON under a name that ends in .json, and its binary form under any other."""
    path.write_bytes(with_plain_base(booster.save_raw("json" if path.suffix.lower() == ".json" else "ubj")))


def load(path: Path) -> xgb.Booster:
    return xgb.Booster(model_file=with_plain_base(checked_json(path.read_bytes())))


def check_native(schema: Schema) -> None:
    """An XGBoost model takes codes, whatever they stand for."""


def adopt(source: Any) -> tuple[xgb.Booster, list[str]] | None:
    """As in their own `predict`, a booster keeps all its trees, and an estimator those up to its best round."""
    booster = source
    if isinstance(source, xgb.XGBModel):
        booster = source.get_booster()
        booster = booster[: source.best_iteration + 1] if hasattr(source, "best_iteration") else booster
    if not isinstance(booster, xgb.Booster):
        return None
    return booster, list(booster.feature_names or (f"f{index}" for index in range(booster.num_features())))


def use_one_thread() -> None:
    xgb.set_config(nthread=1)
