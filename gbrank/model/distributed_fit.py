"""The steps of `fit` on a table in partitions.

This process decides, from a few numbers for each query, and the workers do whatever touches rows.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from gbrank.clicks.calibration import Calibrator
from gbrank.core.targets import HIGHEST_PROPENSITY
from gbrank.data.folds import split_units
from gbrank.data.ranking_data import RankingData
from gbrank.data.repeats import repeated_slates, slate_hashes
from gbrank.hosts.dask.partitions import Partitions, in_a_partition
from gbrank.hosts.dask.training import together
from gbrank.losses import Loss
from gbrank.model import preparation
from gbrank.model.distributed_ids import SpreadOutcomes
from gbrank.model.earlier import as_model, check_fits, frozen_ids, id_memory, marks_of, on_top_of
from gbrank.model.evidence import Evidence
from gbrank.model.ids import History, Outcomes, Statistic, id_columns_among, some_codes
from gbrank.model.inputs import Inputs
from gbrank.model.model import Model
from gbrank.model.options import as_json
from gbrank.model.progress import FitProgress
from gbrank.model.recipe import Recipe
from gbrank.model.training import Fit, Trainer, choices, first_score, learns_ids, leaving_a_column
from gbrank.simd.threads import Team

_SAMPLED_ROWS = 50_000
_MOST_MEASURED_QUERIES = 20_000  # Every worker gets a copy. Only coarse times or rare labels hold out more.

Ids = dict[int, Statistic | None]


class _Queries(NamedTuple):
    """As `preparation.Queries`, with each query's unit and time."""

    parts: Partitions
    units: np.ndarray
    times: np.ndarray | None
    held: np.ndarray | None = None
    valid: RankingData | None = None


class _Trained(NamedTuple):
    booster: Any
    first_trees: int
    trees: int
    curve: list[float]
    calibrator: Calibrator | None


class _Unwatched(FitProgress):
    """A worker draws nothing, and must never stop alone."""

    def tree_grown(self, description: str, trees_left: int) -> bool:
        return False


def fit_partitions(recipe: Recipe, read: Callable[[], Partitions]) -> Fit:
    """Only `read` holds the table at first, so that each step frees the copy before it."""
    began, facts = time.perf_counter(), dict[str, Any](options=recipe.stored_options())
    earlier, chosen = None if recipe.init_model is None else as_model(recipe.init_model), dict[str, Any]()
    given, parts = replace(recipe, init_model=earlier), read()
    highest = np.argmax(parts.each(lambda data: data.targets.highest_label))
    recipe = parts.on(highest, lambda data: given.for_labels(data.targets))
    facts["needs_init_score"] = parts.on(0, lambda data: "init_score" in data.columns)
    if earlier is not None:
        parts, chosen["unseen_share"] = _on_top_of(earlier, recipe, parts)
    queries = _split(recipe, _scaled(recipe, _needed(recipe, parts)))
    parts, held = queries.parts, queries.held
    sample = parts.on(0, lambda data: data.take(data.offsets[:-1] < _SAMPLED_ROWS))
    evidence = Evidence.together(parts.each(Evidence.totals), queries.units, sample.columns)
    columns = id_columns_among(parts.each(some_codes))
    if earlier is None:
        ids = _statistics(recipe, columns if learns_ids(recipe) else [], queries, sample)
    else:
        ids = frozen_ids(earlier, recipe, sample, columns, partial(_marks, parts))
    ids = leaving_a_column(ids, sample)
    facts["id_memory"] = id_memory(sample, ids, partial(_marks, parts)) if earlier is None else earlier.id_memory
    inputs, valid = Inputs(recipe, sample, ids), queries.valid
    params, parts = inputs.host_params(recipe.host_params(evidence, "cluster")), _for_host(recipe, parts, ids)
    del queries
    valid = valid and inputs.of(valid, in_training=False) if held is None else _measured(recipe, parts, held)
    start = logit(parts.mean(lambda data: expit(first_score(recipe, params, data.targets))))
    # One row for each partition, which is missing wherever that partition has a gap.
    gaps = parts.each(lambda data: data.features.min(axis=0))
    parts, masks = _one_for_each_worker(parts, held)

    def train(data: RankingData, own_params: dict[str, Any], threads: int, own_held: Any, valid: Any) -> _Trained:
        trainer = Trainer(replace(recipe, n_jobs=recipe.n_jobs or threads), own_params, evidence, data, _Unwatched())
        trainer.as_worker(float(start), valid)
        first, final = trainer.runs(own_held, valid)
        return _Trained(final.booster, first.trees, final.trees, trainer.curve, trainer.calibrator(first, final, valid))

    copies = [valid and parts.client.scatter([valid], hash=False)[0]] * len(masks)
    trained = together(parts, recipe.host, params, train, masks, copies)
    chosen |= choices(params, trained.first_trees, trained.trees, sample.feature_names, ids)
    facts |= {"chosen": as_json(chosen), "calibrator": trained.calibrator}
    features = np.vstack([inputs.of(sample, in_training=False).features, *gaps])
    model = inputs.model(trained.booster, trained.trees, features, earlier, **facts)
    return Fit(model, trained.curve, [], time.perf_counter() - began, {})


def _marks(parts: Partitions, ids: list[str]) -> np.ndarray:
    return np.sort(np.concatenate(parts.each(partial(marks_of, ids=ids))))


def _loss(recipe: Recipe) -> Loss:
    assert recipe.own_loss is not None
    return recipe.own_loss


