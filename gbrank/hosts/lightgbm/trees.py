"""LightGBM's trees as float32 "less than" splits."""

from typing import Any

import numpy as np

from gbrank.serving.trees import Split, Tree

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def trees(booster: Any, names: list[str]) -> list[Tree]:
    model = booster.dump_model()
    if model["num_tree_per_iteration"] != 1:
        raise ValueError("A model with several outputs cannot be exported in this format.")
    share = 1 / len(model["tree_info"]) if model["average_output"] else 1.0
    return [_convert(tree["tree_structure"], share, names) for tree in model["tree_info"]]


def _convert(node: dict[str, Any], share: float, names: list[str]) -> Tree:
    if "leaf_coeff" in node:
        raise ValueError("This format has no linear leaves (linear_tree).")
    if "leaf_value" in node:
        return node["leaf_value"] * share
    if node["decision_type"] != "<=":
        raise ValueError(f"This format has no categorical splits, and {names[node['split_feature']]!r} has one.")
    if node["missing_type"] == "Zero":
        raise ValueError("This format cannot treat zero as missing (zero_as_missing).")
    # A feature that had no missing values in training sends them wherever 0 goes.
    missing_goes_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
    children = _convert(node["left_child"], share, names), _convert(node["right_child"], share, names)
    return Split(node["split_feature"], _first_float32_above(node["threshold"]), missing_goes_left, *children)


def _first_float32_above(threshold: float) -> float:
    """LightGBM goes left where x <= threshold. A split of missing from present values has a threshold of 1e300."""
    if threshold >= _FLOAT32_MAX:
        return _FLOAT32_MAX
    nearest = np.float32(max(threshold, -_FLOAT32_MAX))
    return float(nearest if float(nearest) > threshold else np.nextafter(nearest, np.float32(np.inf)))
