"""The one way that a model is trained: find its length on held-out queries, then refit on all of them."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from gbrank.clicks.calibration import Calibrator, fit_calibrator
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix
from gbrank.hosts.base import Job
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.hosts.registry import get_host
from gbrank.model.evidence import Evidence
from gbrank.model.inputs import Inputs
from gbrank.model.model import Model
from gbrank.model.pilot import with_learned_propensity
from gbrank.model.preparation import needed_queries, scaled, split
from gbrank.model.recipe import Recipe
from gbrank.model.stopping import Stopper

_REFIT_SHARE = 0.1  # Holding out less than this costs too little to be worth a second run.


class Fit(NamedTuple):
    model: Model
    curve: list[float]  # The held-out metric after each tree,
    curve_seconds: list[float]  # and about the time by then.
    seconds: float
    params: dict[str, Any]


def fit(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None = None) -> Fit:
    """`validation` is separate data, which is never trained on; a mask of queries to hold out; or None, to draw one."""
    began, host, options = time.perf_counter(), get_host(recipe.host), recipe.stored_options()
    recipe = recipe.for_labels(data.labels)
    if not (needed := needed_queries(recipe, data)).all():
        data, validation = data.take(needed), validation[needed] if isinstance(validation, np.ndarray) else validation
    inputs = Inputs(recipe, data)
    data = inputs.of(scaled(recipe, data))
    train, valid = split(recipe, data, inputs.of(validation) if isinstance(validation, RankingData) else validation)
    params = inputs.host_params(recipe.host_params(Evidence.of(data)))
    start = _base_logit(train) if recipe.calibrated_loss and not params.get("linear_tree") else 0.0

    def job(rows: RankingData, trees: int) -> Job:
        objective = BoundLoss(recipe.own_loss, rows.targets) if recipe.own_loss else str(recipe.objective)
        return Job(rows, objective, params, trees, recipe.threads, recipe.random_state, start=start)

    stopper, least = None, min(recipe.min_trees, recipe.max_trees)
    last = job(train, least if valid is None and recipe.validation_fraction else recipe.max_trees)
    if valid is not None:
        valid = with_learned_propensity(valid, train, recipe.random_state, recipe.threads)
        if recipe.validation_fraction:
            stopper = Stopper(recipe.stopping_metric(), valid.targets, least, recipe.patience)
            last = replace(last, valid=valid, watch=stopper)
    first = final = host.train(last)
    curve = stopper.curve if stopper else []
    curve_seconds = np.linspace(0, time.perf_counter() - began, len(curve) + 1)[1:].tolist()
    trees = stopper.best_trees if stopper else host.count_trees(first)
    if recipe.refit and 1 - len(train.labels) / len(data.labels) >= _REFIT_SHARE:
        final = host.train(last := job(data, trees))
    final_trees, calibrator = min(trees, host.count_trees(final)), Calibrator() if recipe.calibrated_loss else None
    if valid is not None and recipe.calibration is not None:
        scores = host.predict(first, valid.features, recipe.threads, trees)
        if final is not first:
            scores = _rescaled(
                scores, *(host.predict(one, _sample(train), last.threads, trees) for one in (first, final))
            )
        calibrator = fit_calibrator(recipe.calibration, scores, valid.targets)
    bias = {} if isinstance(last.objective, str) else last.objective.position_bias
    model = inputs.model(final, final_trees, data.features, calibrator=calibrator, position_bias=bias, options=options)
    return Fit(model, curve, curve_seconds, time.perf_counter() - began, params)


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
