"""Search engines' scoring rules, written from their documentation and source."""

import json

import numpy as np


def elasticsearch_scores(exported, X):
    """The plugins' rules: go to `yes` where float32 x < condition, to `missing` for NaN, and add leaves in float32."""
    trees, names = json.loads(exported.path.read_text()), exported.features

    def leaf(node, row):
        while "leaf" not in node:
            assert [child["nodeid"] for child in node["children"]] == [node["yes"], node["no"]]
            value = row[names.index(node["split"])]
            target = (
                node["missing"]
                if np.isnan(value)
                else node["yes" if value < np.float32(node["split_condition"]) else "no"]
            )
            node = next(child for child in node["children"] if child["nodeid"] == target)
        return np.float32(node["leaf"])

    return np.array([sum(leaf(tree, row) for tree in trees) for row in X])
