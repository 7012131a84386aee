"""A forest as the flat tables that the scorer's kernel reads.

The kernel turns each feature into channels, which hold a signed byte for each row. Every split is then the same test: a
row goes right if `byte & mask > bound`.

- A channel for thresholds counts how many of its own lie below the value, and holds -1 for a missing value. The mask
  0x7F turns that into 127, which goes right.
- A channel for sets has a bit for each set, which is 1 where the row goes right.
"""

from typing import NamedTuple

import numpy as np

from gbrank.serving.forest import Forest, float32_at_most
from gbrank.serving.soundness import checked_levels, require_sound
from gbrank.simd.byte_lanes import BYTE_LANES
from gbrank.simd.lanes import LANES

BLOCK = 4 * BYTE_LANES  # The rows of a channel. One vector's latency hides behind the other three.
THRESHOLDS_PER_CHANNEL = 126
SETS_PER_CHANNEL = 7
UNLISTED, MISSING, FIRST_CODE = range(3)  # Places in a feature's `classes`.
CHANNEL, MASK, BOUND, FIRST_LEAF, RIGHT_LEAF, SPLIT_FIELDS = range(6)
_CODE_LIMIT = 2**28


class Thresholds(NamedTuple):
    """Each used feature's distinct thresholds, in rising order."""

    starts: np.ndarray
    wide: np.ndarray
    narrow: np.ndarray  # Rounded down to float32.
    rounded: np.ndarray  # Whether that changed any of a feature's.


class Sets(NamedTuple):
    """For each used feature: the class of each code, and each class's byte in each channel."""

    channels: np.ndarray
    class_starts: np.ndarray
    classes: np.ndarray
    byte_starts: np.ndarray
    bytes: np.ndarray


class Trees(NamedTuple):
    """A tree's leaves are numbered from the left, and its splits are in preorder."""

    leaf_starts: np.ndarray  # Less the tree's index, this is also where its splits start.
    leaves: np.ndarray  # In the precision in which the host adds them.
    splits: np.ndarray  # For each: its test, its first leaf, and the first leaf of its right child.


class Tables(NamedTuple):
    features: np.ndarray  # Those that a split uses.
    channels: int
    thresholds: Thresholds
    sets: Sets
    trees: Trees


