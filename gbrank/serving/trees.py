"""Trees in a form that belongs to no host."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Split:
    """Rows go left where float32(value) < threshold, which is itself a float32."""

    feature: int
    threshold: float
    missing_goes_left: bool
    left: "Split | float"
    right: "Split | float"


Tree = Split | float  # A leaf is its value. A model's score is the sum over its trees.


def lowest_leaf(tree: Tree) -> float:
    return min(lowest_leaf(tree.left), lowest_leaf(tree.right)) if isinstance(tree, Split) else tree
