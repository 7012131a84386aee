import numpy as np
import polars as pl
import pytest

import gbrank


def frame_of(seed):
    data = gbrank.synthetic(3000, (10, 20), 2, seed, items=1000, days=10)
    return pl.DataFrame(data.features, data.feature_names).with_columns(
        qid=data.qid, label=data.labels, time=data.columns["time"].astype("M8[ms]")
    )


def test_ids_and_times_lie_as_in_a_log():
    frame = frame_of(0)
    by_query = frame.group_by("qid").agg(
        pl.col("user", "time").n_unique(), repeats=pl.col("item").is_duplicated().sum()
    )
    assert by_query.select(pl.col("user", "time", "repeats").max()).row(0) == (1, 1, 0)
    assert frame["time"].is_sorted() and frame["time"].dt.date().n_unique() == 10
    assert frame.select("item", "shop").n_unique() == frame["item"].n_unique()
    by_item = frame.group_by("item").agg(pl.len(), first=pl.col("qid").min())
    assert by_item["len"].max() > 20 * by_item["len"].median()
    assert by_item.filter(pl.col("len") >= 50, pl.col("first") > 1000).height > 0  # Popular, yet new.


def test_hidden_effects_carry_over_to_another_seed():
    for column in "user", "item", "shop":
        one, other = (frame_of(seed).group_by(column).agg(pl.col("label").mean(), pl.len()) for seed in (0, 1))
        both = one.join(other, column).filter(pl.col("len") >= 100)
        assert np.corrcoef(both["label"], both["label_right"])[0, 1] > 0.5


def test_days_alone_change_nothing_else():
    plain, timed = gbrank.synthetic(20), gbrank.synthetic(20, days=3)
    assert np.array_equal(plain.features, timed.features) and np.array_equal(plain.labels, timed.labels)


@pytest.mark.parametrize("options", [{"items": 159}, {"items": 2**24 + 1}, {"items": True}, {"days": 0}, {"days": 1.5}])
def test_bad_sizes_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be a whole number"):
        gbrank.synthetic(**options)
