"""Learning position bias along with the model: the loss sees score + offset[position], and the model only the score."""

import numpy as np

from gbrank.losses.drivers.queries import Gradients
from gbrank.simd.jit import entry
from gbrank.simd.memory import at
from gbrank.simd.threads import Team

_STEP = 0.3
_STEPS_TO_RESUME = 30
_DAMPING_ROWS = 50  # A position with fewer rows than this moves slowly.
MAX_POSITIONS = 10_000


@entry
def _shift(scores: np.ndarray, slots: np.ndarray, offsets: np.ndarray, shifted: np.ndarray) -> None:
    table = at(offsets, 0)
    for row in range(len(scores)):
        shifted[row] = scores[row] + table[slots[row]]


@entry
def _add_by_slot(grad: np.ndarray, hess: np.ndarray, slots: np.ndarray, sums: np.ndarray) -> None:
    pairs = at(sums, 0)
    for row in range(len(grad)):
        pair = at(pairs, 2 * slots[row])
        pair[0], pair[1] = pair[0] + grad[row], pair[1] + hess[row]


class PositionBias:
    """Wraps a loss's gradients, and moves the offsets by a damped Newton step in every round.

    The first position's offset stays 0, so a score speaks of a row that is shown there.
    """

    def __init__(self, gradients: Gradients, position: np.ndarray) -> None:
        self._positions, slots = np.unique(position, return_inverse=True)
        if len(self._positions) > MAX_POSITIONS:
            raise ValueError(
                f"position holds {len(self._positions):,} different values, over the limit of {MAX_POSITIONS:,}."
            )
        self._gradients, self._slots = gradients, slots.astype(np.int32)
        self._offsets, self._begun = np.zeros(len(self._positions)), False

    def __call__(self, scores: np.ndarray, round: int, team: Team) -> tuple[np.ndarray, np.ndarray]:
        if not self._begun and scores.min() < scores.max():  # A resumed run: find the offsets that its trees had.
            for step in range(_STEPS_TO_RESUME):
                self._step(scores, round + step + 1, team)
        self._begun = True
        return self._step(scores, round, team)

    def _step(self, scores: np.ndarray, round: int, team: Team) -> tuple[np.ndarray, np.ndarray]:
        shifted, sums = np.empty_like(scores), np.zeros((len(self._offsets), 2))
        _shift(scores, self._slots, self._offsets, shifted)
        grad, hess = self._gradients(shifted, round, team)
        _add_by_slot(grad, hess, self._slots, sums)
        damping = _DAMPING_ROWS * sums[:, 1].sum() / len(scores) + 1e-30
        self._offsets -= _STEP * (sums[:, 0] / (sums[:, 1] + damping)).clip(-2, 2)
        self._offsets -= self._offsets[0]
        return grad, hess

    def curve(self) -> dict[int, float]:
        return dict(zip(self._positions.tolist(), self._offsets.tolist(), strict=True))


def propensities_from(offsets: dict[int, float], position: np.ndarray) -> np.ndarray:
    """Each row's exp(offset), at most 1. A position that was never seen takes a value between its neighbours'."""
    return np.exp(np.interp(position, list(offsets), list(offsets.values())).clip(-30, 0))
