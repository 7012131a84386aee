import numpy as np
import pytest

import gbrank


@pytest.mark.parametrize("by", ["popularity", "uniform"])
@pytest.mark.parametrize("negatives", [1, 5])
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
    if (by, negatives) != ("uniform", 1):  # There, symmetry makes the items' plain chances exact too.
        assert worst_error(plain) > 0.1


def test_users_with_most_or_all_of_the_catalog():
    items = np.concatenate([np.arange(20_000), np.delete(np.arange(20_000), 77)])
    slates = gbrank.sample_negatives(np.repeat(["all", "most"], [20_000, 19_999]), items, 3)
    negative = slates.labels == 0
    assert (slates.items[~negative] == items).all() and negative.sum() == 3 * 19_999
    assert set(slates.items[negative]) == {77} and set(slates.users[negative]) == {"most"}
    assert ((slates.sampling_probability > 0) & (slates.sampling_probability <= 1)).all()
