"""The objective and the metric that hosts call, less what is particular to each host.

Hosts copy these objects, share them between folds and send them to workers. So all that is derived from a dataset is
kept by dataset, checked against it on every call, and left behind by pickle.
"""

import sys
import warnings
import weakref
import zlib
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import numpy as np
from scipy.special import expit

from gbrank.clicks.position_bias import PositionBias
from gbrank.core.checks import as_numbers
from gbrank.core.roles import checked_side
from gbrank.core.targets import Targets
from gbrank.losses import Loss, as_loss
from gbrank.metrics import Metric, Scorer
from gbrank.simd.threads import Team

Fields = dict[str, Any]  # The arguments of `Targets.checked`, as the host holds them.
Bound = TypeVar("Bound")

HESSIAN_FLOOR = 0.01  # Of the gradient's size, so that no Newton step exceeds 100 however far apart the scores are.
_CALLS_TO_FIND_A_SPLIT = 5  # A randomised tree can miss by chance, and the preset's first exact tree is its fourth.
_SAMPLED_SCORES = 64


def attach(dataset: Any, *, propensity: Any = None, position: Any = None, sampling_probability: Any = None) -> Any:
    """Tie per-row data to a LightGBM Dataset or an XGBoost DMatrix, for gbrank's objectives and metrics to find.

    It replaces what was attached before, and returns the dataset.
    """
    side = {"propensity": propensity, "position": position, "sampling_probability": sampling_probability}
    dataset._gbrank_side_data = {name: values.copy() for name, values in checked_side(side, None).items()}
    return dataset


def attached(dataset: Any) -> Fields:
    return getattr(dataset, "_gbrank_side_data", {})


def caller_variable(module: str, function: str, name: str) -> Any:
    """A variable of the host's function that led to this call, or None.

    Hosts tell a callback nothing of the training that it serves: not its threads, nor the settings that break it.
    """
    frame: Any = sys._getframe(1)
    for _ in range(12):
        if frame is None:
            break
        if frame.f_code.co_name == function and frame.f_globals.get("__name__") == module:
            return frame.f_locals.get(name)
        frame = frame.f_back
    return None


class _PerDataset(Generic[Bound]):
    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[Any, tuple[Fields, Fields, Bound]] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def get(self, dataset: Any, fields: Fields, bind: Callable[[Targets], Bound]) -> Bound:
        given, kept, bound = self._known.get(dataset, ({}, {}, None))
        # LightGBM hands out the same arrays until they are set again. XGBoost hands out copies, which need comparing.
        same = given.keys() == fields.keys() and all(
            values is given[name] or np.array_equal(values, kept[name]) for name, values in fields.items()
        )
        if bound is None or not same:
            kept = {name: None if values is None else np.array(values) for name, values in fields.items()}
            bound = bind(Targets.checked(**kept))
        self._known[dataset] = fields, kept, bound
        return bound


class _Training:
    """One dataset's gradients, and what must start afresh with each booster."""

    def __init__(self, loss: Loss, targets: Targets) -> None:
        self.gradients = loss.bind(targets, HESSIAN_FLOOR)
        if "position" in targets.side:
            self.gradients = PositionBias(self.gradients, targets.side["position"])
        self.rows = len(targets.labels)
        self.salt = zlib.crc32(targets.labels.data)  # Workers that hold different rows draw different noise.
        self.booster: Callable[[], Any] = lambda: None
        self.team = Team.of()
        self.calls = 0


class Objective:
    """A loss as a host's objective. One object can serve any number of datasets and trainings."""

    split_limits: str  # The settings that can forbid every split.
    sees_all_rows = True  # A cluster's worker does not, and may have nothing to learn from its own.

    def __init__(self, loss: Loss | str) -> None:
        self.loss = as_loss(loss)
        self._latest_bias: PositionBias | None = None
        self._trainings: _PerDataset[_Training] = _PerDataset()

    @property
    def position_bias(self) -> dict[int, float]:
        """The offset that the latest training learned for each position, against the first."""
        return {} if self._latest_bias is None else self._latest_bias.curve()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest_bias": None}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.loss!r})"

    def fields(self, dataset: Any) -> Fields:
        raise NotImplementedError

    def calling_booster(self) -> Any:
        raise NotImplementedError

    def begin(self, booster: Any, dataset: Any) -> Team:
        """Check a new training's settings, and return its threads."""
        raise NotImplementedError

    def _bind(self, targets: Targets) -> _Training:
        training = _Training(self.loss, targets)
        if self.sees_all_rows:
            self.loss.check_learnable(targets)
        return training

    def __call__(self, scores: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
        booster = self.calling_booster()
        training = self._trainings.get(dataset, self.fields(dataset), self._bind)
        if booster is not None and booster is not training.booster():
            training.team = self.begin(booster, dataset)
            training.booster, training.calls = weakref.ref(booster), 0
            if isinstance(training.gradients, PositionBias):
                training.gradients.restart()
        if np.shape(scores) != (training.rows,):
            raise ValueError(f"Expected one score for each of {training.rows} rows, got shape {np.shape(scores)}.")
        scores = np.require(scores, np.float64, ["C", "W"])
        training.calls += 1
        if training.calls == _CALLS_TO_FIND_A_SPLIT and booster is not None and scores.min() == scores.max():
            warnings.warn(f"The first trees made no split. Lower {self.split_limits}, or add data.", stacklevel=2)
        # The scores stand for the round: unlike a count of calls, they survive copying, reuse and resuming.
        sample = scores[:: -(-len(scores) // _SAMPLED_SCORES)].astype(np.float32)
        self._latest_bias = training.gradients if isinstance(training.gradients, PositionBias) else None
        return training.gradients(scores, zlib.crc32(sample.data, training.salt), training.team)


class MetricCallback:
    """A metric as a host's callback. Log loss and calibration error read sigmoid(score)."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.maximize = metric, metric.maximize
        self._scorers: _PerDataset[Scorer] = _PerDataset()

    def value(self, scores: np.ndarray, dataset: Any, fields: Fields, team: Team) -> float:
        scorer = self._scorers.get(dataset, fields, self.metric.bind)
        scores = as_numbers(scores, "scores", len(fields["labels"])).astype(np.float64, copy=False)
        return scorer.mean(scorer.per_query(expit(scores) if self.metric.takes_probabilities else scores, team))
