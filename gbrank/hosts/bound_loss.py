"""A loss on one dataset for one training: what a host asks for gradients in every round."""

import zlib

import numpy as np

from gbrank.clicks.position_bias import PositionBias
from gbrank.core.targets import Targets
from gbrank.losses import Loss
from gbrank.simd.threads import Team

HESSIAN_FLOOR = 0.01  # Of the gradient's size, so that no Newton step exceeds 100 however far apart the scores are.
_SAMPLED_SCORES = 64


class BoundLoss:
    def __init__(self, loss: Loss, targets: Targets) -> None:
        self._gradients = loss.bind(targets, HESSIAN_FLOOR)
        if "position" in targets.side:
            self._gradients = PositionBias(self._gradients, targets.side["position"])
        self._rows, self._init_score = len(targets.labels), targets.side.get("init_score")
        self._salt = zlib.crc32(targets.labels.data)  # Workers that hold different rows draw different noise.

    @property
    def position_bias(self) -> dict[int, float]:
        return self._gradients.curve() if isinstance(self._gradients, PositionBias) else {}

    def __call__(self, scores: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
        if np.shape(scores) != (self._rows,):
            raise ValueError(f"Expected one score for each of {self._rows} rows, got shape {np.shape(scores)}.")
        scores = np.require(scores, np.float64, ["C", "W"])
        scores = scores if self._init_score is None else scores + self._init_score
        # The scores stand for the round: unlike a count of calls, they survive copying, reuse and resuming.
        sample = scores[:: -(-len(scores) // _SAMPLED_SCORES)].astype(np.float32)
        return self._gradients(scores, zlib.crc32(sample.data, self._salt), team)
