"""What is served is what was trained."""

import json
import pickle
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import gbrank
from gbrank import Ranker
from tests.engines import FORMATS, elasticsearch_scores, engine_scores
from tests.support import HOSTS, QUICK, ndcg, toy

each_host = pytest.mark.parametrize("host", HOSTS)
CATEGORIES = {
    "text": ["b", "a", "d", "c"],
    "digit text": ["20", "10", "7", "30"],
    "large digit text": ["20000", "10", "007", "3"],
    "lower-case booleans": ["true", "false"],
    "booleans": [True, False],
    "whole": [20, 10, 7, 3],
    "large whole": [20000, 1, 2, -5],
    "fractions": [0.5, 0.25, 1.0, 2.5],
    "intervals": list(pd.interval_range(0, 4)),
}


def native(ranker, folder):
    exported = gbrank.export(ranker, folder / "native.json", overwrite=True)
    return (lgb if ranker.host == "lightgbm" else xgb).Booster(model_file=exported.path), exported


@pytest.mark.parametrize("kind", [kind for kind in CATEGORIES if kind != "intervals"])
def test_01_lightgbm_takes_the_frame_that_it_was_trained_on(kind, tmp_path):
    picks = np.random.default_rng(0).integers(len(CATEGORIES[kind]), size=2000)
    frame, qid = pd.DataFrame({"c": pd.Categorical.from_codes(picks, CATEGORIES[kind])}), np.arange(2000) // 10
    ranker = Ranker(**QUICK).fit(frame, picks == 0, qid)
    assert ranker.score(frame, picks == 0, qid) == 1
    for booster in (native(ranker, tmp_path)[0], ranker.booster_):
        np.testing.assert_array_equal(booster.predict(frame), ranker.predict(frame))


@pytest.mark.parametrize("gaps", [False, True])
def test_02_xgboost_scores_the_sparse_matrix_that_it_was_trained_on(gaps, tmp_path):
    X, y, qid, _ = toy(200)
    X = sparse.csr_matrix(np.where(abs(X) < 0.7, 0, np.where(gaps & (X > 2), np.nan, X)))
    ranker = Ranker(host="xgboost", **QUICK).fit(X, y, qid)
    if gaps:
        with pytest.raises(ValueError, match="tells NaN from 0 in .*'f0'"):
            native(ranker, tmp_path)
    else:
        np.testing.assert_allclose(native(ranker, tmp_path)[0].predict(xgb.DMatrix(X)), ranker.predict(X), atol=1e-6)


def test_a_pruned_xgboost_model_keeps_its_scores():
    X, y, qid, _ = toy(150)
    assert (
        Ranker(host="xgboost", params={"tree_method": "exact", "gamma": 0.5}, **QUICK).fit(X, y, qid).score(X, y, qid)
        > 0.85
    )


@each_host
def test_03_an_unmatched_feature_goes_where_0_goes(host, tmp_path):
    X, y, qid, _ = toy(200)
    X = X.clip(0).astype(np.float32)
    ranker = Ranker(host=host, **QUICK).fit(X, y, qid)
    exported = gbrank.export(ranker, tmp_path / "trees.json", "elasticsearch")
    scores = elasticsearch_scores(exported, np.where(X == 0, np.nan, X)[:200])
    np.testing.assert_allclose(scores - exported.shift, ranker.predict(X[:200]), atol=1e-5)


def test_04_dropout_is_exported_with_its_factors_and_cannot_stop_early(tmp_path):
    X, y, qid, group = toy()
    X, dropout = X.astype(np.float32), {"rate_drop": 0.3} | ({"booster": "dart"} if xgb.__version__ < "3.3" else {})
    with pytest.raises(ValueError, match="cannot stop early"):
        Ranker(host="xgboost", params=dropout).fit(X, y, qid)
    ranker = Ranker(host="xgboost", params=dropout, validation_fraction=0, max_trees=15).fit(X, y, qid)
    plain = xgb.train(dropout, xgb.DMatrix(X, y, group=group), 15)
    for model, expected in ((ranker, ranker.predict(X)), (plain, plain.predict(xgb.DMatrix(X)))):
        exported = gbrank.export(model, tmp_path / "trees.json", "elasticsearch", overwrite=True)
        np.testing.assert_allclose(elasticsearch_scores(exported, X[:99]) - exported.shift, expected[:99], atol=1e-5)


def test_05_a_host_that_reads_a_run_differently_is_refused(tmp_path, monkeypatch):
    X, y, qid, _ = toy()
    Ranker("bce", "xgboost", **QUICK).fit(X, y > 0, qid).save(tmp_path / "run")
    assert not re.search(r'"base_score":\s*"\[', (tmp_path / "run" / "model.json").read_text())  # 3.0 reads it as 0.5.
    load = xgb.Booster.load_model
    monkeypatch.setattr(xgb.Booster, "load_model", lambda self, f: (load(self, f), self.set_param("base_score", 0.5)))
    with pytest.raises(ValueError, match="gives other scores"):
        Ranker.load(tmp_path / "run")


