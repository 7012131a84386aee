import catboost.utils
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sklearn_metrics

from gbrank import evaluate
from gbrank.metrics.significance import paired_difference
from tests import reference, support

RANKING = [
    "ndcg",
    "ndcg@2",
    "dcg@3",
    "map",
    "map@2",
    "mrr",
    "mrr@2",
    "err",
    "err@3",
    "precision@4",
    "precision",
    "recall@2",
    "auc",
]
TREC = {
    "map": "map",
    "recip_rank": "mrr",
    "P_10": "precision@10",
    "recall_100": "recall@100",
    "ndcg": "ndcg",
    "ndcg_cut_10": "ndcg@10",
}


@settings(deadline=None, derandomize=True, database=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), max_size=4), st.integers(0, 2), st.integers(0, 2))
def test_ties_are_averaged_over_every_order(rows, relevant_score, other_score):
    scores, labels = np.array([*rows, (relevant_score, 1), (other_score, 0)], float).T
    result = evaluate(scores, labels, group=[len(scores)], metrics=RANKING)
    assert result == pytest.approx({name: reference.tie_averaged(name, scores, labels) for name in RANKING})


@pytest.mark.parametrize("n", [17, 65, 300, 3000])
def test_long_queries(n):
    scores, labels, group = support.random_queries([n])
    names = [*RANKING[:-1], "ndcg@16", "ndcg@17"]
    expected = {name: reference.ranked_metric(name, labels[np.argsort(-scores)]) for name in names}
    assert evaluate(scores, labels, group=group, metrics=names) == pytest.approx(expected)


def test_a_huge_tie_takes_linear_time_and_is_right():
    n = 300_000
    result = evaluate(np.zeros(n), np.arange(n) % 2, group=[n], metrics=["mrr", "auc", "precision@10"])
    assert result == pytest.approx({"mrr": np.log(2), "auc": 0.5, "precision@10": 0.5}, abs=1e-5)


def test_no_metric_depends_on_row_order():
    scores, labels, group = support.random_queries([3, 20, 90, 400])
    scores, qid, order = (
        scores.round(),
        np.repeat(list("abcd"), group),
        np.random.default_rng(0).permutation(len(scores)),
    )
    weights = pd.Series({"a": 1, "b": 2, "c": 0.5, "d": 3})
    expected = evaluate(scores, labels, qid, RANKING, query_weights=weights)
    assert evaluate(scores[order], labels[order], qid[order], RANKING, query_weights=weights) == pytest.approx(
        expected, abs=1e-14
    )


def as_trec(qrels, run):
    """The settings that docs/metrics.md gives for trec_eval."""
    rows = [(score, max(qrels[q].get(doc, 0), 0), q) for q in run for doc, score in run[q].items()]
    missed = [(label, q) for q in qrels for doc, label in qrels[q].items() if label > 0 and doc not in run.get(q, {})]
    return evaluate(
        *zip(*rows, strict=True), TREC.values(), missed=tuple(zip(*missed, strict=True)), gain="linear", empty="zero"
    )


@pytest.mark.parametrize(
    ("run_file", "published"), [("results.test", "out.test.aq"), ("results.trunc", "out.test.aqc")]
)
def test_trec_evals_published_outputs(run_file, published):
    folder, qrels, run = support.real_data("formats/trec_eval"), {}, {}
    for query, _, doc, label in map(str.split, (folder / "qrels.test").read_text().splitlines()):
        qrels.setdefault(query, {})[doc] = int(label)
    lines = [line.split()[:5] for line in (folder / run_file).read_text().splitlines() if line.strip()]
    for rank, (query, _, doc, _, _) in enumerate(sorted(lines, key=lambda line: (float(line[4]), line[2]))):
        run.setdefault(query, {})[doc] = rank  # trec_eval breaks ties by document name.
    result, compared = as_trec(qrels, run), 0
    for measure, query, value in map(str.split, (folder / published).read_text().splitlines()):
        if measure in TREC:
            ours = dict(zip(result.qid, result.per_query[TREC[measure]], strict=True)) | {"all": result[TREC[measure]]}
            assert ours[query] == pytest.approx(float(value), abs=5.1e-5), (measure, query)
            compared += 1
    assert compared >= 3 * len(TREC)


def test_pytrec_eval_on_random_runs():
    rng = np.random.default_rng(0)
    qrels = {
        f"q{q}": {f"d{d}": int(rng.integers(0, 4) * (q > 0)) for d in rng.choice(200, 30, replace=False)}
        for q in range(40)
    }
    run = {
        q: {f"d{d}": float(rank) for rank, d in enumerate(rng.choice(200, rng.integers(3, 150), replace=False))}
        for q in qrels
    }
    theirs, ours = pytrec_eval.RelevanceEvaluator(qrels, set(TREC)).evaluate(run), as_trec(qrels, run)
    for measure, name in TREC.items():
        np.testing.assert_allclose(ours.per_query[name], [theirs[q][measure] for q in ours.qid], atol=1e-9)


