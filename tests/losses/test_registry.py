"""What must hold for every loss. Registering a loss puts it under these tests."""

import dataclasses
import pickle

import numpy as np
import pytest

import gbrank
from gbrank.core.targets import Targets
from gbrank.losses import LOSSES, as_loss
from gbrank.simd.threads import Team
from tests import reference, support

OPTIONS = {"sum": {"terms": [[2, "bpr"], [0.5, "softmax"]]}}
LOSS_VALUES = {
    "bpr": lambda at, y: lambda s: reference.pair_loss(reference.bpr_weights(at, y), s),
    "lambdarank": lambda at, y: lambda s: reference.pair_loss(reference.lambdarank_weights(at, y), s),
    "lambdaloss": lambda at, y: lambda s: reference.pair_loss(reference.lambdaloss_weights(at, y), s),
    "yetirank": lambda at, y: lambda s: reference.pair_loss(reference.yetirank_weights(at, y), s),
    "bce": lambda at, y: lambda s: reference.bce(s, y),
    "queryrmse": lambda at, y: lambda s: reference.query_rmse(s, y),
    "softmax": lambda at, y: lambda s: reference.softmax(s, y),
    "rcr": lambda at, y: lambda s: reference.rcr(s, y, gbrank.RCR().alpha),
    "sum": lambda at, y: lambda s: 2 * LOSS_VALUES["bpr"](at, y)(s) + 0.5 * reference.softmax(s, y),
}
INEXACT_HESSIANS = {"queryrmse", "rcr"}


@pytest.fixture(params=sorted(LOSSES))
def loss(request):
    return as_loss({"name": request.param, **OPTIONS.get(request.param, {})})


def queries(sizes=(1, 2, 7, 16, 17, 45, 300), **options):
    scores, labels, group = support.random_queries(sizes, **options)
    return scores, labels / 4, group


@pytest.mark.parametrize("n", [2, 9, 40])
def test_derivatives_by_finite_differences(loss, n):
    scores, labels, group = queries([n], seed=n)
    loss = dataclasses.replace(loss, noise=None) if loss.name == "yetirank" else loss
    value, (grad, hess) = LOSS_VALUES[loss.name](scores, labels), loss.grad_hess(scores, labels, group)
    up, down = (np.array([value(scores + step) for step in size * np.eye(n)]) for size in (1e-3, -1e-3))
    np.testing.assert_allclose(grad, (up - down) / 2e-3, atol=1e-4)
    if loss.name not in INEXACT_HESSIANS:
        np.testing.assert_allclose(hess, (up + down - 2 * value(scores)) / 1e-6, atol=1e-4)


@pytest.mark.parametrize("spread", [0, 1e-9, 1, 50, 1e4, 1e30])
def test_results_are_finite_and_hessians_not_negative(loss, spread):
    grad, hess = loss.grad_hess(*queries(spread=spread))
    assert np.isfinite(grad).all() and np.isfinite(hess).all() and (hess >= 0).all()


def test_only_calibrated_losses_notice_a_shift(loss):
    scores, labels, group = queries()
    shifted = scores + np.repeat(1024.0 * np.arange(len(group)), group)
    same = np.allclose(loss.grad_hess(scores, labels, group), loss.grad_hess(shifted, labels, group), atol=1e-4)
    assert same != loss.calibrated


def test_query_weights_scale_their_queries(loss):
    scores, labels, group = queries()
    weights = np.arange(len(group)) % 3 * 1.5
    expected = np.array(loss.grad_hess(scores, labels, group)) * np.repeat(weights, group)
    np.testing.assert_allclose(
        loss.grad_hess(scores, labels, group, query_weights=weights), expected, rtol=1e-5, atol=1e-5
    )


TAUGHT = np.array([0, 0, 0, 1, 1, 1, 0.5, 1, 0.5, 0, 1, 0]), [3, 3, 3, 3]


def test_it_knows_which_queries_teach_it(loss):
    expected = {"softmax": [0, 1, 1, 1], "sum": [0, 1, 1, 1]} | dict.fromkeys(["bce", "rcr", "queryrmse"], [1] * 4)
    taught, (grad, _) = loss.teaches(Targets.checked(*TAUGHT)), loss.grad_hess(np.sin(np.arange(12)), *TAUGHT)
    assert taught.tolist() == grad.reshape(4, 3).any(axis=1).tolist() == expected.get(loss.name, [0, 0, 1, 1])


@pytest.mark.parametrize(
    "loss", [gbrank.YetiRank(), gbrank.YetiRank(metric="ndcg"), gbrank.LambdaRank(), gbrank.LambdaLoss()]
)
def test_equal_clicks_teach_if_their_propensities_differ(loss):
    targets = Targets.checked(*TAUGHT, propensity=np.tile([1, 0.4, 0.2], 4))
    assert loss.teaches(targets).tolist() == [False, True, True, True]


