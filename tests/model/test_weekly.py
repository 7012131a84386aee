"""Going on from an earlier model, a first-stage score, and several labels."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import expit

import gbrank
from gbrank import Ranker
from tests.engines import elasticsearch_scores
from tests.model.test_ids import SHORT, shop
from tests.support import HOSTS, QUICK, ndcg, toy

each_host = pytest.mark.parametrize("host", HOSTS)


def native_scores(ranker, rows, folder, trees=0):
    exported = gbrank.export(ranker, folder / "model.json", overwrite=True)
    codes = {
        name: rows[name].astype(str).map({t: c for c, t in enumerate(texts)})
        for name, texts in exported.categories.items()
    }
    rows = rows.assign(**codes).to_numpy(float)
    if ranker.host == "lightgbm":
        return lgb.Booster(model_file=exported.path).predict(rows, num_iteration=trees)
    return xgb.Booster(model_file=exported.path).inplace_predict(rows, iteration_range=(0, trees))


@each_host
@pytest.mark.parametrize("own_codes", [False, True])
def test_the_old_trees_score_as_before_and_the_new_ones_help(host, own_codes, tmp_path):
    def spelt(frame, y, qid):
        return frame.assign(item=frame.item.str[1:].astype(int)) if own_codes else frame, y, qid

    yesterday, today, test = spelt(*shop(known=250)), spelt(*shop(seed=1)), spelt(*shop(seed=2))
    options = {"host": host, "categorical": ["item"], "params": {"max_depth": 1}}
    old = Ranker(max_trees=6, **options).fit(*yesterday)
    old.save(tmp_path / "old")
    before = old.predict(test[0])
    new = Ranker(**options | SHORT).fit(today[0][["item", "x"]], *today[1:], init_model=tmp_path / "old")
    assert new.n_trees_ == 6 + new.chosen_["trees"] and new.chosen_["id_columns"] == {"item": "as in init_model"}
    assert new.chosen_["unseen_share"]["item"] == pytest.approx(1 / 6, abs=0.02)
    np.testing.assert_array_equal(native_scores(new, test[0], tmp_path, 6), before)
    np.testing.assert_array_equal(native_scores(new, test[0], tmp_path), new.predict(test[0]))
    assert new.score(*test) > max(old.score(*test), ndcg(test[0].x, *test[1:])) + 0.02
    third = old.set_params(validation_fraction=0, max_trees=3).fit(
        *spelt(*shop(seed=3)), init_model=pickle.loads(pickle.dumps(new))
    )
    np.testing.assert_array_equal(native_scores(third, test[0], tmp_path, new.n_trees_), new.predict(test[0]))
    assert third.n_trees_ == new.n_trees_ + 3


def test_new_trees_do_not_use_ids_on_the_rows_that_ordered_them():
    (frame, y, qid), (more, y_more, _) = shop(), shop(100, seed=1)
    old = Ranker(**SHORT).fit(frame, y, qid)
    new = Ranker(**SHORT).fit(pd.concat([frame, more]), np.append(y, y_more), np.arange(5600) // 8, init_model=old)
    assert new.chosen_["id_columns"] == {"item": "left out"}


@each_host
@pytest.mark.parametrize(
    "options", [{"loss": "bce"}, {"calibration": "sigmoid"}, {"query_features": "zscore", "loss": "rcr"}]
)
def test_going_on_keeps_probabilities_right(host, options):
    (X, y, qid, _), (X_new, y_new, qid_new, _) = toy(300), toy(300, seed=1)
    ranker, side = Ranker(host=host, **options, **QUICK), {"sample_weight": np.full(3000, 2.0)}
    ranker.fit(X_new, y_new > 0, qid_new, init_model=ranker.fit(X, y > 0, qid), **side)
    assert ranker.predict_proba(X, qid)[:, 1].mean() == pytest.approx((y > 0).mean(), abs=0.03)


def test_a_model_that_does_not_fit_is_refused():
    X, y, qid, _ = toy()
    frame = pd.DataFrame(X, columns=list("abcd"))
    old = Ranker(max_trees=3).fit(frame, y, qid)
    for ranker, rows, side, message in [
        (Ranker(host="xgboost"), frame, {}, "trained in lightgbm"),
        (Ranker(), frame.assign(e=1), {}, r"other columns.*\['e'\]"),
        (Ranker(), X[:, :3], {}, "4 against 3"),
        (Ranker(query_features="rank"), frame, {}, "query_features"),
        (Ranker(), frame, {"init_score": y}, "without init_score"),
    ]:
        with pytest.raises(ValueError, match=message):
            ranker.fit(rows, y, qid, init_model=old, **side)
    with pytest.raises(ValueError, match="fitted Ranker"):
        Ranker().fit(X, y, qid, init_model=Ranker())


@each_host
def test_trees_learn_what_the_first_stage_leaves(host, tmp_path):
    (X, y, qid, _), (X_new, y_new, qid_new, _) = toy(300), toy(200, seed=1)
    order = np.random.default_rng(0).permutation(3000)
    ranker = Ranker(host=host, **QUICK).fit(X[order, 1:], y[order], qid[order], init_score=2 * X[order, 0])
    ranker.save(tmp_path / "run")
    rows, first = X_new[:, 1:].astype(np.float32), 2 * X_new[:, 0]
    scores = Ranker.load(tmp_path / "run").predict(rows, init_score=first)
    assert (
        ranker.score(rows, y_new, qid_new, init_score=first)
        == ndcg(scores, y_new, qid_new)
        > ndcg(first, y_new, qid_new) + 0.01
    )
    np.testing.assert_allclose(ranker.explain(rows, init_score=first).sum(axis=1), scores, atol=1e-5)
    exported = gbrank.export(ranker, tmp_path / "trees.json", "elasticsearch")
    assert exported.needs_init_score and "init_score" in str(exported)
    np.testing.assert_allclose(
        elasticsearch_scores(exported, rows[:50]) - exported.shift + first[:50], scores[:50], atol=1e-5
    )
    with pytest.raises(ValueError, match="needs init_score"):
        ranker.predict(rows)
    with pytest.raises(ValueError, match="both the training and the validation"):
        ranker.fit(X, y, qid, init_score=y, eval_set=(X_new, y_new, qid_new))
    with pytest.raises(ValueError, match="takes none"):
        ranker.fit(X, y, qid).predict(X, init_score=y)


@each_host
@pytest.mark.parametrize("options", [{"loss": "bce"}, {"calibration": "sigmoid"}])
def test_probabilities_on_top_of_a_first_stage(host, options):
    rng, qid = np.random.default_rng(0), np.arange(6000) // 10
    X, first = rng.normal(size=(6000, 1)), rng.normal(size=6000)
    chances = expit(X[:, 0] + first - 2)
    ranker = Ranker(host=host, **options, **SHORT).fit(X, rng.random(6000) < chances, qid, init_score=first + 3)
    assert abs(ranker.predict_proba(X, init_score=first + 3)[:, 1] - chances).mean() < 0.04


def goals(seed):
    """One label follows each of two features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 2))
    return X, pd.DataFrame(X + rng.normal(0, 0.5, X.shape) > 0.8, columns=["click", "buy"]), np.arange(2000) // 10


