"""Reading and rewriting LightGBM's model text, since LightGBM has no way to set a split."""

import re
from functools import cache

import numpy as np

from gbrank.serving.forest import Forest

Fields = dict[str, str]
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_TYPE, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 12, 4, 8
_END = "end of trees"


class ModelText:
    """A header, the trees, and a trailer that lists the parameters. In a tree, splits come before leaves."""

    def __init__(self, text: str) -> None:
        body, end, self.trailer = text.partition(f"\n{_END}\n")
        self.header, *self.trees = map(_fields, body.split("\nTree="))
        if not end or "feature_names" not in self.header or not all("leaf_value" in tree for tree in self.trees):
            raise ValueError("gbrank cannot read the trees in this LightGBM model's text. Upgrade gbrank.")
        # "average_output" is a random forest's flag.
        self._share = 1 / len(self.trees) if "average_output" in self.header else 1.0

    def __str__(self) -> str:
        header = {key: value for key, value in self.header.items() if key != "tree_sizes"}  # Optional, and now stale.
        trees = "".join(f"Tree={_lines(tree)}\n\n" for tree in self.trees)
        return f"{_lines(header)}\n{trees}{_END}\n{self.trailer}"

    def _joined(self, key: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(" ".join(tree[key] for tree in self.trees).split(), dtype)

    def forest(self) -> Forest:
        splits = self._joined("num_leaves") - 1
        starts = np.append(0, np.cumsum(2 * splits + 1))
        first, first_leaf = np.repeat(starts[:-1], splits), np.repeat(starts[:-1] + splits, splits)
        inner = np.arange(starts[-1]) < np.repeat(starts[:-1] + splits, 2 * splits + 1)

        def by_node(values: np.ndarray, fill: int, where: np.ndarray = inner) -> np.ndarray:
            spread = np.full(len(where), fill, values.dtype)
            spread[where] = values
            return spread

        kinds, threshold = by_node(self._joined("decision_type"), 0), by_node(self._joined("threshold", np.float64), 0)
        children = map(self._joined, ("left_child", "right_child"))
        left, right = (by_node(np.where(child < 0, first_leaf + ~child, first + child), -1) for child in children)
        categorical, missing = kinds & _CATEGORICAL > 0, kinds & _MISSING_TYPE
        # A feature that had no missing values in training sends them wherever 0 goes.
        missing_left = inner & ~categorical & np.where(missing, kinds & _DEFAULT_LEFT > 0, threshold >= 0)
        nodes, listed = np.flatnonzero(categorical), cache(lambda tree: _sets(self.trees[tree]))
        owners = np.searchsorted(starts, nodes, "right") - 1
        sets = {
            node: listed(tree)[int(threshold[node])] for node, tree in zip(nodes.tolist(), owners.tolist(), strict=True)
        }
        obstacles = {
            "several outputs": self.header["num_tree_per_iteration"] != "1",
            "linear leaves (linear_tree)": any(tree.get("is_linear") == "1" for tree in self.trees),
            "zero as a missing value (zero_as_missing)": (missing[~categorical] == _ZERO_IS_MISSING).any(),
        }
        feature = by_node(self._joined("split_feature"), -1)
        value = by_node(self._joined("leaf_value", np.float64) * self._share, 0, ~inner)
        obstacle = next(filter(obstacles.get, obstacles), None)
        return Forest(starts, feature, threshold, missing_left, left, right, value, sets, obstacle=obstacle)

    def rewrite(self, forest: Forest) -> None:
        """Take the splits and leaves of an edited `self.forest()`. Its base goes into the first tree."""
        for index, (tree, start, stop) in enumerate(zip(self.trees, forest.starts, forest.starts[1:], strict=False)):
            first_leaf = (start + stop) // 2
            nodes = slice(start, first_leaf)
            zero_is_missing = np.array(tree["decision_type"].split(), int) & _MISSING_TYPE == _ZERO_IS_MISSING
            kinds = np.where(zero_is_missing, _ZERO_IS_MISSING, _NAN_IS_MISSING)
            kinds |= _DEFAULT_LEFT * forest.missing_left[nodes]
            thresholds, bitsets = forest.threshold[nodes].tolist(), list[np.ndarray]()
            for node in filter(forest.sets.__contains__, range(start, first_leaf)):
                kinds[node - start], thresholds[node - start] = _CATEGORICAL | _NAN_IS_MISSING, len(bitsets)
                bitsets.append(_bitset(forest.sets[node]))
            changes = {
                "num_cat": [len(bitsets)],
                "split_feature": forest.feature[nodes],
                "threshold": thresholds,
                "decision_type": kinds,
                "leaf_value": (forest.value[first_leaf:stop] + forest.base * (index == 0)) / self._share,
            }
            for key, child in (("left_child", forest.left[nodes]), ("right_child", forest.right[nodes])):
                changes[key] = np.where(child >= first_leaf, ~(child - first_leaf), child - start)
            if bitsets:
                changes["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
                changes["cat_threshold"] = np.concatenate(bitsets)
            for key, values in changes.items():
                tree[key] = " ".join(map(repr, values if isinstance(values, list) else values.tolist()))

    def widen(self, names: list[str], kept: np.ndarray) -> None:
        """Describe all of a model's features, of which training saw those at `kept`."""
        for key, unused in (("feature_infos", "none"), ("monotone_constraints", "0")):
            if key in self.header:
                spread = np.full(len(names), unused, object)
                spread[kept] = self.header[key].split()
                self.header[key] = " ".join(spread)
        self.header |= {"max_feature_idx": str(len(names) - 1), "feature_names": " ".join(names)}

    def put_after(self, earlier: "ModelText") -> None:
        if self._share != 1 or earlier._share != 1:
            raise ValueError("A random forest averages its trees, so it cannot be joined with others.")
        ranges = zip(earlier.header["feature_infos"].split(), self.header["feature_infos"].split(), strict=True)
        self.header["feature_infos"] = " ".join(new if old == "none" else old for old, new in ranges)
        numbered = enumerate(self.trees, len(earlier.trees))
        self.trees = earlier.trees + [{str(number): "\n"} | dict(list(tree.items())[1:]) for number, tree in numbered]


def with_objective(text: str) -> str:
    """Converters refuse a model with no objective. "regression" is the one that leaves scores as they are."""
    if "\nobjective=" in text.partition("\nfeature_names=")[0]:
        return text
    text = text.replace("\nfeature_names=", "\nobjective=regression\nfeature_names=", 1)
    return text.replace("\n[objective: custom]\n", "\n[objective: regression]\n")


def native_names(names: list[str]) -> list[str]:
    """LightGBM refuses punctuation in names, and rewrites spaces."""
    cleaned = [name or "_" for name in re.sub(r'[\s",:\[\]{}=]', "_", "\0".join(names)).split("\0")]
    distinct = len(set(cleaned)) == len(cleaned) == len(names)
    return cleaned if distinct else [f"{name}_{index}" for index, name in enumerate(cleaned[: len(names)])]


def _fields(block: str) -> Fields:
    """A line with no "=", such as a tree's number, is a key whose value is a newline."""
    return {key: value if equals else "\n" for key, equals, value in (s.partition("=") for s in block.split("\n") if s)}


def _lines(fields: Fields) -> str:
    return "".join(key + value if value == "\n" else f"{key}={value}\n" for key, value in fields.items())


def _sets(tree: Fields) -> list[np.ndarray]:
    words, bounds = (np.array(tree[key].split(), "<u4") for key in ("cat_threshold", "cat_boundaries"))
    return [
        np.flatnonzero(np.unpackbits(one.view(np.uint8), bitorder="little")) for one in np.split(words, bounds[1:-1])
    ]


def _bitset(codes: np.ndarray) -> np.ndarray:
    bits = np.zeros((codes.max(initial=0) // 32 + 1) * 32, bool)
    bits[codes] = True
    return np.packbits(bits, bitorder="little").view("<u4")
