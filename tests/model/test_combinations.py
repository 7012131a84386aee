"""Options of a fit that must also work together."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gbrank import Ranker

QUERIES, ROWS = 150, 6
QID = np.repeat(np.arange(QUERIES), ROWS)


def log(seed=0):
    """Synthetic clicks, which follow an item's appeal and the feature `a`."""
    rng, appeal = np.random.default_rng(seed), np.random.default_rng(9).normal(size=30)
    item, (a, b) = rng.integers(0, 30, len(QID)), rng.normal(size=(2, len(QID)))
    return pd.DataFrame({"item": item, "a": a, "b": 100 * b}), 1.0 * (a + appeal[item] > 0.5)


def short(**options):
    return Ranker(max_trees=8, **options)


@pytest.mark.parametrize(("loss", "qid"), [("yetirank", QID), ("bce", QID), ("bce", np.arange(len(QID)))])
def test_latest_queries_that_weigh_nothing_are_not_the_ones_to_stop_on(loss, qid):
    X, y = log()
    ranker = short(loss=loss).fit(X, y, qid, time=QID, sample_weight=QID < 100)
    other = short(loss=loss).fit(X, np.where(QID < 100, y, 1 - y), qid, time=QID, sample_weight=QID < 100)
    assert len(ranker.validation_curve_) == 8
    assert ranker.validation_curve_ == pytest.approx(other.validation_curve_)


def test_queries_of_one_time_and_one_key_hold_nothing_out():
    assert short().fit(*log(), QID, time=0 * QID, split_by=0 * QID).validation_curve_ == []


def test_several_labels_are_matched_by_name(tmp_path):
    (X, y), (later, clicks) = log(), log(1)
    labels = pd.DataFrame({"click": y, "buy": y * (X.b > 0)})
    same = pd.DataFrame({"click": clicks, "buy": clicks * (later.b > 0)})
    swapped = same[["buy", "click"]]
    one, other = (short().fit(X, labels, QID, label_weights=[1, 9], eval_set=(later, z, QID)) for z in (same, swapped))
    assert one.validation_curve_ == other.validation_curve_
    one.save(tmp_path / "run")
    by_hand = 0.1 * one.score(later, same.click, QID) + 0.9 * one.score(later, same.buy, QID)
    assert Ranker.load(tmp_path / "run").score(later, swapped, QID) == pytest.approx(by_hand)


def test_linear_leaves_go_on_with_the_right_columns():
    options = {"categorical": ["item"], "params": {"linear_tree": True}}
    first = short(**options).fit(*log(), QID)
    second = short(**options).fit(*log(1), QID, init_model=first)
    X = log(2)[0]
    assert np.abs(second.predict(X) - first.predict(X)).max() < 10  # The slope of `a` on `b` would give far more.
    assert second.score(*log(2), QID) > first.score(*log(2), QID) - 0.01


@pytest.mark.parametrize("param", ["linear_tree", "zero_as_missing"])
def test_trees_that_cannot_take_statistics_do_not_go_on_from_them(param):
    first = short(categorical=["item"]).fit(*log(), QID)
    with pytest.raises(ValueError, match=r"statistics of \['item'\]"):
        short(params={param: True}).fit(*log(1), QID, init_model=first)


def test_going_on_refuses_ids_that_were_read_as_rounded_numbers():
    X, y = log()
    X["item"] += 2**60
    first = short(categorical=["item"]).fit(X, y, QID)
    with pytest.raises(ValueError, match="'item' as a category"):
        short().fit(X, y, QID, init_model=first)


def test_going_on_from_categories_refuses_a_sparse_matrix():
    X, y = log()
    first = short(categorical=["item"]).fit(X, y, QID)
    with pytest.raises(ValueError, match="sparse matrix"):
        short().fit(sparse.csr_matrix(X.to_numpy()), y, QID, init_model=first)


@pytest.mark.parametrize(("seed", "use"), [(0, "left out"), (1, "as in init_model")])
def test_new_queries_with_coarse_features_do_not_pass_for_old_ones(seed, use):
    def coarse(X, y):
        return pd.DataFrame({"item": X.item.map("i{}".format), "mobile": QID % 2}), y, QID

    second = short().fit(*coarse(*log(seed)), init_model=short().fit(*coarse(*log())))
    assert second.chosen_["id_columns"] == {"item": use}