def test_the_settings_that_reproduce_each_peer():
    scores, labels, group = support.random_queries([12] * 30)
    labels[:12] = 0
    X, qid = np.zeros((len(labels), 1)), np.repeat(np.arange(30), 12)

    def ours(metric, scores=scores, labels=labels, **options):
        return pytest.approx(evaluate(scores, labels, qid, metric, **options)[metric], abs=1e-6)

    for metric, y in (("ndcg", labels), ("map", np.sign(labels))):
        params = {"objective": "lambdarank", "metric": metric, "eval_at": 5, "verbosity": -1}
        booster = lgb.Booster(params, lgb.Dataset(X, y, group=group, init_score=scores))
        assert booster.eval_train()[0][2] == ours(f"{metric}@5", labels=y, empty="one")
        matrix = xgb.DMatrix(X, y, group=group, base_margin=scores)
        theirs = xgb.Booster({"objective": "rank:ndcg", "eval_metric": f"{metric}@5"}, [matrix]).eval(matrix)
        assert float(theirs.split(":")[-1]) == ours(f"{metric}@5", labels=y, empty="one")
    assert catboost.utils.eval_metric(labels, scores, "NDCG:top=5", group_id=qid)[0] == ours(
        "ndcg@5", gain="linear", empty="one"
    )
    theirs = sklearn_metrics.ndcg_score(labels.reshape(30, 12), scores.round().reshape(30, 12), k=5)
    assert theirs == ours("ndcg@5", scores.round(), gain="linear", empty="zero")


def test_auc_and_log_loss_agree_with_scikit_learn():
    scores, labels, _ = support.random_queries([500], grades=2)
    chances = stats.norm.cdf(scores.round(1))
    assert evaluate(chances, labels, group=[500], metrics="auc")["auc"] == pytest.approx(
        sklearn_metrics.roc_auc_score(labels, chances)
    )
    result = evaluate(chances, labels, group=[100, 399, 1], metrics="logloss")
    assert result["logloss"] == pytest.approx(sklearn_metrics.log_loss(labels, chances))


def test_calibration_error_by_hand():
    chances, labels = np.repeat([0.2, 0.9], 10), [1] * 5 + [0] * 5 + [1] * 8 + [0] * 2
    assert evaluate(chances, labels, group=[7, 13], metrics="ece")["ece"] == pytest.approx((0.3 + 0.1) / 2)


def test_propensities_make_dcg_unbiased_and_weigh_a_lone_click():
    rng, looks, relevant = np.random.default_rng(0), np.tile([1, 0.5, 0.1], 50_000), np.tile([1, 0, 1], 50_000)
    scores, group = np.tile([0, 1, 2], 50_000), [3] * 50_000
    clicks = relevant * (rng.random(len(looks)) < looks)
    assert evaluate(scores, clicks, group=group, metrics="dcg", propensity=looks)["dcg"] == pytest.approx(1.5, abs=0.04)
    result = evaluate([1, 0, 1, 0], [1, 0, 0, 1], [1, 1, 2, 2], propensity=[1, 0.25, 1, 0.25])
    assert result["ndcg@10"] == pytest.approx((1 + 4 / np.log2(3)) / 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "ndgc@10"}, "Did you mean 'ndcg'"),
        ({"metrics": "auc@3"}, "takes no cut-off"),
        ({"metrics": "logloss"}, "probabilities .* row 0 holds 2"),
        ({"metrics": "mrr", "propensity": [1, 1]}, "cannot debias mrr"),
        ({"metrics": "err", "max_label": 0.5}, "max_label=0.5 .* row 0"),
        ({"gain": "exp"}, "gain 'exp'"),
        ({"query_weights": {"b": 1}}, "no weight for query 'a'"),
        ({"missed": ([1], [7])}, "both be text"),
        ({"group": [2]}, "not both"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate([2, 1], [1, 0], ["a", "a"], **options)


def test_the_interval_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 30))
    gap, expected = paired_difference(first, second), stats.ttest_rel(first, second)
    for comparisons in (1, 4):
        interval = gap.mean - gap.margin(comparisons), gap.mean + gap.margin(comparisons)
        assert interval == pytest.approx(expected.confidence_interval(1 - 0.05 / comparisons))
    repeated = paired_difference(np.repeat(first, 5), np.repeat(second, 5), clusters=np.repeat(np.arange(30), 5))
    assert repeated.margin() == pytest.approx(gap.margin())
