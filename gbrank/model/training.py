"""The one way that a model is trained: find its length on held-out queries, then refit on all of them."""

import dataclasses
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from gbrank.clicks.calibration import Calibrator, fit_calibrator
from gbrank.clicks.position_bias import propensities_from
from gbrank.core.checks import naming_rows, require
from gbrank.core.threads import usable_threads
from gbrank.data.folds import held_out, split_units
from gbrank.data.query_features import with_query_features
from gbrank.data.ranking_data import RankingData
from gbrank.hosts.base import Host, Job, get_host
from gbrank.losses import Softmax
from gbrank.model.evidence import Evidence
from gbrank.model.model import Model
from gbrank.model.recipe import Recipe
from gbrank.model.stopping import Stopper

_LEAST_QUERIES_TO_HOLD_OUT = 10
_MOST_HELD_OUT_QUERIES = 5_000  # Enough for a steady curve. More would only cost time and training data.
_REFIT_SHARE = 0.1  # Holding out less than this costs too little to be worth a second run.
_LEAST_CURVATURE = 0.01  # A query's Hessians usually add up to ten times this or more.
_PILOT_TREES = 100


class Fit(NamedTuple):
    model: Model
    curve: list[float]  # The held-out metric after each tree,
    curve_seconds: list[float]  # and the time by then.
    seconds: float
    params: dict[str, Any]


def fit(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None = None) -> Fit:
    """`validation` is separate data, which is never trained on; a mask of queries to hold out; or None, to draw one."""
    began, host, threads, schema = (
        time.perf_counter(),
        get_host(recipe.host),
        usable_threads(recipe.threads),
        data.schema,
    )
    data = extended(recipe, _checked_and_scaled(recipe, data))
    train, valid = _split(recipe, data, validation)
    params = recipe.host_params(Evidence.of(data))
    mix_trees = recipe.mixes_trees(params)
    start = _base_logit(train) if recipe.calibrated_loss and not params.get("linear_tree") else 0.0
    job = Job(train, recipe.objective, params, recipe.max_trees, threads, recipe.seed, mix_trees=mix_trees, start=start)
    calibrator, curve, curve_seconds = Calibrator() if recipe.calibrated_loss else None, [], []
    min_trees = min(recipe.min_trees, recipe.max_trees)
    if valid is None:
        trees = recipe.max_trees if recipe.validation_fraction == 0 else min_trees
        trained = host.train(dataclasses.replace(job, trees=trees))
    else:
        if "position" in valid.columns:
            valid = with_learned_propensity(valid, train, recipe.seed, threads)
        stopper = Stopper(recipe.stopping_metric(), valid.targets, min_trees, recipe.patience, threads)
        trained = host.train(
            dataclasses.replace(job, valid=valid, watch=stopper, patience=max(recipe.patience, min_trees))
        )
        trees, curve, curve_seconds = stopper.best_trees, stopper.curve, stopper.seconds
        if trained.seconds is not None:
            began = time.perf_counter() - trained.seconds
            curve_seconds = np.linspace(0, trained.seconds, len(curve) + 1)[1:].tolist()
        probe = trained.booster
        if recipe.refit and 1 - len(train.labels) / len(data.labels) >= _REFIT_SHARE:
            trained = host.train(dataclasses.replace(job, train=data, trees=trees))
    booster = host.finished(trained.booster, trees, data.features)
    if valid is not None and recipe.calibration is not None:
        probe = booster if probe is trained.booster else host.finished(probe, trees, data.features)
        scores = _unseen_scores(host, probe, booster, train, valid, threads)
        calibrator = fit_calibrator(recipe.calibration, scores, valid.targets)
    bias = {} if trained.objective is None else trained.objective.position_bias
    model = Model(recipe.host, booster, trees, schema, recipe.query_features, calibrator, bias)
    warn_if_constant(model)
    return Fit(model, curve, curve_seconds, time.perf_counter() - began, params)


