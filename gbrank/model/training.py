"""The one way that a model is trained: find its length on held-out queries, then refit on all of them."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from gbrank.clicks.calibration import Calibrator, fit_calibrator
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix
from gbrank.hosts.base import Job, Trained, get_host
from gbrank.model.model import Model
from gbrank.model.pilot import with_learned_propensity
from gbrank.model.preparation import prepared, split
from gbrank.model.recipe import Recipe
from gbrank.model.stopping import Stopper

_REFIT_SHARE = 0.1  # Holding out less than this costs too little to be worth a second run.


class Fit(NamedTuple):
    model: Model
    curve: list[float]  # The held-out metric after each tree,
    curve_seconds: list[float]  # and the time by then.
    seconds: float
    params: dict[str, Any]


class _Probe(NamedTuple):
    """The first run, which leaves out any held-out queries. Without a refit, it is also the last."""

    trained: Trained
    trees: int
    curve: list[float]
    curve_seconds: list[float]


def fit(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None = None) -> Fit:
    """`validation` is separate data, which is never trained on; a mask of queries to hold out; or None, to draw one."""
    began, host, schema = time.perf_counter(), get_host(recipe.host), data.schema
    data = prepared(recipe, data)
    train, valid = split(recipe, data, validation)
    job = recipe.job(data)
    if recipe.calibrated_loss and not job.params.get("linear_tree"):
        job = replace(job, start=_base_logit(train))
    if valid is not None:
        valid = with_learned_propensity(valid, train, recipe.seed, recipe.threads)
    probe = _probe(recipe, replace(job, train=train, valid=valid))
    refits = recipe.refit and 1 - len(train.labels) / len(data.labels) >= _REFIT_SHARE
    final = host.train(replace(job, trees=probe.trees)) if refits else probe.trained
    booster = host.finished(final.booster, probe.trees, data.features)
    calibrator = Calibrator() if recipe.calibrated_loss else None
    if valid is not None and recipe.calibration is not None:
        first = host.finished(probe.trained.booster, probe.trees, data.features) if refits else booster
        scores = host.predict(first, valid.features, job.threads)
        if refits:
            scores = _rescaled(scores, *(host.predict(one, _sample(train), job.threads) for one in (first, booster)))
        calibrator = fit_calibrator(recipe.calibration, scores, valid.targets)
    model = Model(recipe.host, booster, probe.trees, schema, recipe.query_features, calibrator, final.position_bias)
    model.warn_if_constant()
    seconds = time.perf_counter() - began - probe.trained.watching_seconds
    return Fit(model, probe.curve, probe.curve_seconds, seconds, job.params)


def _probe(recipe: Recipe, job: Job) -> _Probe:
    host, min_trees = get_host(recipe.host), min(recipe.min_trees, recipe.max_trees)
    if job.valid is None or recipe.validation_fraction == 0:
        trees = recipe.max_trees if recipe.validation_fraction == 0 else min_trees
        return _Probe(host.train(replace(job, valid=None, trees=trees)), trees, [], [])
    stopper = Stopper(recipe.stopping_metric(), job.valid.targets, min_trees, recipe.patience)
    trained = host.train(replace(job, watch=stopper, patience=max(recipe.patience, min_trees)))
    seconds = stopper.seconds
    if trained.watching_seconds:  # The trees were all grown before the first was watched.
        seconds = np.linspace(0, seconds[-1] - trained.watching_seconds, len(seconds) + 1)[1:].tolist()
    return _Probe(trained, stopper.best_trees, stopper.curve, seconds)


def _sample(data: RankingData) -> Matrix:
    return data.features[:: 1 + len(data.labels) // 50_000]


def _rescaled(scores: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Only the first model never saw the held-out rows. Move its scores to the final model's level and spread."""
    stretch = after.std() / before.std() if before.std() else 1.0
    return (scores - before.mean()) * stretch + after.mean()


def _base_logit(data: RankingData) -> float:
    """Far from it, the L2 penalty makes every split look like a loss, and LightGBM then grows no tree at all."""
    position, weights = data.columns.get("position"), data.targets.weights()
    counts = (1 if weights is None else weights) * np.ones(len(data.labels))
    counts *= 1 if position is None else position == position.min()
    showings = (counts * data.columns.get("propensity", 1)).sum()
    return float(logit(np.clip((counts * data.labels).sum() / (showings or 1), 1e-6, 1 - 1e-6)))
