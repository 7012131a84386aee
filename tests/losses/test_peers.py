"""The peers' own objectives as oracles."""

import itertools

import catboost
import lightgbm as lgb
import numpy as np
import pytest

import gbrank
from gbrank import BPR, QueryRMSE, Softmax, YetiRank

SCORES = np.array([0.3, -0.2, 1.1, 0.5, -0.9, 0, 0.8, -0.4])
LABELS = np.array([0, 2, 1, 0, 3, 0, 0, 1.0])
ONE_ROW_A_LEAF = np.array(list(itertools.product([0.0, 1.0], repeat=3)))


def assert_catboost_leaves(objective, loss, labels=LABELS, tolerance=2e-6):
    """One tree's leaves are -sum(g) / (sum(h) + l2), up to a constant."""
    settings = {"iterations": 1, "depth": 3, "learning_rate": 1, "bootstrap_type": "No", "random_strength": 0}
    settings |= {"boosting_type": "Plain", "has_time": True, "l2_leaf_reg": 0.1, "leaf_estimation_iterations": 1}
    settings |= {"leaf_estimation_method": "Newton", "leaf_estimation_backtracking": "No", "thread_count": 2}
    model = catboost.CatBoost(
        settings | {"loss_function": objective, "logging_level": "Silent", "allow_writing_files": False}
    )
    model.fit(catboost.Pool(ONE_ROW_A_LEAF, labels, group_id=[0] * 8, baseline=SCORES))
    leaves, (grad, hess) = model.calc_leaf_indexes(ONE_ROW_A_LEAF)[:, 0], loss.grad_hess(SCORES, labels, [8])
    ours, theirs = (
        (-np.bincount(leaves, grad) / (np.bincount(leaves, hess) + 0.1))[leaves],
        model.predict(ONE_ROW_A_LEAF),
    )
    assert np.ptp(theirs) > 0.1
    np.testing.assert_allclose(ours - ours.mean(), theirs - theirs.mean(), atol=tolerance)


@pytest.mark.parametrize(
    ("objective", "loss", "tolerance"),
    [
        ("YetiRank:noise=No", YetiRank(noise=None), 2e-6),
        ("YetiRank:noise=No;decay=0.5", YetiRank(noise=None, decay=0.5), 2e-6),
        ("YetiRank:permutations=100000", YetiRank(100_000), 1e-2),
        ("YetiRank:permutations=100000;noise=Gauss;noise_power=2", YetiRank(100_000, "gaussian", 2), 1e-2),
        ("PairLogit", BPR(), 5e-6),
        ("QueryRMSE", QueryRMSE(), 2e-6),
        ("QuerySoftMax:lambda=0", Softmax(), 1e-5),
    ],
)
def test_catboost_leaf_values(objective, loss, tolerance):
    assert_catboost_leaves(objective, loss, tolerance=tolerance)


@pytest.mark.parametrize("neighbors", [1, 3, None])
@pytest.mark.parametrize(
    ("mode", "options", "labels"),
    [
        ("NDCG", {"metric": "ndcg", "gain": "linear"}, LABELS),
        ("NDCG;top=4;dcg_type=Exp", {"metric": "ndcg@4"}, LABELS),
        ("DCG", {"metric": "dcg", "gain": "linear"}, LABELS),
        ("ERR", {"metric": "err", "gain": "linear", "max_label": 1}, LABELS / 4),
    ],
)
def test_catboost_modes(mode, options, labels, neighbors):
    loss = YetiRank(noise=None, neighbors=neighbors, **options)
    assert_catboost_leaves(f"YetiRank:noise=No;num_neighbors={neighbors or -1};mode={mode}", loss, labels, 1e-5)


def test_catboost_mrr_where_its_credit_is_the_true_change():
    assert_catboost_leaves("YetiRank:noise=No;mode=MRR", YetiRank(noise=None, metric="mrr"), np.sign(LABELS))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("builtin", "loss"),
    [
        ({"objective": "lambdarank"}, gbrank.LambdaRank()),
        (
            {"objective": "lambdarank", "lambdarank_norm": False, "lambdarank_truncation_level": 5},
            gbrank.LambdaRank(normalize=False, truncation=5),
        ),
        ({"objective": "binary", "boost_from_average": False}, gbrank.BCE()),
    ],
)
def test_lightgbm_grows_the_same_trees(builtin, loss, weighted):
    rng, group = np.random.default_rng(0), [1, 300, *range(2, 70)]
    X = rng.normal(size=(sum(group), 5))
    y = np.digitize(X[:, 0] + rng.normal(size=len(X)), [0.5] if loss.calibrated else [0, 1, 2])
    weight = rng.uniform(0.5, 2, len(X)) if weighted else None
    theirs, ours = (
        lgb.train(params | {"verbosity": -1}, lgb.Dataset(X, y, group=group, weight=weight), 5).predict(
            X, raw_score=True
        )
        for params in (builtin, {"objective": gbrank.lightgbm_objective(loss)})
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
