"""What a loss is, and the registry of losses by name."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from gbrank.core.checks import as_numbers, check_choice, check_count, suggestion
from gbrank.core.targets import Targets
from gbrank.losses.drivers.queries import Gradients, Kernel, bind_kernel
from gbrank.simd.threads import Team

LOSSES: dict[str, type["Loss"]] = {}
LossClass = TypeVar("LossClass", bound=type["Loss"])


class Loss:
    """A frozen dataclass of options that can compute gradients for any dataset."""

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
        """The gradient and Hessian of each row, in float32. `group` holds the queries' sizes.

        A loss that draws noise draws it anew for each value of `round`.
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
        return bind_kernel(self.kernel(targets), targets, hessian_floor)

    def check_learnable(self, targets: Targets) -> None:
        if self.compares_rows and not targets.varies(targets.labels).any():
            raise ValueError(f"No query holds two different labels, so {type(self).__name__} has nothing to learn.")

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
    return LOSSES[name](**options)
