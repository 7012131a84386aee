"""The `model/xgboost+json` format of the Elasticsearch and OpenSearch learning-to-rank plugins."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gbrank.serving.forest import Forest, float32_above


def tree_json(forest: Forest, names: list[str]) -> tuple[list[dict[str, Any]], float]:
    """The trees, and what was added to every score. Lucene refuses negative scores, so no leaf stays negative."""
    if forest.sets:
        raise ValueError(
            f"This format has no categorical splits, and {names[forest.feature[min(forest.sets)]]!r} has one."
        )
    values, thresholds = forest.value.copy(), float32_above(forest.threshold)
    values[: forest.starts[1]] += forest.base
    shifts = -np.minimum.reduceat(np.where(forest.feature < 0, values, 0), forest.starts[:-1]).clip(max=0)
    values += np.repeat(shifts, np.diff(forest.starts))

    def nested(node: int, ids: Iterator[int], depth: int) -> dict[str, Any]:
        node_id = next(ids)
        if forest.feature[node] < 0:
            return {"nodeid": node_id, "leaf": float(values[node])}
        yes, no = (nested(child[node], ids, depth + 1) for child in (forest.left, forest.right))
        return {
            "nodeid": node_id,
            "depth": depth,
            "split": names[forest.feature[node]],
            "split_condition": float(thresholds[node]),
            "yes": yes["nodeid"],
            "no": no["nodeid"],
            "missing": (yes if forest.missing_left[node] else no)["nodeid"],
            "children": [yes, no],
        }

    return [nested(root, itertools.count(), 0) for root in forest.starts[:-1]], float(shifts.sum())
