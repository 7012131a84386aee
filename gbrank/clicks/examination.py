"""Measuring position bias on randomised traffic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers, require
from gbrank.core.query_ids import Grouping
from gbrank.core.roles import as_role

_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Examination:
    """The chance that each position is examined, relative to the first. Call it with positions to get propensities.

    `raw` is the estimate for each position alone. `rates` never rises with position, and never reaches 0.
    """

    positions: np.ndarray
    rates: np.ndarray
    raw: np.ndarray

    def __call__(self, position: Any) -> np.ndarray:
        return np.interp(as_role("position", position, "position", None), self.positions, self.rates)


def estimate_examination(position: Any, clicks: Any, qid: Any) -> Examination:
    """Measure position bias on slates that were shown in random order, where only position can explain the clicks.

    Positions are compared within slates, since a slate that is long enough to reach a late position may draw more or
    fewer clicks as a whole.

    Parameters
    ----------
    position : array
        Where each row was shown, as a whole number. The lowest is the top.
    clicks : array
        Each row's click, from 0 to 1.
    qid : array
        Each row's slate.

    Returns
    -------
    Examination
        Its `rates` give the chance that each of its `positions` is examined, relative to the top. Call it with
        positions to get their propensities.

    Examples
    --------
    >>> import gbrank
    >>> examination = gbrank.estimate_examination(position=[1, 2, 1, 2], clicks=[1, 1, 1, 0], qid=[7, 7, 8, 8])
    >>> examination([1, 2, 2]).tolist()
    [1.0, 0.5, 0.5]
    """
    from sklearn.isotonic import isotonic_regression

    clicks = as_numbers(clicks, "clicks")
    require((clicks >= 0) & (clicks <= 1), clicks, "clicks", "from 0 to 1")
    positions, slots = np.unique(as_role("position", position, "position", len(clicks)), return_inverse=True)
    slates = Grouping.of(qid, len(clicks)).codes()
    by_position, by_slate = np.bincount(slots, clicks), np.bincount(slates, clicks)
    if by_position[0] == 0:
        raise ValueError(f"There is no click at the first position, {positions[0]}, to compare the others with.")
    raw = np.ones(len(positions))
    for _ in range(_ITERATIONS):  # Fits clicks = slate's appeal x position's rate, one side at a time.
        exposure = np.bincount(slots, (by_slate / np.bincount(slates, raw[slots]).clip(1e-300))[slates]).clip(1e-300)
        previous, raw = raw, by_position / exposure
        if np.allclose(previous, raw, rtol=1e-7, atol=0):
            break
    falling = isotonic_regression(raw, sample_weight=exposure, increasing=False)
    floor = 0.5 / exposure[falling == 0].sum() if falling[-1] == 0 else 0  # Half a click for the tail that had none.
    falling = np.minimum.accumulate(np.where(falling > 0, falling, floor))
    return Examination(positions, falling / falling[0], raw / raw[0])
