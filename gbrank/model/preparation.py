"""From the caller's data to what a host trains on: checked, scaled, extended and split."""

import dataclasses

import numpy as np

from gbrank.core.checks import naming_rows, require
from gbrank.core.targets import query_of_rows
from gbrank.data.folds import held_out, split_units
from gbrank.data.query_features import with_query_features
from gbrank.data.ranking_data import RankingData
from gbrank.losses import Loss
from gbrank.model.recipe import Recipe
from gbrank.simd.threads import Team

_LEAST_QUERIES_TO_HOLD_OUT = 10
_MOST_HELD_OUT_QUERIES = 5_000  # Enough for a steady curve. More would only cost time and training data.
_LEAST_CURVATURE = 0.01  # A query's Hessians usually add up to ten times this or more.


def prepared(recipe: Recipe, data: RankingData) -> RankingData:
    """Checks all the labels before a host turns a bad one into a good one, or a split renumbers the rows."""
    with naming_rows(data.source_rows):
        if recipe.calibration is not None:
            require((data.labels >= 0) & (data.labels <= 1), data.labels, "labels", "from 0 to 1 for calibration")
        if recipe.validation_fraction > 0:
            recipe.stopping_metric().sums(data.targets)
        if recipe.loss is not None:
            data = _scaled(recipe.loss, data, Team.of(recipe.threads))
    return extended(recipe, data)


def _scaled(loss: Loss, data: RankingData, team: Team) -> RankingData:
    """The presets' limits are absolute, so weights get a mean of 1, or more if tiny labels give tiny Hessians."""
    if weights := {role: data.columns[role] for role in ("weight", "query_weight") if role in data.columns}:
        data = data.with_columns(**{role: values / values.mean() for role, values in weights.items()})
    gradients = loss.bind(data.targets)
    loss.check_learnable(data.targets)
    curvatures = data.targets.per_query(np.add, gradients(np.zeros(len(data.labels)), 0, team)[1])
    if 0 < (usual := curvatures.sum() / max(np.count_nonzero(curvatures), 1)) < _LEAST_CURVATURE:
        factor = np.full(len(data.labels), 10 * _LEAST_CURVATURE / usual)
        return data.with_columns(query_weight=factor * data.columns.get("query_weight", 1))
    return data


def extended(recipe: Recipe, data: RankingData) -> RankingData:
    if recipe.query_features is None:
        return data
    table = with_query_features(data.table, query_of_rows(data.group), recipe.query_features)
    return dataclasses.replace(data, features=table.matrix, schema=table.schema)


def split(
    recipe: Recipe, data: RankingData, validation: RankingData | np.ndarray | None
) -> tuple[RankingData, RankingData | None]:
    """The data to train on, and any to stop and calibrate on."""
    if recipe.validation_fraction == 0 and recipe.calibration is None:
        return data, None
    if isinstance(validation, RankingData):
        if "position" in validation.columns and "position" not in data.columns:
            raise ValueError("The validation data has positions, so the training data needs them too.")
        return data, extended(recipe, validation)
    if validation is None and recipe.validation_fraction > 0:
        validation = _drawn_queries(recipe, data)
    if validation is not None:
        return data.take(~validation), data.take(validation)
    if recipe.calibration is not None:
        raise ValueError(
            f"Calibration needs a validation_fraction above 0, and {_LEAST_QUERIES_TO_HOLD_OUT} queries or more."
        )
    return data, None


def _drawn_queries(recipe: Recipe, data: RankingData) -> np.ndarray | None:
    units, useful = split_units(data.offsets, data.columns.get("split_by")), data.targets.varies(data.labels)
    useful = useful if useful.any() or not recipe.calibrated_loss else ~useful
    if (count := len(np.unique(units[useful]))) < _LEAST_QUERIES_TO_HOLD_OUT:
        return None
    return held_out(units, min(recipe.validation_fraction, _MOST_HELD_OUT_QUERIES / count), recipe.seed, useful)
