"""Training, predicting and saving with LightGBM."""

import json
import re
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import sparse

from gbrank.core.gains import gain_for, gains_of
from gbrank.data.schema import Matrix, Schema
from gbrank.hosts.base import Finish, Job
from gbrank.hosts.lightgbm.adapters import lightgbm_team
from gbrank.hosts.lightgbm.file_check import checked_text
from gbrank.hosts.lightgbm.model_text import ModelText, native_names, with_objective
from gbrank.hosts.lightgbm.params import SEARCH_SPACE, preset  # noqa: F401
from gbrank.hosts.lightgbm.random_trees import mixer_for
from gbrank.hosts.lightgbm.settings import by_feature, check_params, is_plain_sum, rewrites_trees  # noqa: F401
from gbrank.serving.forest import Forest

MODEL_FILE = "model.txt"
L2 = "lambda_l2"
DEFAULT_OBJECTIVE: str | None = None
IN_FLOAT32 = False
# With its filter on, LightGBM fails on data too small to split, where gbrank would explain.
QUIET = {"metric": "None", "verbosity": -1, "feature_pre_filter": False}
_MOST_STALLS = 20
_ROWS_FOR_BINS = 64_000


class _Rounds:
    """The callbacks of one run. LightGBM drops a tree that finds no split, so they count trees and not rounds."""

    def __init__(self, job: Job, params: dict[str, Any]) -> None:
        self._job, self._team, self._mixer = job, lightgbm_team(params), mixer_for(params)
        self._booster: Any = None
        self._watched, self._enough = 0, False

    def before_tree(self, state: Any) -> None:
        self._booster = state.model
        if self._mixer is not None:
            self._mixer(state.model)

    before_tree.before_iteration = True  # type: ignore[attr-defined]
    before_tree.order = 0  # type: ignore[attr-defined]

    def gradients(self, scores: np.ndarray, _: Any) -> Any:
        assert not isinstance(self._job.objective, str)
        return self._job.objective(scores, self._team)

    def measure(self, scores: np.ndarray, _: Any) -> tuple[str, float, bool]:
        watch = self._job.watch
        assert watch is not None
        if self._watched < self._booster.current_iteration():
            self._watched, self._enough = self._watched + 1, watch(scores, self._team)
        return str(watch.metric), watch.curve[-1], watch.metric.maximize

    def after_tree(self, state: Any) -> None:
        grown = state.model.current_iteration()
        ended = self._job.on_tree(grown)
        if ended or self._enough or grown >= self._job.trees or state.iteration >= 2 * grown + _MOST_STALLS:
            raise lgb.EarlyStopException(grown - 1, state.evaluation_result_list)


def train(job: Job) -> lgb.Booster:
    params = QUIET | {"seed": job.seed, "num_threads": job.threads} | job.params
    if not sparse.issparse(job.train.features):  # A sparse matrix's rare features need LightGBM's larger sample.
        params.setdefault("bin_construct_sample_cnt", _ROWS_FOR_BINS)
    rounds, data, labels = _Rounds(job, params), job.train, job.train.labels
    fields: dict[str, Any] = {"categorical_feature": data.schema.categorical}
    if isinstance(job.objective, str):
        params["objective"] = job.objective
        fields |= {"group": data.group, "weight": data.targets.weights(), "position": data.columns.get("position")}
        if job.objective == "lambdarank" and "label_gain" not in params:  # It takes labels only as indices into gains.
            grades, labels = np.unique(labels, return_inverse=True)
            params["label_gain"] = gains_of(grades, gain_for(grades[-1])).tolist()
    else:
        params["objective"] = lambda scores, dataset: rounds.gradients(scores, dataset)  # LightGBM copies a method.
    datasets = [lgb.Dataset(data.features, labels, feature_name=native_names(data.feature_names), **fields)]
    datasets += [] if job.valid is None else [lgb.Dataset(job.valid.features, job.valid.labels, datasets[0])]
    for dataset in datasets if job.start else ():
        dataset.set_init_score(np.full(len(dataset.label), job.start))  # type: ignore[arg-type]
    options: dict[str, Any] = {"feval": job.watch and rounds.measure, "keep_training_booster": True}
    options["callbacks"] = [rounds.before_tree, rounds.after_tree]
    options |= {"valid_sets": datasets[-1:] if job.watch else [], "valid_names": ["held_out"]}
    try:
        booster = lgb.train(params, datasets[0], 2 * job.trees + _MOST_STALLS, **options)
    except lgb.basic.LightGBMError as error:
        if "num_features()) > (0)" in str(error):
            raise ValueError("No feature has two values in enough rows to split on (min_data_in_bin).") from error
        raise ValueError(f"LightGBM refused to train: {error}") from error
    for leaf in range(booster.dump_model(num_iteration=1)["tree_info"][0]["num_leaves"]) if job.start else ():
        booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + job.start)
    return booster


def count_trees(booster: lgb.Booster) -> int:
    return booster.current_iteration()


def finished(booster: lgb.Booster, finish: Finish) -> lgb.Booster:
    text = ModelText(booster.model_to_string(num_iteration=finish.trees))
    text.rewrite(finish.edit(text.forest()))
    text.widen(native_names(finish.schema.names), finish.kept)
    if finish.earlier is not None:
        text.put_after(ModelText(finish.earlier.model_to_string()))
    # With these, LightGBM gives a pandas frame's categories the codes that it was trained on. An empty list refuses.
    spelt = [finish.schema.spelling(name) for name in finish.schema.categories]
    categories = json.dumps([] if None in spelt else spelt or None)
    text.trailer = re.sub(r"\npandas_categorical:.*", "", text.trailer) + f"\npandas_categorical:{categories}\n"
    return lgb.Booster(model_str=str(text))


def forest(booster: lgb.Booster) -> Forest:
    return ModelText(booster.model_to_string()).forest()


def predict(booster: lgb.Booster, matrix: Matrix, threads: int, trees: int = 0) -> np.ndarray:
    return np.asarray(booster.predict(matrix, num_iteration=trees, raw_score=True, num_threads=threads))


def contributions(booster: lgb.Booster, matrix: Matrix, threads: int) -> np.ndarray:
    if booster.params.get("linear_tree"):
        raise ValueError("LightGBM cannot explain linear leaves (linear_tree).")
    values: Any = booster.predict(matrix, num_iteration=0, pred_contrib=True, num_threads=threads)
    return values.toarray() if sparse.issparse(values) else values


def importances(booster: lgb.Booster) -> np.ndarray:
    return booster.feature_importance("gain")


def save(booster: lgb.Booster, path: Path) -> None:
    path.write_bytes(with_objective(booster.model_to_string()).encode())


def load(path: Path) -> lgb.Booster:
    return lgb.Booster(model_str=checked_text(path.read_text("utf-8")))


def check_native(schema: Schema) -> None:
    if unspelt := [name for name in schema.categories if schema.spelling(name) is None]:
        raise ValueError(
            f"A LightGBM file cannot list the categories of {unspelt[0]!r}, which must be text, numbers or booleans, "
            "each spelt one way. Convert the column, as with .astype(str), and train again."
        )


def adopt(source: Any) -> tuple[lgb.Booster, list[str]] | None:
    """LightGBM itself leaves out the trees after the best round."""
    booster = source.booster_ if isinstance(source, lgb.LGBMModel) else source
    return (booster, booster.feature_name()) if isinstance(booster, lgb.Booster) else None


def use_one_thread() -> None:
    lgb.basic._LIB.LGBM_SetMaxThreads(1)  # Saving and loading take no thread count.
