"""Tables of codes under which each split of a categorical column is a threshold.

A split is the set of values that it parts from the unseen ones. One table serves two chains of nested sets that share
no value: one takes the codes below the unseen values', and one those above. So splits that are nested up to complements
need one table, a lone set is a 0/1 feature, and no tree grows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gbrank.serving.forest import Forest

Groups = frozenset[int]  # A group holds the values that no split tells apart.


class CodeTable(NamedTuple):
    """`values` are the column's own codes, less those that count as unseen. A `turned` node swaps its children."""

    values: np.ndarray
    codes: np.ndarray
    unseen: int
    missing: int
    nodes: np.ndarray
    thresholds: np.ndarray
    turned: np.ndarray


@dataclass
class _Chains:
    high: list[Groups] = field(default_factory=list)
    low: list[Groups] = field(default_factory=list)

    def take(self, part: Groups) -> bool:
        """Whether the set fitted. Sets must come from the smallest up."""
        for chain, other in ((self.high, self.low), (self.low, self.high)):
            if (not chain or chain[-1] <= part) and (not other or other[-1].isdisjoint(part)):
                chain.append(part)
                return True
        return False


def code_tables(forest: Forest, feature: int, count: int, unseen_is_missing: bool) -> Iterator[CodeTable]:
    """For a column with the codes 0 to `count` - 1. Unless unseen values are missing, they are in no split's set."""
    group_of, splits = _splits(forest, feature, count, unseen_is_missing)
    every = list[_Chains]()
    for part in sorted(splits, key=len):
        if not any(chains.take(part) for chains in every):
            every.append(_Chains([part]))
    for chains in every:
        unseen, top = len(chains.low), len(chains.low) + len(chains.high)
        by_group, rows = np.full(group_of.max() + 1, unseen), []
        for step, part in reversed(list(enumerate(chains.low))):
            by_group[list(part)] = step
            rows += [(node, step + 0.5, not goes_left) for node, goes_left in splits[part]]
        for step, part in reversed(list(enumerate(chains.high))):
            by_group[list(part)] = top - step
            rows += [(node, top - step - 0.5, goes_left) for node, goes_left in splits[part]]
        codes = by_group[group_of]
        values = np.flatnonzero(codes[:count] != unseen)
        yield CodeTable(values, codes[values], unseen, int(codes[count]), *map(np.array, zip(*rows, strict=True)))


def _splits(
    forest: Forest, feature: int, count: int, unseen_is_missing: bool
) -> tuple[np.ndarray, dict[Groups, list[tuple[int, bool]]]]:
    """The group of each code and, last, of a missing value. And for each set its nodes, and whether it goes left."""
    nodes = forest.splits_on(feature).tolist()
    cuts = {node: float(forest.threshold[node]) for node in nodes if node not in forest.sets}
    sets = {node: forest.sets[node][forest.sets[node] < count] for node in nodes if node in forest.sets}
    rule_of: dict[int, float | bytes] = cuts | {node: codes.tobytes() for node, codes in sets.items()}
    examples = {rule: node for node, rule in rule_of.items()}

    labels = np.append(np.searchsorted(np.unique(list(cuts.values())), np.arange(count)), -1)
    free = len(cuts) + 1
    for codes in (sets[node] for node in examples.values() if node in sets):
        labels[codes] = free + np.unique(labels[codes], return_inverse=True)[1]
        free += len(codes)
    _, members, group_of = np.unique(labels, return_index=True, return_inverse=True)

    groups, missing = frozenset(range(len(members))), frozenset([int(group_of[count])])
    parts: dict[tuple[float | bytes, bool], Groups] = {}
    splits: dict[Groups, list[tuple[int, bool]]] = {}
    for node in nodes:
        missing_left = bool(forest.missing_left[node])
        unseen_left = missing_left and unseen_is_missing
        if (key := (rule_of[node], missing_left)) not in parts:
            found = group_of[sets[node]] if node in sets else np.flatnonzero(members <= cuts[node])
            left = frozenset(found.tolist()) | missing if missing_left else frozenset(found.tolist()) - missing
            parts[key] = groups - left if unseen_left else left
        splits.setdefault(parts[key], []).append((node, not unseen_left))
    return group_of, splits
