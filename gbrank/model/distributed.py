"""Training one model on a Dask cluster."""

from typing import Any

from gbrank.core.checks import import_extra
from gbrank.data.readers import Columns
from gbrank.model.recipe import Recipe
from gbrank.model.training import Fit


def fit_distributed(recipe: Recipe, client: Any, source: Any, columns: Columns) -> Fit:
    import_extra("distributed", "dask")
    from gbrank.hosts.dask.partitions import partition
    from gbrank.hosts.dask.training import watched
    from gbrank.model.distributed_fit import fit_partitions

    if recipe.own_loss is None:
        raise ValueError(f"A cluster trains gbrank's losses, not the host's own objective {recipe.objective!r}.")
    if recipe.label_weights is not None:
        raise ValueError("label_weights needs several labels, and a cluster reads only one.")
    return watched(client, lambda: fit_partitions(recipe, lambda: partition(client, source, columns)))
