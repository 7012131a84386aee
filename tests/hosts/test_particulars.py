import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.base import clone

import gbrank
from tests.support import dataset, toy


def test_lgbm_ranker_grows_the_trees_of_lgb_train():
    X, y, _, group = toy()
    weights = np.arange(1, 61) / 30
    ranker = clone(lgb.LGBMRanker(objective=gbrank.lightgbm_objective("bpr"), n_estimators=5, verbosity=-1))
    ranker.fit(X, y, np.repeat(weights, group), group=group)
    booster = lgb.train({"objective": gbrank.lightgbm_objective("bpr")}, dataset("lightgbm", X, y, group, weights), 5)
    np.testing.assert_allclose(ranker.predict(X), booster.predict(X), atol=1e-9)


def test_lgbm_ranker_takes_the_preset_and_the_metric():
    X, y, qid, group = toy()
    ranker = lgb.LGBMRanker(n_estimators=6, **gbrank.lightgbm_params("yetirank"))
    ranker.fit(
        X, y, group=group, eval_set=[(X.copy(), y)], eval_group=[group], eval_metric=gbrank.lightgbm_metric("map")
    )
    booster = lgb.train(gbrank.lightgbm_params("yetirank"), dataset("lightgbm", X, y, group), 6)
    np.testing.assert_allclose(ranker.predict(X), booster.predict(X), atol=1e-9)
    expected = gbrank.evaluate(booster.predict(X), y, qid, "map")["map"]
    assert ranker.evals_result_["valid_0"]["map"][-1] == pytest.approx(expected)


def test_xgboost_stopping_in_the_wrong_direction_is_refused():
    X, y, _, group = toy()
    data, options = (
        dataset("xgboost", X, y, group),
        {"obj": gbrank.xgboost_objective("bpr"), "early_stopping_rounds": 2},
    )
    with pytest.raises(ValueError, match="needs maximize=True"):
        xgb.train(
            {}, data, 3, evals=[(data, "a")], custom_metric=gbrank.xgboost_metric("mrr"), maximize=False, **options
        )


def test_the_presets_take_data_that_is_built_already():
    X, y, _, group = toy()
    data = lgb.Dataset(X, y, group=group, params={"verbosity": -1}).construct()
    assert lgb.train(gbrank.lightgbm_params("bpr"), data, 2).num_trees() == 2
    matrix = xgb.QuantileDMatrix(X, y, group=group)
    assert (
        xgb.train(gbrank.xgboost_params("bpr"), matrix, 2, obj=gbrank.xgboost_objective("bpr")).num_boosted_rounds()
        == 2
    )


def test_the_preset_can_split_at_a_features_highest_threshold():
    """LightGBM's extra_trees alone never does."""
    stars = np.random.default_rng(0).integers(1, 6, (2000, 1))
    y, qid = stars[:, 0] == 5, np.arange(2000) // 10
    booster = lgb.train(gbrank.lightgbm_params("bpr"), dataset("lightgbm", stars, y, [10] * 200), 40)
    for model in (booster, gbrank.Ranker(max_trees=40).fit(stars, y, qid)):
        assert np.diff(model.predict([[4], [5]])) > 0.2
