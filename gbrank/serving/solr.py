"""Solr's MultipleAdditiveTreesModel.

Solr goes left where a value is at most float32(threshold + 1e-6). Near 0 that sum skips most float32 values, so a
feature that needs one of those gets a normalizer, which multiplies it by a power of two. That is exact, and leaves the
slack too small to count.
"""

import numpy as np

from gbrank.serving.engine_form import Node, nested
from gbrank.serving.forest import Forest, float32_above, float32_at_most

_SLACK = np.float32(1e-6)
_HIGHEST_POWER = 126
_NEGLIGIBLE = 1e-30


def model_json(forest: Forest, names: list[str], name: str, routes_missing: bool) -> Node:
    """Solr before 9.2 refuses the keys that route missing values. Its parser wants numbers as strings."""
    thresholds, features = np.zeros(len(forest.feature), np.float32), list[Node]()
    for feature in np.unique(forest.feature[forest.feature >= 0]):
        nodes = forest.splits_on(feature)
        scale, thresholds[nodes] = _scaled_thresholds(forest.threshold[nodes], names[feature])
        norm = {"class": "org.apache.solr.ltr.norm.StandardNormalizer", "params": {"avg": "0", "std": repr(1 / scale)}}
        features.append({"name": names[feature]} | ({} if scale == 1 else {"norm": norm}))

    def split(node: int, _: int, left: Node, right: Node) -> Node:
        threshold = repr(float(thresholds[node])).replace("inf", "Infinity")
        missing = {"missing": "left" if forest.missing_left[node] else "right"} if routes_missing else {}
        return {"feature": names[forest.feature[node]], "threshold": threshold, **missing, "left": left, "right": right}

    roots = nested(forest, lambda node: {"value": repr(float(forest.value[node]))}, split)
    params: Node = {"isNullSameAsZero": False} if routes_missing else {}
    return {
        "class": "org.apache.solr.ltr.model.MultipleAdditiveTreesModel",
        "name": name,
        "features": features or [{"name": names[0]}],  # Solr wants one, even if no tree splits.
        "params": params | {"trees": [{"weight": "1", "root": root} for root in roots]},
    }


def _scaled_thresholds(wanted: np.ndarray, name: str) -> tuple[float, np.ndarray]:
    """What to multiply the feature by, and the thresholds to write."""
    finite, written = np.isfinite(wanted), np.full(len(wanted), np.inf, np.float32)
    wanted = wanted[finite]
    headroom = _HIGHEST_POWER - int(np.frexp(abs(wanted).max(initial=0))[1])
    for scale in (1.0, 2.0 ** min(max(headroom, 0), _HIGHEST_POWER)):
        lowest, too_high = (scale * edge(wanted).astype(np.float64) for edge in (float32_at_most, float32_above))
        near = (lowest - _SLACK).astype(np.float32)
        tried = np.array([near, np.nextafter(near, np.float32(np.inf)), np.nextafter(near, np.float32(-np.inf))])
        reached = (tried + _SLACK).astype(np.float64)
        exact = (lowest <= reached) & (reached < too_high)
        if exact.any(axis=0).all():
            break
    # Huge thresholds leave too little room to scale. Then 0 still goes its way, but its tiniest neighbours may not.
    close = (np.maximum(abs(wanted), abs(reached) / scale) < _NEGLIGIBLE) & ((reached >= 0) == (wanted >= 0))
    if not (served := (exact | close).any(axis=0)).all():
        raise ValueError(
            f"Solr adds 1e-6 to each threshold, so it cannot split {name!r} both at {wanted[~served][0]:g} and at "
            f"{wanted[abs(wanted).argmax()]:g}. Take the column's logarithm, and train again."
        )
    written[finite] = tried[(2 * exact + close).argmax(axis=0), np.arange(len(wanted))]
    return scale, written
