"""The options of a training. `Ranker`, configs and run folders all take them from here; `Ranker` documents them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gbrank.clicks.calibration import CalibrationMethod
from gbrank.core.gains import Gain
from gbrank.data.query_features import QueryFeatures
from gbrank.hosts.registry import DEFAULT_HOST
from gbrank.losses import LOSSES, Loss


@dataclass(eq=False, repr=False)
class Options:
    loss: Loss | str = "yetirank"
    host: str = DEFAULT_HOST
    _: KW_ONLY
    params: dict[str, Any] | None = None
    metric: str | None = None
    gain: Gain | None = None
    max_label: float = 4
    max_trees: int = 2000
    min_trees: int | None = None
    patience: int | None = None
    validation_fraction: float = 0.2
    refit: bool = True
    categorical: Sequence[str | int] = ()
    query_features: QueryFeatures | None = None
    calibration: CalibrationMethod | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None


def options_of(holder: Options) -> dict[str, Any]:
    return {field.name: getattr(holder, field.name) for field in dataclasses.fields(Options)}


def as_json(value: Any) -> Any:
    """Options as JSON can hold them. A loss becomes what `as_loss` takes, unless it holds a user's code."""
    if isinstance(value, Loss):
        if type(value) not in LOSSES.values():
            return f"your own {type(value).__name__}"
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        given = {one.name: getattr(value, one.name) for one in fields if getattr(value, one.name) != one.default}
        return {"name": value.name} | as_json(given)
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return [as_json(item) for item in value] if hasattr(value, "__iter__") else str(value)
