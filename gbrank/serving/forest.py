"""A model's trees, in a form that belongs to no host."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all the trees, in flat arrays. Tree t is nodes `starts[t] : starts[t + 1]`, with its root first.

    A row's score is `base` plus the `value` of the leaf that it reaches in each tree. At a split, a row goes left if
    its value is at most `threshold` or, for a node in `sets`, if its code is in the set.
    """

    starts: np.ndarray
    feature: np.ndarray  # -1 at a leaf.
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    sets: dict[int, np.ndarray]
    base: float = 0.0
    in_float32: bool = False  # Whether the host rounds features to float32, and adds leaves in float32.
    obstacle: str | None = None  # What the model does that this form leaves out, so that only its host can score it.

    def splits_on(self, feature: int) -> np.ndarray:
        return np.flatnonzero(self.feature == feature)

    @property
    def numeric(self) -> np.ndarray:
        """A mask of the splits that have a threshold."""
        mask = self.feature >= 0
        mask[list(self.sets)] = False
        return mask


def float32_at_most(values: np.ndarray) -> np.ndarray:
    """The highest float32 that is not above each value. No float32 lies between the two."""
    limit = np.finfo(np.float32).max
    nearest = np.clip(values, -limit, limit).astype(np.float32)
    with np.errstate(over="ignore"):
        return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def float32_above(values: np.ndarray) -> np.ndarray:
    """The threshold for an engine that tests float32(x) < threshold, where a forest tests x <= value."""
    return np.nextafter(float32_at_most(values), np.finfo(np.float32).max)
