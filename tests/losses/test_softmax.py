import numpy as np
import pytest
from scipy.special import softmax

import gbrank
from gbrank import Softmax
from tests.support import HOSTS, random_queries


def test_a_strong_newcomer_lowers_an_items_share_though_its_score_stays():
    def share_of_second(scores):  # The gradient of a row that was not picked.
        return Softmax().grad_hess(scores, np.arange(len(scores)) == 0, [len(scores)])[0][1]

    assert share_of_second([0, 1]) == pytest.approx(softmax([0, 1])[1])
    assert share_of_second([0, 1, 4]) == pytest.approx(softmax([0, 1, 4])[1], rel=1e-4)
    assert share_of_second([0, 1, 4]) < share_of_second([0, 1]) / 10


def test_logq_is_subtracted_from_the_scores():
    scores, labels, group = random_queries([5, 40])
    q = np.random.default_rng(0).uniform(1e-6, 1, len(scores))
    corrected = Softmax().grad_hess(scores, labels, group, sampling_probability=q)
    np.testing.assert_allclose(corrected, Softmax().grad_hess(scores - np.log(q), labels, group), atol=1e-4)


@pytest.mark.parametrize("host", HOSTS)
def test_logq_removes_the_bias_against_popular_items(host):
    rng = np.random.default_rng(0)
    appeal, style, taste = rng.normal(0, 1.2, 60), rng.choice([-1, 1], 60), rng.choice([-1, 1], 4000)
    true_scores = appeal + 0.7 * np.outer(taste, style)
    picks = np.argmax(true_scores + rng.gumbel(size=true_scores.shape), axis=1)
    slates = gbrank.sample_negatives(np.arange(len(picks)), picks, 10)
    X = np.column_stack([appeal[slates.items], taste[slates.users] * style[slates.items]])

    def slope(**side):
        ranker = gbrank.Ranker("softmax", host).fit(X, slates.labels, slates.qid, **side)
        errors = ranker.predict(X) - true_scores[slates.users, slates.items]
        return np.polyfit(np.log(slates.sampling_probability), errors, 1)[0]

    plain, corrected = slope(), slope(sampling_probability=slates.sampling_probability)
    print(f"Slope of score error on log popularity: {plain:.3f} without LogQ, {corrected:.3f} with it.")
    assert plain < -0.5 and abs(corrected) < abs(plain) / 5
