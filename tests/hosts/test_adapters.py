import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import expit

import gbrank
from gbrank.metrics import METRICS
from gbrank.simd.threads import Team, usable_threads
from tests import support
from tests.support import boost, dataset, objective, predict, toy

pytestmark = pytest.mark.parametrize("host", support.HOSTS)


def test_one_and_two_threads_give_one_model(host):
    X, y, _, group = toy(1200, 50)
    one, two = (predict(boost(host, "yetirank", dataset(host, X, y, group), 8, n_jobs=n), X) for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-9)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_objective_runs_on_the_hosts_threads(host, threads, monkeypatch):
    teams, run, (X, y, _, group) = [], Team.run, toy()
    monkeypatch.setattr(Team, "run", lambda team, *job: teams.append(team) or run(team, *job))
    boost(host, "bpr", dataset(host, X, y, group), 2, n_jobs=threads)
    assert [team.size for team in teams] == [usable_threads(threads)] * 2
    assert sys.platform != "linux" or all(team.openmp for team in teams)


def test_an_error_on_one_of_the_hosts_threads_reaches_the_caller(host):
    def short_at_the_end(scores, labels):
        return (scores[1:] if labels[0] == 9 else scores), scores * 0 + 1

    X, y, _, group = toy(1200, 50)
    y[-50] = 9
    with pytest.raises(ValueError, match="for each row of the query"):
        boost(host, gbrank.QueryLoss(short_at_the_end), dataset(host, X, y, group), 2, n_jobs=2)


def test_one_objective_serves_other_datasets_and_changed_labels(host):
    shared, (X, y, _, group), (X2, y2, _, group2) = objective(host, "yetirank"), toy(), toy(25, 7, seed=1)
    data = dataset(host, X, y, group)
    first = predict(boost(host, "yetirank", data, obj=shared), X)
    other = predict(boost(host, "yetirank", dataset(host, X2, y2, group2), obj=shared), X)
    np.testing.assert_array_equal(other, predict(boost(host, "yetirank", dataset(host, X2, y2, group2)), X))
    np.testing.assert_array_equal(
        first, predict(boost(host, "yetirank", data, obj=pickle.loads(pickle.dumps(shared))), X)
    )
    data.set_label(2 - y)
    data.set_group(np.full(30, 20))
    fresh = predict(boost(host, "yetirank", dataset(host, X, 2 - y, np.full(30, 20))), X)
    np.testing.assert_array_equal(predict(boost(host, "yetirank", data, obj=shared), X), fresh)
    assert copy.deepcopy(shared) is shared


def test_every_round_draws_fresh_noise_also_after_resuming(host, monkeypatch):
    rounds, bind = [], gbrank.YetiRank.bind

    def spying(loss, *arguments):
        gradients = bind(loss, *arguments)
        return lambda scores, round, threads: rounds.append(round) or gradients(scores, round, threads)

    monkeypatch.setattr(gbrank.YetiRank, "bind", spying)
    X, y, _, group = toy()
    boost(host, "yetirank", dataset(host, X, y, group), 5, boost(host, "yetirank", dataset(host, X, y, group), 5))
    assert len(set(rounds)) == len(rounds) == 10


def test_concurrent_trainings_agree_with_a_lone_one(host):
    X, y, _, group = toy(900, 50)
    shared = objective(host, "yetirank")

    def train(_):
        return predict(boost(host, "yetirank", dataset(host, X, y, group), 4, obj=shared), X)

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_allclose(list(pool.map(train, range(2))), [train(0)] * 2, atol=1e-9)


def test_missing_groups_and_broken_scores_are_errors(host):
    X, y, _, group = toy()
    with pytest.raises(ValueError, match="no query groups"):
        boost(host, "bpr", dataset(host, X, y, None))
    data = dataset(host, X, y, group)
    with pytest.raises(ValueError, match="scores .* row 77 holds nan"):
        objective(host, "lambdarank")(
            np.where(np.arange(600) == 77, np.nan, 0), data.construct() if host == "lightgbm" else data
        )


@pytest.mark.parametrize("name", sorted(METRICS))
def test_every_metric_works_as_a_callback(host, name):
    X, y, qid, group = toy()
    y, weights, log = np.sign(y), np.arange(1.0, 61), {}
    data = dataset(host, X, y, group, weights)
    if host == "lightgbm":
        options = {"feval": gbrank.lightgbm_metric(name), "callbacks": [lgb.record_evaluation(log)]}
        booster = lgb.train(gbrank.lightgbm_params("bce"), data, 3, [data], ["a"], **options)
    else:
        options = {"custom_metric": gbrank.xgboost_metric(name), "evals_result": log, "verbose_eval": False}
        booster = xgb.train(
            gbrank.xgboost_params("bce"), data, 3, evals=[(data, "a")], obj=objective(host, "bce"), **options
        )
    expected = gbrank.evaluate(expit(predict(booster, X).astype(float)), y, qid, name, query_weights=weights)
    assert log["a"][name][-1] == pytest.approx(expected[name], abs=2e-6)


def test_attached_data_follows_its_rows_into_folds(host):
    X, y, qid, group = toy()
    data, inner, checked = gbrank.attach(dataset(host, X, y, group), propensity=1 / (1 + y)), objective(host, "bpr"), []

    def check(scores, fold):
        labels, result = fold.get_label(), inner(scores, fold)
        checked.append(
            np.allclose(
                result[0], gbrank.BPR().grad_hess(scores, labels, fold.get_group(), propensity=1 / (1 + labels))[0]
            )
        )
        assert len(labels) == 400
        return result

    if host == "lightgbm":
        folds = gbrank.lightgbm_folds(data, 3, split_by=qid // 4)
        assert all(not set(qid[train] // 4) & set(qid[test] // 4) for train, test in folds)
        lgb.cv(gbrank.lightgbm_params("bpr") | {"objective": check}, data, 2, folds, feval=gbrank.lightgbm_metric())
    else:
        xgb.cv(
            gbrank.xgboost_params("bpr"),
            data,
            2,
            obj=check,
            custom_metric=gbrank.xgboost_metric(),
            **gbrank.xgboost_folds(data, 3),
        )
    assert checked == [True] * 6


def test_an_alias_replaces_the_presets_value(host):
    params = getattr(gbrank, f"{host}_params")("bpr", eta=0.7)
    assert params["learning_rate"] == 0.7 and "eta" not in params
