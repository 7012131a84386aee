"""Checking that a forest's nodes form trees, before code that checks no bounds follows them."""

import numpy as np

from gbrank.serving.forest import Forest


def checked_levels(forest: Forest, width: int) -> list[np.ndarray]:
    """The splits that a row can reach, by depth. It raises unless the nodes are trees over `width` features."""
    starts, size = forest.starts, len(forest.feature)
    others = (forest.threshold, forest.missing_left, forest.left, forest.right, forest.value)
    require_sound(
        starts[0] == 0 and starts[-1] == size and (np.diff(starts) > 0).all(), "its trees have impossible sizes"
    )
    require_sound(all(len(one) == size for one in others), "its lists of nodes differ in length")
    require_sound(np.isfinite(forest.value).all() and np.isfinite(forest.base), "a leaf is not a finite number")
    require_sound(not np.isnan(forest.threshold).any(), "a threshold is not a number")
    inner = forest.left >= 0
    known = np.where(inner, (forest.feature >= 0) & (forest.feature < width), forest.feature == -1)
    require_sound(known.all(), f"a split is on none of its {width} features")
    require_sound(
        all(0 <= node < size and inner[node] for node in forest.sets), "a set of categories belongs to no split"
    )

    splits = np.flatnonzero(inner)
    tree = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[splits]
    children = np.stack([forest.left[splits], forest.right[splits]])
    require_sound(((children > starts[tree]) & (children < starts[tree + 1])).all(), "a split leads out of its tree")
    # With one parent at most for a node, and none for a root, no path from a root can loop.
    require_sound(np.bincount(children.ravel()).max(initial=0) <= 1, "two splits lead to one node")

    levels, nodes = [], starts[:-1]
    while len(nodes := nodes[inner[nodes]]):
        levels.append(nodes)
        nodes = np.concatenate([forest.left[nodes], forest.right[nodes]])
    return levels


def require_sound(sound: bool | np.bool_, problem: str) -> None:
    if not sound:
        raise ValueError(f"The model is damaged: {problem}.")
