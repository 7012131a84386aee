import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gbrank
from gbrank import Ranker
from gbrank.data.query_features import with_query_features
from gbrank.data.schema import Encoded, Schema
from gbrank.hosts.lightgbm import booster
from gbrank.model.cores import threads_for
from gbrank.simd.threads import usable_threads
from tests.support import HOSTS, QUICK, ndcg, toy

each_host = pytest.mark.parametrize("host", HOSTS)


def shop_frame():
    """Only the text column tells the label."""
    X, _, qid, _ = toy()
    shops = np.random.default_rng(0).choice(["b", "a", "d", "c"], len(X))
    frame = pd.DataFrame({"noise: [x]": np.where(X[:, 0] > 1, np.nan, X[:, 0]), "shop": shops, "flag": X[:, 1] > 0})
    return (
        frame.assign(count=pd.array(np.where(X[:, 2] > 1, None, 3), "Int64")),
        np.isin(shops, ["a", "d"]).astype(int),
        qid,
    )


@each_host
def test_frames_with_missing_values_and_categories(host):
    frame, y, qid = shop_frame()
    ranker = Ranker(host=host, **QUICK).fit(frame, y, qid)
    expected = ranker.predict(frame)
    assert ndcg(expected, y, qid) > 0.99 and ranker.feature_importances_.argmax() == 1
    assert ranker.feature_names_in_.tolist() == list(frame)
    recoded = frame.assign(shop=pd.Categorical(frame.shop, ["z", "d", "c", "b", "a"]), extra="ignored")
    for same in (recoded, pl.from_pandas(frame), pl.from_pandas(recoded), frame.astype({"shop": object})):
        np.testing.assert_array_equal(ranker.predict(same), expected)
    with pytest.warns(UserWarning, match="Nearly all values of 'shop'"):
        unseen = ranker.predict(frame.assign(shop="unseen"))
    np.testing.assert_array_equal(unseen, ranker.predict(frame.assign(shop=None)))
    with pytest.raises(ValueError, match=r"lacks .*\['flag'\]"):
        ranker.predict(frame.drop(columns="flag"))


def test_the_native_booster_takes_the_users_own_categories():
    frame, y, qid = shop_frame()
    ranker = Ranker(**QUICK).fit(frame[["shop"]], y, qid)
    native = lgb.Booster(model_str=ranker.booster_.model_to_string())
    np.testing.assert_array_equal(native.predict(frame[["shop"]][3:5].astype("category")), ranker.predict(frame)[3:5])
    X = frame.shop.map({"a": 17, "b": 3, "c": 40, "d": 5}).to_numpy(float)[:, None]
    ranker = Ranker(categorical=[0], **QUICK).fit(X, y, qid)
    np.testing.assert_array_equal(ranker.booster_.predict(X), ranker.predict(X))
    assert ranker.score(X, y, qid) > 0.99


@each_host
def test_clone_pickle_save_and_seeds(host, tmp_path):
    X, y, qid, _ = toy()
    ranker = Ranker(gbrank.YetiRank(permutations=3), host, **QUICK).fit(X, y, qid)
    ranker.save(tmp_path / "run")
    for twin in (clone(ranker).fit(X, y, qid), pickle.loads(pickle.dumps(ranker)), Ranker.load(tmp_path / "run")):
        np.testing.assert_array_equal(twin.predict(X), ranker.predict(X))
    assert not np.allclose(clone(ranker).set_params(random_state=1).fit(X, y, qid).predict(X), ranker.predict(X))
    with pytest.raises(NotFittedError):
        clone(ranker).predict(X)


def test_a_pipeline_in_a_grid_search():
    X, y, qid, _ = toy()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline, grid = make_pipeline(StandardScaler(), Ranker(**QUICK)), {"ranker__loss": ["bpr", "yetirank"]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), error_score="raise").fit(X, y, qid=qid, groups=qid)
        assert search.best_score_ > 0.82 and search.predict(X).shape == y.shape


@pytest.fixture
def jobs(monkeypatch):
    seen, train = [], booster.train
    monkeypatch.setattr(booster, "train", lambda job: seen.append(job) or train(job))
    return seen


