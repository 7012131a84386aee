"""scikit-learn's habits."""

import traceback

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gbrank
from gbrank import Ranker
from tests.support import HOSTS, QUICK, toy

OWN_WORDS = {  # These checks want scikit-learn's very words or exception. The ranker refuses in its own.
    "check_n_features_in_after_fitting": "The model has 4 features, but the data has 1 columns",
    "check_complex_data": "Features must be real numbers",
    "check_dtype_object": "Feature 'f0' holds {'foo': 'bar'} at row 0",
    "check_estimators_empty_data_messages": "The data has no feature columns",
    "check_fit2d_1sample": "No query holds two different labels",
    "check_fit2d_predict1d": "Features must have a row for each item",
    "check_requires_y_none": "labels must hold one number for each row",
}


class OneQuery(Ranker):
    """The checks give no qid. They also call any predict_proba, which needs calibration."""

    predict_proba = property()

    def fit(self, X, y):
        return super().fit(X, y, _one_query(X))

    def score(self, X, y):
        return super().score(X, y, _one_query(X))


def _one_query(X):
    return np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)))


@parametrize_with_checks([OneQuery(max_trees=3, validation_fraction=0)])
def test_estimator_checks(estimator, check):
    if (words := OWN_WORDS.get(check.func.__name__)) is None:
        check(estimator)
        return
    with pytest.raises((AssertionError, ValueError)) as failure:
        check(estimator)
    assert words in "".join(traceback.format_exception(failure.value))


def test_complex_features_are_refused():
    X, y, qid, _ = toy()
    with pytest.raises(ValueError, match="complex"):
        Ranker().fit(X + 1j, y, qid)


@pytest.mark.parametrize("loss", ["yetirank", {"name": "yetirank"}, gbrank.YetiRank()])
@pytest.mark.parametrize("params", [None, {"learning_rate": 0.2}])
def test_nested_options_leave_the_given_ones_alone(loss, params):
    given = repr((loss, params))
    ranker = clone(Ranker(loss, params=params).set_params(params__max_depth=2, loss__permutations=3))
    assert ranker.loss == gbrank.YetiRank(permutations=3) and ranker.params == (params or {}) | {"max_depth": 2}
    assert ranker.get_params().items() >= {"params__max_depth": 2, "loss__permutations": 3}.items()
    assert repr((loss, params)) == given


def test_nested_options_apply_to_a_loss_set_with_them():
    assert Ranker().set_params(loss__truncation=5, loss="lambdarank").loss == gbrank.LambdaRank(truncation=5)
    assert Ranker().set_params(**Ranker().get_params()).loss == "yetirank"
    with pytest.raises(TypeError, match="permutations"):
        Ranker().set_params(loss__permutation=3)


def test_a_search_over_nested_options():
    X, y, qid, _ = toy()
    grid = {"ranker__params__max_depth": [1, 3], "ranker__loss__permutations": [1, 8]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(Ranker(max_trees=10)), grid, cv=GroupKFold(2), error_score="raise")
        search.fit(X, y, qid=qid, groups=qid)
    assert len(set(search.cv_results_["mean_test_score"])) == 4


@pytest.mark.parametrize("routing", [False, True])
def test_permutation_importance_finds_the_signal(routing):
    X, y, qid, _ = toy()
    X = pd.DataFrame(X, columns=list("abcd"))
    with sklearn.config_context(enable_metadata_routing=routing):
        ranker = Ranker(**QUICK).fit(X, y, qid)
        found = permutation_importance(ranker, X, y, scoring=lambda r, X, y: r.score(X, y, qid), random_state=0)
    assert list(np.argsort(-found.importances_mean)[:2]) == [0, 1]


@pytest.mark.parametrize("host", HOSTS)
def test_a_config_constrains_columns_by_name(host, cli):
    params = "{monotone_constraints: {b: -1}, interaction_constraints: [[a], [b, c, d]]}"
    cli(
        "train c.yaml --out run", f"data: {{path: train.csv}}\nmodel: {{host: {host}, max_trees: 40, params: {params}}}"
    )
    ranker, X = Ranker.load("run"), toy()[0]

    def moved(a, b):
        return ranker.predict(pd.DataFrame(X + np.array([a, b, 0, 0]), columns=list("abcd")))

    assert (moved(0, 1) <= moved(0, 0) + 1e-6).all() and np.ptp(moved(1, 0) - moved(0, 0)) > 0
    np.testing.assert_allclose(moved(1, 1) - moved(0, 1), moved(1, 0) - moved(0, 0), atol=1e-5)
