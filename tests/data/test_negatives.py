import numpy as np
import pytest

import gbrank


@pytest.mark.parametrize("by", ["popularity", "uniform"])
@pytest.mark.parametrize("negatives", [1, 2])
def test_the_true_scores_have_no_gradient_under_the_correction(by, negatives):
    """Each user picks a pair with a chance that follows the product of its items' appeal."""
    appeal, pairs = np.array([12.0, 6, 3, 2, 1]), np.column_stack(np.triu_indices(5, 1))
    chances = appeal[pairs].prod(axis=1)
    picks = np.random.default_rng(1).choice(pairs, 60_000, p=chances / chances.sum())
    slates = gbrank.sample_negatives(np.repeat(np.arange(len(picks)), 2), picks.ravel(), negatives, by=by)
    assert ((picks[slates.users] == slates.items[:, None]).any(axis=1) == slates.labels).all()
    assert (np.bincount(slates.qid) == negatives + 1).all() and slates.sampling_probability.max() <= 1

    def worst_error(q):
        odds = appeal[slates.items] / q
        expected = np.bincount(slates.items, odds / np.bincount(slates.qid, odds)[slates.qid])
        return np.abs(expected / np.bincount(picks.ravel()) - 1).max()

    assert worst_error(slates.sampling_probability) < 0.025
    plain = np.bincount(picks.ravel())[slates.items] if by == "popularity" else 1
    assert (worst_error(plain) > 0.1) == (by == "popularity")  # Equal chances need no correction.


@pytest.mark.parametrize(("by", "expected"), [("popularity", [0.7, 0.2, 0.1]), ("uniform", [1 / 3] * 3)])
def test_negatives_are_drawn_at_the_returned_probabilities(by, expected):
    items = ["a"] * 7 + ["b"] * 2 + ["c"] + ["own"] * 30_000
    users = list(range(10)) + [-1] * 30_000
    one, two = (gbrank.sample_negatives(users, items, negatives, by=by) for negatives in (1, 2))
    for item, chance in zip("abc", expected, strict=True):
        assert np.sum((one.users == -1) & (one.items == item)) / 30_000 == pytest.approx(chance, abs=0.01)
        rows = (two.users == -1) & (two.items == item)
        assert np.sum(1 / two.sampling_probability[rows]) / 30_000 == pytest.approx(1, abs=0.04)


def test_users_with_most_or_all_of_the_catalog():
    items = np.concatenate([np.arange(20_000), np.delete(np.arange(20_000), 77)])
    slates = gbrank.sample_negatives(np.repeat(["all", "most"], [20_000, 19_999]), items, 3)
    negative = slates.labels == 0
    assert (slates.items[~negative] == items).all() and negative.sum() == 19_999
    assert set(slates.items[negative]) == {77} and set(slates.users[negative]) == {"most"}
    assert ((slates.sampling_probability > 0) & (slates.sampling_probability <= 1)).all()
