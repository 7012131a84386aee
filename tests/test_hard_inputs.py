"""Thirty small inputs on which ranking libraries disagree, fail, or are silently wrong. Values are worked by hand."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import gbrank
from gbrank import BCE, BPR, LambdaRank, Ranker, Softmax, YetiRank, evaluate
from gbrank.experiment.config import checked_config
from tests import support
from tests.support import HOSTS, QUICK, boost, dataset, predict, toy

RANK_2 = 0.630930
NAN = float("nan")
each_host = pytest.mark.parametrize("host", HOSTS)


def metric(y, s=None, name="ndcg@10", **options):
    groups = {} if {"qid", "group"} & options.keys() else {"group": [len(y)]}
    value = evaluate(-np.arange(len(y)) if s is None else s, y, metrics=name, **groups, **options)[name]
    return pytest.approx(value, abs=1e-6)


def test_01_ties():
    assert metric([2, 1, 0], [0, 0, 0]) == 0.782510 == metric([0, 1, 2], [0, 0, 0])
    assert metric([1, 0, 0, 0], [1, 1, 0, 0], "ndcg@1") == 0.5 == metric([0, 1, 0, 0], [1, 1, 0, 0], "ndcg@1")


@each_host
def test_02_rows_sorted_by_label_do_not_fool_early_stopping(host):
    (X, y, qid, _), (X_valid, y_valid, qid_valid, _) = toy(200), toy(100, seed=1)
    order, ranker = (
        np.lexsort((-y_valid, qid_valid)),
        Ranker(host=host, params={"max_depth": 2}, min_trees=1, patience=20),
    )
    curves = [
        ranker.fit(X, y, qid, eval_set=(X_valid[o], y_valid[o], qid_valid[o])).validation_curve_
        for o in (slice(None), order)
    ]
    assert curves[0] == curves[1] and ranker.n_trees_ > 1


def test_03_a_query_with_nothing_relevant():
    case = {"y": [0, 0, 0, 1], "s": [2, 1, 2, 1], "group": [2, 2]}
    assert [metric(**case, empty=rule) for rule in ("skip", "one", "zero")] == [RANK_2, 0.815465, 0.315465]
    assert evaluate(case["s"], case["y"], group=[2, 2]).skipped == {"ndcg@10": 1}


def test_04_gains():
    assert (metric([1, 3, 0]), metric([1, 3, 0], gain="linear")) == (0.709810, 0.796708)


@pytest.mark.parametrize(("weights", "scored_one"), [([3, 1], 0.907732), ([0.1, 0.1], 0.815465)])
def test_05_query_weights_and_empty_queries(weights, scored_one):
    case = {"y": [0, 0, 0, 1], "s": [2, 1, 2, 1], "group": [2, 2], "query_weights": weights}
    assert (metric(**case), metric(**case, empty="one")) == (RANK_2, scored_one)


@each_host
@pytest.mark.parametrize("loss", ["bpr", "lambdarank", "yetirank", "softmax", "queryrmse"])
def test_06_one_label_queries(host, loss):
    assert metric([1, 0, 0, 1], [1, 1, 2, 1], group=[1, 1, 2]) == 0.815465
    for y, group in (([1, 0, 1, 0], [1, 1, 1, 1]), ([1, 1, 0, 0], [2, 2])):
        with pytest.raises(ValueError, match="No query holds two different labels"):
            boost(host, loss, dataset(host, np.eye(4), y, group), n_rows=4)


def test_07_broken_and_near_equal_scores():
    with pytest.raises(ValueError, match="scores .* row 0 holds nan"):
        metric([1, 0, 0], [NAN, 2, 1])
    assert metric([0, 1], [1, 1 + 1e-9]) == 1


def test_08_cutoffs_and_binary_metrics():
    with pytest.raises(ValueError, match="cut-off k"):
        metric([0, 1], name="ndcg@0")
    assert metric([1, 0, 1, 1], name="map@2") == 0.5 == metric([0, 2, 0, 1], name="map@4")
    assert metric([1, 0], name="precision@5") == 0.2


def test_09_a_relevant_row_that_retrieval_missed():
    missed = {"qid": [5, 5, 5], "missed": ([1], [5])}
    assert metric([1, 0, 0], name="ndcg@3") == 1
    assert (metric([1, 0, 0], name="ndcg@3", **missed), metric([1, 0, 0], name="recall@3", **missed)) == (0.613147, 0.5)


@each_host
def test_10_fractional_labels(host):
    assert (metric([0.5, 1.5, 0]), metric([0.5, 1.5, 0], gain="linear")) == (0.750238, 0.796708)
    X, y, qid, _ = toy()
    assert Ranker("lambdarank", host, **QUICK).fit(X, y * 0.75, qid).score(X, y, qid) > 0.85
    with pytest.raises(ValueError, match="from 0 to 1 for BCE, but row 1 holds 1.5"):
        BCE().grad_hess([0, 0, 0], [0.5, 1.5, 0], [3])


def test_11_negative_labels():
    for compute in (lambda s, y, g: metric(y), LambdaRank().grad_hess, Softmax().grad_hess, BCE().grad_hess):
        with pytest.raises(ValueError, match="labels .* row 0 holds -1"):
            compute([3, 2, 1], [-1, 0, 1], [3])
    assert BPR().grad_hess([0, 0, 0], [-1, 0, 1], [3])[0].tolist() == [1, 0, -1]


def test_12_large_labels():
    assert metric([0, 31, 1]) == RANK_2 == metric([0, 32, 1])
    assert (metric([0, 32, 1], gain="linear"), metric([0, 2000, 1], gain="linear")) == (0.634053, 0.630981)
    with pytest.raises(ValueError, match="gain='linear'.* row 1 holds 2000"):
        metric([0, 2000, 1])
    assert LambdaRank(normalize=False).grad_hess([0, 0], [500, 0], [2])[0] == pytest.approx(
        [-0.184535, 0.184535], abs=1e-6
    )


@pytest.mark.parametrize("bad", [NAN, np.inf, None])
def test_13_labels_that_are_no_numbers(bad):
    with pytest.raises(ValueError, match="labels .* row 1"):
        Ranker().fit(np.eye(3), [1, bad, 0], qid=[2, 1, 2])


def test_14_interleaved_and_falling_ids():
    assert metric([1, 1, 0, 0], [1, 4, 2, 3], qid=[1, 2, 1, 2]) == 0.815465
    assert evaluate([1, 0, 1, 0], [1, 0, 1, 0], [9, 9, 3, 3]).qid.tolist() == [9, 3]
    X, y, qid, _ = toy()
    interleaved = np.arange(600).reshape(60, 10).T.ravel()
    expected = Ranker(**QUICK).fit(X, y, qid).predict(X)[interleaved]
    np.testing.assert_array_equal(
        Ranker(**QUICK).fit(X[interleaved], y[interleaved], qid[interleaved]).predict(X[interleaved]), expected
    )


def test_15_ids_of_any_type():
    for a, b in ((1, 2**32 + 1), (2**63, 2**63 + 1), (0.1, 0.2), ("a", "b"), (1, "1")):
        assert evaluate([1, 0, 1, 0], [1, 0, 0, 1], [a, a, b, b]).qid.tolist() == [a, b]
    for qid in (
        [1, 1, NAN, NAN],
        np.array([1, 1, NAN, NAN]),
        ["a", "a", None, None],
        pd.Series(["a", "a", None, None], dtype="string"),
    ):
        with pytest.raises(ValueError, match="qid .* row 2"):
            evaluate([1, 0, 1, 0], [1, 0, 0, 1], qid)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ([2, 1], "add up to 3"),
        ([5, -1], "query 1 holds -1"),
        ([2.5, 2.5], "holds 2.5"),
        ([2, 0, 2], "query 1 holds 0"),
        (None, "no query groups"),
    ],
)
def test_16_bad_group_sizes(group, message):
    for compute in (BPR().grad_hess, lambda s, y, g: evaluate(s, y, group=g)):
        with pytest.raises(ValueError, match=message):
            compute([2, 1, 2, 1], [1, 0, 0, 1], group)


@pytest.mark.parametrize("comment", ["", " # comment"])
def test_17_interleaved_svmlight(tmp_path, comment):
    rows = [(1, 7), (0, 9), (0, 7), (1, 9)]
    (tmp_path / "a.txt").write_text("".join(f"{y} qid:{q} 1:{i}{comment}\n" for i, (y, q) in enumerate(rows)))
    data = gbrank.read(tmp_path / "a.txt")
    assert (data.group.tolist(), data.labels.tolist(), data.features[:, 0].tolist()) == (
        [2, 2],
        [1, 0, 0, 1],
        [0, 2, 1, 3],
    )


@each_host
@pytest.mark.parametrize("loss", [YetiRank(), LambdaRank(), BPR(max_pairs_per_row=64)])
def test_18_one_long_query(host, loss):
    X, y, qid, group = toy(1, 20_000)
    scores = predict(boost(host, loss, dataset(host, X, y, group), 15), X)
    assert support.ndcg(scores, y, qid) > 0.45  # Tied scores get 0.25, and ten rows make a noisy measure.


@each_host
def test_19_one_pair_near_and_far(host):
    for loss, near, far in (
        (BPR(), 0.5, 1),
        (Softmax(), 0.5, 1),
        (BCE(), 0.5, 1),
        (LambdaRank(normalize=False), 0.184535, 0.369070),
    ):
        np.testing.assert_allclose(loss.grad_hess([0, 0], [1, 0], [2]), [[-near, near], [near / 2] * 2], atol=1e-6)
        np.testing.assert_allclose(loss.grad_hess([-1000, 1000], [1, 0], [2]), [[-far, far], [0, 0]], atol=1e-6)
        grad, hess = support.objective(host, loss)(np.array([-1000.0, 1000]), built(host))
        assert abs(grad / hess).max() == pytest.approx(100)


def built(host, y=(1, 0), group=(2,), weights=None):
    data = dataset(host, np.eye(len(y)), list(y), list(group), weights)
    return data.construct() if host == "lightgbm" else data


@each_host
def test_20_weights_are_applied_once(host):
    result = support.objective(host, "bpr")(np.zeros(4), built(host, [1, 0, 1, 0], [2, 2], [3, 1]))
    np.testing.assert_allclose(result, [[-1.5, 1.5, -0.5, 0.5], [0.75, 0.75, 0.25, 0.25]])


def test_21_row_weights_and_bad_weights():
    by_row = lgb.Dataset(
        np.eye(4), [1, 0, 0, 1], group=[2, 2], weight=[5, 1, 1, 1], params={"verbosity": -1}
    ).construct()
    assert gbrank.lightgbm_objective("bpr")(np.zeros(4), by_row)[0].tolist() == [-2.5, 0.5, 0.5, -0.5]
    assert gbrank.lightgbm_metric()(np.array([2.0, 1, 2, 1]), by_row)[1] == pytest.approx(0.907732)
    for weights in ([5, 1, 1, 1], [-1, 2], [NAN, 1], [0, 0]):
        for compute in (BPR().grad_hess, lambda s, y, g, **options: evaluate(s, y, group=g, **options)):
            with pytest.raises(ValueError, match="query_weights"):
                compute([2, 1, 2, 1], [1, 0, 0, 1], [2, 2], query_weights=weights)


def test_22_xgboost_does_not_abort_on_query_weights():
    code = """
