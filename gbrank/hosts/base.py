"""What training, saving and exporting need from a host."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Matrix, Schema
from gbrank.hosts.settings import ByFeature, Use
from gbrank.metrics import Metric
from gbrank.serving.forest import Forest
from gbrank.simd.threads import Team

_MAX_DENSE_CELLS = 2**31


class Watcher(Protocol):
    """Gets the held-out scores after each tree, and says whether to stop."""

    metric: Metric
    curve: list[float]
    patience: int

    def __call__(self, scores: np.ndarray, team: Team) -> bool: ...


@dataclass(frozen=True)
class Job:
    """One run of a host."""

    train: RankingData
    objective: (
        Callable[[np.ndarray, Team], tuple[np.ndarray, np.ndarray]] | str
    )  # Text names one of the host's own objectives.
    params: dict[str, Any]
    trees: int
    threads: int
    seed: int
    valid: RankingData | None = None  # Without it, `watch` gets the scores of `train`.
    watch: Watcher | None = None
    given: Collection[str] = ()  # The parameters that are the caller's, and not the preset's.
    start: float = 0.0  # The score before the first tree. It becomes part of the model.
    on_tree: Callable[[int], bool] = lambda trees: False  # Gets the count after `watch`, and can end the run.


@dataclass(frozen=True)
class Finish:
    """How a trained booster becomes a model's: its first `trees`, edited, over all the features of `schema`."""

    trees: int
    edit: Callable[[Forest], Forest]
    schema: Schema
    kept: np.ndarray  # The features that training saw.
    earlier: Any = None  # A finished booster, whose trees come first.


class Host(Protocol):
    """The functions of a host's `booster` module."""

    MODEL_FILE: str
    L2: str  # The name of the L2 penalty on leaves.
    SEARCH_SPACE: dict[str, Any]  # For `tune`. By name: a list of choices, or (low, high, on a log scale).
    DEFAULT_OBJECTIVE: str | None  # Set for a host that runs only its own objectives.
    IN_FLOAT32: bool  # Whether it rounds features to float32.

    def check_params(self, params: Mapping[str, Any], allowed: Collection[Use]) -> dict[str, Any]: ...
    def by_feature(self, params: dict[str, Any], features: ByFeature) -> dict[str, Any]: ...
    def rewrites_trees(self, params: Mapping[str, Any]) -> bool: ...
    def is_plain_sum(self, params: Mapping[str, Any]) -> bool:
        """Whether a forest holds all of the model, so that the host may train on other columns than the model's."""

    def preset(self, n_rows: int | None, n_queries: int | None) -> dict[str, Any]: ...
    def train(self, job: Job) -> Any: ...
    def count_trees(self, booster: Any) -> int: ...
    def finished(self, booster: Any, finish: Finish) -> Any: ...
    def forest(self, booster: Any) -> Forest | None: ...
    def predict(self, booster: Any, matrix: Matrix, threads: int, trees: int = 0) -> np.ndarray:
        """By the first `trees` trees, or by all."""

    def contributions(self, booster: Any, matrix: Matrix, threads: int) -> np.ndarray:
        """SHAP values: a column for each feature, and then the expected score."""

    def importances(self, booster: Any) -> np.ndarray: ...
    def save(self, booster: Any, path: Path) -> None: ...
    def load(self, path: Path) -> Any: ...
    def check_native(self, schema: Schema) -> None:
        """Refuse to export a native model that would misread the table that it was trained on."""

    def adopt(self, source: Any) -> tuple[Any, list[str]] | None:
        """A user's own booster or estimator of this host, as a booster and its features' names."""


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
