"""From the caller's data to the queries that a model trains and stops on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbrank.core.checks import naming_rows, require
from gbrank.core.roles import refuse_conflicts
from gbrank.core.targets import Targets
from gbrank.data.folds import held_out, latest
from gbrank.data.ranking_data import RankingData
from gbrank.losses import Loss
from gbrank.model.blend import by_label, in_order_of, merged
from gbrank.model.recipe import Recipe
from gbrank.simd.threads import Team

_LEAST_QUERIES_TO_HOLD_OUT = 10
_MOST_HELD_OUT_SHARE = 0.5
_MOST_HELD_OUT_QUERIES = 5_000  # Enough for a steady curve. More would only cost time and training data.
_WORTH_A_COPY, _LARGE_MATRIX = 0.9, 50_000_000  # A few idle queries cost less time than a large copy costs memory.
_LEAST_CURVATURE = 0.01  # A query's Hessians usually add up to ten times this or more.


class Queries(NamedTuple):
    """At most one of `held` and `valid` is set."""

    data: RankingData  # What the final model learns from.
    held: np.ndarray | None = None  # A mask of its queries that first stop and calibrate the model.
    valid: RankingData | None = None  # Other queries, which do only that.


def prepared(recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None) -> Queries:
    needed = needed_queries(recipe, data)
    if not needed.all() and (needed.mean() < _WORTH_A_COPY or data.features.size < _LARGE_MATRIX):
        data, validation = data.take(needed), validation[needed] if isinstance(validation, np.ndarray) else validation
    data = _with_scaled_weights(recipe, data)
    if recipe.validation_fraction == 0 and recipe.calibration is None:
        return Queries(data)
    if isinstance(validation, RankingData):
        if "position" in validation.columns and "position" not in data.columns:
            raise ValueError("The validation data has positions, so the training data needs them too.")
        if ("init_score" in validation.columns) != ("init_score" in data.columns):
            raise ValueError(
                "Give init_score to both the training and the validation data, as in (X, y, qid, init_score)."
            )
        if len(validation.targets.label_columns or ()) not in (0, len(recipe.shares or ())):
            raise ValueError("The validation data must have one label, or the same ones as the training data.")
        labels = in_order_of(list(data.targets.label_columns or ()), validation.targets)
        return Queries(data, valid=replace(validation, targets=labels))
    held = validation
    if held is None:
        held = held_out_queries(recipe, labels_vary(recipe, data), data.targets.query_times, data.units)
    if held is not None and held.any():
        return Queries(data, held) if refits(recipe) else Queries(data.take(~held), valid=data.take(held))
    refuse_calibration(recipe)
    return Queries(data)


def refits(recipe: Recipe) -> bool:
    return recipe.refit and recipe.validation_fraction > 0


def refuse_calibration(recipe: Recipe) -> None:
    """For where no query is held out."""
    if recipe.calibration is not None:
        raise ValueError(
            f"Calibration needs a validation_fraction above 0, and {_LEAST_QUERIES_TO_HOLD_OUT} queries or more."
        )


def needed_queries(recipe: Recipe, data: RankingData, whole: bool = True) -> np.ndarray:
    """A mask of those that give a gradient or a calibration. It checks the labels while errors can name their rows."""
    refuse_conflicts(data.targets.side)
    with naming_rows(data.source_rows):
        if recipe.calibration is not None:
            require((data.labels >= 0) & (data.labels <= 1), data.labels, "labels", "from 0 to 1 for calibration")
        if recipe.validation_fraction > 0:
            for _, one in by_label(data.targets, recipe.shares):
                recipe.stopping_metric().sums(one)
        if (loss := recipe.own_loss) is None:
            return np.ones(len(data.group), bool)
        if whole:  # A part of a table may well have nothing to teach.
            loss.check_learnable(data.targets)
        if recipe.calibration is not None or recipe.stopping_metric().takes_probabilities:
            return _weighs(data.targets)
        return loss.teaches(data.targets)


def _with_scaled_weights(recipe: Recipe, data: RankingData) -> RankingData:
    if recipe.own_loss is None:
        return data
    with naming_rows(data.source_rows):
        return replace(data, targets=_scaled(recipe.own_loss, data.targets, Team.of(recipe.threads)))


def _scaled(loss: Loss, targets: Targets, team: Team) -> Targets:
    """The presets' limits are absolute, so weights get a mean of 1, or more if tiny labels give tiny Hessians."""
    for role in targets.side.keys() & {"weight", "query_weight"}:
        mean = np.average(targets.side[role], weights=targets.sizes if role == "query_weight" else None)
        targets = targets.replacing(**{role: targets.side[role] / (mean or 1)})
    return with_curvature(targets, usual_curvature(query_curvatures(loss, targets, team)))


def query_curvatures(loss: Loss, targets: Targets, team: Team) -> np.ndarray:
    return targets.per_query(np.add, loss.bind(targets)(np.zeros(len(targets.labels)), 0, team)[1])


def usual_curvature(curvatures: np.ndarray) -> float:
    return curvatures.sum() / max(np.count_nonzero(curvatures), 1)


def with_curvature(targets: Targets, usual: float) -> Targets:
    if 0 < usual < _LEAST_CURVATURE:
        factor = np.full(len(targets.sizes), 10 * _LEAST_CURVATURE / usual)
        return targets.replacing(query_weight=factor * targets.side.get("query_weight", 1))
    return targets


def labels_vary(recipe: Recipe, data: RankingData) -> np.ndarray:
    """A mask of the queries that can tell models apart. One that weighs nothing cannot."""
    return data.targets.varies(merged(data.targets, recipe.shares).labels) & _weighs(data.targets)


def _weighs(targets: Targets) -> np.ndarray:
    weights = targets.weights()
    return np.ones(len(targets.sizes), bool) if weights is None else targets.per_query(np.maximum, weights) > 0


def held_out_queries(
    recipe: Recipe, useful: np.ndarray, times: np.ndarray | None, units: np.ndarray
) -> np.ndarray | None:
    """A mask of the latest queries, or without times of random ones. None if there are too few to tell anything."""
    useful = useful if useful.any() or not recipe.calibrated_loss else ~useful
    count = useful.sum() if times is not None else len(np.unique(units[useful]))
    if count < _LEAST_QUERIES_TO_HOLD_OUT or recipe.validation_fraction == 0:
        return None
    fraction = min(recipe.validation_fraction, _MOST_HELD_OUT_QUERIES / count)
    if times is None:
        return held_out(units, fraction, recipe.random_state, useful)
    if (held := latest(times, fraction, useful)) is not None and held[useful].mean() <= _MOST_HELD_OUT_SHARE:
        return held
    # The latest time holds most of the queries, so only some of them can be held out.
    newest = times == times[useful].max()
    held = np.zeros(len(times), bool)
    if len(np.unique(units[newest & useful])) < 2:  # They share one key, which cannot be on both sides.
        return None
    held[newest] = held_out(units[newest], fraction, recipe.random_state, useful[newest])
    return held
