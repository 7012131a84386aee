"""Learning position bias along with the model: the loss sees score + offset[position], and the model only the score."""

import numpy as np

from gbrank.core.jit import entry
from gbrank.core.memory import at
from gbrank.losses.queries import Gradients

STEP = 0.3
RIDGE = 1e-3


@entry
def _shift(scores: np.ndarray, slots: np.ndarray, offsets: np.ndarray, shifted: np.ndarray) -> None:
    table = at(offsets, 0)
    for row in range(len(scores)):
        shifted[row] = scores[row] + table[slots[row]]


class PositionBias:
    """Wraps a loss's gradients, and moves the offsets by a damped Newton step in every round."""

    def __init__(self, gradients: Gradients, position: np.ndarray) -> None:
        self.positions, slots = np.unique(position, return_inverse=True)
        self._gradients, self._slots = gradients, slots.astype(np.int32)
        self.restart()

    def restart(self) -> None:
        self.offsets = np.zeros(len(self.positions))

    def __call__(self, scores: np.ndarray, round: int, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        shifted = np.empty_like(scores)
        _shift(scores, self._slots, self.offsets, shifted)
        grad, hess = self._gradients(shifted, round, threads)
        self.offsets -= STEP * np.bincount(self._slots, grad) / (np.bincount(self._slots, hess) + RIDGE)
        return grad, hess

    def curve(self) -> dict[int, float]:
        return dict(zip(self.positions.tolist(), (self.offsets - self.offsets[0]).tolist(), strict=True))


def propensities_from(offsets: dict[int, float], position: np.ndarray) -> np.ndarray:
    """Each row's exp(offset), at most 1. A position that was never seen takes a value between its neighbours'."""
    return np.exp(np.interp(position, list(offsets), list(offsets.values())).clip(-30, 0))
