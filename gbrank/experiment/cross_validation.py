"""Fitting models on shared splits. Finished fits are kept in a folder, so an interrupted run continues from them."""

import hashlib
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import sparse

from gbrank.data.ranking_data import RankingData
from gbrank.experiment.config import CONFIG_FILE, Config, ModelConfig
from gbrank.experiment.console import Steps
from gbrank.experiment.datasets import Datasets, Split, as_seen_by, count_splits, judged_data, splits
from gbrank.experiment.judging import Judge, Predictions
from gbrank.metrics import Metric
from gbrank.model.evidence import Evidence
from gbrank.model.model import Model, read_manifest
from gbrank.model.outputs import read_json, whole, write_json
from gbrank.model.training import Fit, fit


@dataclass
class Outcome:
    """One model's results. Each repeat predicts every judged row once."""

    name: str
    trained_on: str  # Which of the training queries, in words.
    per_query: dict[Metric, np.ndarray] = field(default_factory=dict)  # Means over the repeats.
    probabilities: np.ndarray | None = None  # Of the last repeat.
    fits: list[dict] = field(default_factory=list)

    def mean(self, key: str) -> float:
        return float(np.mean([one[key] for one in self.fits]))


@dataclass(frozen=True)
class Comparison:
    judge: Judge
    outcomes: list[Outcome]
    in_time_order: bool = False
    untested: int = 0  # The number of the earliest queries, which only train and stop.

    @property
    def judged(self) -> RankingData:
        return self.judge.data


def cross_validate(config: Config, models: list[ModelConfig], datasets: Datasets, folder: Path) -> Comparison:
    judged = judged_data(config, datasets)
    judge = Judge(config.chosen_metrics(), judged, config.threads)
    models = [compared(model) for model in models]
    for model in models:  # So that the last model's mistake costs no fits of the others.
        config.recipe(model).for_data(datasets.main)
    outcomes = [Outcome(str(model.name), _trained_on(model, datasets)) for model in models]
    fingerprint = data_fingerprint(datasets) + str(config.folds)
    predicted = np.full((len(models), 2, len(judged.labels)), np.nan)
    with Steps(len(models) * count_splits(config, datasets)) as steps:
        for split in splits(config, datasets):
            tested, rows = judged.take(split.tested), np.repeat(split.tested, judged.group)
            for model, outcome, (scores, chances) in zip(models, outcomes, predicted, strict=True):
                steps.begin(
                    f"{model.name}, fold {split.fold + 1}" + f", repeat {split.repeat + 1}" * (config.repeats > 1)
                )
                kept = folder / _folder_name(config, model, split, fingerprint)
                if not _is_intact(kept):
                    _fit_and_keep(config, model, split, tested, kept)
                scores[rows], chances[rows] = np.load(kept / "predictions.npy")
                outcome.fits.append(read_json(kept / "fit.json") | {"folder": kept.name})
                if datasets.test is not None or split.fold == config.folds - 1:
                    outcome.probabilities = None if np.isnan(chances).any() else chances
                    for metric, values in judge.per_query(Predictions(scores, outcome.probabilities)).items():
                        outcome.per_query[metric] = outcome.per_query.get(metric, 0) + values / config.repeats
    untested = len((datasets.test or datasets.main).group) - len(judged.group)
    return Comparison(judge, outcomes, datasets.in_time_order, untested)


def compared(model: ModelConfig) -> ModelConfig:
    """Unless its config asks for a refit, no model trains on the stopping queries, so that all see the same rows."""
    return model.model_copy(update={"refit": bool(model.refit)})


def _trained_on(model: ModelConfig, datasets: Datasets) -> str:
    if datasets.validation is not None or model.refit or not (model.validation_fraction or model.calibration):
        return "all"
    return "all but the stopping fold" if datasets.test is None else f"all but {model.validation_fraction:g} of them"


def fit_split(config: Config, model: ModelConfig, split: Split) -> Fit:
    validation = as_seen_by(model, split.validation) if isinstance(split.validation, RankingData) else split.validation
    return fit(config.recipe(model, split.repeat), as_seen_by(model, split.fitted), validation)


def _fit_and_keep(config: Config, model: ModelConfig, split: Split, tested: RankingData, folder: Path) -> None:
    result = fit_split(config, model, split)
    scores, chances = Predictions.of(result.model, tested, config.threads)
    began = time.perf_counter()  # A second call is timed, since the first may compile or load code.
    result.model.predict(tested.table, tested.qid, config.threads, tested.columns.get("init_score"))
    scoring = time.perf_counter() - began
    facts = {"trees": result.model.trees, "seconds": result.seconds, "curve": result.curve}
    curve_metric = "weighted " * bool(result.model.label_shares) + str(config.recipe(model).stopping_metric())
    facts |= {"curve_seconds": result.curve_seconds, "curve_metric": curve_metric}
    facts |= {"predict_seconds_per_row": scoring / len(scores)}
    with whole(folder) as draft:
        result.model.save(draft)
        config.with_model(model).write(draft / CONFIG_FILE)
        np.save(draft / "predictions.npy", [scores, np.full(len(scores), np.nan) if chances is None else chances])
        write_json(draft / "fit.json", facts)


def _is_intact(folder: Path) -> bool:
    try:
        Model.load(folder), np.load(folder / "predictions.npy"), read_json(folder / "fit.json")
    except (OSError, EOFError, ValueError):
        return False
    return True


def _folder_name(config: Config, model: ModelConfig, split: Split, fingerprint: str) -> str:
    """It holds a digest of all that the fit depends on, so that a changed config or file never reuses a stale fit."""
    recipe = config.recipe(model, split.repeat)
    evidence = Evidence.of(split.fitted)
    settings = recipe.stored_options(), recipe.host_params(evidence, "cluster"), recipe.schedule(evidence), recipe.empty
    depends_on = repr((settings, recipe.preset, model.debias, fingerprint))
    if recipe.init_model is not None or recipe.label_weights is not None:
        earlier = recipe.init_model and read_manifest(recipe.init_model).get("sha256")
        depends_on += repr((earlier, recipe.label_weights))
    slug = re.sub(r"[^a-z0-9]+", "-", str(model.name).lower()).strip("-")[:40]
    return f"{slug}-r{split.repeat + 1}-f{split.fold + 1}-{hashlib.sha256(depends_on.encode()).hexdigest()[:8]}"


def data_fingerprint(datasets: Datasets) -> str:
    digest = hashlib.sha256()
    for data in datasets:
        digest.update(repr(data and (data.schema, list(data.columns))).encode())
        if data is not None:
            matrix = data.features
            parts = [matrix.data, matrix.indices, matrix.indptr] if sparse.issparse(matrix) else [matrix.ravel("K")]
            for array in (
                *parts,
                data.labels,
                data.group,
                *data.columns.values(),
                *(data.targets.label_columns or {}).values(),
            ):
                digest.update(
                    repr(array.tolist()).encode()
                    if array.dtype.kind not in "biufM"
                    else np.ascontiguousarray(array).view(np.uint8).data
                )
    return digest.hexdigest()
