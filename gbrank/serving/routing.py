"""Edits that leave a forest's training rows where they are, and make every server route other rows alike."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gbrank.data.schema import Matrix
from gbrank.serving.forest import Forest, float32_at_most

_SAMPLED_ROWS = 200_000


def with_float32_thresholds(forest: Forest, features: Matrix) -> Forest:
    """ONNX rounds a threshold to the nearest float32, and one that rounds up sends a row at that value the other way.

    Rounding down first changes nothing for float32 input. A threshold stays where that would move a training row.
    """
    movable = forest.numeric & (np.abs(forest.threshold) < 3e38)
    lowered = np.where(movable, float32_at_most(forest.threshold), forest.threshold)
    if features.dtype != np.float32 and not forest.in_float32:
        sample = features[:: -(-features.shape[0] // _SAMPLED_ROWS)]
        sample = sample.tocsc() if sparse.issparse(sample) else sample
        for column in np.unique(forest.feature[movable]):
            values = np.sort(sample[:, column].data if sparse.issparse(sample) else sample[:, column])
            nodes = forest.splits_on(column)
            old, new = forest.threshold[nodes], lowered[nodes]
            moves_a_row = np.searchsorted(values, new, "right") < np.searchsorted(values, old, "right")
            lowered[nodes] = np.where(moves_a_row, old, new)
    return replace(forest, threshold=lowered)


def with_missing_as_zero(forest: Forest, gapless: np.ndarray) -> Forest:
    """No data chose where the `gapless` features send a missing value. Sparse rows and search engines mean 0 by it."""
    unchosen = forest.numeric & gapless[forest.feature] & (forest.obstacle is None)
    return replace(forest, missing_left=np.where(unchosen, forest.threshold >= 0, forest.missing_left))


def with_unseen_as_missing(forest: Forest, code_counts: dict[int, int]) -> Forest:
    """Turn the categorical splits so that missing values go right, as does any code that training never saw."""
    left, right, missing_left = forest.left.copy(), forest.right.copy(), forest.missing_left.copy()
    sets = dict(forest.sets)
    for node in [node for node in sets if missing_left[node]]:
        sets[node] = np.setdiff1d(np.arange(code_counts[forest.feature[node]]), sets[node])
        left[node], right[node], missing_left[node] = right[node], left[node], False
    return replace(forest, left=left, right=right, missing_left=missing_left, sets=sets)


def with_codes_for_statistic(forest: Forest, feature: int, statistic: np.ndarray, ordered: bool) -> Forest:
    """Turn splits on a number for each code into splits on the codes. A missing value goes where 0 does.

    If the codes are `ordered` by that number, thresholds stay thresholds. Otherwise each becomes a set.
    """
    nodes = forest.splits_on(feature)
    threshold, missing_left = forest.threshold.copy(), forest.missing_left.copy()
    missing_left[nodes] = threshold[nodes] >= 0
    if ordered:
        threshold[nodes] = np.searchsorted(statistic.astype(np.float64), threshold[nodes], "right") - 0.5
        return replace(forest, threshold=threshold, missing_left=missing_left)
    # Each set is the side away from 0, so that any other code goes with the missing ones.
    sides = {cut: np.flatnonzero(statistic > cut if cut >= 0 else statistic <= cut) for cut in set(threshold[nodes])}
    left, right, turned = forest.left.copy(), forest.right.copy(), nodes[missing_left[nodes]]
    left[turned], right[turned], missing_left[turned] = right[turned], left[turned], False
    sets = forest.sets | {int(node): sides[threshold[node]] for node in nodes if len(sides[threshold[node]])}
    threshold[nodes] = -1  # In place of an empty set, which XGBoost refuses: no code goes left.
    return replace(forest, threshold=threshold, left=left, right=right, missing_left=missing_left, sets=sets)
