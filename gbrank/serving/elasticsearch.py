"""The `model/xgboost+json` format of the Elasticsearch and OpenSearch learning-to-rank plugins."""

import numpy as np

from gbrank.serving.engine_form import Node, nested
from gbrank.serving.forest import Forest, float32_above


def model_json(forest: Forest, names: list[str]) -> list[Node]:
    """The plugins go to `yes` where a float32 value is below the condition."""
    thresholds = float32_above(forest.threshold).tolist()
    ids = (np.arange(len(thresholds)) - np.repeat(forest.starts[:-1], np.diff(forest.starts))).tolist()

    def split(node: int, depth: int, yes: Node, no: Node) -> Node:
        return {
            "nodeid": ids[node],
            "depth": depth,
            "split": names[forest.feature[node]],
            "split_condition": thresholds[node],
            "yes": yes["nodeid"],
            "no": no["nodeid"],
            "missing": (yes if forest.missing_left[node] else no)["nodeid"],
            "children": [yes, no],
        }

    return nested(forest, lambda node: {"nodeid": ids[node], "leaf": float(forest.value[node])}, split)
