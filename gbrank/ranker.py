"""The scikit-learn estimator."""

from contextlib import suppress
from dataclasses import fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gbrank.core.checks import naming_rows
from gbrank.core.gains import Gain
from gbrank.core.query_ids import Grouping
from gbrank.core.roles import SIDE_ROLES, as_role
from gbrank.data.query_features import relative_sources
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns
from gbrank.data.schema import Encoded, Schema
from gbrank.hosts.registry import get_host
from gbrank.losses import as_loss
from gbrank.metrics import as_metric
from gbrank.model.blend import blended_scorer, in_order_of, shares_of
from gbrank.model.distributed import fit_distributed
from gbrank.model.earlier import as_model
from gbrank.model.explain import explain
from gbrank.model.folder import model_folder
from gbrank.model.model import Model
from gbrank.model.options import Options, options_of
from gbrank.model.pilot import with_learned_propensity
from gbrank.model.recipe import Recipe
from gbrank.model.training import Interrupted, fit
from gbrank.simd.threads import Team


class Ranker(Options, BaseEstimator):
    """Boosted trees that rank the rows of each query.

    A fit holds out whole queries, finds the number of trees on them, and then learns from those queries too.

    Parameters
    ----------
    loss : Loss or str, default "yetirank"
        A loss, or its name.
    host : {"lightgbm", "xgboost"}, default "lightgbm"
        The library that grows the trees.
    params : dict, optional
        The host's parameters, over the preset. One that cannot take effect is an error. Constraints can name features.
    metric : str, optional
        What early stopping and `score` measure. The default is "ndcg@10", but a calibrated loss stops on "logloss".
    gain : {"exponential", "linear"}, optional
        The metric's gain. The default is exponential for grades, and linear if any label is above 10.
    max_label : float, default 4
        The top grade, for the metric ERR.
    max_trees : int, default 2000
        The most trees to grow.
    min_trees : int, optional
        An earlier peak of the held-out metric wins only if it is significantly higher. The default is 400, or 130 from
        4,000 queries on.
    patience : int, optional
        Stop after this many trees without a better metric. The default is 100, or 30 from 4,000 queries on.
    validation_fraction : float, default 0.2
        The share of queries to hold out, up to 5,000 of them. With 0, train `max_trees` trees and never stop early.
    refit : bool, default True
        Whether the final model also learns from the held-out queries.
    categorical : list of str or int
        Categorical columns, besides those of text or of a categorical type.
    query_features : {"zscore", "rank"}, optional
        Adds each feature relative to its query. `predict` then needs `qid`, and export is refused.
    calibration : {"sigmoid", "isotonic"}, optional
        Fits probabilities on the held-out queries.
    random_state : int, RandomState or None, default 0
        Seeds the split and the trees.
    n_jobs : int, optional
        The most threads to use, which does not change the model. By default a fit takes the cores that are idle, or
        one for small data.

    Attributes
    ----------
    booster_ : lightgbm.Booster or xgboost.Booster
        The native model.
    n_trees_ : int
        Its number of trees.
    gain_ : str
        The gain that stopping and `score` use.
    chosen_ : dict
        What the fit settled from the data: the host's parameters, the trees before and after the refit, and for each
        id column its statistic, or that it was left out.
    validation_curve_ : list of float
        The held-out metric after each tree.
    position_bias_ : dict
        The score offset that was learned for each position, against the first. Predictions leave it out.
    feature_importances_ : array
        Each feature's share of the trees' total gain, with that of its query-relative form.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import gbrank
    >>> train, test = gbrank.synthetic(200), gbrank.synthetic(50, seed=1)
    >>> ranker = gbrank.Ranker(max_trees=50).fit(train.table, train.labels, train.qid)
    >>> ranker.score(test.table, test.labels, test.qid) > 0.6
    True
    """

    # With metadata routing on, these reach the estimator without a call to set_fit_request.
    __metadata_request__fit = dict.fromkeys(("qid", "init_model", "label_weights", *SIDE_ROLES), True)
    __metadata_request__score = dict.fromkeys(("qid", *SIDE_ROLES.keys() - {"split_by", "time"}), True)
    __metadata_request__predict = dict.fromkeys(("qid", "init_score"), True)
    __metadata_request__predict_proba = dict.fromkeys(("qid", "init_score"), True)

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
        time: Any = None,
        init_score: Any = None,
        init_model: Any = None,
        label_weights: Any = None,
        eval_set: tuple[Any, ...] | None = None,
    ) -> Self:
        """Train on rows that may come in any order.

        A long fit shows its progress in a terminal or a notebook. Ctrl-C raises KeyboardInterrupt, and leaves the
        ranker fitted with the best trees so far, without a refit.

        Parameters
        ----------
        X : array, sparse matrix, dataframe, dict of columns, list of dicts, or the `table` of `read`
            The features. NaN is a missing value, and an absent entry of a sparse matrix is 0.
        y : array
            Each row's label, or a column for each of several labels. Higher is better.
        qid : array
            Each row's query id, of any type.
        query_weights : mapping, pandas Series or array, optional
            A weight for each id, or for each query in the order of their first rows.
        sample_weight : array, optional
            A weight for each row. Only the ratios of weights matter.
        propensity : array, optional
            For clicks: each row's chance of being examined, which corrects the position bias.
        position : array, optional
            For clicks: where each row was shown. The bias of each position is then learned along with the trees.
        sampling_probability : array, optional
            Each row's chance of being drawn as a negative, for the loss `Softmax`.
        split_by : array, optional
            A key for each row. Slates that share one count as one query and, without `time`, stay on one side of the
            split. By default, so do slates that hold the very same rows.
        time : array, optional
            Each row's number, date or datetime. A query's time is its earliest row's. The latest queries are then the
            ones held out, and an id's statistic sees only earlier queries.
        init_score : array, optional
            Each row's first-stage score, which the trees add to. `predict` then needs it too.
        init_model : Ranker or path, optional
            An earlier model, or its folder, to add trees to. `max_trees` counts only the new ones.
        label_weights : list or mapping, optional
            A weight for each column of `y`. Each label's gradients are weighed and summed. Only the ratios matter.
        eval_set : tuple, optional
            (X, y, qid) to stop on in place of held-out queries, and then any `init_score` of its rows. It is taken as
            unbiased, and never trained on.

        Returns
        -------
        The ranker itself.

        Examples
        --------
        >>> import gbrank
        >>> ranker = gbrank.Ranker(max_trees=5).fit([[0.1], [0.9], [0.3], [0.8]], [0, 1, 0, 1], qid=[7, 7, 8, 8])
        >>> ranker.n_trees_
        5
        """
        side, earlier = _side(locals()), None if init_model is None else as_model(init_model)
        recipe = self._recipe(init_model=earlier, label_weights=label_weights)
        data = _as_data(Schema.learn(X, () if self.categorical is None else self.categorical), y, qid, side)
        valid = None
        if eval_set is not None:
            if len(eval_set) not in (3, 4) or isinstance(eval_set[0], tuple):
                raise ValueError("eval_set must be one tuple: (X, y, qid).")
            if recipe.validation_fraction == 0 and recipe.calibration is None:
                raise ValueError(
                    "validation_fraction=0 turns off early stopping, so eval_set would not be used. Leave the fraction "
                    "at its default: with eval_set, no training query is held out."
                )
            own = {"init_score": eval_set[3] if len(eval_set) == 4 else None}
            schema = data.schema if earlier is None else earlier.schema
            valid = _as_data(Encoded(schema.encode(eval_set[0]), schema), eval_set[1], eval_set[2], own)
        try:
            result, finished = fit(recipe, data, valid), True
        except Interrupted as stop:
            result, finished = stop.fit, False
        self.model_, self.validation_curve_ = result.model.prepared(), result.curve
        if not finished:
            raise KeyboardInterrupt(f"The ranker holds its best {self.n_trees_} trees so far, to use or save.")
        return self

    def fit_distributed(self, data: Any, client: Any, *, init_model: Any = None, **columns: Any) -> Self:
        """Train on a Dask cluster, as `fit` does in one process.

        Parameters
        ----------
        data : Dask dataframe or path
            The rows in any order, or Parquet files that every worker can read.
        client : distributed.Client
            The cluster.
        init_model : Ranker or path, optional
            An earlier model, or its folder, to add trees to.
        **columns
            The columns' roles, as in `read`.

        Returns
        -------
        The ranker itself.

        Examples
        --------
        >>> import gbrank
        >>> def train(client):
        ...     return gbrank.Ranker(max_trees=300).fit_distributed("rows", client, qid="search", label="click")
        """
        columns = {"categorical": self.categorical} | columns
        result = fit_distributed(self._recipe(init_model=init_model), client, data, Columns.checked(columns))
        self.model_, self.validation_curve_ = result.model.prepared(), result.curve
        return self

    def predict(self, X: Any, qid: Any = None, *, init_score: Any = None) -> np.ndarray:
        """Score rows. Within a query, higher is better.

        The scores are the host's own, from a faster scorer. Many threads can call it at once.

        Parameters
        ----------
        X : as in `fit`
            Named columns are matched by name, and others by position. A category that is new counts as missing, and so
            does a key that only some dicts of a list have.
        qid : array, optional
            Only a model with `query_features` needs it.
        init_score : array, optional
            Each row's first-stage score, if the model was trained on top of one. The result includes it.

        Returns
        -------
        A score for each row, in the caller's order.

        Examples
        --------
        >>> import gbrank
        >>> ranker = gbrank.Ranker(max_trees=5).fit([[0.1], [0.9], [0.3], [0.8]], [0, 1, 0, 1], qid=[7, 7, 8, 8])
        >>> int(ranker.predict([[0.1], [0.9]]).argmax())
        1
        """
        return self._model.predict(X, qid, self.n_jobs, init_score)

    def explain(self, X: Any, qid: Any = None, *, init_score: Any = None) -> np.ndarray:
        """Divide each row's score among its columns, by the host's own SHAP values.

        Parameters
        ----------
        X, qid, init_score
            As in `predict`.

        Returns
        -------
        A row for each of X's, which adds up to its score. It has a column for each feature, in the order of training,
        and then the score of an average training row, plus any `init_score`. A query-relative feature counts towards
        the one that it came from.

        Examples
        --------
        >>> import gbrank
        >>> data = gbrank.synthetic(50, features=3)
        >>> ranker = gbrank.Ranker(max_trees=5).fit(data.table, data.labels, data.qid)
        >>> ranker.explain(data.features[:2]).shape
        (2, 4)
        """
        return explain(self._model, X, qid, self.n_jobs, init_score)

    def predict_proba(self, X: Any, qid: Any = None, *, init_score: Any = None) -> np.ndarray:
        """Give probabilities. It needs `calibration`, or the loss "bce" or "rcr".

        Parameters
        ----------
        X, qid, init_score
            As in `predict`.

        Returns
        -------
        Two columns, as in scikit-learn: the chances of label 0 and of label 1.

        Examples
        --------
        >>> import gbrank
        >>> data = gbrank.synthetic(50)
        >>> ranker = gbrank.Ranker("bce", max_trees=5).fit(data.table, data.labels > 1, data.qid)
        >>> ranker.predict_proba(data.features[:3]).shape
        (3, 2)
        """
        chances = self._model.probabilities(self.predict(X, qid, init_score=init_score))
        return np.column_stack([1 - chances, chances])

    def expected_value(self, X: Any, value: Any, qid: Any = None, *, init_score: Any = None) -> np.ndarray:
        """Multiply each row's chance of label 1 by its value.

        Parameters
        ----------
        X, qid, init_score
            As in `predict`.
        value : array
            Each row's price or bid.

        Returns
        -------
        The expected value of each row.

        Examples
        --------
        >>> import gbrank
        >>> data = gbrank.synthetic(50)
        >>> ranker = gbrank.Ranker("bce", max_trees=5).fit(data.table, data.labels > 1, data.qid)
        >>> int(ranker.expected_value(data.features[:2], [0, 10]).argmax())
        1
        """
        chances = self.predict_proba(X, qid, init_score=init_score)[:, 1]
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
        init_score: Any = None,
    ) -> float:
        """Measure the ranker's `metric`.

        Parameters
        ----------
        X, y, qid, query_weights, sample_weight, propensity, sampling_probability, init_score
            As in `fit`.
        position : array, optional
            A short run of a separate model turns these into propensities, so that every ranker is judged alike.

        Returns
        -------
        The mean over the queries, negated if less is better. Several labels count with the weights of the fit.

        Examples
        --------
        >>> import gbrank
        >>> X, y, qid = [[0.1], [0.9], [0.3], [0.8]], [0, 1, 0, 1], [7, 7, 8, 8]
        >>> gbrank.Ranker(max_trees=5, metric="mrr").fit(X, y, qid).score(X, y, qid)
        1.0
        """
        side, model = _side(locals()), self._model
        data = _as_data(Encoded(model.schema.encode(X), model.schema), y, qid, side)
        data = with_learned_propensity(data, data, 0, self.n_jobs)
        metric = as_metric(self.metric or "ndcg@10", self.gain or self.gain_, max_label=self.max_label)
        with naming_rows(data.source_rows):
            targets = in_order_of(self.chosen_.get("labels", []), data.targets)
            shares = shares_of(model.label_shares, targets) if targets.label_columns else None
            scorer = blended_scorer(metric, targets, shares)
        scores = self.predict(data.table, data.qid, init_score=data.columns.get("init_score"))
        scores = metric.reading(scores, model.probabilities)
        return scorer.mean(scorer.per_query(scores, Team.of(self.n_jobs))) * (1 if metric.maximize else -1)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder, which holds no pickle. `load`, `gbrank predict` and `gbrank export` read it.

        Parameters
        ----------
        folder : path
            A folder that does not exist yet, or is empty.
        overwrite : bool
            Whether to replace an earlier run. Other files are never replaced.

        Examples
        --------
        >>> import gbrank
        >>> data = gbrank.synthetic(50)
        >>> gbrank.Ranker(max_trees=5).fit(data.table, data.labels, data.qid).save("run")
        """
        with model_folder(self._model, Path(folder), overwrite):
            pass

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a run folder.

        Parameters
        ----------
        folder : path
            What `save` or `gbrank train` wrote.

        Returns
        -------
        A fitted ranker, with the options of its training. A loss that holds your own code is not stored.

        Examples
        --------
        >>> import gbrank
        >>> data = gbrank.synthetic(50)
        >>> gbrank.Ranker(max_trees=5, metric="map").fit(data.table, data.labels, data.qid).save("run")
        >>> gbrank.Ranker.load("run").metric
        'map'
        """
        model = Model.load(Path(folder))
        ranker = cls(host=model.host, query_features=model.query_features).set_params(**model.options or {})
        ranker.model_, ranker.loss = model, as_loss(ranker.loss) if isinstance(ranker.loss, dict) else ranker.loss
        return ranker

    @property
    def booster_(self) -> Any:
        return self._model.booster

    @property
    def n_trees_(self) -> int:
        return self._model.trees

    @property
    def chosen_(self) -> dict[str, Any]:
        return self._model.chosen or {}

    @property
    def gain_(self) -> Gain:
        return self._model.gain or self.gain or "exponential"

    @property
    def position_bias_(self) -> dict[int, float]:
        return self._model.position_bias

    @property
    def feature_importances_(self) -> np.ndarray:
        model = self._model
        gains = get_host(model.host).importances(model.booster).astype(np.float64)
        own, relative = np.split(gains, [len(model.schema.names)])
        own[relative_sources(model.schema, model.query_features)] += relative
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
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the options, as in scikit-learn.

        Parameters
        ----------
        deep : bool, default True
            Whether to add the loss's options as `loss__NAME`, and the entries of `params` as `params__NAME`.

        Returns
        -------
        The options by name.

        Examples
        --------
        >>> import gbrank
        >>> gbrank.Ranker(params={"max_depth": 4}).get_params()["params__max_depth"]
        4
        """
        options = super().get_params(deep)
        if deep:
            with suppress(ValueError, TypeError):  # It is for `fit` to refuse a bad loss.
                options |= {f"loss__{name}": value for name, value in _loss_options(as_loss(self.loss)).items()}
            if isinstance(self.params, dict):
                options |= {f"params__{name}": value for name, value in self.params.items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Change options, as in scikit-learn. The loss and the dict that the ranker was given stay as they are.

        Parameters
        ----------
        **options
            The ranker's own, `loss__NAME` for an option of the loss, and `params__NAME` for a parameter of the host.

        Returns
        -------
        The ranker itself.

        Examples
        --------
        >>> import gbrank
        >>> ranker = gbrank.Ranker().set_params(params__max_depth=4, loss__permutations=16)
        >>> ranker.params, ranker.loss.permutations
        ({'max_depth': 4}, 16)
        """
        of_loss, of_host = (
            {key.removeprefix(prefix): options.pop(key) for key in list(options) if key.startswith(prefix)}
            for prefix in ("loss__", "params__")
        )
        super().set_params(**options)
        if of_loss and (changed := replace(loss := as_loss(self.loss), **of_loss)) != loss:  # type: ignore[type-var]
            self.loss = changed
        if of_host:
            self.params = {**(self.params or {}), **of_host}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _recipe(self, **of_this_fit: Any) -> Recipe:
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1))
        options = options_of(self)
        options["random_state"] = seed
        return Recipe(**options, **of_this_fit)


def _loss_options(loss: Any) -> dict[str, Any]:
    return {field.name: getattr(loss, field.name) for field in fields(loss) if field.init}


def _side(arguments: dict[str, Any]) -> dict[str, Any]:
    """A method's side data, by role."""
    return {role: arguments.get(keyword) for keyword, role in SIDE_ROLES.items()}


def _as_data(table: Encoded, y: Any, qid: Any, side: dict[str, Any]) -> RankingData:
    if qid is None:
        raise ValueError(
            "qid= is needed: the query id of each row. To pass it through a Pipeline or a search, first call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    grouping = Grouping.of(qid, table.matrix.shape[0])
    return RankingData.grouped(table.matrix, table.schema, grouping.targets(y, **side), grouping)
