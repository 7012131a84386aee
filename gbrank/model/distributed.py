"""Training one model on a Dask cluster."""

import functools
from typing import Any

import numpy as np

from gbrank.clicks.calibration import Calibrator
from gbrank.core.checks import import_extra
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns
from gbrank.hosts.base import get_host
from gbrank.model.evidence import Evidence
from gbrank.model.model import Model
from gbrank.model.preparation import extended
from gbrank.model.recipe import Recipe


def fit_distributed(recipe: Recipe, client: Any, source: Any, columns: Columns) -> Model:
    """Trains `max_trees` trees: each worker sees only its own queries, so there is no metric to stop on."""
    import_extra("distributed", "dask")
    from gbrank.hosts.dask.partitions import partition
    from gbrank.hosts.dask.training import TRAINERS, watched

    if (loss := recipe.loss) is None:
        raise ValueError(f"A cluster trains gbrank's losses, not the host's own objective {recipe.objective!r}.")
    if recipe.calibration is not None:
        raise ValueError("calibration needs held-out queries, which a cluster does not have. Use loss 'rcr' or 'bce'.")

    def train() -> Model:
        parts = partition(client, source, columns, functools.partial(_checked, recipe))
        schema, sample = client.submit(lambda data: (data.schema, data.features[:200_000]), parts.futures[0]).result()
        richest = parts.futures[np.argmax(parts.each(lambda data: data.targets.varies(data.labels).sum()))]
        client.submit(lambda data: loss.check_learnable(data.targets), richest).result()
        evidence = Evidence.together(parts.each(Evidence.of))
        # Scores start at 0 here, from where a large L2 penalty can keep a calibrated loss from ever splitting.
        params = recipe.host_params(evidence._replace(overstatement=1) if loss.calibrated else evidence)
        if recipe.mixes_trees(params):  # Workers cannot mix in exact trees.
            params["extra_trees"] = False
        booster = TRAINERS[recipe.host](parts, loss, params, recipe.max_trees, recipe.seed, schema)
        booster = get_host(recipe.host).finished(booster, recipe.max_trees, sample)
        calibrator = Calibrator() if loss.calibrated else None
        return Model(recipe.host, booster, recipe.max_trees, parts.schema, recipe.query_features, calibrator)

    model = watched(client, train)
    model.warn_if_constant()
    return model


def _checked(recipe: Recipe, data: RankingData) -> RankingData:
    """Bad labels must fail here. Once training has begun, one worker's error leaves the others waiting."""
    assert recipe.loss is not None
    recipe.loss.bind(data.targets)
    return extended(recipe, data)
