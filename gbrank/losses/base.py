"""What a loss is, and the registry of losses by name."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from gbrank.core.checks import as_numbers, check_choice, check_count, suggestion
from gbrank.core.targets import Targets
from gbrank.losses.drivers.queries import Gradients, Kernel, bind_kernel
from gbrank.simd.threads import Team

LOSSES: dict[str, type["Loss"]] = {}
LossClass = TypeVar("LossClass", bound=type["Loss"])


class IdleOption(ValueError):
    """Its args are why an option can have no effect, and the option's name."""

    def __str__(self) -> str:
        return "{}, so leave out {}.".format(*self.args)


class Loss:
    """The base of every loss: a frozen dataclass of options that can compute gradients for any dataset.

    Losses can be added, and multiplied by a positive number. Wherever one is taken, its name works too.

    Attributes
    ----------
    name : str
        The name that stands for the loss in a config.
    calibrated : bool
        Whether sigmoid(score) is a probability.

    Examples
    --------
    >>> import gbrank
    >>> loss = gbrank.YetiRank() + 0.1 * gbrank.QueryRMSE()
    >>> isinstance(loss, gbrank.Loss), loss.calibrated
    (True, False)
    """

    name: ClassVar[str]
    side_data: ClassVar[tuple[str, ...]] = ("propensity",)  # The per-row data that the loss can use.

    def __new__(cls, *args: Any, **options: Any) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
        for option in options:
            if option not in known:
                raise TypeError(f"{cls.__name__} has no option {option!r}.{suggestion(option, known)}")
        return super().__new__(cls)

    @property
    def calibrated(self) -> bool:
        """Whether sigmoid(score) is a probability."""
        return False

    @property
    def compares_rows(self) -> bool:
        """Whether the loss learns only from differences between the labels of one query."""
        return True

    def grad_hess(
        self,
        scores: Any,
        labels: Any,
        group: Any,
        *,
        query_weights: Any = None,
        propensity: Any = None,
        sampling_probability: Any = None,
        round: int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the loss's derivatives in each row's score.

        Parameters
        ----------
        scores, labels : array-like of shape (rows,)
            Finite numbers, with the rows lying query after query.
        group : array-like of shape (queries,)
            The number of rows in each query.
        query_weights : array-like of shape (queries,), optional
            Multiplies each query's gradients and Hessians.
        propensity : array-like of shape (rows,), optional
            The chance that each row was examined, for labels that are clicks.
        sampling_probability : array-like of shape (rows,), optional
            The chance that each row was sampled. Only `Softmax` takes it.
        round : int, default=0
            The boosting round. A loss that draws noise draws it anew for each value.

        Returns
        -------
        grad, hess : float32 arrays of shape (rows,)
            The gradient, and the diagonal of the Hessian or the loss's stand-in for it.

        Examples
        --------
        >>> import gbrank
        >>> loss = gbrank.BPR()
        >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
        >>> print(grad.round(3), hess.round(3))
        [-0.5  0.5] [0.25 0.25]
        """
        check_count("round", round, 0, 2**63 - 1)
        side = {"propensity": propensity, "sampling_probability": sampling_probability}
        targets = Targets.checked(labels, group, query_weight=query_weights, **side)
        scores = as_numbers(scores, "scores", len(targets.labels)).astype(np.float64, copy=False)
        return self.bind(targets)(scores, int(round), Team.of())

    def bind(self, targets: Targets, hessian_floor: float = 0.0) -> Gradients:
        """Do the work that depends only on the dataset. Hessians will be at least `hessian_floor` x |gradient|."""
        for name in ("propensity", "sampling_probability"):
            if getattr(targets, name) is not None and name not in self.side_data:
                raise ValueError(f"{self!r} cannot use {name}=.")
        return bind_kernel(self.kernel(targets), targets, self.teaches(targets), hessian_floor)

    def teaches(self, targets: Targets) -> np.ndarray:
        """A mask of the queries that can give a gradient. A fit may leave out the others."""
        return targets.varies(targets.labels) if self.compares_rows else np.ones(len(targets.sizes), bool)

    def check_learnable(self, targets: Targets) -> None:
        if self.compares_rows and not targets.varies(targets.labels).any():
            raise ValueError(f"No query holds two different labels, so {type(self).__name__} has nothing to learn.")
        if not self.teaches(targets).any():
            raise ValueError(f"No query holds labels that {self!r} tells apart, so it has nothing to learn.")

    def _refuse_unused(self, reason: str, *options: str) -> None:
        if given := [name for name in options if self._is_given(name)]:
            raise ValueError(f"{reason}, so leave out {' and '.join(given)}.")

    def _refuse_idle(self, reasons: dict[str, str]) -> None:
        """As `_refuse_unused`, for options that stored configs may hold. `as_loss` drops them with a warning."""
        for option in filter(self._is_given, reasons):
            raise IdleOption(reasons[option], option)

    def _is_given(self, option: str) -> bool:
        return getattr(self, option) != getattr(type(self), option)

    def kernel(self, targets: Targets) -> Kernel:
        raise NotImplementedError

    def __add__(self, other: "Loss") -> "Loss":
        return LOSSES["sum"](((1.0, self), (1.0, other))) if isinstance(other, Loss) else NotImplemented

    def __mul__(self, weight: float) -> "Loss":
        return LOSSES["sum"](((weight, self),))

    __rmul__ = __mul__


def register(name: str) -> Callable[[LossClass], LossClass]:
    def add(cls: LossClass) -> LossClass:
        cls.name = name
        LOSSES[name] = cls
        return cls

    return add


def as_loss(loss: Loss | str | dict[str, Any]) -> Loss:
    """A loss from itself, its name, or a mapping of `name` and options."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type):
        raise TypeError(f"Expected a loss, got the class. Call it: {loss.__name__}().")
    options = dict(loss) if isinstance(loss, dict) else {"name": loss}
    if "name" not in options:
        raise ValueError(f"A loss needs a name beside its options, got {loss!r}.")
    name = str(options.pop("name")).lower()
    check_choice("loss", name, sorted(LOSSES))
    try:
        return LOSSES[name](**options)
    except IdleOption as idle:
        warnings.warn(f"{idle} It has no effect.", stacklevel=2)
        return as_loss({"name": name} | {key: value for key, value in options.items() if key != idle.args[1]})
