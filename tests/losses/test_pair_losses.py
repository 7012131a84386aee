import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from gbrank import BPR, LambdaLoss, LambdaRank, YetiRank, estimate_confusion, neighbor_confusion
from tests import reference
from tests.support import random_queries

TEXTBOOK = {"normalize": False, "truncation": None}
CONFUSION = neighbor_confusion(5, 0.3)
EXACT = [
    (BPR(), reference.bpr_weights, {}),
    (LambdaRank(), reference.lambdarank_weights, {}),
    (LambdaRank(truncation=3), reference.lambdarank_weights, {"truncation": 3}),
    (LambdaRank(**TEXTBOOK), reference.lambdarank_weights, TEXTBOOK),
    (LambdaLoss(), reference.lambdaloss_weights, {}),
    (LambdaLoss(0.5, 3), reference.lambdaloss_weights, {"mu": 0.5, "truncation": 3}),
    (LambdaLoss(truncation=None), reference.lambdaloss_weights, {"truncation": None}),
    (LambdaLoss(mu=0), reference.lambdarank_weights, {"normalize": False}),
    (YetiRank(noise=None), reference.yetirank_weights, {}),
    (
        YetiRank(noise=None, discount="reciprocal", confusion=CONFUSION),
        reference.yetirank_weights,
        {"discount": "reciprocal", "confusion": CONFUSION},
    ),
]


@pytest.mark.parametrize(("loss", "weights", "options"), EXACT)
@pytest.mark.parametrize("kind", ["normal", "tied", "spread", "clusters thousands apart"])
def test_kernels_match_the_formulas(loss, weights, options, kind):
    scores, labels, group = random_queries([1, 2, 3, 15, 16, 17, 31, 32, 33, 100, 257, 700])
    far = 5000 * np.random.default_rng(1).integers(-2, 2, len(scores))
    scores = {"normal": scores, "tied": scores.round(), "spread": 12 * scores}.get(kind, scores + far)
    expected = reference.over_queries(weights, scores, labels, group, **options)
    np.testing.assert_allclose(
        loss.grad_hess(scores, labels, group), expected, rtol=1e-4, atol=2e-5 * abs(expected).max()
    )


@settings(deadline=None, derandomize=True, database=None, max_examples=60)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=5), st.integers(0, 999), st.sampled_from(EXACT))
def test_kernels_match_on_any_sizes(sizes, seed, case):
    (loss, weights, options), data = case, random_queries(sizes, seed, grades=3)
    np.testing.assert_allclose(loss.grad_hess(*data), reference.over_queries(weights, *data, **options), atol=1e-4)


@pytest.mark.parametrize(("margin", "size"), [(-3, 0.9526), (3, 0.0474)])
def test_bpr_gradient_size(margin, size):
    assert BPR().grad_hess([margin, 0], [1, 0], [2])[0] == pytest.approx([-size, size], abs=1e-4)


def test_bpr_tells_apart_labels_that_float32_would_merge():
    assert BPR().grad_hess([0, 0], [1e9 + 1, 1e9], [2])[0].tolist() == [-0.5, 0.5]


def test_sampled_bpr_is_unbiased():
    data, loss = random_queries([400]), BPR(max_pairs_per_row=32)
    draws, exact = np.array([loss.grad_hess(*data, round=r) for r in range(1500)]), BPR().grad_hess(*data)
    assert abs(draws[0] - exact).max() > 10
    assert (abs(draws.mean(0) - exact) < 5 * draws.std(0) / np.sqrt(len(draws)) + 1e-2).all()


@pytest.mark.parametrize(("n", "change"), [(2, 0.3691), (10, 0.0120)])
def test_lambdarank_discount_change(n, change):
    """Only the last row is relevant, so the row above it has just the one pair, inverted by 1."""
    grad, _ = LambdaRank(**TEXTBOOK).grad_hess(-np.arange(n), np.arange(n) == n - 1, [n])
    assert grad[n - 2] / expit(1) == pytest.approx(change, abs=1e-4)


def test_lambdaloss_of_two_rows_by_hand():
    """D(1) - D(2) = 0.3691 counts once for the ranks, and five times for their distance."""
    assert LambdaLoss().grad_hess([0, 0], [1, 0], [2])[0][1] == pytest.approx(6 * 0.3691 / 2, abs=1e-3)


@pytest.mark.parametrize("n", [9, 50])
def test_lambdaloss_divides_gains_by_propensities(n):
    (scores, clicks, group), seen = random_queries([n], grades=2), np.linspace(1, 0.1, n)
    expected = reference.over_queries(reference.lambdaloss_weights, scores, clicks, group, gains=clicks / seen)
    ideal = [(np.sort(g)[::-1] / np.log2(np.arange(n) + 2))[:30].sum() for g in (clicks / seen, clicks)]
    got = LambdaLoss().grad_hess(scores, clicks, group, propensity=seen)
    np.testing.assert_allclose(got, expected * ideal[0] / ideal[1], atol=1e-4)  # The ideal is that of the clicks.


