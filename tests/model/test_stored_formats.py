"""Folders that earlier formats wrote must keep loading. Add one for each new format, and never rewrite an old one."""

import json
import pickle
from pathlib import Path

import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import clone

from gbrank import Ranker

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "pickles_1" / "expected.json").read_text())  # Synthetic rows, and their scores then.


def test_format_1():
    """One stump on a category, with leaves of 1 and -0.5, and the calibrator sigmoid(2 x score - 1)."""
    ranker, rows = Ranker.load(HERE / "format_1"), pl.DataFrame({"shop": ["b", "a"], "age": [1, 2]})
    assert ranker.predict(rows).tolist() == [1, -0.5]
    assert ranker.predict_proba(rows)[:, 1] == pytest.approx(expit([1, -2]))
    assert ranker.position_bias_ == {1: 0, 2: -0.7}


@pytest.mark.parametrize("name", RELEASED["scores"])
@pytest.mark.filterwarnings("ignore:.*serialized model")
def test_pickles_of_format_1_with_their_losses(name):
    ranker, rows = pickle.loads((HERE / "pickles_1" / f"{name}.pkl").read_bytes()), pl.DataFrame(RELEASED["rows"])
    assert ranker.predict(rows, RELEASED["qid"]).tolist() == RELEASED["scores"][name]
    assert clone(ranker).loss == ranker.loss and ranker.gain_ == "exponential"


def test_format_1_of_xgboost():
    scores = Ranker.load(HERE / "format_1_xgboost").predict(pl.DataFrame(RELEASED["rows"]))
    assert scores.tolist() == RELEASED["scores"]["xgboost"]


@pytest.mark.parametrize("host", ["lightgbm", "xgboost"])
def test_format_2(host):
    """Synthetic rows with a missing value and an unseen category, and their scores when the folder was written."""
    stored = json.loads((HERE / "format_2" / "expected.json").read_text())
    scores = Ranker.load(HERE / "format_2" / host).predict(pl.DataFrame(stored["rows"]))
    assert scores.tolist() == stored["scores"][host]