def test_whole_keys_are_held_out_and_then_refitted(jobs):
    X, y, qid, _ = toy(200)
    ranker = Ranker(**QUICK).fit(X, y, qid, split_by=[f"text {q // 4}" for q in qid])
    probe, final = jobs
    assert set(probe.valid.group) == {10} and len(probe.valid.group) == 40
    assert not set(probe.train.qid // 4) & set(probe.valid.qid // 4)
    assert len(final.train.group) == 200 and final.trees == ranker.n_trees_ == ranker.booster_.num_trees()


def test_an_eval_set_is_never_trained_on(jobs):
    X, y, qid, _ = toy()
    Ranker(**QUICK).fit(X, y, qid, eval_set=toy(seed=1)[:3])
    assert [len(job.train.labels) for job in jobs] == [590]  # One query has a single label.


def test_clear_overfitting_stops_before_min_trees():
    X, y, qid, _ = toy(600)
    greedy = {"learning_rate": 0.5, "max_depth": 8, "num_leaves": 200, "min_data_in_leaf": 1, "extra_trees": False}
    assert (
        Ranker("queryrmse", params=greedy, min_trees=100).fit(X, y, qid, eval_set=toy(3000, seed=1)[:3]).n_trees_ < 30
    )


@each_host
@pytest.mark.parametrize("seed", range(3))
def test_ten_queries_give_a_sensible_model(host, seed):
    assert Ranker(host=host).fit(*toy(10, seed=seed)[:3]).score(*toy(200, seed=9)[:3]) > 0.78  # Tied scores get 0.64.


@each_host
@pytest.mark.parametrize("kind", ["query_weights", "sample_weight"])
def test_weights_silence_misleading_queries(host, kind):
    X, y, qid, _ = toy(120)
    weights = {q: float(q >= 80) for q in range(120)} if kind == "query_weights" else qid >= 80
    ranker = Ranker(host=host, **QUICK).fit(X, np.where(qid < 80, 2 - y, y), qid, **{kind: weights})
    assert ranker.score(*toy(seed=1)[:3]) > 0.8


def test_query_features_by_hand():
    table, offsets = Encoded(np.array([[1.0], [2], [np.nan], [6], [5], [5]]), Schema(["a"])), np.array([0, 4, 6])
    z = stats.zscore([1, 2, 6])
    np.testing.assert_allclose(
        with_query_features(table, offsets, "zscore").matrix[:, 1], [z[0], z[1], np.nan, z[2], 0, 0], atol=1e-6
    )
    np.testing.assert_allclose(
        with_query_features(table, offsets, "rank").matrix[:, 1], [1 / 6, 0.5, np.nan, 5 / 6, 0.5, 0.5], atol=1e-6
    )


@pytest.mark.parametrize("kind", ["zscore", "rank"])
def test_query_features_help_where_scales_differ_and_need_ids(kind, tmp_path):
    X, y, qid, _ = toy(200)
    X += np.random.default_rng(1).normal(0, 50, (200, 4))[qid]
    ranker, new = (
        Ranker(query_features=kind, **QUICK).fit(X[:1000], y[:1000], qid[:1000]),
        (X[1000:], y[1000:], qid[1000:]),
    )
    assert ranker.score(*new) > 0.8 and ranker.feature_importances_.shape == (4,)
    order = np.random.default_rng(0).permutation(2000)
    np.testing.assert_array_equal(ranker.predict(X[order], qid[order]), ranker.predict(X, qid)[order])
    with pytest.raises(ValueError, match="needs qid"):
        ranker.predict(X)
    with pytest.raises(ValueError, match="query-relative"):
        gbrank.export(ranker, tmp_path / "model.txt")


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"qid": None}, "qid= is needed"),
        ({}, {"qid": [1, 2]}, "600 rows"),
        ({}, {"X": np.full((600, 2), np.inf)}, "'f0' holds inf at row 0"),
        ({}, {"X": np.full((600, 2), "x")}, "'f0' holds .*x.* at row 0"),
        ({}, {"X": np.zeros(600)}, "shape"),
        ({}, {"X": pd.DataFrame({"day": pd.date_range("2027", periods=600)})}, "'day' holds Datetime"),
        ({}, {"split_by": np.arange(600)}, "same in all rows of a query"),
        ({}, {"y": np.zeros(600)}, "No query holds two different labels"),
        ({"loss": "lambdarank"}, {"y": np.r_[0, -1, np.ones(598)], "qid": np.arange(600) % 60}, "row 1 holds -1"),
        ({"host": "catboost"}, {}, "host 'catboost'"),
        ({"params": {"n_estimators": 5}}, {}, "max_trees"),
        ({"params": {"num_leaves": -3}}, {}, "num_leaves"),
        ({"params": {"boosting_type": "dart"}}, {}, "cannot stop early"),
        ({"params": {"num_class": 3}}, {}, "num_class"),
        ({"categorical": [True, False]}, {}, "column True"),
        ({"patience": 0}, {}, "patience"),
    ],
)
def test_bad_input_is_named(options, change, message):
    X, y, qid, _ = toy()
    with pytest.raises(ValueError, match=message):
        Ranker(**options).fit(**{"X": X, "y": y, "qid": qid} | change)


