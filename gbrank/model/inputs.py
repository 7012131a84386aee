"""The columns that a host trains on, and the way back from its booster to one that takes the model's own."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gbrank.data.categories import are_own_codes
from gbrank.data.query_features import relative_sources, with_query_features
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix, Schema, merged_by_float32
from gbrank.hosts.base import Finish
from gbrank.hosts.registry import get_host
from gbrank.hosts.settings import ByFeature
from gbrank.model.ids import Statistic, codes_of
from gbrank.model.model import Model
from gbrank.model.recipe import Recipe
from gbrank.serving import routing
from gbrank.serving.forest import Forest

_INHERITED = ("too_fine", "sparse_gaps")


def extended(recipe: Recipe, data: RankingData) -> RankingData:
    if recipe.query_features is None:
        return data
    table = with_query_features(data.table, data.offsets, recipe.query_features)
    return replace(data, features=table.matrix, schema=table.schema)


class Inputs:
    """A model's features and any query-relative ones, with statistics in place of `ids`.

    An id column with no statistic is left out, as is a column that a sparse matrix never fills.
    """

    def __init__(self, recipe: Recipe, data: RankingData, ids: dict[int, Statistic | None] | None = None) -> None:
        self._recipe, self._host, self._schema, self._ids = recipe, get_host(recipe.host), data.schema, ids or {}
        relative = np.array(relative_sources(data.schema, recipe.query_features), int)
        self._sources = np.append(np.arange(len(data.feature_names)), relative)
        self._kept = np.delete(np.arange(len(self._sources)), [i for i in self._ids if self._ids[i] is None])
        if sparse.issparse(data.features) and recipe.is_plain_sum:
            self._kept = np.unique(data.features.indices) if data.features.nnz else self._kept[:1]
        self._too_fine = merged_by_float32(data.table)
        if self._too_fine and self._host.IN_FLOAT32:
            warnings.warn(
                f"{recipe.host} works in float32, which merges the values of {self._too_fine}. Subtract a recent value "
                "from each such column, or use host='lightgbm'.",
                stacklevel=4,
            )
        self.wide_names = data.feature_names  # With the query-relative features.

    def of(self, data: RankingData, in_training: bool = True) -> RankingData:
        data = extended(self._recipe, data)
        self.wide_names, schema = data.feature_names, data.schema
        if not self._ids:
            whole = len(self._kept) == len(self._sources)
            return (
                data
                if whole
                else replace(data, features=data.features[:, self._kept], schema=schema.selecting(self._kept))
            )
        features = np.empty((len(data.labels), len(self._kept)), data.features.dtype, order="F")
        for place, column in enumerate(self._kept.tolist()):
            if (statistic := self._ids.get(column)) is None:
                features[:, place] = data.features[:, column]
            else:
                features[:, place] = statistic.by_row if in_training else statistic.of(codes_of(data, column))
        few = {schema.names[i]: schema.categories[schema.names[i]] for i in schema.categorical if i not in self._ids}
        return replace(data, features=features, schema=replace(schema, categories=few).selecting(self._kept))

    def host_params(self, params: dict[str, Any]) -> dict[str, Any]:
        sources = self._sources[self._kept].tolist()
        return self._host.by_feature(params, ByFeature(self._schema.names, sources, self._schema.categories))

    def model(self, booster: Any, trees: int, features: Matrix, earlier: Model | None = None, **facts: Any) -> Model:
        """From any earlier model's trees, and then the first `trees` of a booster that was trained on `features`."""
        recipe, gaps = self._recipe, _gaps(features)
        schema, statistics = self._with_ids_in_order() if earlier is None else self._with_ids_as_they_are()

        def edit(forest: Forest) -> Forest:
            forest = routing.with_missing_as_zero(routing.with_float32_thresholds(forest, features), ~gaps)
            forest = replace(forest, feature=np.where(forest.feature < 0, -1, self._kept[forest.feature]))
            for column, (statistic, ordered) in statistics.items():
                forest = routing.with_codes_for_statistic(forest, column, statistic, ordered)
            counts = {index: len(schema.categories[schema.names[index]]) for index in schema.categorical}
            return routing.with_unseen_as_missing(forest, counts)

        finish = Finish(trees, edit, replace(schema, names=self.wide_names), self._kept, earlier and earlier.booster)
        booster = self._host.finished(booster, finish)
        if sparse.issparse(features) and self._host.IN_FLOAT32:
            facts["sparse_gaps"] = tuple(schema.names[column] for column in self._kept[gaps])
        facts |= {"gain": recipe.gain, "too_fine": tuple(self._too_fine)}
        if earlier is not None:
            trees += earlier.trees
            facts |= {key: tuple(sorted({*facts.get(key, ()), *getattr(earlier, key)})) for key in _INHERITED}
        model = Model(recipe.host, booster, trees, schema, recipe.query_features, **facts)
        model.warn_if_constant()
        return model

    def _with_ids_as_they_are(self) -> tuple[Schema, dict[int, tuple[np.ndarray, bool]]]:
        """A column whose statistic is its code needs no rewriting."""
        return self._schema, {i: (one.by_code, False) for i, one in self._ids.items() if one and one.unseen == 0}

    def _with_ids_in_order(self) -> tuple[Schema, dict[int, tuple[np.ndarray, bool]]]:
        """Numbering ids by their statistic keeps its splits thresholds. Small whole numbers stay their own codes."""
        schema, statistics = self._schema, {}
        categories, spellings = dict(schema.categories), {name: schema.spelling(name) for name in schema.categories}
        for column, statistic in self._ids.items():
            name = schema.names[column]
            order = np.arange(len(categories[name]))
            if renumbered := not are_own_codes(categories[name]):
                order = order[:0] if statistic is None else np.argsort(statistic.by_code, kind="stable")
                categories[name] = [categories[name][code] for code in order.tolist()]
                if (spelt := spellings[name]) is not None:
                    spellings[name] = [spelt[code] for code in order.tolist()]
            if statistic is not None:
                statistics[column] = statistic.by_code[order], renumbered
        return replace(schema, categories=categories, spellings=spellings), statistics


def _gaps(features: Matrix) -> np.ndarray:
    """A mask of the columns that hold a missing value."""
    if not sparse.issparse(features):
        return np.isnan(features.min(axis=0))
    return np.bincount(features.indices[np.isnan(features.data)], minlength=features.shape[1]) > 0
