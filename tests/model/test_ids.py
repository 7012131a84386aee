"""Id columns help, leak nothing, and leave the model native."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import gbrank
from gbrank import Ranker
from gbrank.hosts.registry import get_host
from gbrank.metrics.significance import paired_difference
from tests.support import HOSTS, ndcg

each_host = pytest.mark.parametrize("host", HOSTS)
SHORT = {"min_trees": 60, "max_trees": 80, "patience": 10, "params": {"learning_rate": 0.15}}
APPEAL = np.random.default_rng(7).normal(size=300)


def shop(queries=600, seed=0, appeal=1.0, known=300):
    """Synthetic slates of 8 items, whose hidden appeal adds to what `x` shows."""
    rng = np.random.default_rng(seed)
    item, x = rng.integers(known, size=8 * queries), rng.normal(size=8 * queries)
    y = np.digitize(x + appeal * APPEAL[item] + rng.normal(size=len(x)), [0.7, 2])
    return pd.DataFrame({"x": x, "item": [f"i{i}" for i in item]}), y, np.arange(len(x)) // 8


def per_query(ranker, frame, y, qid):
    return gbrank.evaluate(ranker.predict(frame), y, qid).per_query["ndcg@10"]


@pytest.fixture
def jobs(monkeypatch):
    host, seen = get_host("lightgbm"), []
    train = host.train
    monkeypatch.setattr(host, "train", lambda job: seen.append(job) or train(job))
    return seen


@each_host
@pytest.mark.parametrize("kind", ["text", "own codes", "large numbers"])
def test_ids_help_and_the_native_model_takes_their_codes(host, kind, tmp_path):
    def spelt(frame):
        numbers = frame.item.str[1:].astype(int) * (1 if kind == "own codes" else 1000)
        return frame.assign(item=(frame.item if kind == "text" else numbers).astype("category"))

    (frame, y, qid), (new, y_new, qid_new) = shop(known=250), shop(seed=1)  # A sixth of the new rows' ids are unseen.
    ranker, new = Ranker(host=host, **SHORT).fit(spelt(frame), y, qid), spelt(new)
    assert ranker.chosen_["id_columns"] == {"item": "mean label"}
    assert ranker.score(new, y_new, qid_new) > ndcg(new.x, y_new, qid_new) + 0.04
    exported = gbrank.export(ranker, tmp_path / "model.json")
    code_of = {text: code for code, text in enumerate(exported.categories["item"])}
    codes = new.item.astype(int) if kind == "own codes" else new.item.astype(str).map(code_of)
    rows, booster = (
        np.column_stack([new.x, codes]),
        (lgb if host == "lightgbm" else xgb).Booster(model_file=exported.path),
    )
    np.testing.assert_array_equal(getattr(booster, "inplace_predict", booster.predict)(rows), ranker.predict(new))
    if host == "lightgbm":
        np.testing.assert_array_equal(booster.predict(new), ranker.predict(new))


@each_host
@pytest.mark.parametrize("own_codes", [False, True])
def test_splits_on_codes_score_as_those_on_the_statistic_did(host, own_codes, monkeypatch):
    (frame, y, qid), (new, y_new, qid_new) = shop(known=250), shop(100, seed=1)
    if own_codes:
        frame, new = (one.assign(item=one.item.str[1:].astype(int)) for one in (frame, new))
    module, trained = get_host(host), []
    train = module.train
    monkeypatch.setattr(module, "train", lambda job: trained.append((job, train(job))) or trained[-1][1])
    ranker = Ranker(host=host, categorical=["item"], **SHORT).fit(frame, y, qid, eval_set=(new, y_new, qid_new))
    ((job, booster),) = trained
    np.testing.assert_array_equal(module.predict(booster, job.valid.features, 1, ranker.n_trees_), ranker.predict(new))


@each_host
@pytest.mark.parametrize("kind", ["random", "unique", "one a query"])
def test_useless_ids_cost_nothing(host, kind):
    def with_ids(frame, seed):
        rows = np.arange(len(frame))
        ids = {
            "random": np.random.default_rng(seed).integers(400, size=len(rows)),
            "unique": rows,
            "one a query": rows // 8,
        }
        return frame[["x"]].assign(noise=[f"n{value}" for value in ids[kind]])

    (frame, y, qid), (new, y_new, qid_new) = shop(appeal=0), shop(seed=1, appeal=0)
    plain, noisy = (Ranker(host=host, **SHORT).fit(one, y, qid) for one in (frame[["x"]], with_ids(frame, 2)))
    assert noisy.chosen_["id_columns"] == {"noise": "left out"} and noisy.n_features_in_ == 2
    gap = paired_difference(*(per_query(one, with_ids(new, 3), y_new, qid_new) for one in (noisy, plain)))
    assert gap.mean >= -gap.margin()


def test_a_column_that_misleads_on_the_latest_queries_is_left_out():
    (early, y_early, _), (late, y_late, _) = shop(800), shop(200, seed=1, appeal=-1)
    frame, y, qid = pd.concat([early, late]), np.append(y_early, y_late), np.arange(8000) // 8
    assert Ranker(**SHORT).fit(frame, y, qid, time=qid).chosen_["id_columns"] == {"item": "left out"}


def test_a_row_sees_only_earlier_queries_and_the_latest_are_held_out(jobs):
    frame, y, qid = shop()
    day = np.random.default_rng(0).permutation(600)[qid] // 10
    Ranker(**SHORT).fit(frame, y, qid, time=day)
    first, final = jobs
    assert day[first.train.source_rows].max() < day[first.valid.source_rows].min() == 48
    rows = frame.assign(day=day, centred=y - y.reshape(-1, 8).mean(axis=1)[qid]).iloc[final.train.source_rows]
    seen = [rows.centred[(rows.item == row.item) & (rows.day < min(row.day, 48))] for row in rows[:300].itertuples()]
    sums, counts, given = np.array(list(map(sum, seen))), np.array(list(map(len, seen))), final.train.features[:300, 1]
    prior = np.median((sums / np.where(given, given, np.nan) - counts)[abs(given) > 0.01])
    np.testing.assert_allclose(given, sums / (counts + prior), atol=1e-5)
    assert prior > 0 and len(final.train.group) == len(first.train.group) + len(first.valid.group)


@pytest.mark.parametrize("told", [True, False])
def test_slates_of_one_query_do_not_see_each_other(told):
    frame, y, qid = shop(100, appeal=0)
    frame, rows = frame.assign(item=[f"d{row}" for row in range(800)]), np.tile(np.arange(800), 5)
    ranker = Ranker(**SHORT).fit(frame.iloc[rows], y[rows], np.arange(4000) // 8, split_by=qid[rows] if told else None)
    assert ranker.chosen_["id_columns"] == {"item": "left out"}


@each_host
def test_an_id_of_the_query_learns_what_a_feature_is_worth_to_it(host):
    def visits(seed):
        rng, qid = np.random.default_rng(seed), np.arange(8000) // 8
        user, price = rng.integers(40, size=1000)[qid], rng.normal(size=8000)
        frame = pd.DataFrame({"other": rng.normal(size=8000), "price": price, "user": [f"u{one}" for one in user]})
        return frame, np.where(user % 2, price, -price) + rng.normal(size=8000) > 1, qid

    ranker = Ranker(host=host, **SHORT).fit(*visits(0))
    assert ranker.chosen_["id_columns"] == {"user": "taste for price"} and ranker.score(*visits(1)) > 0.8


@pytest.mark.parametrize("role", ["position", "propensity"])
def test_the_statistic_does_not_learn_the_old_rankers_positions(role):
    rng, qid = np.random.default_rng(0), np.arange(40_000) // 8
    item = rng.integers(40, size=40_000)
    favoured = (item < 20) + rng.normal(0, 0.7, 40_000)  # Shown higher, and no better.
    position = (-favoured).reshape(-1, 8).argsort().argsort().ravel() + 1
    clicks = rng.random(40_000) < np.where(item % 2, 0.6, 0.3) / position
    frame = pd.DataFrame({"x": rng.normal(size=40_000), "item": [f"i{i}" for i in item]})
    ranker = Ranker(**SHORT).fit(frame, clicks, qid, **{role: position if role == "position" else 1 / position})
    order = np.array([int(text[1:]) for text in ranker.model_.schema.categories["item"]])
    assert (order[20:] % 2).mean() >= 0.95


def test_a_missing_time_names_its_row():
    frame, y, qid = shop(20)
    days = pd.Series(pd.date_range("2026", periods=160)).where(np.arange(160) != 37)
    with pytest.raises(ValueError, match="time .* row 37"):
        Ranker().fit(frame, y, qid, time=days)
    assert Ranker(**SHORT).fit(frame, y, qid, time=np.zeros(160), eval_set=shop(20, 1)).n_trees_ >= 60
    assert Ranker(**SHORT).fit(frame, y, qid, time=np.zeros(160)).validation_curve_


@each_host
def test_a_large_fit_is_one_run_that_goes_on_with_the_latest_queries(host, monkeypatch):
    rng, qid = np.random.default_rng(0), np.arange(30_000) // 5
    X, late = rng.normal(size=(30_000, 2)), qid >= 5200
    X[~late, 1] = 0  # A feature that only the latest queries have.
    y, module, runs = X[:, 0] + 3 * X[:, 1] + rng.normal(size=30_000) > 0.5, get_host(host), []
    train = module.train
    monkeypatch.setattr(module, "train", lambda job: runs.append(job) or train(job))
    ranker = Ranker(host=host, calibration="sigmoid", min_trees=20, patience=5).fit(X, y, qid, time=qid)
    assert len(runs) == 1 and ranker.n_trees_ == ranker.chosen_["trees"] > ranker.chosen_["trees_on_held_out"] >= 20
    assert np.diff(ranker.predict([[0, -1], [0, 1]])) > 0.5
    assert np.diff(ranker.set_params(refit=False).fit(X, y, qid, time=qid).predict([[0, -1], [0, 1]])) == 0
    assert ranker.set_params(refit=True, max_trees=10).fit(X, y, qid, time=qid).n_trees_ == 10
    assert np.diff(ranker.predict([[0, -1], [0, 1]])) > 0