@each_host
def test_the_scale_of_weights_and_labels_does_not_matter(host):
    X, y, qid, _ = toy()
    ranker = Ranker(host=host, **QUICK)
    expected = ranker.fit(X, y, qid).predict(X)
    np.testing.assert_array_equal(ranker.fit(X, y, qid, query_weights=np.full(60, 2.0**-20)).predict(X), expected)
    for scale in (1e-6, 1e4):
        assert ndcg(ranker.set_params(gain="linear").fit(X, y * scale, qid).predict(X), y, qid) > 0.87


def test_a_validation_fraction_of_zero_never_stops_early():
    (X, y, qid, _), (X_new, y_new, qid_new, _) = toy(), toy(seed=1)
    ranker = Ranker(validation_fraction=0, max_trees=60, min_trees=1, patience=1)
    with pytest.raises(ValueError, match="eval_set would not be used"):
        ranker.fit(X, y > 0, qid, eval_set=(X_new, y_new > 0, qid_new))
    assert (
        ranker.set_params(calibration="sigmoid").fit(X, y > 0, qid, eval_set=(X_new, y_new > 0, qid_new)).n_trees_ == 60
    )


def test_err_takes_grades_up_to_max_label():
    X, y, qid, _ = toy()
    ranker = Ranker(metric="err", max_label=6, **QUICK).fit(X, 3 * y, qid)
    assert ranker.score(X, 3 * y, qid) == gbrank.evaluate(ranker.predict(X), 3 * y, qid, "err", max_label=6)["err"]


def test_categories_that_lost_their_leading_zeros_match_unless_two_could_be_meant():
    schema = Schema.infer(pl.DataFrame({"zip": ["01", "007", "07", "10", "00"]}))
    as_text = schema.encode(pl.DataFrame({"zip": ["01", "10", "00", None]}))
    np.testing.assert_array_equal(schema.encode(pl.DataFrame({"zip": [1, 10, 0, 7]})), as_text)


@pytest.mark.parametrize(("busy", "cells", "threads"), [(0, 10**7, 2), (100, 10**7, 1), (0, 10**5, 1)])
def test_a_fit_takes_the_idle_cores(busy, cells, threads, monkeypatch):
    monkeypatch.setattr("psutil.cpu_percent", lambda seconds, percpu: [busy, 3])
    assert threads_for(cells) == usable_threads(threads)


def test_xgboosts_late_trees_see_every_feature_unless_the_share_was_given():
    X, y, qid, _ = toy()
    ranker = Ranker(host="xgboost", validation_fraction=0, max_trees=410)
    late, given = (ranker.set_params(params=one).fit(X, y, qid).booster_ for one in ({}, {"colsample_bylevel": 0.3}))
    np.testing.assert_array_equal(late[:400].inplace_predict(X), given[:400].inplace_predict(X))
    assert not np.allclose(late.inplace_predict(X), given.inplace_predict(X))
