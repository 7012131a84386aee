"""Inputs that a fit once misread, and defaults that trained a worse model than they should."""

import decimal
import os
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import gbrank
from gbrank import Ranker
from tests.support import HOSTS, QUICK, boost, dataset, ndcg, objective, predict, run_python, toy

each_host = pytest.mark.parametrize("host", HOSTS)


def test_08_a_column_of_weights_is_not_read_by_its_row_index():
    frame = pd.DataFrame({"qid": [0, 0, 1, 1], "w": [1, 1, 9, 9]})

    def mrr(weights):
        return gbrank.evaluate([2, 1, 1, 2], [1, 0, 1, 0], frame.qid, "mrr", query_weights=weights)["mrr"]

    assert mrr(frame.groupby("qid").w.first()) == pytest.approx(0.55)
    with pytest.raises(ValueError, match="4 entries for 2 queries"):
        mrr(frame.w)


def test_09_masked_cells_are_missing():
    X, y, qid, _ = toy()
    masked, gaps = np.ma.masked_array(X, X > 1), np.where(X > 1, np.nan, X)
    expected = Ranker(**QUICK).fit(gaps, y, qid).predict(gaps)
    np.testing.assert_array_equal(Ranker(**QUICK).fit(masked, y, qid).predict(masked), expected)
    with pytest.raises(ValueError, match="labels .* row 3"):
        Ranker().fit(X, np.ma.masked_array(y, np.arange(600) == 3), qid)


def test_24_features_of_1_and_2_are_learned():
    rng = np.random.default_rng(0)
    X, qid = rng.integers(0, 2, (3000, 5)), np.arange(3000) // 10
    y = np.digitize(X @ [2, 1, 1, 0, 0] + rng.normal(size=3000), [2, 3.5])
    zeros, ones = (Ranker(**QUICK).fit(X + low, y, qid) for low in (0, 1))
    assert ones.score(X + 1, y, qid) > zeros.score(X, y, qid) - 0.01
    assert ones.n_trees_ == ones.booster_.num_trees() >= 30
    booster = boost("lightgbm", "yetirank", dataset("lightgbm", X + 1, y, [10] * 300), 40)
    assert ndcg(booster.predict(X + 1), y, qid) > zeros.score(X, y, qid) - 0.01


@each_host
def test_25_queries_of_one_row_change_nothing(host):
    (X, y, qid, _), (X_lone, y_lone, qid_lone, _) = toy(100), toy(12_000, 1, seed=1)
    both = np.vstack([X, X_lone]), np.append(y, y_lone), np.append(qid, qid_lone + 100)
    ranker = Ranker(host=host, **QUICK)
    np.testing.assert_array_equal(ranker.fit(*both).predict(X), ranker.fit(X, y, qid).predict(X))


def test_26_slates_with_the_same_rows_stay_on_one_side():
    X, y, qid, _ = toy()
    rows = np.concatenate([np.lexsort((np.random.default_rng(copy).random(600), qid)) for copy in range(10)])
    slates, ranker = np.arange(6000) // 10, Ranker(**QUICK)
    unasked = ranker.fit(X[rows], y[rows], slates).validation_curve_
    told = ranker.fit(X[rows], y[rows], slates, split_by=qid[rows]).validation_curve_
    assert unasked == told


@each_host
@pytest.mark.parametrize("loss", ["yetirank", "lambdarank"])
@pytest.mark.parametrize("most", [900, 100_000])
def test_28_amounts_train_with_linear_gain(host, loss, most):
    X, y, qid, _ = toy()
    seconds = y * np.random.default_rng(0).uniform(0.2, 0.5, 600) * most
    ranker = Ranker(loss, host, **QUICK).fit(X, seconds, qid)
    assert ranker.gain_ == "linear" and Ranker(**QUICK).fit(X, y, qid).gain_ == "exponential"
    expected = gbrank.evaluate(ranker.predict(X), seconds, qid, gain="linear")["ndcg@10"]
    assert ranker.score(X, seconds, qid) == expected > 0.85
    np.testing.assert_array_equal(
        Ranker(loss, host, gain="linear", **QUICK).fit(X, seconds, qid).predict(X), ranker.predict(X)
    )


def test_28_the_commands_state_the_gain(cli):
    pl.read_csv("train.csv").with_columns(pl.col("label") * 5000).write_csv("revenue.csv")
    assert "linear gain" in cli("train c.yaml", "data: {path: revenue.csv}\nmodel: {max_trees: 5}")
    assert "linear gain" in cli("compare c.yaml --out both", "data: {path: revenue.csv}\nmodels: [{max_trees: 5}]")


@each_host
def test_30_many_threads_predict_at_once(host):
    X, y, qid, _ = toy()
    ranker = Ranker(host=host, **QUICK).fit(X, y, qid)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(ranker.predict, [X] * 200)), [ranker.predict(X)] * 200)