def tables_of(forest: Forest, width: int) -> Tables:
    levels = checked_levels(forest, width)
    nodes, first_leaf, trees = _ordered(forest, levels)
    features, slot = np.unique(forest.feature[nodes], return_inverse=True)
    numeric, splits = forest.numeric[nodes], trees.splits.reshape(-1, SPLIT_FIELDS)
    thresholds, rank = _thresholds(forest.threshold[nodes[numeric]], slot[numeric], len(features))
    sets, bit = _sets(forest, nodes[~numeric], slot[~numeric], len(features))

    # A feature's channels for thresholds come before those for sets.
    counting = -(-np.diff(thresholds.starts) // THRESHOLDS_PER_CHANNEL)
    channel_starts = _starts(counting + sets.channels)
    channel = channel_starts[slot]
    channel[numeric] += rank // THRESHOLDS_PER_CHANNEL
    channel[~numeric] += counting[slot[~numeric]] + bit // SETS_PER_CHANNEL
    splits[:, CHANNEL] = channel * BLOCK
    splits[:, MASK] = np.where(forest.missing_left[nodes], -1, 0x7F)
    splits[~numeric, MASK] = 1 << bit % SETS_PER_CHANNEL
    splits[numeric, BOUND] = rank % THRESHOLDS_PER_CHANNEL
    splits[:, FIRST_LEAF], splits[:, RIGHT_LEAF] = first_leaf[nodes], first_leaf[forest.right[nodes]]
    return Tables(features.astype(np.int64), int(channel_starts[-1]), thresholds, sets, trees)


def _starts(sizes: np.ndarray | list[int]) -> np.ndarray:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def _ordered(forest: Forest, levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, Trees]:
    """The splits' nodes in preorder, each node's first leaf within its tree, and the trees with blank splits."""
    roots, leaves_under = forest.starts[:-1], np.ones(len(forest.feature), np.int64)
    for nodes in reversed(levels):
        leaves_under[nodes] = leaves_under[forest.left[nodes]] + leaves_under[forest.right[nodes]]
    leaf_starts = _starts(leaves_under[roots])
    place, first_leaf, tree = (np.full_like(leaves_under, -1) for _ in range(3))
    place[roots], first_leaf[roots], tree[roots] = leaf_starts[:-1] - np.arange(len(roots)), 0, np.arange(len(roots))
    preorder = np.empty(leaf_starts[-1] - len(roots), np.int64)
    for nodes in levels:
        left, right, own, first = forest.left[nodes], forest.right[nodes], place[nodes], first_leaf[nodes]
        preorder[own] = nodes
        place[left], place[right] = own + 1, own + leaves_under[left]
        first_leaf[left], first_leaf[right] = first, first + leaves_under[left]
        tree[left] = tree[right] = tree[nodes]
    ends = np.flatnonzero((tree >= 0) & (forest.feature < 0))
    leaves = np.zeros(leaf_starts[-1] + LANES, np.float32 if forest.in_float32 else np.float64)  # Read in whole lanes.
    leaves[leaf_starts[tree[ends]] + first_leaf[ends]] = forest.value[ends]
    return preorder, first_leaf, Trees(leaf_starts, leaves, np.zeros(len(preorder) * SPLIT_FIELDS, np.int32))


def _thresholds(values: np.ndarray, slot: np.ndarray, slots: int) -> tuple[Thresholds, np.ndarray]:
    """The table, and each split's rank among its feature's thresholds."""
    distinct, index = np.unique(values, return_inverse=True)
    pairs, place = np.unique(slot * len(distinct) + index, return_inverse=True)
    owner, wide = pairs // max(len(distinct), 1), distinct[pairs % max(len(distinct), 1)].astype(np.float64)
    starts, narrow = _starts(np.bincount(owner, minlength=slots)), float32_at_most(wide)
    rounded = np.bincount(owner[narrow < np.minimum(wide, np.finfo(np.float32).max)], minlength=slots) > 0
    return Thresholds(starts, wide, narrow, rounded), place - starts[slot]


def _sets(forest: Forest, nodes: np.ndarray, slot: np.ndarray, slots: int) -> tuple[Sets, np.ndarray]:
    """The table, and each split's index among its feature's distinct sets."""
    channels, index = np.zeros(slots, np.int64), np.empty(len(nodes), np.int64)
    classes, bytes_ = [np.empty(0, np.int32)] * (slots + 1), [np.empty(0, np.int8)] * (slots + 1)
    for one in np.unique(slot):
        seen: dict[tuple[bool, bytes], int] = {}
        own = nodes[slot == one]
        keys = zip(forest.missing_left[own].tolist(), (forest.sets[n].tobytes() for n in own.tolist()), strict=True)
        index[slot == one] = found = [seen.setdefault(key, len(seen)) for key in keys]
        classes[one], by_class = _set_bytes(forest, own[np.unique(found, return_index=True)[1]])
        channels[one], bytes_[one] = by_class.shape[1], by_class.ravel()
    class_starts, byte_starts = _starts(list(map(len, classes))), _starts(list(map(len, bytes_)))
    return Sets(channels, class_starts, np.concatenate(classes), byte_starts, np.concatenate(bytes_)), index


def _set_bytes(forest: Forest, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that no set lists share a class, so a few sets among a million ids take little room."""
    sets = [forest.sets[node] for node in nodes.tolist()]
    codes = np.concatenate(sets)
    top = codes.max(initial=0)
    require_sound(codes.min(initial=0) >= 0 and top < _CODE_LIMIT, f"a code is not from 0 to {_CODE_LIMIT - 1:,}")
    classes = np.zeros(FIRST_CODE + top + 1, np.int32)
    class_of = classes[FIRST_CODE:]
    classes[MISSING] = class_of[codes] = MISSING
    listed = np.flatnonzero(class_of)
    class_of[listed] = FIRST_CODE + np.arange(len(listed))
    goes_left = np.zeros((-(-len(sets) // SETS_PER_CHANNEL), FIRST_CODE + len(listed)), np.int8)
    for index, (members, missing_left) in enumerate(zip(sets, forest.missing_left[nodes].tolist(), strict=True)):
        channel, bit = divmod(index, SETS_PER_CHANNEL)
        goes_left[channel][class_of[members]] |= 1 << bit
        goes_left[channel, MISSING] |= missing_left << bit
    return classes, ~goes_left.T
