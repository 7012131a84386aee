"""The scikit-learn estimator."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gbrank.clicks.calibration import CalibrationMethod
from gbrank.core.checks import check_choice, naming_rows
from gbrank.core.gains import Gain
from gbrank.core.query_ids import Grouping
from gbrank.core.roles import SIDE_ROLES, as_role
from gbrank.data.query_features import QueryFeatures
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns
from gbrank.data.schema import Schema
from gbrank.hosts.base import get_host
from gbrank.losses import Loss, as_loss
from gbrank.metrics import Metric, as_metric
from gbrank.model.distributed import fit_distributed
from gbrank.model.folder import model_folder
from gbrank.model.model import Model
from gbrank.model.pilot import with_learned_propensity
from gbrank.model.recipe import Recipe
from gbrank.model.training import fit
from gbrank.simd.threads import Team

_ROUTED = ("qid", *(SIDE_ROLES.keys() - {"split_by"}))


class Ranker(BaseEstimator):
    """Boosted trees that rank the rows of each query.

    - `loss`: a gbrank loss or its name. `host`: "lightgbm" or "xgboost". `params`: host parameters, over the preset.
    - `metric`: what early stopping and `score` measure. None is "ndcg@10", or "logloss" to stop a calibrated loss.
      `gain` and `max_label` are the metric's.
    - `validation_fraction`: the share of queries held out to find the number of trees. 0 trains `max_trees`.
    - `patience`: stop after this many trees without a better metric. Fewer than `min_trees` need significant evidence.
    - `refit`: train again on all the queries, with the number of trees that was found, if a tenth of the rows or
      more were held out.
    - `categorical`: names or indices of categorical columns, besides those of a text or categorical type.
    - `query_features`: "zscore" or "rank" adds each feature relative to its query. Serving must then do the same.
    - `calibration`: "sigmoid" or "isotonic", fitted on the held-out queries.
    """

    # With metadata routing on, these reach the estimator without a call to set_fit_request.
    __metadata_request__fit = dict.fromkeys((*_ROUTED, "split_by"), True)
    __metadata_request__score = dict.fromkeys(_ROUTED, True)
    __metadata_request__predict = dict.fromkeys(("qid",), True)
    __metadata_request__predict_proba = dict.fromkeys(("qid",), True)

    def __init__(
        self,
        loss: Loss | str = "yetirank",
        host: str = "lightgbm",
        *,
        params: dict[str, Any] | None = None,
        metric: str | None = None,
        gain: Gain = "exponential",
        max_label: float = 4,
        max_trees: int = Recipe.max_trees,
        min_trees: int = Recipe.min_trees,
        patience: int = Recipe.patience,
        validation_fraction: float = Recipe.validation_fraction,
        refit: bool = Recipe.refit,
        categorical: Sequence[str | int] = (),
        query_features: QueryFeatures | None = None,
        calibration: CalibrationMethod | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.host = host
        self.params = params
        self.metric = metric
        self.gain = gain
        self.max_label = max_label
        self.max_trees = max_trees
        self.min_trees = min_trees
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.refit = refit
        self.categorical = categorical
        self.query_features = query_features
        self.calibration = calibration
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        qid: Any = None,
        *,
        query_weights: Any = None,
        sample_weight: Any = None,
        propensity: Any = None,
        position: Any = None,
        sampling_probability: Any = None,
        split_by: Any = None,
        eval_set: tuple[Any, Any, Any] | None = None,
    ) -> Self:
        """Rows may come in any order. `query_weights` is as in `evaluate`; the other arrays hold a value a row.

        Queries that share a `split_by` key stay on one side of the split. `eval_set` is (X, y, qid) to stop on in place
        of held-out queries; its labels are taken as unbiased, and it is never trained on.
        """
        recipe, schema = self._recipe(), Schema.infer(X, () if self.categorical is None else self.categorical)
        side = {"propensity": propensity, "position": position, "sampling_probability": sampling_probability}
        data = _as_data(schema, X, y, qid, query_weights, sample_weight, split_by, **side)
        if eval_set is not None and (len(eval_set) != 3 or isinstance(eval_set[0], tuple)):
            raise ValueError("eval_set must be one tuple: (X, y, qid).")
        if eval_set is not None and recipe.validation_fraction == 0 and recipe.calibration is None:
            raise ValueError(
                "validation_fraction=0 turns off early stopping, so eval_set would not be used. Leave the fraction "
                "at its default: with eval_set, no training query is held out."
            )
        result = fit(recipe, data, None if eval_set is None else _as_data(schema, *eval_set))
        self.model_, self.validation_curve_ = result.model, result.curve
        return self

    def fit_distributed(self, data: Any, client: Any, **columns: Any) -> Self:
        """Train `max_trees` trees on a Dask cluster, from a Dask dataframe or the path of Parquet files.

        The keywords name the columns, as in `read`.
        """
        columns = {"categorical": self.categorical} | columns
        self.model_ = fit_distributed(self._recipe(), client, data, Columns.checked(columns))
        self.validation_curve_ = []
        return self

    def predict(self, X: Any, qid: Any = None) -> np.ndarray:
        """Scores in the caller's row order. Only a model with `query_features` needs `qid`."""
        return self._model.predict(X, qid, self.n_jobs)

    def predict_proba(self, X: Any, qid: Any = None) -> np.ndarray:
        """Two columns, as in scikit-learn: the chances of label 0 and of label 1. Needs a calibrated model."""
        chances = self._model.probabilities(self.predict(X, qid))
        return np.column_stack([1 - chances, chances])

    def expected_value(self, X: Any, value: Any, qid: Any = None) -> np.ndarray:
        """The chance of label 1 times each row's price or bid."""
        chances = self.predict_proba(X, qid)[:, 1]
        return chances * as_role("value", value, "value", len(chances))

    def score(
        self,
        X: Any,
        y: Any,
        qid: Any = None,
        *,
        query_weights: Any = None,
        sample_weight: Any = None,
        propensity: Any = None,
        position: Any = None,
        sampling_probability: Any = None,
    ) -> float:
        """`metric`, negated if less is better. Positions are turned into propensities that no model has a say in."""
        side = {"propensity": propensity, "position": position, "sampling_probability": sampling_probability}
        data = _as_data(self._model.schema, X, y, qid, query_weights, sample_weight, **side)
        data = with_learned_propensity(data, data, 0, self.n_jobs)
        metric, scores = self._metric(), self.predict(data.table, data.qid)
        scores = self._model.probabilities(scores) if metric.takes_probabilities else scores
        with naming_rows(data.source_rows):
            scorer = metric.bind(data.targets)
        return scorer.mean(scorer.per_query(scores, Team.of(self.n_jobs))) * (1 if metric.maximize else -1)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """As a run folder, which holds no pickle. `Ranker.load`, `gbrank predict` and `gbrank export` read it."""
        with model_folder(self._model, Path(folder), overwrite):
            pass

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """A saved model, ready to predict. Its training options are not restored."""
        model = Model.load(Path(folder))
        ranker = cls(host=model.host, query_features=model.query_features)
        ranker.model_ = model
        return ranker

    @property
    def booster_(self) -> Any:
        return self._model.booster

    @property
    def n_trees_(self) -> int:
        return self._model.trees

    @property
    def position_bias_(self) -> dict[int, float]:
        """The score offset learned for each position, against the first. Predictions leave it out."""
        return self._model.position_bias

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the trees' total gain, with that of its query-relative form."""
        schema, gains = self._model.schema, get_host(self._model.host).importances(self.booster_).astype(np.float64)
        own, relative = np.split(gains, [len(schema.names)])
        if len(relative):
            own[[name not in schema.categories for name in schema.names]] += relative
        return own / (own.sum() or 1)

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._model.schema.named:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return np.array(self._model.schema.names, object)

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _metric(self) -> Metric:
        return as_metric(self.metric or "ndcg@10", self.gain, max_label=self.max_label)

    def _recipe(self) -> Recipe:
        check_choice("host", self.host, ("lightgbm", "xgboost"))
        loss = as_loss(self.loss)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Recipe(
            objective=loss,
            host=self.host,
            params=self.params or {},
            metric=None if self.metric is None and loss.calibrated else self._metric(),
            max_trees=self.max_trees,
            min_trees=self.min_trees,
            patience=self.patience,
            validation_fraction=self.validation_fraction,
            refit=self.refit,
            query_features=self.query_features,
            calibration=self.calibration,
            seed=int(seed),
            threads=self.n_jobs,
        )


def _grouping(qid: Any, rows: int) -> Grouping:
    if qid is None:
        raise ValueError(
            "qid= is needed: the query id of each row. To pass it through a Pipeline or a search, first call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return Grouping.of(qid, rows)


def _as_data(
    schema: Schema,
    X: Any,
    y: Any,
    qid: Any,
    query_weights: Any = None,
    row_weights: Any = None,
    split_by: Any = None,
    **side: Any,
) -> RankingData:
    features = schema.encode(X)
    grouping = _grouping(qid, features.shape[0])
    targets = grouping.targets(y, query_weight=query_weights, weight=row_weights, split_by=split_by, **side)
    return RankingData.grouped(features, schema, targets, grouping)