def _on_top_of(earlier: Model, recipe: Recipe, parts: Partitions) -> tuple[Partitions, dict[str, float]]:
    parts.on(0, lambda data: check_fits(earlier, recipe, data))
    both = parts.changed(lambda data: on_top_of(earlier, data, 1))
    shares, rows = zip(*both.each(lambda pair: (pair[1], len(pair[0].labels))), strict=True)
    unseen = {name: float(np.average([one[name] for one in shares], weights=rows)) for name in shares[0]}
    return both.changed(lambda pair: pair[0]), unseen


def _needed(recipe: Recipe, parts: Partitions) -> Partitions:
    """Bad labels must fail here. Once training has begun, one worker's error leaves the others waiting."""
    loss = _loss(recipe)

    def needed(data: RankingData) -> np.ndarray:
        with in_a_partition():
            loss.bind(data.targets)
            return preparation.needed_queries(recipe, data, whole=False)

    masks = parts.each(needed)
    richest = np.argmax(parts.each(lambda data: loss.teaches(data.targets).sum()))
    parts.on(richest, lambda data: loss.check_learnable(data.targets))
    return parts.changed(lambda data, mask: data if mask.all() else data.take(mask), masks).without_empty()


def _scaled(recipe: Recipe, parts: Partitions) -> Partitions:
    """Weights are scaled, and propensities clipped, by the whole table's figures."""
    roles, loss = parts.on(0, lambda data: set(data.columns)), _loss(recipe)
    weights = sorted(roles & {"weight", "query_weight"})
    means = parts.mean(lambda data: [data.columns[role].mean() for role in weights]) if weights else []
    highest = max(parts.each(lambda data: data.targets.propensity.max())) if "propensity" in roles else None

    def scaled(data: RankingData) -> RankingData:
        side = {role: data.targets.side[role] / float(mean or 1) for role, mean in zip(weights, means, strict=True)}
        side |= {} if highest is None else {HIGHEST_PROPENSITY: np.full(len(data.labels), highest)}
        return replace(data, targets=data.targets.replacing(**side))

    parts = parts.changed(scaled)
    curvatures = parts.each(lambda data: preparation.query_curvatures(loss, data.targets, Team.of(1)))
    usual = preparation.usual_curvature(np.concatenate(curvatures))
    return parts.changed(lambda data: replace(data, targets=preparation.with_curvature(data.targets, usual)))


def _queries(parts: Partitions) -> _Queries:
    """Slates of one query may lie in different partitions."""
    roles = parts.on(0, lambda data: set(data.columns))
    times = parts.per_query(lambda data: data.targets.query_times) if "time" in roles else None
    if "split_by" in roles:
        parts.each(lambda data: data.units)  # Refuses a key that changes within a query.
        keys = parts.per_query(lambda data: data.columns["split_by"][data.offsets[:-1]])
        return _Queries(parts, split_units(np.arange(len(keys) + 1), keys), times)
    hashes = parts.per_query(lambda data: list(slate_hashes(list(data.features.T), data.offsets))[-1])
    halves = hashes.view(np.uint32).reshape(-1, 2)
    return _Queries(parts, repeated_slates(halves, np.arange(len(hashes) + 1)), times)


def _split(recipe: Recipe, parts: Partitions) -> _Queries:
    queries, useful = _queries(parts), parts.per_query(lambda data: preparation.labels_vary(recipe, data))
    held = preparation.held_out_queries(recipe, useful, queries.times, queries.units)
    if held is None or not held.any():
        preparation.refuse_calibration(recipe)
        return queries
    if preparation.refits(recipe):
        return queries._replace(held=held)
    return _queries(parts.take(~held))._replace(valid=_measured(recipe, parts, held))


def _measured(recipe: Recipe, parts: Partitions, held: np.ndarray) -> RankingData:
    """The held-out queries, or a sample of them."""
    drawn = np.random.default_rng(recipe.random_state).random(len(held)) < _MOST_MEASURED_QUERIES / held.sum()
    valid = parts.fetch(held & drawn)
    return replace(valid, targets=valid.targets.replacing(**{HIGHEST_PROPENSITY: None}))


def _statistics(recipe: Recipe, columns: list[int], queries: _Queries, sample: RankingData) -> Ids:
    if not columns:
        return {}
    own = SpreadOutcomes(_loss(recipe), queries.parts, sample.schema, queries.units, queries.times)
    valid = None if queries.valid is None else Outcomes(recipe.own_loss, queries.valid)
    history = History(own, queries.held, valid, recipe.random_state)
    return {column: history.statistic(column) for column in columns}


def _for_host(recipe: Recipe, parts: Partitions, ids: Ids) -> Partitions:
    """An earlier model's statistics are the same for every row of an id."""
    learned = recipe.init_model is None
    by_row = {column: one.by_row for column, one in ids.items() if one and learned}
    shared = {column: one and one._replace(by_row=None) for column, one in ids.items()}

    def for_host(data: RankingData, own: dict[int, np.ndarray]) -> RankingData:
        filled = {column: one and one._replace(by_row=own.get(column)) for column, one in shared.items()}
        return Inputs(recipe, data, filled).of(data, in_training=learned)

    places = range(len(parts.futures))
    return parts.changed(for_host, [{column: rows[place] for column, rows in by_row.items()} for place in places])


def _one_for_each_worker(parts: Partitions, held: np.ndarray | None) -> tuple[Partitions, list[Any]]:
    """With each one's mask of held-out queries. A worker that has only those hands them on, and takes no part."""
    if held is None:
        parts = parts.by_worker(parts.workers)
        return parts, [None] * len(parts.workers)
    masks = parts.dealt(held)
    able = [worker for worker, mask in zip(parts.workers, masks, strict=True) if not mask.all()]
    homes = [worker if worker in able else able[0] for worker in parts.workers]
    parts = parts.by_worker(homes)
    own = ([mask for mask, home in zip(masks, homes, strict=True) if home == worker] for worker in parts.workers)
    return parts, [np.concatenate(one) for one in own]
