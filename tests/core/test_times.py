from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbrank.core.query_ids import Grouping
from gbrank.core.roles import as_role
from gbrank.data.folds import latest, time_blocks

NANOS = 1_769_817_600_000_000_000 + np.array([2, 0, 1])  # float64 would merge these.
STAMPS = pd.Series(NANOS.astype("M8[ns]"))
ZONED = STAMPS.dt.tz_localize("Europe/Berlin")
DAYS = [date(2026, 3, 1), date(2025, 12, 31), date(2026, 1, 2)]
EAST = timezone(timedelta(hours=9))


@pytest.mark.parametrize(
    "times",
    [
        NANOS,
        NANOS.tolist(),
        pd.Series(NANOS, dtype="Int64"),
        [Decimal(int(nanos)) for nanos in NANOS],
        [2.5, -1, 0],
        STAMPS,
        STAMPS - STAMPS[0],
        STAMPS.to_frame(),
        ZONED,
        list(ZONED),
        pd.DatetimeIndex(ZONED),
        ZONED.astype("category"),
        ZONED.astype("timestamp[ns, tz=UTC][pyarrow]"),
        pl.from_pandas(ZONED),
        DAYS,
        pl.Series(DAYS),
        pd.Series(DAYS),
        [DAYS[0], datetime(2026, 1, 2, 8), np.datetime64("2026-01-02T09")],
        [
            datetime(2026, 1, 1, 5, tzinfo=UTC),
            datetime(2026, 1, 1, 9, tzinfo=EAST),
            datetime(2026, 1, 1, 1, tzinfo=UTC),
        ],
        ["2026-01-01T05:00Z", "2026-01-01 09:00+09:00", "2026-01-01T01:00:00+00:00"],
        np.array([str(day) for day in DAYS]),
    ],
)
def test_times_of_any_library_keep_their_order(times):
    array = as_role("time", times, "time", 3)
    assert array.dtype.kind in "ifM" and array[1] < array[2] < array[0]


@pytest.mark.parametrize(
    "times",
    [
        [1, None, 3],
        np.array([1, np.nan, 3]),
        [1, np.inf, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        STAMPS.where([True, False, True]),
        ZONED.where([True, False, True]),
        pl.Series([DAYS[0], None, DAYS[1]]),
        ["2026-01-31", "01/02/2026", "2026-01-31"],
        [DAYS[0], 5, DAYS[1]],
        [datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC), DAYS[0]],
    ],
)
def test_a_missing_or_unclear_time_names_its_row(times):
    with pytest.raises(ValueError, match="time must be .* but row 1 holds"):
        as_role("time", times, "time", 3)


def test_a_query_has_its_earliest_rows_time():
    grouping = Grouping.of(["b", "a", "b", "a"])
    assert grouping.targets([0, 1, 1, 0], time=[9, 4, 7, 8]).query_times.tolist() == [7, 4]
    assert grouping.targets([0, 1, 1, 0]).query_times is None


def test_latest_counts_useful_queries_and_keeps_equal_times_together():
    times, every = np.arange(10)[::-1], np.ones(10, bool)
    assert times[latest(times, 0.2, every)].tolist() == [9, 8]
    assert times[latest(times, 0.2, times < 5)].tolist() == [9, 8, 7, 6, 5, 4]
    assert times[latest(times // 3, 0.3, every)].tolist() == [9, 8, 7, 6]
    assert latest(times, 0.001, every).sum() == 1 and latest(times, 0.999, every).sum() == 9
    assert latest(times * 0, 0.2, every) is None and latest(times, 0.2, times == 3) is None
    assert latest(times, 0.2, ~every) is None


def test_time_blocks_are_even_and_never_empty():
    every = np.ones(12, bool)
    assert time_blocks(np.arange(12)[::-1], 4, every).tolist() == [3, 3, 3, 2, 2, 2, 1, 1, 1, 0, 0, 0]
    assert time_blocks(np.array([1] * 8 + [2, 3, 4, 5]), 3, every).tolist() == [0] * 8 + [1, 1, 2, 2]
    assert time_blocks(np.array([1, 2] + [3] * 10), 3, every).tolist() == [0, 1] + [2] * 10
    with pytest.raises(ValueError, match="only 2 distinct times"):
        time_blocks(np.arange(12) % 2, 3, every)