@each_host
@pytest.mark.parametrize("loss", ["yetirank", "lambdarank", "softmax", "bce"])
def test_label_weights_trade_one_goal_for_the_other(host, loss):
    (X, Y, qid), (X_new, Y_new, _) = goals(0), goals(1)
    fitted = [
        Ranker(loss, host, **QUICK).fit(X, Y, qid, label_weights=w) for w in ([9, 1], [1, 1], {"buy": 9, "click": 1})
    ]
    clicks, buys = ([one.score(X_new, Y_new[name], qid) for one in fitted] for name in Y)
    assert clicks[0] > clicks[1] > clicks[2] and buys[0] < buys[1] < buys[2]
    assert fitted[0].score(X_new, Y_new, qid) == pytest.approx(0.9 * clicks[0] + 0.1 * buys[0])


def test_a_blends_gradients_are_the_weighted_sum():
    from gbrank.core.query_ids import Grouping
    from gbrank.model.blend import Blend
    from gbrank.simd.threads import Team

    (X, Y, qid), side = goals(0), {"propensity": np.linspace(0.2, 1, 2000)}
    gradients = Blend(gbrank.BPR(), (0.25, 0.75)).bind(Grouping.of(qid).targets(Y, **side))
    click, buy = (np.array(gbrank.BPR().grad_hess(X[:, 0], Y[name], [10] * 200, **side)) for name in Y)
    np.testing.assert_allclose(gradients(X[:, 0].copy(), 0, Team(1)), 0.25 * click + 0.75 * buy, atol=1e-5)
    alone, weightless = (
        Ranker("bpr", **QUICK).fit(X, Y.buy, qid),
        Ranker("bpr", **QUICK).fit(X, Y, qid, label_weights=[0, 2]),
    )
    np.testing.assert_array_equal(weightless.predict(X), alone.predict(X))
    assert Ranker(**QUICK).fit(X, Y.to_numpy(), qid, label_weights=[1, 3], position=np.arange(2000) % 10).position_bias_


@pytest.mark.parametrize(
    ("options", "side", "message"),
    [
        ({}, {}, "Give label_weights="),
        ({}, {"label_weights": [1]}, "expected 2, got 1"),
        ({}, {"label_weights": [1, -1]}, "label 1 holds -1"),
        ({}, {"label_weights": {"click": 1, "by": 1}}, "name each of the labels"),
        ({"calibration": "sigmoid"}, {"label_weights": [1, 1]}, "calibration"),
    ],
)
def test_bad_label_weights_are_named(options, side, message):
    with pytest.raises(ValueError, match=message):
        Ranker(**options).fit(*goals(0), **side)


def test_a_config_goes_on_from_a_run_and_from_a_first_stage(cli):
    cli("train c.yaml --out old", "data: {path: train.csv, init_score: a}\nmodel: {max_trees: 4}")
    cli("train c.yaml", "data: {path: test.csv, init_score: a}\nmodel: {max_trees: 3, init_model: old}")
    cli("predict runs/c train.csv")
    ranker, rows = Ranker.load("runs/c"), pd.read_csv("train.csv")
    assert ranker.n_trees_ == 4 + ranker.chosen_["trees"]
    np.testing.assert_allclose(pd.read_csv("predictions.csv").score, ranker.predict(rows, init_score=rows.a))
