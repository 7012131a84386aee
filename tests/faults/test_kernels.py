"""Faults that kernels and their threads once had."""

import itertools
import os
import sys

import lightgbm as lgb
import numpy as np
import pytest
from scipy.special import expit, log_expit, softmax

import gbrank
from tests import reference
from tests.support import random_queries


@pytest.mark.parametrize("level", [-1e4, -60, -44, -30, -23, -15, 60])
@pytest.mark.parametrize("n", [3, 40])
def test_29_rcr_follows_its_formula_at_any_level_of_scores(level, n):
    scores, labels, group = random_queries([n], seed=1, grades=2)
    scores += level
    p, share = expit(scores), softmax(log_expit(scores))
    grad = (p - labels) + (1 - p) * (share - labels / labels.sum())
    hess = p * (1 - p) + (1 - p) ** 2 * share * (1 - share)
    np.testing.assert_allclose(gbrank.RCR(0.5).grad_hess(scores, labels, group), [grad / 2, hess / 2], atol=1e-5)


@pytest.mark.parametrize("far", [-1e4, -60, 60])
@pytest.mark.parametrize("moved", [slice(None), slice(None, None, 2), slice(1, None)])
def test_29_no_other_loss_saturates(far, moved):
    scores, labels, group = random_queries([40], grades=2)
    scores[moved] += far
    seen = np.resize([1, 0.3, 0.9], 40)
    unexplained = np.where(seen == 1, 1, expit(-scores) / (1 - seen * expit(scores) + (seen == 1)))
    expected = [
        (gbrank.BCE(), None, expit(scores) - labels),
        (gbrank.BCE(), seen, (seen * expit(scores) - labels) * unexplained),
        (gbrank.Softmax(), None, softmax(scores) * labels.sum() - labels),
        (gbrank.BPR(), None, reference.over_queries(reference.bpr_weights, scores, labels, group)[0]),
        (gbrank.LambdaRank(), None, reference.over_queries(reference.lambdarank_weights, scores, labels, group)[0]),
        (
            gbrank.YetiRank(noise=None),
            None,
            reference.over_queries(reference.yetirank_weights, scores, labels, group)[0],
        ),
    ]
    for loss, propensity, grad in expected:
        np.testing.assert_allclose(loss.grad_hess(scores, labels, group, propensity=propensity)[0], grad, atol=1e-4)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two threads")
def test_34_no_interrupt_of_a_two_thread_objective_is_swallowed():
    """Python raises Ctrl-C as it enters or resumes a function. Raise it at each such point in turn."""
    scores, labels, group = random_queries([10] * 5000)
    params = {"objective": "none", "num_threads": 2, "num_leaves": 2, "verbosity": -1}
    booster = lgb.Booster(params, lgb.Dataset(scores[:, None], labels, group=group, params=params))
    objective, package = gbrank.lightgbm_objective("bpr"), gbrank.__path__[0]
    booster.update(fobj=objective)

    def interrupt(frame, event, _):
        if frame.f_code.co_filename.startswith(package):
            entered.append(frame.f_code.co_name)
            if len(entered) == point:
                raise KeyboardInterrupt

    tracer = sys.gettrace()
    for point in itertools.count(1):
        entered = []
        sys.settrace(interrupt)
        try:
            booster.update(fobj=objective)
        except KeyboardInterrupt:
            continue
        finally:
            sys.settrace(tracer)
        assert len(entered) < point, f"An interrupt in {entered[-1]} was swallowed."
        break
    assert point > 5
