"""XGBoost trusts the sizes and indices in a model's JSON, so they are checked before it reads one."""

import json
from typing import Any

import numpy as np

from gbrank.serving.soundness import require_sound

_FOR_EACH_NODE = ("left_children", "right_children", "parents", "split_indices", "split_type", "default_left")
_CODE_LIMIT = 2**24  # XGBoost's own.


def checked_json(content: bytes) -> bytes:
    learner = json.loads(content)["learner"]
    outer, shape = learner["gradient_booster"], learner["learner_model_param"]
    model = outer.get("gbtree", outer)["model"]
    trees, rounds = model["trees"], model["iteration_indptr"]
    single = shape["num_class"] in ("0", "1") and shape["num_target"] == "1" and model["tree_info"] == [0] * len(trees)
    require_sound(single, "it has several outputs")
    counted = int(model["gbtree_model_param"]["num_trees"]) == len(trees) == rounds[-1]
    numbered = [tree["id"] for tree in trees] == list(range(len(trees)))
    require_sound(counted and numbered and rounds[0] == 0 and rounds == sorted(rounds), "its trees are misnumbered")
    for tree in trees:
        _check_tree(tree, int(shape["num_feature"]))
    return content


def _check_tree(tree: dict[str, Any], width: int) -> None:
    size = int(tree["tree_param"]["num_nodes"])
    require_sound(tree["tree_param"]["size_leaf_vector"] in ("0", "1"), "it has several outputs")
    require_sound(all(len(tree[key]) == size for key in _FOR_EACH_NODE), "its lists of nodes differ in length")
    left, right, parents, feature, kind, _ = (np.array(tree[key], np.int64) for key in _FOR_EACH_NODE)
    splits = np.flatnonzero(left != -1)
    require_sound(((feature[splits] >= 0) & (feature[splits] < width)).all(), f"a split is on none of {width} features")
    inside = ((parents[1:] >= 0) & (parents[1:] < size)).all() and (left[splits] > 0).all()
    inside = inside and (right[splits] == left[splits] + 1).all() and (right < size).all()
    linked = inside and (parents[left[splits]] == splits).all() and (parents[right[splits]] == splits).all()
    require_sound(linked and (right[left == -1] == -1).all(), "a tree's nodes and their parents disagree")
    sizes, codes = tree["categories_sizes"], tree["categories"]
    ends = np.cumsum([0, *sizes]).tolist()
    listed = np.flatnonzero(kind).tolist() == tree["categories_nodes"] and len(sizes) == len(tree["categories_nodes"])
    placed = ends == [*tree["categories_segments"], len(codes)] and min(sizes, default=0) >= 0
    known = min(codes, default=0) >= 0 and max(codes, default=0) < _CODE_LIMIT
    require_sound(listed and placed and known and set(kind) <= {0, 1}, "its sets of categories cannot be read")