def _unseen_scores(
    host: Host, probe: Any, final: Any, train: RankingData, valid: RankingData, threads: int
) -> np.ndarray:
    """Scores of the held-out rows from the model that never saw them, moved to the final model's level and spread."""
    sample = train.features[:: 1 + len(train.labels) // 50_000]
    before, after = (host.predict(booster, sample, threads) for booster in (probe, final))
    stretch = after.std() / before.std() if before.std() else 1.0
    return (host.predict(probe, valid.features, threads) - before.mean()) * stretch + after.mean()


def _base_logit(data: RankingData) -> float:
    """Far from it, the L2 penalty makes every split look like a loss, and LightGBM then grows no tree at all."""
    position, weights = data.columns.get("position"), data.targets.weights()
    counts = (1 if weights is None else weights) * np.ones(len(data.labels))
    counts *= 1 if position is None else position == position.min()
    showings = (counts * data.columns.get("propensity", 1)).sum()
    return float(logit(np.clip((counts * data.labels).sum() / (showings or 1), 1e-6, 1 - 1e-6)))


def _checked_and_scaled(recipe: Recipe, data: RankingData) -> RankingData:
    """Check all the labels before a host turns a bad one into a good one, or a split renumbers the rows.

    The presets' limits are absolute, so weights get a mean of 1, and are raised if tiny labels give tiny Hessians.
    """
    with naming_rows(data.source_rows):
        if recipe.calibration is not None:
            require((data.labels >= 0) & (data.labels <= 1), data.labels, "labels", "from 0 to 1 for calibration")
        if recipe.validation_fraction > 0:
            recipe.stopping_metric().sums(data.targets)
        if recipe.loss is None:
            return data
        weights = {role: data.columns[role] for role in ("weight", "query_weight") if role in data.columns}
        data = (
            data.with_columns(**{role: values / values.mean() for role, values in weights.items()}) if weights else data
        )
        gradients = recipe.loss.bind(data.targets)
        recipe.loss.check_learnable(data.targets)
        curvatures = data.targets.per_query(np.add, gradients(np.zeros(len(data.labels)), 0, recipe.threads)[1])
    if 0 < (usual := curvatures.sum() / max(np.count_nonzero(curvatures), 1)) < _LEAST_CURVATURE:
        factor = np.full(len(data.labels), 10 * _LEAST_CURVATURE / usual)
        return data.with_columns(query_weight=factor * data.columns.get("query_weight", 1))
    return data


def warn_if_constant(model: Model) -> None:
    if not get_host(model.host).importances(model.booster).any():
        warnings.warn(
            "No tree made a split, so every row gets the same score. Add data, or lower min_data_in_leaf (LightGBM) "
            "or min_child_weight (XGBoost) in params.",
            stacklevel=4,
        )


def with_learned_propensity(data: RankingData, source: RankingData, seed: int, threads: int | None) -> RankingData:
    """`data` with its positions replaced by propensities, from a short run on `source`.

    A metric needs a bias that stands still: judged by the bias being learned, rounds could not be compared.
    """
    host, loss = get_host("lightgbm"), Softmax()  # Its offsets are the logs of examination rates.
    params = Recipe(objective=loss, params={"learning_rate": 0.2}).host_params(Evidence.of(source))
    source = source.with_columns(sampling_probability=None)
    pilot = host.train(
        Job(source, loss, params, _PILOT_TREES, usable_threads(threads), seed, mix_trees=params["extra_trees"])
    ).objective
    assert pilot is not None
    return data.with_columns(position=None, propensity=propensities_from(pilot.position_bias, data.columns["position"]))


def extended(recipe: Recipe, data: RankingData) -> RankingData:
    if recipe.query_features is None:
        return data
    table = with_query_features(data.table, np.repeat(np.arange(len(data.group)), data.group), recipe.query_features)
    return dataclasses.replace(data, features=table.matrix, schema=table.schema)


def _split(
    recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None
) -> tuple[RankingData, RankingData | None]:
    if recipe.validation_fraction == 0 and recipe.calibration is None:
        return data, None
    if isinstance(validation, RankingData):
        if "position" in validation.columns and "position" not in data.columns:
            raise ValueError("The validation data has positions, so the training data needs them too.")
        return data, extended(recipe, validation)
    if validation is None and recipe.validation_fraction > 0:
        units = split_units(data.offsets, data.columns.get("split_by"))
        useful = data.targets.varies(data.labels)
        useful = useful if useful.any() or not recipe.calibrated_loss else ~useful
        if (count := len(np.unique(units[useful]))) >= _LEAST_QUERIES_TO_HOLD_OUT:
            validation = held_out(
                units, min(recipe.validation_fraction, _MOST_HELD_OUT_QUERIES / count), recipe.seed, useful
            )
    if validation is not None:
        return data.take(~validation), data.take(validation)
    if recipe.calibration is not None:
        raise ValueError(
            f"Calibration needs a validation_fraction above 0, and {_LEAST_QUERIES_TO_HOLD_OUT} queries or more."
        )
    return data, None
