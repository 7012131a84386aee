import functools
import runpy

import numpy as np
import pytest
from scipy.special import expit

import gbrank
from gbrank import Ranker, epsilon_greedy, evaluate, plackett_luce, simulate_clicks
from tests import support
from tests.support import HOSTS, QUICK

SHORT = {"min_trees": 80, "max_trees": 120, "patience": 20, "params": {"learning_rate": 0.15}}


@pytest.fixture(scope="module")
def world():
    """Synthetic clicks, logged by a ranker that follows an irrelevant feature."""
    train, test = (gbrank.synthetic(queries, (8, 12), 3, seed) for queries, seed in ((400, 0), (1000, 1)))
    logging_scores = train.features[:, 2] * -1 + np.random.default_rng(0).normal(0, 0.7, len(train.labels))
    return simulate_clicks(train, logging_scores, sessions=12, size=10), test


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("loss", ["yetirank", "lambdarank", "bpr", "softmax", "queryrmse", "bce"])
def test_corrections_beat_raw_clicks(world, host, loss):
    log, test = world

    def quality(*roles):
        side = {role: log.columns[role] for role in (*roles, "split_by")}
        ranker = Ranker(loss, host, refit=False, **SHORT).fit(log.features, log.labels, log.qid, **side)
        return ranker.score(test.features, test.labels, test.qid), ranker.position_bias_

    (raw, _), (known, _), (learned, bias) = quality(), quality("propensity"), quality("position")
    assert known > raw + 0.05 and learned > raw + 0.05
    assert bias[1] == 0 and bias[1] > bias[2] > bias[8]


def test_softmax_learns_the_true_examination_curve(world):
    log, _ = world
    ranker = Ranker("softmax", **SHORT).fit(log.features, log.labels, log.qid, position=log.columns["position"])
    np.testing.assert_allclose(list(ranker.position_bias_.values()), -np.log(np.arange(1, 11)), atol=0.3)
    known, learned = (
        ranker.score(log.features, log.labels, log.qid, **{r: log.columns[r]}) for r in ("propensity", "position")
    )
    assert (
        learned == pytest.approx(known, abs=0.01)
        and abs(ranker.score(log.features, log.labels, log.qid) - known) > 0.02
    )


def test_a_reused_objective_learns_the_bias_afresh(world):
    log, shared = world[0], gbrank.lightgbm_objective("yetirank")
    data = gbrank.attach(
        support.dataset("lightgbm", log.features, log.labels, log.group), position=log.columns["position"]
    )
    first, second = (support.boost("lightgbm", "yetirank", data, 5, obj=shared).predict(log.features) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_bce_with_propensities_is_the_likelihood_of_a_click():
    scores, labels, _ = support.random_queries([40], grades=2)
    seen = np.random.default_rng(0).uniform(0.05, 1, 40)

    def loss(s):
        return -(labels * np.log(seen * expit(s)) + (1 - labels) * np.log1p(-seen * expit(s)))

    grad, _ = gbrank.BCE().grad_hess(scores, labels, [40], propensity=seen)
    np.testing.assert_allclose(grad, (loss(scores + 1e-6) - loss(scores - 1e-6)) / 2e-6, atol=1e-5)


def test_examination_is_recovered_though_short_slates_draw_more_clicks():
    rng = np.random.default_rng(0)
    sizes = rng.choice([3, 8], 40_000)
    qid, position = np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(1, n + 1) for n in sizes])
    clicks = rng.random(len(qid)) < np.where(sizes == 3, 0.9, 0.3)[qid] / position
    examination = gbrank.estimate_examination(position, clicks, qid)
    np.testing.assert_allclose(examination([1, 2, 4, 8, 50]), [1, 1 / 2, 1 / 4, 1 / 8, 1 / 8], rtol=0.1)


def test_examination_on_expedias_random_searches():
    log = gbrank.read(
        support.real_data("clicks_expedia.parquet"), label="click_bool", position="position", features=["random_bool"]
    )
    log = log.take(log.features[log.offsets[:-1], 0] == 1)
    rates = gbrank.estimate_examination(log.columns["position"], log.labels, log.qid)([1, 2, 10, 38])
    assert rates[:3] == pytest.approx([1, 0.104 / 0.144, 0.052 / 0.144], abs=0.12) and rates[3] > 0


@pytest.mark.parametrize(
    "policy",
    [plackett_luce, functools.partial(plackett_luce, temperature=0.1), functools.partial(epsilon_greedy, epsilon=0.3)],
)
@pytest.mark.parametrize(("n", "size"), [(1, 3), (3, 5), (9, 4), (40, 25)])
def test_propensities_match_the_frequencies_of_many_draws(policy, n, size):
    draws, looks = 8000, 1 / np.arange(1, size + 1)
    scores = np.r_[500, np.random.default_rng(n).normal(size=n - 1)]
    for examination, worth in ((None, np.ones(size)), (looks, looks)):  # Rows of one query lie far apart.
        slates = policy(np.repeat(scores, draws), np.tile(np.arange(draws), n), size, examination=examination, seed=0)
        positions, propensity = slates.position.reshape(n, draws), slates.propensity.reshape(n, draws)[:, 0]
        assert (np.arange(1, min(n, size) + 1) == np.sort(positions, axis=0)[-min(n, size) :].T).all()
        np.testing.assert_allclose(np.r_[0, worth][positions].mean(1), propensity, atol=0.02)
        assert propensity.sum() == pytest.approx(worth[:n].sum(), rel=1e-3)


