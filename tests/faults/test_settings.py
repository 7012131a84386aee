"""A setting takes effect or is refused."""

import json
import re
import types
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import gbrank
from gbrank import Ranker
from tests.support import HOSTS, QUICK, boost, dataset, objective, predict, toy

each_host = pytest.mark.parametrize("host", HOSTS)


def stars():
    values = np.random.default_rng(0).integers(1, 6, (2000, 1))
    return dataset("lightgbm", values, values[:, 0] == 5, [10] * 200)


def star_gap(booster):
    return np.diff(booster.predict([[4], [5]]))[0]


@each_host
def test_15_numpy_numbers_are_numbers(host):
    X, y, qid, _ = toy(100)
    plain, typed = (
        Ranker(host=host, params={"max_depth": kind(6)}, **QUICK).fit(X, y, qid) for kind in (int, np.int64)
    )
    np.testing.assert_array_equal(typed.predict(X), plain.predict(X))


@pytest.mark.parametrize(
    "change", [{"reg_lambda": 100}, {"lambda_l2": 100}, {"colsample_bytree": 1.0}, {"subsample": 0.5}]
)
def test_16_set_params_overrides_the_preset(change):
    X, y, _, group = toy()
    estimator = lgb.LGBMRanker(n_estimators=8, **gbrank.lightgbm_params("bpr")).set_params(**change)
    expected = boost("lightgbm", "bpr", dataset("lightgbm", X, y, group), 8, **change).predict(X)
    np.testing.assert_allclose(estimator.fit(X, y, group=group).predict(X), expected, atol=1e-9)


def test_16_another_name_for_a_presets_parameter_takes_effect_or_is_refused():
    X, y, _, group = toy()
    with pytest.raises(ValueError, match="learning_rate and eta"):
        lgb.train(gbrank.lightgbm_params("bpr") | {"eta": 0.5}, stars(), 1)
    for change in ({"eta": 0.5}, {"learning_rate": 0.5}, {"lambda": 50}, {"reg_lambda": 50}):
        rows, obj = dataset("xgboost", X, y, group), objective("xgboost", "bpr")
        merged = xgb.train(gbrank.xgboost_params("bpr") | change, rows, 3, obj=obj)
        np.testing.assert_array_equal(predict(merged, X), predict(boost("xgboost", "bpr", rows, 3, **change), X))


@pytest.mark.parametrize(
    ("host", "params", "message"),
    [
        ("lightgbm", {"label_gain": [0, 1, 9]}, "label_gain.*gain="),
        ("lightgbm", {"lambdarank_truncation_level": 5}, r"LambdaRank\(truncation"),
        ("lightgbm", {"input_model": "model.txt"}, "init_model"),
        ("lightgbm", {"pos_bagging_fraction": 0.5}, "pos_bagging_fraction"),
        ("lightgbm", {"drop_rate": 0.5}, "without boosting=dart"),
        ("lightgbm", {"eta": 0.1, "learning_rate": 0.2}, "twice"),
        ("xgboost", {"lambdarank_unbiased": True}, "position="),
        ("xgboost", {"process_type": "update"}, "process_type"),
        ("xgboost", {"skip_drop": 0.5}, "without rate_drop"),
    ],
)
def test_17_what_a_custom_objective_never_sees_is_refused(host, params, message):
    with pytest.raises(ValueError, match=message):
        Ranker(host=host, params=params).fit(*toy()[:3])
    with pytest.raises(ValueError, match=message):
        getattr(gbrank, f"{host}_params")("bpr", **params)


def test_17_a_bagging_fraction_alone_bags_and_a_plain_dict_is_warned_of():
    X, y, qid, _ = toy()
    plain, bagged = (Ranker(params=params, **QUICK).fit(X, y, qid).predict(X) for params in ({}, {"subsample": 0.5}))
    assert not np.allclose(plain, bagged)
    with pytest.warns(UserWarning, match="lambdarank_norm does nothing"):
        lgb.train({"objective": objective("lightgbm", "bpr"), "lambdarank_norm": False}, stars(), 1)


def test_every_lightgbm_parameter_is_sorted():
    from gbrank.hosts.lightgbm.settings import USES, main_names

    listed = re.findall(r"^\[(\w+):", lgb.train({"verbosity": -1}, stars(), 1).model_to_string(), re.MULTILINE)
    assert len(listed) > 100 and {*listed, *main_names().values()} - USES.keys() == set()


def test_every_xgboost_parameter_is_sorted():
    from gbrank.hosts.xgboost.settings import ALIASES, USES

    def keys(config):
        for key, value in config.items():
            for inner in value if isinstance(value, list) else [value]:
                yield from keys(inner) if isinstance(inner, dict) else [key]

    known = set()
    for settings in ({"objective": "rank:ndcg"}, {"booster": "dart"}, {"tree_method": "approx"}):
        with warnings.catch_warnings(action="ignore"):
            known |= set(keys(json.loads(xgb.train(settings, xgb.DMatrix(np.eye(2), [0, 1]), 1).save_config())))
    assert len(known) > 50 and known - USES.keys() - ALIASES.keys() == {"name", "version"}


