"""The JSON that Vespa's `lightgbm` rank feature imports. Unlike its XGBoost import, it keeps thresholds as doubles."""

import re

import numpy as np

from gbrank.serving.engine_form import Node, nested
from gbrank.serving.forest import Forest, float32_above, float32_at_most
from gbrank.serving.inputs import distinct_names

_BUILT_IN = re.compile(
    r"(age|attribute|attributeMatch|bm25|closeness|distance|dotProduct|elementCompleteness|elementSimilarity"
    r"|fieldLength|fieldMatch|fieldTermMatch|freshness|matchCount|matches|nativeAttributeMatch|nativeDotProduct"
    r"|nativeFieldMatch|nativeProximity|nativeRank|query|rawScore|term|textSimilarity)\(\w+(, ?\w+)*\)(\.\w+)*",
    re.ASCII,
)
# The words of ranking expressions and of rank profiles, which cannot name a function.
_KEYWORDS = """
abs acos argmax argmin asin atan atan2 avg bit ceil cell_cast cell_order concat constant cos cosh cosine_similarity
count diag elu erf euclidean_distance exp expand f fabs false filter_subspaces floor fmod function hamming if in
inline isNan join l1_normalize l2_normalize ldexp log log10 map map_subspaces matmul max median merge min pow prod
random range reduce relu rename round sigmoid sign sin sinh softmax sqrt square sum switch tan tanh tensor top true
unpack_bits xw_plus_b
"""


def rank_features(names: list[str]) -> list[str]:
    """Vespa pastes names into an expression. So each becomes a built-in rank feature, or a name for a function."""
    return distinct_names([name if _BUILT_IN.fullmatch(name) else _identifier(name) for name in names], set())


def _identifier(name: str) -> str:
    word = re.sub(r"\W+", "_", name, flags=re.ASCII)
    return f"feature_{word}" if word in _KEYWORDS.split() or not word[:1].isalpha() else word


def model_json(forest: Forest, names: list[str]) -> Node:
    """Vespa goes left where a double is below the threshold, whatever `decision_type` says."""
    thresholds = _lowest_on_the_right(forest).tolist()

    def split(node: int, _: int, left: Node, right: Node) -> Node:
        return {
            "split_feature": int(forest.feature[node]),
            "threshold": thresholds[node],
            "decision_type": "<=",
            "default_left": bool(forest.missing_left[node]),
            "missing_type": "NaN",
            "left_child": left,
            "right_child": right,
        }

    roots = nested(forest, lambda node: {"leaf_value": float(forest.value[node])}, split)
    trees = [{"tree_index": index, "tree_structure": root} for index, root in enumerate(roots)]
    return {"objective": "regression", "feature_names": names, "pandas_categorical": [], "tree_info": trees}


def _lowest_on_the_right(forest: Forest) -> np.ndarray:
    if not forest.in_float32:
        return np.nextafter(forest.threshold, np.finfo(np.float64).max)
    # The host rounds a value first, so the edge lies halfway between two float32 values.
    left = float32_at_most(forest.threshold)
    halfway = (left.astype(np.float64) + float32_above(forest.threshold)) / 2
    return np.where(halfway.astype(np.float32) == left, np.nextafter(halfway, np.inf), halfway)
