"""The one way that a model is trained: find its length on held-out queries, and then learn from those too."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from gbrank.clicks.calibration import Calibrator, fit_calibrator
from gbrank.core.targets import Targets
from gbrank.data.ranking_data import RankingData
from gbrank.hosts.base import Job
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.hosts.presets import is_large
from gbrank.hosts.registry import get_host
from gbrank.model.blend import merged
from gbrank.model.earlier import as_model, check_fits, frozen_ids, id_memory, on_top_of
from gbrank.model.evidence import Evidence
from gbrank.model.ids import LEFT_OUT, History, Outcomes, Statistic, id_columns
from gbrank.model.inputs import Inputs
from gbrank.model.model import Model
from gbrank.model.options import as_json
from gbrank.model.pilot import learned_bias, with_propensity
from gbrank.model.preparation import Queries, prepared
from gbrank.model.progress import FitProgress
from gbrank.model.recipe import Recipe
from gbrank.model.refit import GoingOn
from gbrank.model.stopping import Stopper
from gbrank.simd.threads import Team


class Fit(NamedTuple):
    model: Model
    curve: list[float]  # The held-out metric after each tree,
    curve_seconds: list[float]  # and about the time by then.
    seconds: float
    by_label: dict[str, float]  # With several labels, each one's held-out metric.


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a fit. It holds the best model so far."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit


class _Run(NamedTuple):
    """A booster, of which the first `trees` count."""

    booster: Any
    trees: int
    loss: BoundLoss | None = None


def fit(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None = None) -> Fit:
    """`validation` is separate data, which is never trained on; a mask of queries to hold out; or None, to draw one."""
    with FitProgress() as progress:
        result = _fit(recipe, data, validation, progress)
    if progress.interrupted:
        raise Interrupted(result)
    return result


def _fit(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None, progress: FitProgress) -> Fit:
    began, options, recipe = time.perf_counter(), recipe.stored_options(), recipe.for_data(data)
    facts: dict[str, Any] = {"options": options, "needs_init_score": "init_score" in data.columns}
    earlier, chosen = None if recipe.init_model is None else as_model(recipe.init_model), dict[str, Any]()
    if earlier is not None:
        check_fits(earlier, recipe, data)
        data, chosen["unseen_share"] = on_top_of(earlier, data, recipe.threads)
        if isinstance(validation, RankingData):
            validation = on_top_of(earlier, validation, recipe.threads)[0]
    queries = prepared(recipe, data, validation)
    one_label = replace(queries.data, targets=merged(queries.data.targets, recipe.shares))
    evidence, columns = Evidence.of(one_label), id_columns(queries.data) if learns_ids(recipe) else []
    bias = {}
    if "position" in one_label.columns and (columns or queries.held is not None or queries.valid):
        bias = learned_bias(one_label, recipe.random_state, recipe.threads)
    ids = _statistics(recipe, columns, queries, bias) if earlier is None else frozen_ids(earlier, recipe, queries.data)
    ids = leaving_a_column(ids, data)
    inputs = Inputs(recipe, queries.data, ids)
    data, valid = inputs.of(queries.data), queries.valid and inputs.of(queries.valid, in_training=False)
    valid = valid if queries.held is None else data.take(queries.held)
    valid = valid and with_propensity(valid, bias)
    trainer = Trainer(recipe, inputs.host_params(recipe.host_params(evidence)), evidence, data, progress)
    first, final = trainer.runs(queries.held, valid)
    curve_seconds = np.linspace(0, trainer.stopped_at - began, len(trainer.curve) + 1)[1:].tolist()
    facts["calibrator"] = trainer.calibrator(first, final, valid)
    chosen |= choices(trainer.params, first.trees, final.trees, queries.data.feature_names, ids)
    by_label = trainer.by_label(first, valid) if valid and trainer.curve else {}
    chosen |= {"interrupted": True} if progress.interrupted else {}
    chosen |= {"labels": list(queries.data.targets.label_columns or ())} if recipe.shares else {}
    facts |= {"chosen": as_json(chosen), "label_shares": recipe.shares}
    facts["position_bias"] = {} if final.loss is None else final.loss.position_bias
    facts["id_memory"] = id_memory(queries.data, ids) if earlier is None else earlier.id_memory
    model = inputs.model(final.booster, final.trees, data.features, earlier, **facts)
    return Fit(model, trainer.curve, curve_seconds, time.perf_counter() - began, by_label)


def choices(
    params: dict[str, Any], first_trees: int, trees: int, names: list[str], ids: dict[int, Statistic | None]
) -> dict[str, Any]:
    uses = {names[column]: one.name if one else LEFT_OUT for column, one in ids.items()}
    return {"params": params, "trees_on_held_out": first_trees, "trees": trees, "id_columns": uses}


def leaving_a_column(ids: dict[int, Statistic | None], data: RankingData) -> dict[int, Statistic | None]:
    """The host needs some column, so where all would be left out, none is."""
    return {} if not any(ids.values()) and len(ids) == len(data.feature_names) else ids


def learns_ids(recipe: Recipe) -> bool:
    """A host's own objective keeps the host's categorical splits, as its users would."""
    return recipe.preset and recipe.is_plain_sum


def _statistics(
    recipe: Recipe, columns: list[int], queries: Queries, bias: dict[int, float]
) -> dict[int, Statistic | None]:
    if not columns:
        return {}

    def outcomes(data: RankingData) -> Outcomes:
        one_label = replace(data, targets=merged(data.targets, recipe.shares))
        return Outcomes(recipe.own_loss, with_propensity(one_label, bias))

    valid = None if queries.valid is None else outcomes(queries.valid)
    history = History(outcomes(queries.data), queries.held, valid, recipe.random_state)
    return {column: history.statistic(column) for column in columns}


class Trainer:
    """The host's runs for one fit, on columns that are ready for it."""

    def __init__(
        self, recipe: Recipe, params: dict[str, Any], evidence: Evidence, data: RankingData, progress: FitProgress
    ) -> None:
        self._recipe, self._host, self._evidence, self._data = recipe, get_host(recipe.host), evidence, data
        self.params, self.stopped_at, self._progress = params, 0.0, progress
        self.curve: list[float] = []
        start = first_score(recipe, params, data.targets)
        given = tuple(recipe.given_params("cluster"))
        self._job = Job(
            data, "", params, recipe.max_trees, recipe.threads, recipe.random_state, start=start, given=given
        )

    def as_worker(self, start: float, valid: RankingData | None) -> None:
        """With only some of the rows. Each worker measures all the held-out queries, so they all stop together."""
        self._job = replace(self._job, start=start, valid=valid)

    def runs(self, held: np.ndarray | None, valid: RankingData | None) -> tuple[_Run, _Run]:
        """The model that `valid` measured, and the final one. They differ if `valid` is the `held` part of the data."""
        recipe, data, schedule = self._recipe, self._data, self._recipe.schedule(self._evidence)
        if valid is None or recipe.validation_fraction == 0:
            run = self._run_of(schedule.min_trees if recipe.validation_fraction else recipe.max_trees, "Tree")
            return run, run
        stopper = Stopper(recipe.stopping_metric(), valid.targets, recipe.shares, *schedule)
        self.curve = stopper.curve
        if held is not None and recipe.own_loss is not None and is_large(self._evidence.queries):
            steps = GoingOn(recipe.own_loss, data.targets, held, stopper, recipe.max_trees, self._job.valid is not None)
            shown = self._showing(stopper, lambda: steps.last_tree)
            booster = self._host.train(replace(self._job, objective=steps.gradients, watch=steps, on_tree=shown))
            self.stopped_at, first = time.perf_counter(), _Run(booster, stopper.best_trees, steps.bound)
            if steps.went_on and not self._progress.interrupted:
                return _Run(booster, len(stopper.curve)), _Run(booster, self._host.count_trees(booster), steps.bound)
        else:
            refits = held is not None
            shown = self._showing(
                stopper, lambda: min(stopper.last_tree, recipe.max_trees) + refits * stopper.trees_to_keep
            )
            first = self._run(data if held is None else data.take(~held), valid=valid, watch=stopper, on_tree=shown)
            self.stopped_at, first = time.perf_counter(), first._replace(trees=stopper.best_trees)
        if held is None or self._progress.interrupted:
            return first, first
        refitted = self._run_of(first.trees, "Refit, tree")
        return first, first if self._progress.interrupted else refitted

    def _showing(self, stopper: Stopper, all_trees: Callable[[], int]) -> Callable[[int], bool]:
        measure = f"held-out {stopper.metric}"
        return lambda trees: self._progress.tree_grown(
            f"Tree {trees}, {measure} {stopper.curve[-1]:.4f}", all_trees() - trees
        )

    def _run_of(self, trees: int, title: str) -> _Run:
        """On all the rows."""

        def shown(grown: int) -> bool:
            return self._progress.tree_grown(f"{title} {grown} of {trees}", trees - grown)

        return self._run(self._data, trees=trees, on_tree=shown)

    def _run(self, data: RankingData, **changes: Any) -> _Run:
        loss = None if self._recipe.own_loss is None else BoundLoss(self._recipe.own_loss, data.targets)
        booster = self._host.train(
            replace(self._job, train=data, objective=loss or str(self._recipe.objective), **changes)
        )
        return _Run(booster, self._host.count_trees(booster), loss)

    def by_label(self, first: _Run, valid: RankingData) -> dict[str, float]:
        if not valid.targets.label_columns:
            return {}
        metric, team = self._recipe.stopping_metric(), Team.of(self._job.threads)
        scores = metric.reading(self._held_out_scores(first, first, valid))
        present = [name for name, labels in valid.targets.label_columns.items() if labels.any()]
        scorers = {name: metric.bind(valid.targets.of_label(name)) for name in present}
        return {name: scorer.mean(scorer.per_query(scores, team)) for name, scorer in scorers.items()}

    def calibrator(self, first: _Run, final: _Run, valid: RankingData | None) -> Calibrator | None:
        recipe = self._recipe
        if valid is not None and recipe.calibration is not None:
            return fit_calibrator(recipe.calibration, self._held_out_scores(first, final, valid), valid.targets)
        return Calibrator() if recipe.calibrated_loss and not recipe.shares else None

    def _held_out_scores(self, first: _Run, final: _Run, valid: RankingData) -> np.ndarray:
        """Only the first model never saw these rows. Its scores are moved to the final model's level and spread."""

        def scores(run: _Run, data: RankingData, step: int = 1) -> np.ndarray:
            own = self._host.predict(run.booster, data.features[::step], self._job.threads, run.trees)
            return own + data.columns["init_score"][::step] if "init_score" in data.columns else own

        if first is final:
            return scores(first, valid)
        before, after = (scores(run, self._data, 1 + len(self._data.labels) // 50_000) for run in (first, final))
        stretch = after.std() / before.std() if before.std() else 1.0
        return (scores(first, valid) - before.mean()) * stretch + after.mean()


def first_score(recipe: Recipe, params: dict[str, Any], targets: Targets) -> float:
    needed = recipe.calibrated_loss and recipe.init_model is None and not params.get("linear_tree")
    return _base_logit(merged(targets, recipe.shares)) if needed else 0.0


def _base_logit(targets: Targets) -> float:
    """Far from it, the L2 penalty makes every split look like a loss, and LightGBM then grows no tree at all."""
    position, weights = targets.side.get("position"), targets.weights()
    counts = (1 if weights is None else weights) * np.ones(len(targets.labels))
    counts *= 1 if position is None else position == position.min()
    showings = counts * targets.side.get("propensity", 1)

    def level(amounts: np.ndarray) -> float:
        return float(logit(np.clip(amounts.sum() / (showings.sum() or 1), 1e-6, 1 - 1e-6)))

    wanted, start = level(counts * targets.labels), 0.0
    if "init_score" not in targets.side:
        return wanted
    for _ in range(10):
        start += wanted - level(showings * expit(targets.side["init_score"] + start))
    return start
