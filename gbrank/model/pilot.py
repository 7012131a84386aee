"""Propensities from a short pilot run, for judging a model on clicks that carry only their positions.

A metric needs a bias that stands still: judged by the bias being learned, rounds could not be compared.
"""

import numpy as np

from gbrank.clicks.position_bias import propensities_from
from gbrank.data.ranking_data import RankingData
from gbrank.hosts.base import Job
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.hosts.registry import get_host
from gbrank.losses import Softmax
from gbrank.model.evidence import Evidence
from gbrank.model.inputs import Inputs
from gbrank.model.recipe import Recipe

_TREES = 100
_MOST_ROWS = 300_000


def learned_bias(source: RankingData, seed: int, threads: int | None) -> dict[int, float]:
    if len(source.labels) > _MOST_ROWS:
        source = source.take(np.random.default_rng(seed).random(len(source.group)) < _MOST_ROWS / len(source.labels))
    # Softmax, because its offsets are the logs of examination rates.
    recipe = Recipe(Softmax(), params={"learning_rate": 0.2}, n_jobs=threads)
    source = Inputs(recipe, source).of(source)
    loss = BoundLoss(Softmax(), source.targets.replacing(sampling_probability=None))
    params = recipe.host_params(Evidence.of(source))
    get_host(recipe.host).train(Job(source, loss, params, _TREES, recipe.threads, seed))
    return loss.position_bias


def with_propensity(data: RankingData, bias: dict[int, float]) -> RankingData:
    """`data` with any positions replaced by propensities."""
    if "position" not in data.columns:
        return data
    return data.with_columns(position=None, propensity=propensities_from(bias, data.columns["position"]))


def with_learned_propensity(data: RankingData, source: RankingData, seed: int, threads: int | None) -> RankingData:
    return with_propensity(data, learned_bias(source, seed, threads)) if "position" in data.columns else data
