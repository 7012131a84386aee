"""The objective and the metric that users hand to a host, less what is particular to each host.

Hosts copy these objects, share them between folds and send them to workers. So all that is derived from a dataset is
kept by its booster or dataset, checked against the dataset on every call, and left behind by pickle.
"""

import threading
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from gbrank.core.checks import as_numbers
from gbrank.core.targets import Targets
from gbrank.hosts.bound_loss import BoundLoss
from gbrank.losses import Loss, as_loss
from gbrank.metrics import Metric, Scorer
from gbrank.simd.threads import Team

Fields = dict[str, Any]  # The arguments of `Targets.checked`, as the host holds them.
Bound = TypeVar("Bound")

_CALLS_TO_FIND_A_SPLIT = 5  # A randomised tree can miss by chance.


class _Kept(Generic[Bound]):
    """What was made from a dataset's fields, for as long as its owner lives and the fields stay the same."""

    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def get(self, owner: Any, fields: Fields, bind: Callable[[Targets], Bound], slot: int = 0) -> Bound:
        slots = self._known.setdefault(owner, {})
        given, kept, bound = slots.get(slot, ({}, {}, None))
        # LightGBM hands out the same arrays until they are set again. XGBoost hands out copies, which need comparing.
        same = given.keys() == fields.keys() and all(
            values is given[name] or np.array_equal(values, kept[name]) for name, values in fields.items()
        )
        if bound is None or not same:
            kept = {name: None if values is None else np.array(values) for name, values in fields.items()}
            bound = bind(Targets.checked(**kept))
        slots[slot] = fields, kept, bound
        return bound

    def once(self, owner: Any, make: Callable[[], Bound]) -> Bound:
        """For what no field can change."""
        if owner not in self._known:
            self._known[owner] = {0: make()}
        return self._known[owner][0]


@dataclass
class Training:
    loss: BoundLoss
    team: Team
    before_tree: Callable[[Any], None] | None = None
    calls: int = 0


class Objective:
    """A loss as a host's objective. One object can serve any number of datasets and trainings, also at once."""

    split_limits: str  # The settings that can forbid every split.

    def __init__(self, loss: Loss | str) -> None:
        self.loss = as_loss(loss)
        self._trainings: _Kept[Training] = _Kept()
        self._biases: dict[int | None, dict[int, float]] = {}

    @property
    def position_bias(self) -> dict[int, float]:
        """The offset that this thread's latest training, or else any thread's, learned for each position."""
        return self._biases.get(threading.get_ident(), self._biases.get(None, {}))

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.loss!r})"

    def begin(self, loss: BoundLoss, booster: Any, dataset: Any) -> Training:
        """Check the settings of a booster's training, and prepare it."""
        raise NotImplementedError

    def gradients(self, scores: np.ndarray, fields: Fields, booster: Any, dataset: Any) -> Any:
        def bind(targets: Targets) -> Training:
            loss = BoundLoss(self.loss, targets)
            self.loss.check_learnable(targets)
            return Training(loss, Team.of()) if booster is None else self.begin(loss, booster, dataset)

        owner = booster if booster is not None else threading.current_thread() if dataset is None else dataset
        training = self._trainings.get(owner, fields, bind)
        gradients = training.loss(scores, training.team)
        if training.before_tree is not None:
            training.before_tree(booster)
        training.calls += 1
        if training.calls == _CALLS_TO_FIND_A_SPLIT and booster is not None and scores.min() == scores.max():
            warnings.warn(f"The first trees made no split. Lower {self.split_limits}, or add data.", stacklevel=3)
        self._biases[None] = self._biases[threading.get_ident()] = training.loss.position_bias
        return gradients


class MetricCallback:
    """A metric as a host's callback. Log loss and calibration error read sigmoid(score)."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.maximize, self.__name__ = metric, metric.maximize, str(metric)
        self._scorers: _Kept[Scorer] = _Kept()
        self._teams: _Kept[Team] = _Kept()

    def begin(self, booster: Any, dataset: Any) -> tuple[Team, list[str]]:
        """A booster's threads, and the names of its own metrics."""
        raise NotImplementedError

    def value(self, scores: np.ndarray, fields: Fields, booster: Any, dataset: Any) -> float:
        def checked_team() -> Team:
            team, names = self.begin(booster, dataset)
            if self.__name__ in names:
                raise ValueError(
                    f"The host also measures a metric named {self.__name__}, and would mix the two in one list. Turn "
                    "its own off: metric='None' in LightGBM, or no eval_metric in XGBoost."
                )
            return team

        team = Team.of() if booster is None else self._teams.once(booster, checked_team)
        if dataset is not None:
            scorer = self._scorers.get(dataset, fields, self.metric.bind)
        else:  # An estimator hands over arrays alone, the same ones in every round.
            owner = threading.current_thread() if booster is None else booster
            scorer = self._scorers.get(owner, fields, self.metric.bind, 0 if booster is None else id(fields["labels"]))
        scores = as_numbers(scores, "scores", len(fields["labels"])).astype(np.float64, copy=False)
        return scorer.mean(scorer.per_query(self.metric.reading(scores), team))
