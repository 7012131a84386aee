"""Training, predicting and saving with LightGBM."""

import re
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np

from gbrank.core.gains import gains_of
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix, Schema
from gbrank.hosts.base import Job, Trained
from gbrank.hosts.callbacks import attach
from gbrank.hosts.lightgbm.adapters import lightgbm_objective, lightgbm_team
from gbrank.hosts.lightgbm.params import SEARCH_SPACE, check_params, preset
from gbrank.hosts.lightgbm.random_trees import prepare_next_tree
from gbrank.hosts.lightgbm.thresholds import with_float32_thresholds
from gbrank.hosts.lightgbm.trees import trees

__all__ = ["SEARCH_SPACE", "check_params", "preset", "trees"]

MODEL_FILE = "model.txt"
L2 = "lambda_l2"


def train(job: Job) -> Trained:
    params = {"metric": "None", "verbosity": -1, "seed": job.seed, "num_threads": job.threads} | job.params
    labels, objective = job.train.labels, None
    if isinstance(job.objective, str):
        params["objective"] = job.objective
        if job.objective == "lambdarank":  # It takes labels only as indices into a table of gains.
            grades, labels = np.unique(labels, return_inverse=True)
            params.setdefault("label_gain", gains_of(grades, "exponential").tolist())
    else:
        params["objective"] = objective = lightgbm_objective(job.objective)
    train_set = _dataset(job.train, labels, params)
    if objective is not None:
        attach(
            train_set,
            **{name: job.train.columns.get(name) for name in ("propensity", "position", "sampling_probability")},
        )
    elif "position" in job.train.columns:
        train_set.set_position(job.train.columns["position"])

    def watch(scores: np.ndarray, _: Any) -> tuple[str, float, bool]:
        return "stop", float(job.watch is not None and job.watch(scores, lightgbm_team(params))), True

    def after_tree(state: Any) -> None:
        if job.mix_trees:
            prepare_next_tree(state.model)
        if any(result[1] == "stop" and result[2] for result in state.evaluation_result_list):
            raise lgb.EarlyStopException(state.iteration, state.evaluation_result_list)

    valid_sets = [] if job.valid is None else [lgb.Dataset(job.valid.features, job.valid.labels, train_set)]
    for dataset, data in zip((train_set, *valid_sets), (job.train, job.valid), strict=False):
        if job.start and data is not None:
            dataset.set_init_score(np.full(len(data.labels), job.start))
    try:
        booster = lgb.train(params, train_set, job.trees, valid_sets, feval=watch, callbacks=[after_tree])
    except lgb.basic.LightGBMError as error:
        if "num_features()) > (0)" in str(error):
            raise ValueError("No feature has two values in enough rows to split on (min_data_in_bin).") from error
        raise ValueError(f"LightGBM refused to train: {error}") from error
    if job.start:
        for leaf in range(booster.dump_model(num_iteration=1)["tree_info"][0]["num_leaves"]):
            booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + job.start)
    return Trained(with_categories(booster, job.train.schema), objective)


def with_categories(booster: lgb.Booster, schema: Schema) -> lgb.Booster:
    """So that the native model gives a pandas frame's categories the codes that it was trained on."""
    typed = [
        [int(text) for text in texts] if all(map(_is_whole, texts)) else texts for texts in schema.categories.values()
    ]
    booster.pandas_categorical = typed or None
    return booster


def _is_whole(text: str) -> bool:
    return re.fullmatch(r"0|-?[1-9][0-9]*", text) is not None


def _dataset(data: RankingData, labels: np.ndarray, params: dict[str, Any]) -> lgb.Dataset:
    names, categorical = native_names(data.feature_names), data.schema.categorical
    # With its filter on, LightGBM fails on data too small to split, where gbrank would explain.
    params.setdefault("feature_pre_filter", False)
    return lgb.Dataset(
        data.features,
        labels,
        group=data.group,
        weight=data.targets.weights(),
        feature_name=names,
        categorical_feature=categorical,
    )


def native_names(names: list[str]) -> list[str]:
    """LightGBM refuses punctuation in names, and rewrites spaces."""
    cleaned = [re.sub(r'[\s",:\[\]{}=]', "_", name) or "_" for name in names]
    return cleaned if len(set(cleaned)) == len(names) else [f"{name}_{index}" for index, name in enumerate(cleaned)]


def adopt(booster: lgb.Booster) -> tuple[lgb.Booster, list[str]]:
    """A user's own booster, and its features' names. LightGBM itself leaves out the trees after the best round."""
    return booster, booster.feature_name()


def finished(booster: lgb.Booster, count: int, features: Matrix) -> lgb.Booster:
    return lgb.Booster(model_str=with_float32_thresholds(booster.model_to_string(num_iteration=count), features))


def predict(booster: lgb.Booster, matrix: Matrix, threads: int) -> np.ndarray:
    return np.asarray(booster.predict(matrix, raw_score=True, num_threads=threads))


def importances(booster: lgb.Booster) -> np.ndarray:
    return booster.feature_importance("gain")


def save(booster: lgb.Booster, path: Path) -> None:
    """onnxmltools refuses a model with no objective. "regression" is the one that leaves scores as they are."""
    text = booster.model_to_string()
    if "\nobjective=" not in text.partition("\nfeature_names=")[0]:
        text = text.replace("\nfeature_names=", "\nobjective=regression\nfeature_names=", 1)
        text = text.replace("\n[objective: custom]\n", "\n[objective: regression]\n")
    path.write_bytes(text.encode())


def load(path: Path) -> lgb.Booster:
    return lgb.Booster(model_str=path.read_text("utf-8"))
