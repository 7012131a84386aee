"""Features relative to the query's other rows. Serving must compute them too, from the same candidates."""

from typing import Literal

import numpy as np
import polars as pl
from scipy import sparse

from gbrank.core.checks import check_choice
from gbrank.data.schema import Encoded, Schema

QueryFeatures = Literal["zscore", "rank"]


def with_query_features(table: Encoded, query_codes: np.ndarray, kind: QueryFeatures) -> Encoded:
    """Append a column "NAME_zscore" or "NAME_rank" for each numeric feature. Missing values stay missing.

    The z-score uses the population deviation, and is 0 for a constant. The rank is (mean rank - 0.5) / count, rising.
    """
    check_choice("query_features", kind, ("zscore", "rank"))
    if sparse.issparse(table.matrix):
        raise ValueError("Query-relative features need a dense matrix.")
    names, categories = table.schema.names, table.schema.categories
    numeric = [index for index, name in enumerate(names) if name not in categories]
    added = [f"{names[index]}_{kind}" for index in numeric]
    if taken := sorted(set(added) & set(names)):
        raise ValueError(f"query_features={kind!r} would add the column {taken[0]!r}, which the data already has.")
    value = pl.col("value")
    if kind == "zscore":
        spread = pl.when(value.max() > value.min()).then(value.std(ddof=0)).otherwise(np.inf)
        relative = (value - value.mean()) / spread
    else:
        relative = (value.rank() - 0.5) / value.count()
    matrix = np.empty((len(query_codes), len(names) + len(added)), table.matrix.dtype, order="F")
    matrix[:, : len(names)] = table.matrix
    for target, source in enumerate(numeric, len(names)):
        frame = pl.DataFrame({"query": query_codes, "value": matrix[:, source].astype(np.float64)}, nan_to_null=True)
        # Rounded to float32, so that the order of a sum cannot move a row across a threshold.
        matrix[:, target] = frame.select(relative.over("query").round(9).cast(pl.Float32)).to_series().to_numpy()
    return Encoded(matrix, Schema(names + added, categories))
