import pickle

import numpy as np
import pytest

from gbrank import BPR, PairLoss, QueryLoss, QueryRMSE, Softmax
from tests import reference, support

DATA = support.random_queries([1, 2, 17, 50])


def medley(margin):
    """Every operation that the docs promise."""
    x = margin / 2
    slope = np.tanh(x) - np.exp(-abs(x)) + np.log1p(x**2) * (x > 0) + np.minimum(x, 1) ** 3 + 2**x
    return slope, np.where((x < -1) | (x >= 1), np.sqrt(np.maximum(x, 0.5)), np.log(3 + x * x) ** 1.5)


def label_gap_over_winner_rank(winner_label, loser_label, winner_rank, loser_rank):
    return (winner_label - loser_label) / winner_rank + 0.01 * loser_rank


def centred_squares(scores, labels):
    errors = scores - labels
    return errors - errors.mean(), np.ones_like(errors)


def test_a_term_computes_what_numpy_computes():
    margins = np.linspace(-8, 8, 101)
    grad, hess = PairLoss(medley).grad_hess(np.column_stack([margins, 0 * margins]).ravel(), [1, 0] * 101, [2] * 101)
    np.testing.assert_allclose([grad[::2], hess[::2]], medley(margins), rtol=2e-5, atol=2e-5)
    np.testing.assert_array_equal(grad[::2], -grad[1::2])


def test_a_weight_sees_labels_and_ranks():
    def weights(scores, labels):
        ranks = np.argsort(np.argsort(-scores)) + 1
        return label_gap_over_winner_rank(labels[:, None], labels, ranks[:, None], ranks) * (labels[:, None] > labels)

    got = PairLoss(weight=label_gap_over_winner_rank).grad_hess(*DATA)
    np.testing.assert_allclose(got, reference.over_queries(weights, *DATA), atol=1e-4)


@pytest.mark.parametrize("host", support.HOSTS)
def test_a_query_function_pickles_and_trains_like_its_built_in_twin(host):
    X, y, _, group = support.toy()
    own = pickle.loads(pickle.dumps(QueryLoss(centred_squares)))
    np.testing.assert_allclose(own.grad_hess(*DATA), QueryRMSE().grad_hess(*DATA), atol=1e-5)
    ours, twin = (
        support.predict(support.boost(host, loss, support.dataset(host, X, y, group), 5), X)
        for loss in (own, QueryRMSE())
    )
    np.testing.assert_allclose(ours, twin, atol=1e-4)


def test_a_sum_is_the_sum():
    expected = 3 * (np.array(BPR().grad_hess(*DATA)) + 0.5 * np.array(Softmax().grad_hess(*DATA)))
    np.testing.assert_allclose((3 * (BPR() + 0.5 * Softmax())).grad_hess(*DATA), expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (PairLoss(lambda margin: (1.0, 1.0) if margin > 0 else (0.0, 0.0)), TypeError, "np.where in place of `if`"),
        (PairLoss(lambda margin: (margin, -1.0)), ValueError, "Hessian -1.0 at row"),
        (PairLoss(lambda margin: (np.log(margin - 100), 1.0)), ValueError, "gradient nan"),
        (PairLoss(weight=lambda a, b, c, d: b - a), ValueError, "must be finite"),
        (QueryLoss(lambda scores, labels: (scores[:1], labels)), ValueError, "for each row"),
    ],
)
def test_a_faulty_function_is_explained(loss, error, message):
    with pytest.raises(error, match=message):
        loss.grad_hess([0, 1], [1, 0], [2])
