"""A refit that grows no tree twice: once the held-out queries have stopped a run, it goes on with them."""

import math

import numpy as np

from gbrank.core.targets import Targets
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.losses import Loss
from gbrank.model.stopping import Stopper
from gbrank.simd.threads import Team

_MORE_TREES = 0.5  # Of those before the held-out queries join.


class GoingOn:
    """The objective and the watcher of one run on all the rows. Held-out queries weigh 0 until they join."""

    def __init__(
        self, loss: Loss, targets: Targets, held: np.ndarray, stopper: Stopper, max_trees: int, apart: bool = False
    ) -> None:
        """With `apart`, it is given the scores of the stopper's rows, and not of all."""
        self._loss, self._targets, self._stopper = loss, targets, stopper
        self.metric, self.curve, self.patience = stopper.metric, stopper.curve, stopper.patience
        self.bound = BoundLoss(loss, targets.replacing(query_weight=~held * targets.side.get("query_weight", 1.0)))
        self._held_rows = slice(None) if apart else np.flatnonzero(targets.per_row(held))
        self._max_trees, self._trees, self._last_tree = max_trees, 0, 0

    @property
    def went_on(self) -> bool:
        return self._last_tree > 0

    @property
    def last_tree(self) -> int:
        """Where the run stops, unless the metric improves or overfits."""
        return self._last_tree or min(math.ceil(self._stopper.last_tree * (1 + _MORE_TREES)), self._max_trees)

    def gradients(self, scores: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
        return self.bound(scores, team)

    def __call__(self, scores: np.ndarray, team: Team) -> bool:
        self._trees += 1
        if self.went_on:
            return self._trees >= self._last_tree
        room_for_one_more = math.ceil((self._trees + 1) * (1 + _MORE_TREES)) <= self._max_trees
        if not self._stopper(scores[self._held_rows], team) and room_for_one_more:
            return False
        if self._stopper.overfits or self._trees == self._max_trees:
            return True  # The best model is a short one, so growing it again is cheap.
        self._last_tree = math.ceil(self._trees * (1 + _MORE_TREES)) if room_for_one_more else self._max_trees
        self.bound = BoundLoss(self._loss, self._targets)
        return False
