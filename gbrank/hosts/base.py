"""What training, saving and exporting need from a host."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, cast, get_args

import numpy as np
from scipy import sparse

from gbrank.core.checks import check_choice, import_extra
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix
from gbrank.hosts.callbacks import Objective
from gbrank.losses import Loss
from gbrank.serving.trees import Tree
from gbrank.simd.threads import Team

HostName = Literal["lightgbm", "xgboost", "catboost"]
_MAX_DENSE_CELLS = 2**31


@dataclass(frozen=True)
class Job:
    """One run of a host. After each tree, `watch` gets the scores of `valid` and says whether to stop."""

    train: RankingData
    objective: Loss | str  # Text names one of the host's own objectives.
    params: dict[str, Any]
    trees: int
    threads: int
    seed: int
    valid: RankingData | None = None
    watch: Callable[[np.ndarray, Team], bool] | None = None
    patience: int = 0  # For a host that cannot be watched as it trains.
    mix_trees: bool = False  # Whether `extra_trees` is the preset's, which mixes in exact trees.
    start: float = 0.0  # The score before the first tree. It becomes part of the model.


@dataclass(frozen=True)
class Trained:
    booster: Any
    objective: Objective | None = None
    watching_seconds: float = 0.0  # Set where `watch` ran after training, and its time should not count.

    @property
    def position_bias(self) -> dict[int, float]:
        return {} if self.objective is None else self.objective.position_bias


class Host(Protocol):
    """The functions of a host's `booster` module."""

    MODEL_FILE: str
    L2: str  # The name of the L2 penalty on leaves.
    SEARCH_SPACE: dict[str, Any]  # For `tune`. By name: a list of choices, or (low, high, on a log scale).

    def check_params(self, params: dict[str, Any]) -> dict[str, Any]: ...
    def preset(self, loss: Loss | None, n_rows: int | None, n_queries: int | None) -> dict[str, Any]: ...
    def train(self, job: Job) -> Trained: ...
    def finished(self, booster: Any, count: int, features: Matrix) -> Any:
        """The first `count` trees, free of the training data, whose `features` these were."""

    def predict(self, booster: Any, matrix: Matrix, threads: int) -> np.ndarray: ...
    def importances(self, booster: Any) -> np.ndarray: ...
    def save(self, booster: Any, path: Path) -> None: ...
    def load(self, path: Path) -> Any: ...


class Exporter(Host, Protocol):
    def adopt(self, booster: Any) -> tuple[Any, list[str]]: ...
    def trees(self, booster: Any, names: list[str]) -> list[Tree]: ...


def get_exporter(name: str) -> Exporter:
    if name == "catboost":
        raise ValueError("A CatBoost run needs no export: its model.cbm is CatBoost's own file.")
    return cast(Exporter, get_host(name))


def get_host(name: str) -> Host:
    check_choice("host", name, get_args(HostName))
    import_extra(name, name)
    return importlib.import_module(f"gbrank.hosts.{name}.booster")


def dense(matrix: Matrix) -> np.ndarray:
    """For a host that would take a sparse matrix's absent entries as missing, where gbrank means 0."""
    if not sparse.issparse(matrix):
        return matrix
    if matrix.shape[0] * matrix.shape[1] > _MAX_DENSE_CELLS:
        raise ValueError(
            f"This host needs the sparse matrix of shape {matrix.shape} made dense, which passes the limit of "
            f"{_MAX_DENSE_CELLS:,} cells. Use host='lightgbm'."
        )
    return matrix.astype(np.float32).toarray()