def conversions(seed, queries=1500):
    X, _, qid, _ = support.toy(queries, seed=seed)
    chances = expit(X[:, 0] + 0.5 * X[:, 1] - 2)
    return X, (np.random.default_rng(seed + 9).random(len(X)) < chances).astype(float), qid, chances


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "options", [{"loss": "bce"}, {"loss": "rcr"}, {"calibration": "sigmoid"}, {"calibration": "isotonic"}], ids=str
)
def test_probabilities_are_close_to_the_truth(host, options, tmp_path):
    X, y, qid, chances = conversions(1)
    Ranker(host=host, **options, **SHORT).fit(*conversions(0)[:3]).save(tmp_path / "run")
    ranker = Ranker.load(tmp_path / "run")
    both = ranker.predict_proba(X)
    assert abs(both[:, 1] - chances).mean() < 0.045 and both.sum(1) == pytest.approx(1)
    assert evaluate(both[:, 1], y, qid, "ece")["ece"] < 0.025
    np.testing.assert_allclose(ranker.expected_value(X, np.abs(X[:, 3])), both[:, 1] * np.abs(X[:, 3]))
    with pytest.raises(ValueError, match="value must be 0 or more, but row 1 holds -5"):
        ranker.expected_value(X[:2], [3, -5])


@pytest.mark.parametrize("role", ["propensity", "position"])
@pytest.mark.parametrize("options", [{"loss": "bce"}, {"calibration": "sigmoid"}, {"calibration": "isotonic"}], ids=str)
def test_probabilities_leave_out_position_bias(role, options):
    X, y, qid, chances = conversions(0, 5000)
    position = np.tile(np.arange(1, 11), 5000)
    clicks = y * (np.random.default_rng(5).random(len(y)) < position**-0.7)
    ranker = Ranker(**options, **SHORT).fit(
        X, clicks, qid, **{role: position if role == "position" else position**-0.7}
    )
    assert ranker.predict_proba(X)[:, 1].mean() == pytest.approx(chances.mean(), rel=0.2)  # Raw clicks give 0.4 of it.


def test_an_uncalibrated_model_refuses_probabilities():
    X, y, qid, _ = support.toy()
    with pytest.raises(ValueError, match="calibration='sigmoid'"):
        Ranker(**QUICK).fit(X, y, qid).predict_proba(X)
    with pytest.raises(ValueError, match="from 0 to 1 for calibration"):
        Ranker(calibration="sigmoid").fit(X, y, qid)


def test_calibration_keeps_the_order_and_mends_the_log_loss():
    (X, y, qid, _), (X_new, y_new, qid_new, chances) = conversions(0), conversions(1)
    ranker, metrics = Ranker(calibration="sigmoid", **SHORT).fit(X, y, qid), ["auc", "ndcg@10", "logloss"]
    raw, calibrated, truth = (
        evaluate(p, y_new, qid_new, metrics)
        for p in (expit(ranker.predict(X_new)), ranker.predict_proba(X_new)[:, 1], chances)
    )
    assert (calibrated["auc"], calibrated["ndcg@10"]) == pytest.approx((raw["auc"], raw["ndcg@10"]))
    assert calibrated["logloss"] < 1.1 * truth["logloss"] < raw["logloss"]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ({"propensity": [1, 1, 0, 1]}, "propensity .* row 2 holds 0"),
        ({"propensity": [1, 1.5, 1, 1]}, "propensity .* row 1 holds 1.5"),
        ({"position": [1, None, 1, 2]}, "position .* row 1 holds None"),
        ({"position": [1, 2, np.nan, 2]}, "position .* row 2 holds nan"),
        ({"position": [1, 2, 1, 2.5]}, "position .* row 3 holds 2.5"),
        ({"position": [1, 1, 2, 2], "propensity": [1] * 4}, "not both"),
    ],
)
def test_bad_side_data_names_the_callers_row(side, message):
    with pytest.raises(ValueError, match=message):
        Ranker().fit(np.eye(4), [1, 0, 0, 1], [1, 2, 1, 2], **side)


def test_exploration_finds_good_items_that_the_greedy_policy_never_shows():
    loop = runpy.run_path(str(support.ROOT / "scripts" / "feedback_loop.py"))
    greedy, exploring = (
        loop["run"](functools.partial(epsilon_greedy, epsilon=e), *loop["catalog"](100), 3)[-1] for e in (0, 0.2)
    )
    assert greedy[1] < 0.2 and exploring[1] > 0.6  # The share of the best items that were ever shown.
    assert exploring[0] > greedy[0] + 0.3


def test_linear_trees_stay_calibrated():
    X, y, qid, _ = conversions(0)
    ranker = Ranker("bce", **SHORT | {"params": {"linear_tree": True, "learning_rate": 0.15}}).fit(X, y, qid)
    assert ranker.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