@pytest.mark.parametrize(
    ("metric", "gain"),
    [(metric, gain) for metric in ("ndcg", "ndcg@3", "dcg@5", "err", "err@4") for gain in ("exponential", "linear")]
    + [(metric, "exponential") for metric in ("map", "map@4", "mrr", "mrr@3")],
)
def test_swap_changes_match_brute_force(metric, gain):
    scores, labels, group = random_queries([2, 5, 9, 20, 35], seed=3)
    labels *= np.random.default_rng(0).random(len(labels)) < 0.5

    def expected(neighbors):
        def weights(s, y):
            return reference.swap_weights(metric, s, y, neighbors, gain=gain)

        return reference.over_queries(weights, scores, labels, group)

    cases = [(LambdaRank(metric, gain=gain, **TEXTBOOK), None)]
    for neighbors in (1, 3, None):  # Faint noise takes the path that ranks many permutations at once.
        for noise in ({"noise": None}, {"noise_scale": 2e-4, "permutations": 21}):
            cases.append((YetiRank(metric=metric, neighbors=neighbors, gain=gain, **noise), neighbors))
    for loss, neighbors in cases:
        np.testing.assert_allclose(loss.grad_hess(scores, labels, group), expected(neighbors), atol=3e-5, rtol=1e-4)


@pytest.mark.parametrize("noise", ["logistic", "gaussian"])
@pytest.mark.parametrize(("n", "discount"), [(3, "geometric"), (20, "reciprocal"), (130, "geometric")])
@pytest.mark.parametrize("outlier", [0, -5000, -1e9])
def test_noisy_yetirank_matches_a_simulation(noise, n, discount, outlier):
    scores, labels, group = random_queries([n], seed=n)
    scores[0] += outlier
    rng, draws = np.random.default_rng(0), 40_000
    noises = 1.5 * (rng.logistic if noise == "logistic" else rng.normal)(size=(draws, n))
    expected = reference.over_queries(
        reference.yetirank_weights, scores, labels, group, noise=noises, discount=discount
    )
    got = YetiRank(draws, noise, noise_scale=1.5, discount=discount).grad_hess(scores, labels, group)
    np.testing.assert_allclose(got, expected, atol=0.045 * abs(expected).max())