import gbrank, numpy as np, xgboost as xgb
for params in (gbrank.xgboost_params("bpr"), {}):
    data = xgb.DMatrix(np.eye(4), [1, 0, 0, 1], group=[2, 2], weight=[1, 2])
    booster = xgb.train(params, data, 2, obj=gbrank.xgboost_objective("bpr"), evals=[(data, "a")], verbose_eval=False)
    print(booster.num_boosted_rounds())
"""
    assert support.run_python(code).split() == ["2", "2"]


@each_host
def test_23_a_run_with_no_split_warns(host):
    X, y, qid, group = toy()
    limit = {"lightgbm": "min_data_in_leaf", "xgboost": "min_child_weight"}[host]
    with pytest.warns(UserWarning, match=limit):
        boost(
            host,
            "yetirank",
            dataset(host, X, y, group),
            5,
            **{limit: 400, **({"feature_pre_filter": False} if host == "lightgbm" else {})},
        )
    with pytest.warns(UserWarning, match=limit):
        Ranker(host=host, params={limit: 400}, **QUICK).fit(X, y, qid)
    assert np.diff(Ranker(host=host, **QUICK).fit([[0], [1]], [0, 1], qid=[1, 1]).predict([[0], [1]])) > 0


@pytest.mark.parametrize("name", ["ndcg@10", "map@10", "mrr@10", "recall@10", "NDCG@10", "err", "logloss"])
@pytest.mark.parametrize("explicit", [True, False])
def test_24_early_stopping_knows_the_direction(name, explicit):
    X, y, _, group = toy(rows=30)
    data, callback, log = dataset("xgboost", X, y > 1, group), gbrank.xgboost_metric(name), {}
    options = {"evals": [(data, "a")], "early_stopping_rounds": 5, "evals_result": log, "verbose_eval": False}
    options |= {"custom_metric": callback, "maximize": callback.maximize if explicit else None}
    booster = xgb.train(gbrank.xgboost_params("bce"), data, 20, obj=gbrank.xgboost_objective("bce"), **options)
    merits = np.array(log["a"][name.lower()]) * (-1 if name == "logloss" else 1)
    assert booster.best_iteration == merits.argmax() != merits.argmin()


def test_25_cross_validation_keeps_queries_and_weights():
    X, y, _, group = toy()
    weights, seen = np.arange(1.0, 61), []

    def spy(host):
        inner = support.objective(host, "bpr")

        def outer(scores, fold):
            sizes = fold.get_group()
            seen.append((set(sizes), set(fold.get_weight()), len(sizes)))
            return inner(scores, fold)

        return outer

    data, matrix = dataset("lightgbm", X, y, group, weights), dataset("xgboost", X, y, group, weights)
    params = gbrank.lightgbm_params("bpr")
    lgb.cv(
        params | {"objective": spy("lightgbm")}, data, 1, gbrank.lightgbm_folds(data, 3), feval=gbrank.lightgbm_metric()
    )
    options = {"custom_metric": gbrank.xgboost_metric(), "obj": spy("xgboost")}
    xgb.cv(gbrank.xgboost_params("bpr"), matrix, 1, **options, **gbrank.xgboost_folds(matrix, 3))
    for folds in (seen[:3], seen[3:]):
        assert [(sizes, count) for sizes, _, count in folds] == [({10}, 40)] * 3
        assert sorted(w for _, kept, _ in folds for w in set(weights) - kept) == weights.tolist()
    with pytest.raises(ValueError, match="lightgbm_folds"):
        lgb.cv(params, data, 1, nfold=3, feval=gbrank.lightgbm_metric())
    with pytest.raises(ValueError, match="xgboost_folds"):
        xgb.cv(gbrank.xgboost_params("bpr"), matrix, 1, **options)


def test_26_positions_and_propensities():
    X, y, _, group = toy()
    position = np.tile([7, 3, 9, 3, 1, 2, 4, 5, 6, 8], 60)
    with pytest.warns(UserWarning, match="positions are not used"):
        boost("lightgbm", "bpr", lgb.Dataset(X, y, group=group, position=position), 1)
    learner = gbrank.lightgbm_objective("bpr")
    boost("lightgbm", "bpr", gbrank.attach(dataset("lightgbm", X, y, group), position=position), 3, obj=learner)
    assert list(learner.position_bias) == list(range(1, 10))
    assert BPR().grad_hess([0, 0], [0, 1], [2], propensity=[1, 0.5])[0].tolist() == [1, -1]


@pytest.mark.parametrize("already_built", [False, True])
def test_27_bagging_by_query_is_refused(already_built):
    X, y, _, group = toy()
    data, bagging = (
        dataset("lightgbm", X, y, group),
        {"bagging_by_query": True, "bagging_freq": 1, "bagging_fraction": 0.5},
    )
    with pytest.raises(ValueError, match="bagging_by_query"):
        lgb.train(
            {"objective": gbrank.lightgbm_objective("bpr"), **bagging}, data.construct() if already_built else data
        )


@each_host
def test_28_resuming_and_row_order(host):
    X, y, _, group = toy()
    plain = (
        {"extra_trees": False, "feature_fraction": 1}
        if host == "lightgbm"
        else {"subsample": 1, "colsample_bylevel": 1}
    )
    whole, start = (boost(host, "yetirank", dataset(host, X, y, group), rounds, **plain) for rounds in (5, 3))
    resumed = boost(host, "yetirank", dataset(host, X, y, group), 2, start, **plain)
    np.testing.assert_allclose(predict(resumed, X), predict(whole, X), atol=1e-6)
    scores, labels, _ = support.random_queries([9])
    for loss in (BPR(), LambdaRank(), YetiRank(noise=None)):
        np.testing.assert_allclose(
            np.fliplr(loss.grad_hess(scores[::-1], labels[::-1], [9])), loss.grad_hess(scores, labels, [9]), atol=1e-6
        )


def test_29_misspelt_options():
    with pytest.raises(TypeError, match="'permutaions'. Did you mean 'permutations'"):
        YetiRank(permutaions=3)
    for build in (
        lambda: gbrank.lightgbm_params("bpr", max_detph=5),
        lambda: gbrank.xgboost_params("bpr", max_detph=5),
        lambda: checked_config({"model": {"params": {"max_detph": 5}}}),
    ):
        with pytest.raises(ValueError, match="'max_detph'. Did you mean 'max_depth'"):
            build()
    with pytest.raises(ValueError, match="model: .*'permutaions'"):
        checked_config({"model": {"loss": {"name": "yetirank", "permutaions": 3}}})


@each_host
def test_30_saving_column_order_and_sparse_zeros(host, tmp_path):
    X, y, qid, _ = toy()
    X[abs(X) < 0.7] = 0
    frame = pd.DataFrame(X, columns=list("abcd"))
    ranker = Ranker(host=host, **QUICK).fit(frame, y, qid)
    expected, path = ranker.predict(frame), gbrank.export(ranker, tmp_path / "model.json").path
    native = (lgb if host == "lightgbm" else xgb).Booster(model_file=path)
    np.testing.assert_array_equal(predict(native, X), expected)
    np.testing.assert_array_equal(ranker.predict(frame[list("dcba")]), expected)
    from_sparse = Ranker(host=host, **QUICK).fit(sparse.csr_matrix(X), y, qid)
    np.testing.assert_allclose(from_sparse.predict(X), from_sparse.predict(sparse.coo_array(X)), atol=1e-6)
    np.testing.assert_allclose(from_sparse.predict(X), expected, atol=1e-6)
