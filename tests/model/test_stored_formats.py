"""Folders that earlier formats wrote must keep loading. Add one for each new format, and never rewrite an old one."""

from pathlib import Path

import polars as pl
import pytest
from scipy.special import expit

from gbrank import Ranker


def test_format_1():
    """One stump on a category, with leaves of 1 and -0.5, and the calibrator sigmoid(2 x score - 1)."""
    ranker, rows = Ranker.load(Path(__file__).parent / "format_1"), pl.DataFrame({"shop": ["b", "a"], "age": [1, 2]})
    assert ranker.predict(rows).tolist() == [1, -0.5]
    assert ranker.predict_proba(rows)[:, 1] == pytest.approx(expit([1, -2]))
    assert ranker.position_bias_ == {1: 0, 2: -0.7}
