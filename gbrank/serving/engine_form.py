"""A forest as search engines take it: thresholds alone, over the features that an engine is to supply."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gbrank.data.schema import Schema
from gbrank.serving.code_tables import code_tables
from gbrank.serving.forest import Forest, float32_above, float32_at_most
from gbrank.serving.inputs import Input, distinct_names

Node = dict[str, Any]
MAX_DEPTH = 200  # The engines' JSON parsers limit nesting.
_BEYOND = 3e38  # A split at this or more parts the missing values from all others.
_LIGHTGBM_ZERO = float(np.float32(1e-35))  # It reads a value up to this size as 0.


def engine_form(forest: Forest, schema: Schema, fill_missing: bool) -> tuple[Forest, list[Input]]:
    """The result has no sets and no base. Its splits that only ask whether a value is missing have the threshold inf.

    With `fill_missing`, every input has a number that stands in for a missing value.
    """
    if forest.obstacle:
        raise ValueError(f"This format cannot hold {forest.obstacle}.")
    draft, inputs = _editable(forest), list[Input]()
    used = set(forest.feature.tolist())
    for feature, column in enumerate(schema.names):
        if feature not in used:
            inputs.append(Input(column, column, "unused"))
            continue
        nodes = forest.splits_on(feature)
        if column in schema.categories or nodes[0] in forest.sets:
            found = _coded(forest, draft, feature, schema)
        else:
            found = _numbers(draft, nodes, column, fill_missing)
        for one, its_nodes in found:
            draft.feature[its_nodes] = len(inputs)
            inputs.append(one)
    derived = [index for index, one in enumerate(inputs) if one.name != one.column]
    names = distinct_names([inputs[index].name for index in derived], set(schema.names))
    for index, name in zip(derived, names, strict=True):
        inputs[index] = replace(inputs[index], name=name)
    return draft, inputs


def _editable(forest: Forest) -> Forest:
    arrays = {key: getattr(forest, key).copy() for key in ("feature", "threshold", "missing_left", "left", "right")}
    draft = replace(forest, **arrays, value=forest.value.copy(), sets={}, base=0.0)
    draft.value[: forest.starts[1]] += forest.base
    threshold = draft.threshold
    if not forest.in_float32:
        threshold[(threshold >= 0) & (threshold < _LIGHTGBM_ZERO)] = _LIGHTGBM_ZERO
        threshold[(threshold < 0) & (threshold >= -_LIGHTGBM_ZERO)] = np.nextafter(-_LIGHTGBM_ZERO, -1)
    _turn(draft, np.flatnonzero(forest.numeric & (threshold <= -_BEYOND)))
    threshold[abs(threshold) >= _BEYOND] = np.inf
    return draft


def _turn(draft: Forest, nodes: np.ndarray) -> None:
    draft.left[nodes], draft.right[nodes] = draft.right[nodes], draft.left[nodes]
    draft.missing_left[nodes] = ~draft.missing_left[nodes]


def _coded(forest: Forest, draft: Forest, feature: int, schema: Schema) -> Iterator[tuple[Input, np.ndarray]]:
    column, nodes = schema.names[feature], forest.splits_on(feature)
    draft.left[nodes], draft.right[nodes] = forest.left[nodes], forest.right[nodes]
    if listed := column in schema.categories:
        texts = schema.categories[column]
    else:  # A plain booster's values are its codes.
        texts = list(map(str, range(max(forest.sets[node].max(initial=0) for node in nodes) + 1)))
    tables = list(code_tables(forest, feature, len(texts), listed))
    for number, table in enumerate(tables, 1):
        _turn(draft, table.nodes[table.turned])
        draft.threshold[table.nodes] = table.thresholds
        draft.missing_left[table.nodes] = table.missing <= table.thresholds
        codes = dict(zip(map(texts.__getitem__, table.values.tolist()), table.codes.tolist(), strict=True))
        is_flag = table.unseen == 0 and table.thresholds.max() < 1
        name = f"{column}_{'flag' if is_flag else 'code'}" + f"_{number}" * (len(tables) > 1)
        yield Input(name, column, "flag" if is_flag else "code", table.missing, table.unseen, codes), table.nodes


def _numbers(draft: Forest, nodes: np.ndarray, column: str, fill: bool) -> Iterator[tuple[Input, np.ndarray]]:
    """Where no one number goes the way of a missing value at every split, `fill` divides the splits among inputs."""
    stand_in = _stand_in(draft, nodes)
    if stand_in == 0 or not fill:
        yield Input(column, column, "number", 0 if stand_in == 0 else None), nodes
        return
    asking = ~draft.missing_left[nodes] & np.isinf(draft.threshold[nodes])
    if len(others := nodes[~asking]):
        if (stand_in := _stand_in(draft, others)) is not None:
            yield Input(column, column, "number", stand_in), others
        else:
            low, high = others[draft.missing_left[others]], others[~draft.missing_left[others]]
            yield Input(column, column, "number", _stand_in(draft, low)), low
            yield Input(f"{column}_high", column, "number", _stand_in(draft, high)), high
    if asking.any():
        draft.threshold[nodes[asking]] = 0.5
        yield Input(f"{column}_missing", column, "flag", 1, 0), nodes[asking]


def _stand_in(draft: Forest, nodes: np.ndarray) -> float | None:
    """A float32 that these splits route as they do a missing value: 0 or a whole number, if one will do."""
    thresholds, left = draft.threshold[nodes], draft.missing_left[nodes]
    above, at_most = thresholds[~left].max(initial=-np.inf), thresholds[left].min(initial=np.inf)
    choices = np.float32(0), float32_above(np.floor(above)), float32_at_most(at_most), float32_above(above)
    rounded = np.ceil(choices[1]), np.floor(choices[2])
    fitting = (float(one) for one in (choices[0], *rounded, *choices[2:]) if abs(float(one)) < _BEYOND)
    return next((one for one in fitting if above < one <= at_most), None)


def without_negative_leaves(forest: Forest) -> tuple[Forest, float]:
    """And what that adds to every score. Lucene refuses negative ones."""
    shifts = -np.minimum.reduceat(np.where(forest.feature < 0, forest.value, 0), forest.starts[:-1]).clip(max=0)
    return replace(forest, value=forest.value + np.repeat(shifts, np.diff(forest.starts))), float(shifts.sum())


def nested(forest: Forest, leaf: Callable[[int], Node], split: Callable[[int, int, Node, Node], Node]) -> list[Node]:
    """Each tree, from `leaf(node)` and `split(node, depth, left, right)`."""
    left, right = forest.left.tolist(), forest.right.tolist()

    def built(node: int, depth: int) -> Node:
        if forest.feature[node] < 0:
            return leaf(node)
        if depth == MAX_DEPTH:
            raise ValueError(f"This format takes trees of depth up to {MAX_DEPTH}. Set max_depth, and train again.")
        return split(node, depth, built(left[node], depth + 1), built(right[node], depth + 1))

    return [built(root, 0) for root in forest.starts[:-1].tolist()]
