"""Going on from an earlier model. Its trees stay as they are, and so do its columns and the codes of its ids."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gbrank.data.categories import are_own_codes
from gbrank.data.ranking_data import RankingData
from gbrank.data.repeats import slate_hashes
from gbrank.hosts.registry import get_host
from gbrank.model.ids import LEFT_OUT, Statistic, codes_of, id_columns
from gbrank.model.model import Model
from gbrank.model.recipe import Recipe

_EXACT_IN_FLOATS = 2**53
_MARKS = 64
_MARKED_FEATURES = 4
Marks = Callable[[list[str]], np.ndarray]  # `marks_of` a whole table.


def as_model(source: Any) -> Model:
    if isinstance(source, str | Path):
        return Model.load(Path(source))
    if not isinstance(model := getattr(source, "model_", source), Model):
        raise ValueError(f"init_model must be a fitted Ranker or the folder of a run, got {source!r}.")
    return model


def check_fits(earlier: Model, recipe: Recipe, data: RankingData) -> None:
    known, given = earlier.schema, data.schema
    if earlier.host != recipe.host:
        raise ValueError(f"init_model was trained in {earlier.host}, so it cannot go on in {recipe.host}.")
    if earlier.query_features != recipe.query_features:
        raise ValueError(f"init_model has query_features={earlier.query_features!r}. Give this fit the same.")
    if recipe.own_loss is None or get_host(recipe.host).forest(earlier.booster) is None:
        raise ValueError("init_model needs one of gbrank's losses, not a host's own objective.")
    if earlier.id_memory and not recipe.is_plain_sum:
        raise ValueError(
            f"init_model has statistics of {list(earlier.id_memory['columns'])}, so it cannot go on with linear_tree, "
            "zero_as_missing or forced splits or bins."
        )
    if known.categories and sparse.issparse(data.features):
        raise ValueError("init_model has categorical columns, which a sparse matrix cannot. Pass a dataframe.")
    if earlier.needs_init_score != ("init_score" in data.columns):
        raise ValueError(
            f"init_model was trained {'with' if earlier.needs_init_score else 'without'} init_score. Do the same."
        )
    other = sorted(set(known.names) ^ set(given.names)) if known.named and given.named else []
    if other or len(known.names) != len(given.names):
        which = f"only one of them has {other[:10]}" if other else f"{len(known.names)} against {len(given.names)}"
        raise ValueError(f"init_model has other columns than this data: {which}.")


def on_top_of(earlier: Model, data: RankingData, threads: int) -> tuple[RankingData, dict[str, float]]:
    """The data in the model's codes and starting from its scores, and each column's share of rows with a new value."""
    known, given = earlier.schema, data.schema
    if not (known.named and given.named):
        categories = {known.names[index]: given.categories[given.names[index]] for index in given.categorical}
        given = replace(given, names=known.names, categories=categories)
    for name in known.categories.keys() - given.categories.keys():
        if (np.abs(data.features[:, given.names.index(name)]) >= _EXACT_IN_FLOATS).any():
            raise ValueError(
                f"init_model has {name!r} as a category. List it in categorical again: as numbers, its ids are rounded."
            )
    features, unseen = known.encode(replace(data.table, schema=given)), {}
    for index in known.categorical:
        if known.categories[name := known.names[index]]:
            gaps = np.isnan(data.features[:, given.names.index(name)]).mean()
            unseen[name] = float(np.isnan(features[:, index]).mean() - gaps)
    data = replace(data, features=features, schema=known)
    scores = earlier.predict(data.table, data.qid, threads, data.columns.get("init_score"))
    return data.with_columns(init_score=scores), unseen


def marks_of(data: RankingData, ids: list[str]) -> np.ndarray:
    """A hash of each query's labels, first numbers and `ids`, in rising order. Any two fits agree on the lowest."""
    numeric = [index for index, name in enumerate(data.feature_names) if name not in data.schema.categories]
    columns = [data.labels, *(data.features[:, index] for index in numeric[:_MARKED_FEATURES])]
    for name in sorted(ids):  # By their text, since a fit renumbers them.
        hashes = np.array([*(zlib.crc32(ascii(text).encode()) for text in data.schema.categories[name]), -1], float)
        columns.append(hashes[codes_of(data, data.feature_names.index(name))])
    return np.sort(list(slate_hashes(columns, data.offsets))[-1] >> np.uint64(12))  # JSON holds 53 bits.


def id_memory(data: RankingData, ids: dict[int, Statistic | None], marks: Marks | None = None) -> dict[str, Any] | None:
    """What a later fit needs in order to split on these id columns again, as JSON. `marks` are by default its own."""
    statistics = {data.feature_names[column]: one for column, one in ids.items() if one is not None}
    own_codes = [name for name in statistics if are_own_codes(data.schema.categories[name])]  # Others are in order.
    kept = {name: one.by_code.tolist() if name in own_codes else None for name, one in statistics.items()}
    if not kept:
        return None
    return {"columns": kept, "queries": (marks or partial(marks_of, data))(list(kept))[:_MARKS].tolist()}


def frozen_ids(
    earlier: Model, recipe: Recipe, data: RankingData, columns: list[int] | None = None, marks: Marks | None = None
) -> dict[int, Statistic | None]:
    """The earlier statistics. They hold the labels of the queries that made them, so on those they are left out.

    Where `data` is only a sample, `columns` and `marks` are the id columns and the marks of the whole table.
    """
    if not recipe.is_plain_sum:
        return {}
    memory = earlier.id_memory or {"columns": {}, "queries": []}
    columns, remembered = id_columns(data) if columns is None else columns, np.array(memory["queries"], np.uint64)
    marks = marks or partial(marks_of, data)
    seen_before = bool(memory["columns"]) and np.isin(remembered, marks(list(memory["columns"]))).any()
    dropped = [name for name, how in (earlier.chosen or {}).get("id_columns", {}).items() if how == LEFT_OUT]
    ids: dict[int, Statistic | None] = dict.fromkeys([*columns, *map(data.feature_names.index, dropped)])
    for name, stored in memory["columns"].items():
        column = data.feature_names.index(name)
        by_code = (
            np.arange(len(data.schema.categories[name]), dtype=np.float32)
            if stored is None
            else np.array(stored, np.float32)
        )
        statistic = Statistic("as in init_model", by_code, np.empty(0), np.nan if stored is None else 0.0)
        ids[column] = None if seen_before else statistic._replace(by_row=statistic.of(codes_of(data, column)))
    return ids
