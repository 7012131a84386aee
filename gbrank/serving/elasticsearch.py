"""The `model/xgboost+json` format of the Elasticsearch and OpenSearch learning-to-rank plugins."""

import itertools
from collections.abc import Iterator
from typing import Any

from gbrank.serving.trees import Split, Tree, lowest_leaf


def tree_json(trees: list[Tree], names: list[str]) -> tuple[list[dict[str, Any]], float]:
    """The trees, and what was added to every score. Lucene refuses negative scores, so no leaf stays negative."""
    shifts = [max(-lowest_leaf(tree), 0.0) for tree in trees]
    nodes = [_node(tree, shift, names, itertools.count(), 0) for tree, shift in zip(trees, shifts, strict=True)]
    return nodes, sum(shifts)


def _node(tree: Tree, shift: float, names: list[str], ids: Iterator[int], depth: int) -> dict[str, Any]:
    node_id = next(ids)
    if not isinstance(tree, Split):
        return {"nodeid": node_id, "leaf": tree + shift}
    yes, no = (_node(child, shift, names, ids, depth + 1) for child in (tree.left, tree.right))
    return {
        "nodeid": node_id,
        "depth": depth,
        "split": names[tree.feature],
        "split_condition": tree.threshold,
        "yes": yes["nodeid"],
        "no": no["nodeid"],
        "missing": (yes if tree.missing_goes_left else no)["nodeid"],
        "children": [yes, no],
    }