def test_32_two_trainings_share_an_objective_and_positions():
    X, y, _, group = toy()
    rows = gbrank.attach(dataset("lightgbm", X, y, group), position=np.arange(600) % 10).construct()
    shared, turn = objective("lightgbm", "bpr"), threading.Barrier(2)

    def train(callbacks):
        params = gbrank.lightgbm_params("bpr", n_jobs=1) | {"objective": shared}
        return lgb.train(params, rows, 10, callbacks=callbacks).predict(X), shared.position_bias

    alone = train([])
    with ThreadPoolExecutor(2) as pool:
        for scores, bias in pool.map(train, [[lambda state: turn.wait(30)]] * 2):
            np.testing.assert_array_equal(scores, alone[0])
            assert bias == alone[1]


@each_host
def test_a_resumed_run_finds_its_position_offsets_again(host):
    data = gbrank.synthetic(200, (10, 10), 3)
    log = gbrank.simulate_clicks(data, np.random.default_rng(0).random(2000), sessions=5, size=10)
    first, second = objective(host, "softmax"), objective(host, "softmax")
    rows = [
        gbrank.attach(dataset(host, log.features, log.labels, log.group), position=log.columns["position"])
        for _ in "ab"
    ]
    boost(host, "softmax", rows[1], 1, boost(host, "softmax", rows[0], 30, obj=first), obj=second)
    assert second.position_bias == pytest.approx(first.position_bias, abs=0.1) and first.position_bias[10] < -1


@pytest.mark.skipif(not hasattr(os, "fork") or sys.platform == "darwin", reason="needs a usable fork")
def test_33_a_forked_child_predicts_and_trains(tmp_path):
    code = """
import os, signal, sys, numpy as np, gbrank
data = gbrank.synthetic(2000)
for host, relative in (("lightgbm", None), ("xgboost", "rank")):
    fit = lambda: gbrank.Ranker(host=host, max_trees=5, query_features=relative).fit(data.table, data.labels, data.qid)
    fit().save(f"{sys.argv[1]}/{host}")
    ranker = gbrank.Ranker.load(f"{sys.argv[1]}/{host}")
    expected = ranker.predict(data.table, data.qid)
    if os.fork() == 0:
        signal.alarm(40)
        rankers = ranker, fit(), gbrank.Ranker.load(f"{sys.argv[1]}/{host}")
        os._exit(not all(np.allclose(one.predict(data.table, data.qid), expected) for one in rankers))
    print(os.wait()[1])
"""
    assert run_python(code, tmp_path, timeout=150).split() == ["0", "0"]


@each_host
def test_39_only_the_features_that_occur_are_trained_on(host, tmp_path, monkeypatch):
    X, y, qid, _ = toy()
    columns, widths = np.array([5, 70, 90_000, 199_999]), []
    wide = sparse.csr_matrix((X.ravel(), np.tile(columns, 600), np.arange(601) * 4), (600, 200_000))
    construct = lgb.Dataset.__init__
    monkeypatch.setattr(lgb.Dataset, "__init__", lambda *a, **k: widths.append(a[1].shape[1]) or construct(*a, **k))
    tracemalloc.start()
    ranker = Ranker(host=host, **QUICK).fit(wide, y, qid)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(widths) <= {4} and peak < 100e6
    expected = Ranker(host=host, **QUICK).fit(X, y, qid).predict(X)[:50]
    np.testing.assert_allclose(ranker.predict(wide[:50]), expected, atol=1e-6)
    np.testing.assert_allclose(predict(ranker.booster_, wide[:50]), expected, atol=1e-6)
    assert ranker.feature_importances_.argmax() == 5


def test_40_sparse_columns_decimal_labels_and_times_as_ids():
    X, y, qid, _ = toy()
    X, weights = X.clip(0), np.arange(1.0, 61)
    expected = Ranker(**QUICK).fit(X, y, qid, query_weights=weights).predict(X)
    frame, times = pd.DataFrame(X).astype(pd.SparseDtype(float, 0)), pd.date_range("2026", periods=60, unit="ns")
    for by_id in (pd.Series(weights, times), dict(zip(times, weights, strict=True))):
        ranker = Ranker(**QUICK).fit(frame, list(map(decimal.Decimal, y)), times.to_numpy()[qid], query_weights=by_id)
        np.testing.assert_array_equal(ranker.predict(frame), expected)


def test_43_new_ids_raise_no_warning():
    X, y, qid, _ = toy()
    frame = pd.DataFrame({"x": X[:, 0], "user": [f"u{query}" for query in qid]})
    ranker = Ranker(**QUICK).fit(frame, y, qid)
    with warnings.catch_warnings(action="error"):
        assert ranker.score(frame.assign(user=frame.user + "new"), y, qid) > 0.75


def test_a_fit_checks_its_side_data_once(monkeypatch):
    from gbrank.core import roles

    checked, rule = [], roles.ROLES["propensity"]
    monkeypatch.setitem(roles.ROLES, "propensity", rule._replace(holds=lambda v: checked.append(v) or rule.holds(v)))
    Ranker(**QUICK).fit(*toy()[:3], propensity=np.full(600, 0.5))
    assert len(checked) == 1
