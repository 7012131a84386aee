"""Propensities from a short pilot run, for judging a model on clicks that carry only their positions.

A metric needs a bias that stands still: judged by the bias being learned, rounds could not be compared.
"""

from gbrank.clicks.position_bias import propensities_from
from gbrank.data.ranking_data import RankingData
from gbrank.hosts.base import get_host
from gbrank.losses import Softmax
from gbrank.model.recipe import Recipe

_TREES = 100


def with_learned_propensity(data: RankingData, source: RankingData, seed: int, threads: int | None) -> RankingData:
    """`data` with any positions replaced by propensities that are learned on `source`."""
    if "position" not in data.columns:
        return data
    # Softmax, because its offsets are the logs of examination rates.
    recipe = Recipe(objective=Softmax(), params={"learning_rate": 0.2}, max_trees=_TREES, seed=seed, threads=threads)
    bias = get_host(recipe.host).train(recipe.job(source.with_columns(sampling_probability=None))).position_bias
    return data.with_columns(position=None, propensity=propensities_from(bias, data.columns["position"]))