def test_18_the_preset_works_with_another_objective():
    params = gbrank.lightgbm_params("softmax")
    assert star_gap(lgb.train(params | {"objective": objective("lightgbm", "bpr")}, stars(), 40)) > 0.2
    assert star_gap(lgb.train(params | {"objective": "lambdarank"}, stars(), 40)) > 0.2


def test_19_xgboost_does_not_train_without_the_objective():
    X, y, _, group = toy()
    with pytest.raises(xgb.core.XGBoostError, match="pseudo huber"):
        xgb.train(gbrank.xgboost_params("bpr"), dataset("xgboost", X, y, group), 2)
    with warnings.catch_warnings(action="error"):
        booster = boost("xgboost", "bpr", dataset("xgboost", X, y, group), 2)
    assert json.loads(booster.save_raw("json"))["learner"]["objective"]["name"] == "reg:squarederror"


@each_host
@pytest.mark.parametrize("signs", [[-1, 0, 0, 0], {"a": -1}, "(-1,0,0,0)"], ids=["list", "names", "text"])
@pytest.mark.parametrize("kind", ["zscore", "rank"])
def test_21_a_constraint_covers_its_query_feature(host, signs, kind):
    X, y, qid, _ = toy()
    ranker = Ranker(host=host, params={"monotone_constraints": signs}, query_features=kind, **QUICK)
    ranker.fit(pd.DataFrame(X, columns=list("abcd")), y, qid)
    assert (np.diff(ranker.predict(np.outer(np.linspace(-2, 2, 9), [1, 0, 0, 0]), [0] * 9)) <= 0).all()


def renamed(function):
    """As a host's next version might have it."""
    code = function.__code__
    names = tuple(f"other_{name}" if name == "self" else name for name in code.co_varnames)
    cells = tuple(f"other_{name}" if name == "self" else name for name in code.co_cellvars)
    code = code.replace(co_name="renamed", co_varnames=names, co_cellvars=cells)
    copy = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def stop_on_mrr():
    X, y, _, group = toy(rows=30)
    data, metric = dataset("xgboost", X, y > 1, group), gbrank.xgboost_metric("mrr")
    options = {"evals": [(data, "a")], "early_stopping_rounds": 5, "custom_metric": metric, "verbose_eval": False}
    return xgb.train(gbrank.xgboost_params("bpr"), data, 20, obj=objective("xgboost", "bpr"), **options)


def test_22_a_host_may_rename_its_functions_and_variables(monkeypatch):
    expected = lgb.train(gbrank.lightgbm_params("bpr"), stars(), 12).predict([[4], [5]]), stop_on_mrr().best_iteration
    for owner, name in ((lgb.Booster, "update"), (xgb.callback.CallbackContainer, "after_iteration"), (lgb, "cv")):
        monkeypatch.setattr(owner, name, renamed(getattr(owner, name)))
    np.testing.assert_array_equal(
        lgb.train(gbrank.lightgbm_params("bpr"), stars(), 12).predict([[4], [5]]), expected[0]
    )
    assert stop_on_mrr().best_iteration == expected[1] > 0
    with pytest.raises(ValueError, match="lightgbm_folds"):
        lgb.cv(gbrank.lightgbm_params("bpr"), stars(), 1, nfold=3, feval=gbrank.lightgbm_metric())


def test_22_a_miss_is_safe_and_loud(monkeypatch):
    monkeypatch.setattr("gbrank.hosts.callers.held_by_host", lambda kind, nearest=False: [])
    with pytest.warns(UserWarning, match="every tree is exact"):
        assert star_gap(lgb.train(gbrank.lightgbm_params("bpr"), stars(), 40)) > 0.2
    with pytest.warns(UserWarning) as said:
        stop_on_mrr()
    assert all(any(text in str(one.message) for one in said) for text in ("maximize=True", "xgb.cv drops"))
    with warnings.catch_warnings(action="error"):
        assert Ranker(**QUICK).fit(*toy()[:3]).score(*toy(seed=1)[:3]) > 0.8


def test_22_unreadable_model_text_is_an_error(monkeypatch):
    write = lgb.Booster.model_to_string
    monkeypatch.setattr(lgb.Booster, "model_to_string", lambda *a, **k: write(*a, **k).replace("leaf_value", "leaves"))
    with pytest.raises(ValueError, match="cannot read the trees"):
        Ranker(**QUICK).fit(*toy()[:3])