def test_06_codes_are_not_encoded_twice(tmp_path):
    shops = np.random.default_rng(0).choice([1, 2, 20000], 600)
    pd.DataFrame({"qid": np.arange(600) // 10, "label": shops == 2, "shop": shops}).to_parquet(tmp_path / "a.parquet")
    data = gbrank.read(tmp_path / "a.parquet", categorical=["shop"])
    ranker = Ranker(**QUICK).fit(data.table, data.labels, data.qid)
    with pytest.raises(ValueError, match="'shop'.*table"):
        ranker.predict(data.features)
    raw = Ranker(categorical=[0], **QUICK).fit(shops[:, None] * 1.0, data.labels, data.qid)
    np.testing.assert_array_equal(raw.predict(shops[:, None] * 1.0), ranker.predict(data.table))


def test_07_a_run_keeps_its_options(tmp_path):
    X, y, qid, _ = toy()
    loss = gbrank.YetiRank(confusion=gbrank.neighbor_confusion(3, 0.1)) + 0.1 * gbrank.BPR()
    ranker = Ranker(loss, metric="map", params={"max_depth": np.int64(3)}, **QUICK).fit(X, y, qid)
    ranker.save(tmp_path / "run")
    loaded = Ranker.load(tmp_path / "run")
    assert loaded.get_params() == ranker.get_params()
    assert loaded.score(X, y, qid) == gbrank.evaluate(ranker.predict(X), y, qid, "map")["map"]


def timestamps():
    age = np.random.default_rng(0).permuted(np.tile(np.arange(6), (200, 1)), axis=1).ravel()
    return pd.DataFrame({"posted": 1_700_000_000 + 20 * age}), age, np.arange(1200) // 6


def test_10_timestamps_are_kept_or_named(tmp_path):
    frame, y, qid = timestamps()
    ranker = Ranker(**QUICK).fit(frame, y, qid)
    assert ranker.score(frame, y, qid) == 1
    with pytest.raises(ValueError, match="float32.*'posted'"):
        gbrank.export(ranker, tmp_path / "trees.json", "elasticsearch")
    with pytest.warns(UserWarning, match="float32.*'posted'"):
        Ranker(host="xgboost", **QUICK).fit(frame, y, qid)


def test_42_an_xgboost_estimator_is_exported_up_to_its_best_round(tmp_path):
    (X, y, qid, _), (X_new, y_new, qid_new, _) = toy(), toy(seed=1)
    estimator = xgb.XGBRanker(n_estimators=50, early_stopping_rounds=3)
    estimator.fit(X, y, qid=qid, eval_set=[(X_new, y_new)], eval_qid=[qid_new], verbose=False)
    booster = xgb.Booster(model_file=gbrank.export(estimator, tmp_path / "model.json").path)
    np.testing.assert_array_equal(booster.inplace_predict(X), estimator.predict(X))


def drawn_table(rng, rows, kinds, unseen):
    """A column of each kind, all of which tell something of the label."""
    columns, merit = {}, rng.normal(size=rows)
    for kind in kinds:
        values = CATEGORIES.get(kind) or [f"id{index}" for index in range(60)]
        picks = rng.integers(len(values) - (not unseen and len(values) > 2), size=rows)
        columns[kind] = pd.Categorical.from_codes(np.where(rng.random(rows) < 0.1, -1, picks), values)
        merit += 2 * np.sin(3 * picks)
    numbers = rng.normal(size=(3, rows)).astype(np.float32)
    columns["gaps"] = np.where(rng.random(rows) < 0.2, np.nan, numbers[0])
    columns["gapless"] = np.where(unseen & (rng.random(rows) < 0.2), np.nan, numbers[1])
    columns["sparse"] = pd.arrays.SparseArray(numbers[2].clip(0), fill_value=0)
    columns["flag"] = merit > 1
    return pd.DataFrame(columns), np.digitize(merit + numbers.sum(axis=0), [0, 2])


@each_host
@pytest.mark.parametrize("seed", range(8))
def test_every_form_of_a_model_gives_the_same_scores_or_is_refused_by_name(host, seed, tmp_path):
    rng, kinds = np.random.default_rng(seed), [*CATEGORIES, "ids"]
    kinds = [kinds[seed], kinds[-1 - seed % 2], *rng.choice(kinds, 2)][: 4 * (seed != 4)]
    (frame, y), (new, y_new) = drawn_table(rng, 3000, kinds, False), drawn_table(rng, 200, kinds, True)
    ranker = Ranker(host=host, **QUICK).fit(frame, y, np.arange(3000) // 10)
    expected = ranker.predict(new)
    assert ndcg(expected, y_new, np.arange(200) // 10) > 0.75
    ranker.save(tmp_path / "run")
    for twin in (Ranker.load(tmp_path / "run"), pickle.loads(pickle.dumps(ranker))):
        np.testing.assert_array_equal(twin.predict(new), expected)
    categories = json.loads((tmp_path / "run" / "manifest.json").read_text())["schema"]["categories"]
    coded = new.assign(**{name: codes_of(new[name], listed) for name, listed in categories.items()})
    coded = coded.to_numpy(np.float32)
    if host == "lightgbm" and "intervals" in kinds:
        with pytest.raises(ValueError, match="'intervals'"):
            native(ranker, tmp_path)
    else:
        booster = native(ranker, tmp_path)[0]
        np.testing.assert_array_equal(getattr(booster, "inplace_predict", booster.predict)(coded), expected)
        if host == "lightgbm":
            np.testing.assert_array_equal(booster.predict(new), expected)
    for format in FORMATS:
        exported = gbrank.export(tmp_path / "run", tmp_path / f"{format}.json", format, fill_missing=seed % 2 == 1)
        np.testing.assert_allclose(engine_scores(format, exported, new), expected, atol=1e-5)


def codes_of(column, listed):
    """As the docs say: a value's code is the index of its text."""
    texts = [str(value).removesuffix(".0") for value in column.cat.categories]
    texts = [text.capitalize() if text in ("true", "false") else text for text in texts]
    return np.array([listed.index(text) if text in listed else np.nan for text in texts] + [np.nan])[column.cat.codes]
