"""LightGBM trusts the sizes and indices in a model's text, so they are checked before it reads one."""

import re

import numpy as np

from gbrank.hosts.lightgbm.model_text import Fields, ModelText
from gbrank.serving.soundness import checked_levels, require_sound

_FOR_EACH_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_SPLIT_STATISTICS = ("split_gain", "internal_value", "internal_weight", "internal_count")
_PARAMETERS = re.compile(r"\nparameters:\n(\[\w+: [^\r\n]*\]\n|\n)*end of parameters\n")


def checked_text(text: str) -> str:
    """Without the trees' sizes in bytes, LightGBM reads on one thread, where an error cannot end the process."""
    model = ModelText(text)
    header, width = model.header, int(model.header["max_feature_idx"]) + 1
    require_sound(header["num_class"] == header["num_tree_per_iteration"] == "1", "it has several outputs")
    require_sound(len(header["feature_names"].split(" ")) == width, "its features and their names differ in number")
    listed = "parameters:" not in model.trailer or _PARAMETERS.search(model.trailer) is not None
    require_sound(listed, "its parameters cannot be read")
    for tree in model.trees:
        _check_tree(tree, width)
    checked_levels(model.forest(), width)
    return str(model)


def _check_tree(tree: Fields, width: int) -> None:
    def whole(key: str) -> np.ndarray:
        return np.array(tree.get(key, "").split(), np.int64)

    leaves, sets = int(tree["num_leaves"]), int(tree["num_cat"])
    sizes = dict.fromkeys((*_FOR_EACH_SPLIT, *_SPLIT_STATISTICS), leaves - 1) | {"leaf_value": leaves}
    if leaves > 1:
        sizes |= {"leaf_weight": leaves, "leaf_count": leaves}
    if sets:
        bounds = whole("cat_boundaries")
        require_sound(bounds[0] == 0 and (np.diff(bounds) >= 0).all(), "its sets of categories overlap")
        sizes |= {"cat_boundaries": sets + 1, "cat_threshold": bounds[-1]}
    if int(tree.get("is_linear", 0)):
        terms, features = whole("num_features"), whole("leaf_features")
        sound = (terms >= 0).all() and ((features >= 0) & (features < width)).all()
        require_sound(sound, f"a linear leaf uses none of its {width} features")
        sizes |= {"leaf_const": leaves, "num_features": leaves, "leaf_features": terms.sum(), "leaf_coeff": terms.sum()}
    for key, size in sizes.items():
        require_sound(len(tree[key].split()) == size, f"a tree's {key} should hold {size} numbers")
    require_sound(list(tree.values()).count("\n") == 1, "a tree has a line that is no field")
    chosen = np.array(tree["threshold"].split(), float)[whole("decision_type") % 2 == 1]
    require_sound(((chosen >= 0) & (chosen < sets)).all(), "a split's set of categories is absent")
    children = np.sort(np.append(whole("left_child"), whole("right_child")))
    expected = np.append(np.arange(-leaves, 0), np.arange(1, leaves - 1))
    require_sound(leaves == 1 or np.array_equal(children, expected), "a tree's splits do not lead to each node once")