@pytest.mark.parametrize("role", ["propensity", "position"])
def test_23_attached_data_follows_a_dmatrix_into_slices_and_files(role, tmp_path):
    X, y, _, group = toy()
    values = 1 / (1 + y) if role == "propensity" else np.arange(600) % 10
    whole = gbrank.attach(dataset("xgboost", X, y, group), **{role: values})
    whole.save_binary(tmp_path / "rows.bin")
    part, same = whole.slice(np.arange(300), allow_groups=True), dataset("xgboost", X[:300], y[:300], group[:30])
    part.set_group(group[:30])
    for copy, original in (
        (xgb.DMatrix(tmp_path / "rows.bin"), whole),
        (part, gbrank.attach(same, **{role: values[:300]})),
    ):
        np.testing.assert_array_equal(*(predict(boost("xgboost", "bpr", one, 5), X) for one in (copy, original)))
    with pytest.raises(ValueError, match="cannot hold attached data"):
        gbrank.attach(dataset("lightgbm", X, y, group), **{role: values}).save_binary(tmp_path / "other.bin")


def test_23_two_metrics_with_one_name_are_refused():
    X, y, _, group = toy()
    rows, matrix = dataset("lightgbm", X, y, group), dataset("xgboost", X, y, group)
    with pytest.raises(ValueError, match="also measures a metric named ndcg@10"):
        lgb.train(
            gbrank.lightgbm_params("bpr", metric="ndcg", eval_at=10), rows, 2, [rows], feval=gbrank.lightgbm_metric()
        )
    options = {"obj": objective("xgboost", "bpr"), "custom_metric": gbrank.xgboost_metric(), "evals": [(matrix, "a")]}
    with pytest.raises(ValueError, match="also measures a metric named ndcg@10"):
        xgb.train(gbrank.xgboost_params("bpr", eval_metric="ndcg@10"), matrix, 2, **options)


def test_27_dart_is_the_hosts_own_and_a_run_resumes_from_its_params(monkeypatch):
    X, y, _, group = toy()

    def scores(rounds, **params):
        return boost("lightgbm", "bpr", dataset("lightgbm", X, y, group), rounds, **params).predict(X)

    resets, reset = [], lgb.Booster.reset_parameter
    monkeypatch.setattr(lgb.Booster, "reset_parameter", lambda *given: resets.append(given[1]) or reset(*given))
    lgb.train(gbrank.lightgbm_params("bpr", boosting="dart"), dataset("lightgbm", X, y, group), 10)
    assert resets == [{"objective": "none"}]  # LightGBM's own. Each further one would restart the drops.
    start = boost("lightgbm", "bpr", dataset("lightgbm", X, y, group), 6)
    params = start.params | {"objective": objective("lightgbm", "bpr"), "num_iterations": 8}
    resumed = lgb.train(params, dataset("lightgbm", X, y, group), init_model=start)
    np.testing.assert_allclose(resumed.predict(X), scores(14), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"metric": "ndcg"}}, "Use metric="),
        ({"params": {"eval_metric": "ndcg"}, "host": "xgboost"}, "Use metric="),
        ({"metric": ["ndcg@10", "mrr"]}, "takes one name"),
        ({"params": {"interaction_constraints": [["f0", "nope"]]}}, "'nope', which is no feature"),
        ({"params": {"monotone_constraints": [1]}}, "each of the 4 features"),
    ],
)
def test_42_a_refusal_gives_the_true_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Ranker(**options).fit(*toy()[:3])


@each_host
def test_42_interaction_constraints_take_names(host):
    X, y, qid, _ = toy()
    frame, both = pd.DataFrame(X, columns=list("abcd")), ([["a"], ["b", "c", "d"]], [[0], [1, 2, 3]])
    scores = [
        Ranker(host=host, params={"interaction_constraints": g}, **QUICK).fit(frame, y, qid).predict(X) for g in both
    ]
    np.testing.assert_array_equal(*scores)


def test_42_xgbranker_cannot_take_the_metric():
    X, y, qid, _ = toy()
    with pytest.raises(TypeError, match="XGBRanker hands"):
        xgb.XGBRanker(eval_metric=gbrank.xgboost_metric()).fit(X, y, qid=qid, eval_set=[(X, y)], eval_qid=[qid])


def test_46_a_logger_around_lgb_train_sees_the_real_metric(monkeypatch):
    logs, train = [], lgb.train

    def logging(*arguments, callbacks=(), **options):
        logs.append({})
        return train(*arguments, callbacks=[*callbacks, lgb.record_evaluation(logs[-1])], **options)

    monkeypatch.setattr(lgb, "train", logging)
    ranker = Ranker(**QUICK).fit(*toy()[:3])
    (measured,) = logs[0].values()
    assert measured["ndcg@10"][:20] == ranker.validation_curve_[:20]
