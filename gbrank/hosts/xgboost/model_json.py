"""Reading and rewriting XGBoost's JSON model, since XGBoost has no way to set a split."""

import itertools
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import xgboost as xgb

from gbrank.serving.forest import Forest, float32_above

_BRACKETED_BASE = re.compile(rb'(base_score(?:":\s*"|SL.{8}))\[(-?\d)(\.\d+)?(E-?\d+)\]', re.DOTALL)
_NO_PARENT = _PRUNED = 2**31 - 1


class ModelJson:
    def __init__(self, booster: xgb.Booster) -> None:
        self._booster, self._content = booster, json.loads(booster.save_raw("json"))
        self._learner = self._content["learner"]
        outer = self._learner["gradient_booster"]
        # DART wraps its trees before XGBoost 3.3, and lists their factors beside them from then on.
        self._plain = outer.get("gbtree", outer)
        if "trees" not in self._plain["model"]:
            raise ValueError(f"This needs a model of trees, not booster {outer['name']!r}.")
        self._trees = self._plain["model"]["trees"]
        self._factors = (
            outer.pop("weight_drop", None) or self._plain["model"].pop("weight_drop", None) or [1.0] * len(self._trees)
        )

    def __bytes__(self) -> bytes:
        return json.dumps(self._content).encode()

    def _joined(self, key: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(list(itertools.chain.from_iterable(tree[key] for tree in self._trees)), dtype)

    def forest(self) -> Forest:
        """XGBoost goes left where a value is below a float32, and right where a code is in a set."""
        sizes = [len(tree["left_children"]) for tree in self._trees]
        starts = np.cumsum([0, *sizes])
        first, inner = np.repeat(starts[:-1], sizes), self._joined("left_children") >= 0
        left, right = (np.where(inner, first + self._joined(key), -1) for key in ("left_children", "right_children"))
        numbers, missing_left = self._joined("split_conditions", np.float32), self._joined("default_left", bool)
        sets = {}
        for start, tree in zip(starts.tolist(), self._trees, strict=False):
            for node, at, size in zip(*(tree[f"categories_{k}"] for k in ("nodes", "segments", "sizes")), strict=True):
                if inner[node := start + node]:
                    sets[node] = np.array(tree["categories"][at : at + size], np.int64)
                    left[node], right[node], missing_left[node] = right[node], left[node], not missing_left[node]
        with np.errstate(over="ignore"):
            threshold = np.where(inner, np.nextafter(numbers, np.float32(-np.inf)), 0).astype(np.float64)
        value = np.where(inner, 0, numbers * np.repeat(np.array(self._factors, np.float32), sizes)).astype(np.float64)
        feature, shape = np.where(inner, self._joined("split_indices"), -1), self._learner["learner_model_param"]
        obstacle = "several outputs" if max(int(shape["num_class"]), int(shape["num_target"])) > 1 else None
        forest = Forest(starts, feature, threshold, missing_left & inner, left, right, value, sets, 0, True, obstacle)
        return forest if obstacle else replace(forest, base=self._base(forest))

    def _base(self, forest: Forest) -> float:
        if self._learner["objective"]["name"] == "reg:squarederror":
            return float(np.float32(self._learner["learner_model_param"]["base_score"].strip("[]")))
        # Behind another objective's link, it is measured on a row of missing values.
        row, nodes = xgb.DMatrix(np.full((1, self._booster.num_features()), np.nan)), forest.starts[:-1]
        while (inner := forest.feature[nodes] >= 0).any():
            nodes = np.where(inner, np.where(forest.missing_left, forest.left, forest.right)[nodes], nodes)
        margin = self._booster.predict(row, output_margin=True, validate_features=False)[0]
        return float(margin - forest.value[nodes].sum())

    def rewrite(self, forest: Forest) -> None:
        """Take the splits and leaves of an edited `self.forest()`. The result is a plain sum of trees."""
        inner, in_set = forest.feature >= 0, (forest.feature >= 0) & ~forest.numeric
        left, right = np.where(in_set, forest.right, forest.left), np.where(in_set, forest.left, forest.right)
        # XGBoost expects a right child just after the left one, so children that were turned change places.
        place, turned = np.arange(len(inner)), left > right
        place[left[turned]], place[right[turned]] = right[turned], left[turned]
        first = np.repeat(forest.starts[:-1], np.diff(forest.starts))
        parents = np.full(len(inner), _NO_PARENT)
        parents[left[inner]] = parents[right[inner]] = (place - first)[inner]
        pruned = (parents == _NO_PARENT) & (place != first)  # XGBoost follows their parents too, and counts them.
        parents[pruned] = 0
        columns = {
            "left_children": np.where(inner, place[left] - first, -1),
            "right_children": np.where(inner, place[right] - first, -1),
            "parents": parents,
            "split_indices": np.where(pruned, _PRUNED, forest.feature.clip(0)),
            "split_conditions": np.where(inner, float32_above(forest.threshold), forest.value),
            "split_type": in_set.astype(int),
            "default_left": (forest.missing_left ^ in_set | pruned).astype(int),
        } | {key: self._joined(key, np.float64) for key in ("base_weights", "loss_changes", "sum_hessian")}
        for tree, start, stop in zip(self._trees, forest.starts, forest.starts[1:], strict=False):
            nodes = place[start:stop]
            tree |= {key: values[nodes].tolist() for key, values in columns.items()}
            sets = [forest.sets[node].tolist() for node in nodes[in_set[nodes]]]
            tree["categories"] = list(itertools.chain.from_iterable(sets))
            tree["categories_nodes"] = np.flatnonzero(in_set[nodes]).tolist()
            tree["categories_sizes"] = list(map(len, sets))
            tree["categories_segments"] = np.cumsum([0, *map(len, sets)])[:-1].tolist()
        self._learner["gradient_booster"], self._factors = self._plain, [1.0] * len(self._trees)

    def widen(self, width: int, types: list[str] | None) -> None:
        self._learner["feature_types"] = types or []
        for settings in (self._learner["learner_model_param"], *(tree["tree_param"] for tree in self._trees)):
            settings["num_feature"] = str(width)

    def put_after(self, earlier: "ModelJson") -> None:
        """The result has the earlier model's base score, so this one must have none."""
        first, own = earlier._plain["model"], self._plain["model"]
        if (
            self.forest().base
            or own["gbtree_model_param"]["num_parallel_tree"] != first["gbtree_model_param"]["num_parallel_tree"]
        ):
            raise ValueError("Trees on top of init_model take no base_score, and need its num_parallel_tree.")
        earlier.rewrite(earlier.forest())
        trees = [tree | {"id": number} for number, tree in enumerate(first["trees"] + own["trees"])]
        rounds = first["iteration_indptr"] + [len(first["trees"]) + end for end in own["iteration_indptr"][1:]]
        own |= {"trees": trees, "tree_info": [0] * len(trees), "iteration_indptr": rounds}
        own["gbtree_model_param"]["num_trees"] = str(len(trees))
        self._learner["learner_model_param"] = earlier._learner["learner_model_param"]


def with_plain_base(model: bytes | bytearray) -> bytearray:
    """From 3.1, XGBoost writes the base score in brackets, which 3.0 reads as 0.5 and converters refuse.

    Zeros take the brackets' place, so that the binary form's lengths stay right.
    """

    def padded(found: Any) -> bytes:
        return found[1] + found[2] + (found[3] + b"00" if found[3] else b".0") + found[4]

    return bytearray(_BRACKETED_BASE.sub(padded, bytes(model), count=1))