def test_a_metric_that_sees_no_difference_has_nothing_to_learn():
    assert gbrank.LambdaRank("map").teaches(Targets.checked(*TAUGHT)).tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="metric='mrr'.* nothing to learn"):
        gbrank.YetiRank(metric="mrr").check_learnable(Targets.checked([1, 2, 3], [3]))


@pytest.mark.parametrize(
    ("name", "kept", "idle"),
    [
        ("yetirank", {"noise": None}, {"noise_scale": 1.7}),
        ("yetirank", {"noise": None, "neighbors": 2}, {"permutations": 3, "seed": 1}),
        ("yetirank", {"metric": "mrr"}, {"gain": "linear"}),
        ("yetirank", {"metric": "ndcg@5", "gain": "linear"}, {"max_label": 2}),
        ("lambdarank", {"metric": "map"}, {"gain": "linear"}),
        ("lambdarank", {}, {"max_label": 2}),
        ("bpr", {}, {"seed": 1}),
    ],
)
def test_an_option_without_effect_is_refused_but_a_stored_one_loads(name, kept, idle):
    with pytest.raises(ValueError, match=f"leave out {next(iter(idle))}"):
        LOSSES[name](**kept, **idle)
    with pytest.warns(UserWarning, match="no effect"):
        assert as_loss({"name": name} | kept | idle) == LOSSES[name](**kept)
    stored = LOSSES[name](**kept)
    vars(stored).update(idle)
    unpickled = pickle.loads(pickle.dumps(stored))
    np.testing.assert_array_equal(unpickled.grad_hess(*queries()), LOSSES[name](**kept).grad_hess(*queries()))


def test_it_is_frozen_and_pickles(loss):
    copy = pickle.loads(pickle.dumps(loss))
    assert copy == loss and hash(copy) == hash(loss)
    np.testing.assert_array_equal(copy.grad_hess(*queries()), loss.grad_hess(*queries()))
    with pytest.raises(dataclasses.FrozenInstanceError):
        loss.seed = 1


def test_threads_do_not_change_the_result(loss):
    scores, labels, group = queries(np.random.default_rng(0).integers(1, 300, 400))
    gradients = loss.bind(Targets.checked(labels, group))
    np.testing.assert_array_equal(gradients(scores, 5, Team(1)), gradients(scores, 5, Team(2)))


def test_strided_and_read_only_inputs(loss):
    scores, labels, group = queries()
    strided = np.column_stack([scores, labels])
    strided.flags.writeable = False
    np.testing.assert_array_equal(loss.grad_hess(*strided.T, np.int16(group)), loss.grad_hess(scores, labels, group))


@pytest.mark.parametrize("host", support.HOSTS)
def test_it_learns_under_the_preset(loss, host):
    (X, y, _, group), (X_new, y_new, qid, _) = support.toy(), support.toy(seed=1)
    booster = support.boost(host, loss, support.dataset(host, X, y / 2, group), 60)
    assert support.ndcg(support.predict(booster, X_new), y_new, qid) > 0.82  # Tied scores get 0.64.


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: as_loss("yetrank"), "Did you mean 'yetirank'"),
        (lambda: gbrank.YetiRank(permutations=0), "permutations .* got 0"),
        (lambda: gbrank.YetiRank(permutations=2.5), "permutations .* got 2.5"),
        (lambda: gbrank.YetiRank(decay=1.5), "decay .* got 1.5"),
        (lambda: gbrank.YetiRank(gain="linear"), "leave out gain"),
        (lambda: gbrank.YetiRank(discount="reciprocal", decay=0.5), "leave out decay"),
        (lambda: gbrank.YetiRank(noise="gumbel"), "noise 'gumbel'"),
        (lambda: gbrank.YetiRank(confusion=[[1, 0], [0.5, 0.2]]), "add up to 1, but row 1"),
        (lambda: gbrank.YetiRank(metric="map", decay=0.5), "leave out"),
        (lambda: gbrank.LambdaRank(metric="auc"), "metric 'auc'"),
        (lambda: gbrank.LambdaRank(normalize="no"), "normalize 'no'"),
        (lambda: gbrank.LambdaLoss(mu=-1), "mu .* got -1"),
        (lambda: -1 * gbrank.BPR(), "weight .* got -1"),
        (lambda: gbrank.BPR().grad_hess([0, np.inf], [1, 0], [2]), "scores .* row 1 holds inf"),
        (lambda: gbrank.BPR().grad_hess([0], [1, 0], [2]), "expected 2, got 1"),
        (lambda: gbrank.BPR().grad_hess([0, 0], [1, 0], [2], sampling_probability=[1, 1]), "cannot use sampling"),
        (lambda: gbrank.BPR().grad_hess([0, 0], [1, 0], [2], query_weights=[1e300]), "gradient .* at row 0"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
