"""The one way that a model is trained: find its length on held-out queries, and then learn from those too."""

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
from gbrank.hosts.presets import is_large
from gbrank.hosts.registry import get_host
from gbrank.model.evidence import Evidence
from gbrank.model.ids import LEFT_OUT, History, Statistic, id_columns
from gbrank.model.inputs import Inputs
from gbrank.model.model import Model
from gbrank.model.options import as_json
from gbrank.model.pilot import learned_bias, with_propensity
from gbrank.model.preparation import Queries, prepared
from gbrank.model.recipe import Recipe
from gbrank.model.refit import GoingOn
from gbrank.model.stopping import Stopper


class Fit(NamedTuple):
    model: Model
    curve: list[float]  # The held-out metric after each tree,
    curve_seconds: list[float]  # and about the time by then.
    seconds: float


class _Run(NamedTuple):
    """A booster, of which the first `trees` count."""

    booster: Any
    trees: int
    loss: BoundLoss | None = None


def fit(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None = None) -> Fit:
    """`validation` is separate data, which is never trained on; a mask of queries to hold out; or None, to draw one."""
    began, options, recipe = time.perf_counter(), recipe.stored_options(), recipe.for_labels(data.labels)
    queries = prepared(recipe, data, validation)
    evidence, columns = Evidence.of(queries.data), _id_columns(recipe, queries.data)
    bias = {}
    if "position" in queries.data.columns and (columns or queries.held is not None or queries.valid):
        bias = learned_bias(queries.data, recipe.random_state, recipe.threads)
    ids = _statistics(recipe, columns, queries, bias)
    inputs = Inputs(recipe, queries.data, ids)
    data, valid = inputs.of(queries.data), queries.valid and inputs.of(queries.valid, in_training=False)
    valid = valid if queries.held is None else data.take(queries.held)
    trainer = _Trainer(recipe, inputs.host_params(recipe.host_params(evidence)), evidence, data)
    first, final = trainer.runs(queries.held, valid and with_propensity(valid, bias))
    curve_seconds = np.linspace(0, trainer.stopped_at - began, len(trainer.curve) + 1)[1:].tolist()
    calibrator = Calibrator() if recipe.calibrated_loss else None
    if valid is not None and recipe.calibration is not None:
        calibrator = fit_calibrator(
            recipe.calibration, trainer.held_out_scores(first, final, valid), with_propensity(valid, bias).targets
        )
    names = {queries.data.feature_names[column]: one.name if one else LEFT_OUT for column, one in ids.items()}
    chosen = {"params": trainer.params, "trees_on_held_out": first.trees, "trees": final.trees, "id_columns": names}
    facts = {"calibrator": calibrator, "options": options, "chosen": as_json(chosen)}
    facts["position_bias"] = {} if final.loss is None else final.loss.position_bias
    model = inputs.model(final.booster, final.trees, data.features, **facts)
    return Fit(model, trainer.curve, curve_seconds, time.perf_counter() - began)


def _id_columns(recipe: Recipe, data: RankingData) -> list[int]:
    """A host's own objective keeps the host's categorical splits, as its users would."""
    return id_columns(data) if recipe.preset and get_host(recipe.host).is_plain_sum(recipe.given_params()) else []


def _statistics(
    recipe: Recipe, columns: list[int], queries: Queries, bias: dict[int, float]
) -> dict[int, Statistic | None]:
    if not columns:
        return {}
    data, valid = with_propensity(queries.data, bias), queries.valid and with_propensity(queries.valid, bias)
    history = History(recipe.own_loss, data, queries.held, valid, recipe.random_state)
    ids = {column: history.statistic(column) for column in columns}
    return ids if any(ids.values()) or len(columns) < len(data.feature_names) else {}  # The host needs some column.


class _Trainer:
    """The host's runs for one fit, on columns that are ready for it."""

    def __init__(self, recipe: Recipe, params: dict[str, Any], evidence: Evidence, data: RankingData) -> None:
        self._recipe, self._host, self._evidence, self._data = recipe, get_host(recipe.host), evidence, data
        self.params, self.stopped_at = params, 0.0
        self.curve: list[float] = []
        start = _base_logit(data) if recipe.calibrated_loss and not params.get("linear_tree") else 0.0
        self._job = Job(data, "", params, recipe.max_trees, recipe.threads, recipe.random_state, start=start)

    def runs(self, held: np.ndarray | None, valid: RankingData | None) -> tuple[_Run, _Run]:
        """The model that `valid` measured, and the final one. They differ if `valid` is the `held` part of the data."""
        recipe, data, schedule = self._recipe, self._data, self._recipe.schedule(self._evidence)
        if valid is None or recipe.validation_fraction == 0:
            run = self._run(data, trees=schedule.min_trees if recipe.validation_fraction else recipe.max_trees)
            return run, run
        stopper = Stopper(recipe.stopping_metric(), valid.targets, *schedule)
        self.curve = stopper.curve
        if held is not None and recipe.own_loss is not None and is_large(self._evidence.queries):
            steps = GoingOn(recipe.own_loss, data.targets, held, stopper, recipe.max_trees)
            booster = self._host.train(replace(self._job, objective=steps.gradients, watch=steps))
            self.stopped_at, first = time.perf_counter(), _Run(booster, stopper.best_trees)
            if steps.went_on:
                return _Run(booster, len(stopper.curve)), _Run(booster, self._host.count_trees(booster), steps.bound)
        else:
            first = self._run(data if held is None else data.take(~held), valid=valid, watch=stopper)
            self.stopped_at, first = time.perf_counter(), first._replace(trees=stopper.best_trees)
        return first, first if held is None else self._run(data, trees=first.trees)

    def _run(self, data: RankingData, **changes: Any) -> _Run:
        loss = None if self._recipe.own_loss is None else BoundLoss(self._recipe.own_loss, data.targets)
        booster = self._host.train(
            replace(self._job, train=data, objective=loss or str(self._recipe.objective), **changes)
        )
        return _Run(booster, self._host.count_trees(booster), loss)

    def held_out_scores(self, first: _Run, final: _Run, valid: RankingData) -> np.ndarray:
        """Only the first model never saw these rows. Its scores are moved to the final model's level and spread."""

        def scores(run: _Run, features: Matrix) -> np.ndarray:
            return self._host.predict(run.booster, features, self._job.threads, run.trees)

        if first is final:
            return scores(first, valid.features)
        sample = self._data.features[:: 1 + len(self._data.labels) // 50_000]
        before, after = scores(first, sample), scores(final, sample)
        stretch = after.std() / before.std() if before.std() else 1.0
        return (scores(first, valid.features) - before.mean()) * stretch + after.mean()


def _base_logit(data: RankingData) -> float:
    """Far from it, the L2 penalty makes every split look like a loss, and LightGBM then grows no tree at all."""
    position, weights = data.columns.get("position"), data.targets.weights()
    counts = (1 if weights is None else weights) * np.ones(len(data.labels))
    counts *= 1 if position is None else position == position.min()
    showings = (counts * data.columns.get("propensity", 1)).sum()
    return float(logit(np.clip((counts * data.labels).sum() / (showings or 1), 1e-6, 1 - 1e-6)))
