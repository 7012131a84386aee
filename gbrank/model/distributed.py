"""Training one model on a Dask cluster."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from gbrank.clicks.calibration import Calibrator
from gbrank.core.checks import import_extra
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns
from gbrank.hosts.registry import get_host
from gbrank.model.evidence import Evidence
from gbrank.model.inputs import Inputs, extended
from gbrank.model.model import Model
from gbrank.model.recipe import Recipe


def fit_distributed(recipe: Recipe, client: Any, source: Any, columns: Columns) -> Model:
    """Trains `max_trees` trees: each worker sees only its own queries, so there is no metric to stop on."""
    import_extra("distributed", "dask")
    from gbrank.hosts.dask.partitions import partition
    from gbrank.hosts.dask.training import trainer, watched

    if (loss := recipe.own_loss) is None:
        raise ValueError(f"A cluster trains gbrank's losses, not the host's own objective {recipe.objective!r}.")
    if recipe.calibration is not None:
        raise ValueError("calibration needs held-out queries, which a cluster does not have. Use loss 'rcr' or 'bce'.")

    def train() -> Model:
        parts = partition(client, source, columns, functools.partial(_checked, recipe))
        sample = client.submit(_first_queries, parts.futures[0]).result()
        richest = parts.futures[np.argmax(parts.each(lambda data: data.targets.varies(data.labels).sum()))]
        client.submit(lambda data: loss.check_learnable(data.targets), richest).result()
        own_columns = np.arange(len(parts.schema.names))
        inputs = Inputs(recipe, replace(sample, features=sample.features[:, own_columns], schema=parts.schema))
        inputs.wide_names = sample.feature_names
        evidence = Evidence.together(parts.each(Evidence.of))
        # Scores start at 0 here, from where a large L2 penalty can keep a calibrated loss from ever splitting.
        evidence = evidence._replace(overstatement=1) if loss.calibrated else evidence
        params = inputs.host_params(recipe.host_params(evidence, "cluster"))
        booster = trainer(recipe.host)(parts, loss, params, recipe.max_trees, recipe.random_state, sample.schema)
        # One row for each partition, which is missing wherever that partition has a gap.
        gaps = np.array(parts.each(lambda data: data.features.min(axis=0)))
        trees, calibrator = get_host(recipe.host).count_trees(booster), Calibrator() if loss.calibrated else None
        features = np.vstack([sample.features, gaps])
        return inputs.model(booster, trees, features, calibrator=calibrator, options=recipe.stored_options())

    return watched(client, train)


def _first_queries(data: RankingData) -> RankingData:
    return data.take(data.offsets[:-1] < 200_000)


def _checked(recipe: Recipe, data: RankingData) -> RankingData:
    """Bad labels must fail here. Once training has begun, one worker's error leaves the others waiting."""
    assert recipe.own_loss is not None
    recipe.own_loss.bind(data.targets)
    return extended(recipe, data)