@pytest.mark.parametrize(("n", "discount"), [(3000, "reciprocal"), (20_000, "geometric"), (200_000, "geometric")])
def test_row_order_does_not_bias_long_tied_queries(n, discount):
    """With tied scores, neighbours are a random pair, though all relevant rows come first."""
    grad, _ = YetiRank(60, discount=discount).grad_hess(np.zeros(n), np.arange(n) < n // 2, [n])
    credit = 1.0 if discount == "geometric" else (1 / np.arange(1, n)).sum()
    assert -grad[: n // 2].sum() == pytest.approx(credit / 4, rel=0.15)


@pytest.mark.parametrize("n", [5, 16, 120])
def test_permutations_that_share_noise_average_it_out_as_independent_ones_do(n):
    copies, labels = 4000, np.arange(n) * 3 // n

    def variances(permutations):
        grad, _ = YetiRank(permutations).grad_hess(np.zeros(n * copies), np.tile(labels, copies), [n] * copies)
        grad = grad.reshape(copies, n)
        return np.array([grad.var(axis=0).sum(), grad[:, : n // 2].sum(axis=1).var()])

    assert (variances(10) < 1.5 * variances(1) / 10).all()


@pytest.mark.parametrize("options", [{}, {"truncation": 3}, TEXTBOOK, {"metric": "ndcg@5"}])
@pytest.mark.parametrize("spread", [0, 1, 300])
def test_short_queries_get_the_same_gradients_together_as_alone(options, spread):
    sizes = np.random.default_rng(0).integers(1, 40, 150)
    scores, labels, group = random_queries(sizes, spread=spread)
    scores[::3] = scores[::3].round()
    loss, parts = LambdaRank(**options), zip(*(np.split(a, sizes.cumsum()[:-1]) for a in (scores, labels)), strict=True)
    alone = np.hstack([loss.grad_hess(s, y, [len(s)]) for s, y in parts])
    np.testing.assert_allclose(loss.grad_hess(scores, labels, group), alone, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"noise_scale": 0.2}, {"noise_scale": 3}, {"discount": "reciprocal", "confusion": CONFUSION}]
)
def test_bundled_yetirank_matches_a_simulation(options):
    """Queries of several sizes share each bundle, and their ten permutations are averaged over many copies."""
    (scores, labels, group), copies = random_queries([2, 4, 7, 8, 9, 17, 25, 32]), 4000
    formula, rng = {key: options[key] for key in options.keys() - {"noise_scale"}}, np.random.default_rng(0)

    def weights(s, y):
        noise = options.get("noise_scale", 1) * rng.logistic(size=(10 * copies, len(s)))
        return reference.yetirank_weights(s, y, noise=noise, **formula)

    got = YetiRank(**options).grad_hess(*(np.tile(part, copies) for part in (scores, labels, group)))
    got = np.reshape(got, (2, copies, -1)).astype(float)
    error = abs(got.mean(1) - reference.over_queries(weights, scores, labels, group))
    assert (error < 6 * got.std(1) / np.sqrt(copies) + 2e-5).all()


@pytest.mark.parametrize("metric", ["ndcg", "dcg@3"])
def test_bundled_yetirank_with_a_metric_matches_a_simulation(metric):
    (scores, labels, group), rng = random_queries([3, 6]), np.random.default_rng(0)

    def weights(s, y):
        orders, counts = np.unique(np.argsort(s + rng.logistic(size=(40_000, len(s)))), axis=0, return_counts=True)
        each = [reference.swap_weights(metric, np.argsort(order), y, 1) for order in orders]
        return np.average(each, axis=0, weights=counts)

    expected = reference.over_queries(weights, scores, labels, group)
    got = YetiRank(40_000, metric=metric).grad_hess(scores, labels, group)
    np.testing.assert_allclose(got, expected, atol=0.02 * abs(expected).max())


@pytest.mark.parametrize("spread", [0, 1, 12, 300])
def test_yetirank_of_a_query_does_not_depend_on_the_others(spread):
    """At a spread of 12, only some queries' scores lie close enough to be bundled."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 40, 100)
    scores, labels, group = random_queries(sizes, spread=spread)
    together = np.array(YetiRank().grad_hess(scores, labels, group))
    for index, rows in enumerate(np.split(np.arange(len(scores)), sizes.cumsum()[:-1])):
        after_single_rows = [np.append(np.zeros(index), part[rows]) for part in (scores, labels)]
        alone = np.array(YetiRank().grad_hess(*after_single_rows, [1] * index + [len(rows)]))
        np.testing.assert_array_equal(together[:, rows], alone[:, index:])


def test_ten_permutations_credit_at_most_990_of_4950_pairs():
    """With c = 1, a row's bound Hessian is a quarter of its credits: 99 pairs for each permutation in all."""
    labels, options = np.arange(100), {"decay": 1, "confusion": np.eye(100), "hessian": "bound"}
    _, hess = YetiRank(permutations=10, **options).grad_hess(np.zeros(100), labels, [100])
    credits = hess * 4 / 0.15 * 10
    np.testing.assert_allclose(credits, credits.round(), atol=1e-3)
    assert credits.round().sum() / 2 == 990


def certainty(a, b):
    loss = YetiRank(noise=None, discount="reciprocal", confusion=CONFUSION)
    return 2 * loss.grad_hess([0, 0], [a, b], [2])[0][1]


def test_confusion_cuts_neighboring_grades_and_spares_distant_ones():
    assert certainty(3, 2) == pytest.approx(0.15 + 0.7 * 0.85 + 0.15 * 0.15)
    assert certainty(4, 0) == pytest.approx(1)


def test_with_binary_labels_confusion_is_one_constant():
    data = random_queries([30, 8], grades=2)
    plain, confused = YetiRank().grad_hess(*data), YetiRank(confusion=[[0.9, 0.1], [0.2, 0.8]]).grad_hess(*data)
    np.testing.assert_allclose(confused, 0.8 * 0.9 * np.array(plain), atol=1e-6)


def test_a_label_outside_the_matrix_is_named():
    with pytest.raises(ValueError, match="from 0 to 4.* row 1 holds 5"):
        YetiRank(confusion=CONFUSION).grad_hess([0, 0], [1, 5], [2])


def test_the_matrix_is_recovered_from_labels_given_twice():
    joint = np.diag([20.0, 12, 8, 5, 4]) + np.diag([4, 3, 2, 1], 1) + np.diag([4, 3, 2, 1], -1)
    rng, confusion = np.random.default_rng(0), joint / joint.sum(1, keepdims=True)
    truth = rng.choice(5, 200_000, p=joint.sum(1) / joint.sum())
    first, second = ((rng.random((len(truth), 1)) > confusion.cumsum(1)[truth]).sum(1) for _ in range(2))
    np.testing.assert_allclose(estimate_confusion(first, second), confusion, atol=0.01)
    np.testing.assert_allclose(estimate_confusion(truth, truth), np.eye(5), atol=1e-9)


def test_noise_follows_the_seed_the_round_and_the_query():
    scores, labels, _ = random_queries([20])
    twice = np.tile(scores, 2), np.tile(labels, 2), [20, 20]
    grad = YetiRank().grad_hess(*twice)[0]
    assert (grad == YetiRank().grad_hess(*twice)[0]).all()
    for other in (
        grad[::-1].reshape(2, 20)[:, ::-1].ravel(),
        YetiRank(seed=1).grad_hess(*twice)[0],
        YetiRank().grad_hess(*twice, round=1)[0],
    ):
        assert not np.allclose(grad, other)


@pytest.mark.parametrize("loss", [BPR(), LambdaRank(truncation=None), YetiRank(metric="ndcg", neighbors=None)])
def test_all_pairs_of_a_huge_query_are_refused(loss):
    with pytest.raises(ValueError, match="250,000 rows"):
        loss.grad_hess(*random_queries([250_000]))
