"""XGBoost's trees, whose splits are float32 "less than" already."""

import json
from typing import Any

import numpy as np
import xgboost as xgb

from gbrank.serving.trees import Split, Tree


def trees(booster: Any, names: list[str]) -> list[Tree]:
    learner = json.loads(booster.save_raw("json"))["learner"]
    settings, kind = learner["learner_model_param"], learner["gradient_booster"]["name"]
    if int(settings["num_class"]) > 1 or int(settings["num_target"]) > 1:
        raise ValueError("A model with several outputs cannot be exported in this format.")
    if kind != "gbtree":
        raise ValueError(f"This format holds booster 'gbtree', not {kind!r}.")
    converted = [_convert(tree, 0, names) for tree in learner["gradient_booster"]["model"]["trees"]]
    return converted + ([base] if (base := _base_margin(booster, converted)) else [])


def _convert(tree: dict[str, Any], node: int, names: list[str]) -> Tree:
    value, feature = float(np.float32(tree["split_conditions"][node])), tree["split_indices"][node]
    if tree["left_children"][node] < 0:
        return value
    if tree["split_type"][node]:
        raise ValueError(f"This format has no categorical splits, and {names[feature]!r} has one.")
    children = _convert(tree, tree["left_children"][node], names), _convert(tree, tree["right_children"][node], names)
    return Split(feature, value, bool(tree["default_left"][node]), *children)


def _base_margin(booster: Any, converted: list[Tree]) -> float:
    """Measured on a row of missing values, since the stored base score needs the objective's link."""
    row = xgb.DMatrix(np.full((1, booster.num_features()), np.nan))
    margin = float(booster.predict(row, output_margin=True, validate_features=False)[0])
    for tree in converted:
        while isinstance(tree, Split):
            tree = tree.left if tree.missing_goes_left else tree.right
        margin -= tree
    return margin if abs(margin) > 1e-5 else 0.0
