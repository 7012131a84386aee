"""The columns that a host trains on, and the way back from its booster to one that takes the model's own."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gbrank.data.query_features import relative_sources, with_query_features
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix, Schema, merged_by_float32
from gbrank.hosts.base import Finish
from gbrank.hosts.registry import get_host
from gbrank.hosts.settings import ByFeature
from gbrank.model.model import Model
from gbrank.model.recipe import Recipe
from gbrank.serving.forest import Forest
from gbrank.serving.routing import with_float32_thresholds, with_missing_as_zero, with_unseen_as_missing


def extended(recipe: Recipe, data: RankingData) -> RankingData:
    if recipe.query_features is None:
        return data
    table = with_query_features(data.table, data.offsets, recipe.query_features)
    return replace(data, features=table.matrix, schema=table.schema)


class Inputs:
    """A model's features, then any query-relative ones, less the columns that a sparse matrix never fills."""

    def __init__(self, recipe: Recipe, data: RankingData) -> None:
        self._recipe, self._host, self.schema = recipe, get_host(recipe.host), data.schema
        relative = np.array(relative_sources(data.schema, recipe.query_features), int)
        self._sources = np.append(np.arange(len(data.feature_names)), relative)
        self._kept = np.arange(len(self._sources))
        if sparse.issparse(data.features) and self._host.is_plain_sum(recipe.given_params("cluster")):
            self._kept = np.unique(data.features.indices) if data.features.nnz else self._kept[:1]
        self._too_fine = merged_by_float32(data.table)
        if self._too_fine and self._host.IN_FLOAT32:
            warnings.warn(
                f"{recipe.host} works in float32, which merges the values of {self._too_fine}. Subtract a recent value "
                "from each such column, or use host='lightgbm'.",
                stacklevel=4,
            )
        self.wide: Schema = data.schema  # With the query-relative features.

    def of(self, data: RankingData) -> RankingData:
        data = extended(self._recipe, data)
        self.wide = data.schema
        if len(self._kept) == len(self._sources):
            return data
        return replace(data, features=data.features[:, self._kept], schema=data.schema.selecting(self._kept))

    def host_params(self, params: dict[str, Any]) -> dict[str, Any]:
        sources = self._sources[self._kept].tolist()
        return self._host.by_feature(params, ByFeature(self.schema.names, sources, self.schema.categories))

    def model(self, booster: Any, trees: int, features: Matrix, **facts: Any) -> Model:
        """From the first `trees` of a booster that was trained on `features`."""

        def edit(forest: Forest) -> Forest:
            forest = with_float32_thresholds(forest, features)
            if forest.in_float32 and not sparse.issparse(features):
                forest = with_missing_as_zero(forest, ~np.isnan(features.min(axis=0)))
            elif forest.in_float32:
                forest = with_missing_as_zero(forest, np.ones(features.shape[1], bool))
            forest = replace(forest, feature=np.where(forest.feature < 0, -1, self._kept[forest.feature]))
            counts = {index: len(self.wide.categories[self.wide.names[index]]) for index in self.wide.categorical}
            return with_unseen_as_missing(forest, counts)

        recipe, booster = self._recipe, self._host.finished(booster, Finish(trees, edit, self.wide, self._kept))
        facts |= {"gain": recipe.gain, "too_fine": tuple(self._too_fine)}
        model = Model(recipe.host, booster, trees, self.schema, recipe.query_features, **facts)
        model.warn_if_constant()
        return model
