from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from gbrank import read

DAYS = np.array(["2026-01-31", "2025-12-02"], "M8[us]")
MOMENTS = np.array(["2026-01-31T14:05", "2025-12-02T00:30"], "M8[us]")


@pytest.fixture
def times_in(tmp_path):
    def parsed(*cells, **options):
        rows = "".join(f"{row}\t{row % 2}\t0.5\t{cell}\n" for row, cell in enumerate(cells))
        (tmp_path / "log.tsv").write_text("qid\tlabel\tx\tWhen\n" + rows, "utf-8")
        data = read(tmp_path / "log.tsv", **{"time": "when"} | options)
        assert data.feature_names == ["x"]
        return data.columns["time"]

    return parsed


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("2026-01-31", "2025-12-02"), DAYS),
        (("2026/01/31", "2025/12/2"), DAYS),
        (("31.01.2026", "02.12.2025"), DAYS),
        (("31/1/2026", "2/12/2025"), DAYS),
        (("1/31/2026", "12/2/2025"), DAYS),
        (("1/31/26", "12/2/25"), DAYS),
        (("31 Jan 2026", "2 December 2025"), DAYS),
        (("31-Jan-26", "02-DEC-25"), DAYS),
        (("January 31, 2026", "Tue, Dec 2, 2025"), DAYS),
        (("2026-01-31T14:05:00", "2025-12-02 00:30"), MOMENTS),
        (("2026-01-31T14:05:00.000Z", "2025-12-02 00:30:00 UTC"), MOMENTS),
        (("2026-01-31T19:35:00+05:30", "2025-12-01 21:00:00-0330"), MOMENTS),
        (("2026-01-31 15:05:00+01", "Tue, 02 Dec 2025 00:30:00 GMT"), MOMENTS),
        (("1/31/2026 2:05 PM", "12/2/2025 12:30:00\u202fam"), MOMENTS),
        (("31.01.2026 14:05", "02.12.2025, 0:30"), MOMENTS),
        (("2026-01-31 14:05:00,25", "2025-12-02"), [MOMENTS[0] + 250_000, DAYS[1]]),
        (("01/01/2026", "02/02/2026"), np.array(["2026-01-01", "2026-02-02"], "M8[D]")),
        (("1769817600000000002", "1769817600000000001"), [1769817600000000002, 1769817600000000001]),
        (("1769817600.5", "1769817600"), [1769817600.5, 1769817600]),
        (("46053,5", "46054"), [46053.5, 46054]),
        (("1,769,817,600", "1,769,817,601"), [1769817600, 1769817601]),
    ],
)
def test_times_as_people_save_them(times_in, cells, expected):
    np.testing.assert_array_equal(times_in(*cells), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("01/01/2026", "01/02/2026"), "line 3 holds '01/02/2026'.* 01 February 2026 or 02 January 2026.* year first"),
        (("26/01/31", "25/12/02"), "line 2 holds '26/01/31'.* could be"),
        (("31/01/2026", "01/31/2026"), "line 3 holds '01/31/2026'.* not written like the others"),
        (("2026-01-31", "2026-02-30"), "line 3 holds '2026-02-30'"),
        (("2026-01-31", "2026-01-31 25:00"), "line 3 holds '2026-01-31 25:00'"),
        (("2026-01-31 14:05 CET",), "line 2 holds '2026-01-31 14:05 CET'"),
        (("14:05",), "line 2 holds '14:05'"),
        (("2026-01-31 14:05Z", "2026-01-31 14:05"), "line 3 holds .* Give every time a zone, or none"),
        (("2026-01-31", ""), "time must be present, but line 3"),
        (("2026-01-31", "N/A"), "line 3 holds 'N/A'"),
        (("5", "NaN"), "line 3 holds nothing"),
        (("1.76982E+12",), "line 2 .* spreadsheet has rounded it"),
    ],
)
def test_unclear_times_name_their_line(times_in, cells, message):
    with pytest.raises(ValueError, match=message):
        times_in(*cells)


def test_dates_without_a_role_point_to_time(times_in, tmp_path):
    with pytest.raises(ValueError, match=r"'When'.*time="):
        times_in("2026-01-31", time=None)
    for day in date(2026, 1, 31), datetime(2026, 1, 31):
        pl.DataFrame({"qid": [1], "label": [1], "day": [day]}).write_parquet(tmp_path / "log.parquet")
        with pytest.raises(ValueError, match=r"'day'.*time="):
            read(tmp_path / "log.parquet")


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(DAYS).dt.date(),
        pl.Series(DAYS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pl.Series(["31 Jan 2026", "2 Dec 2025"], dtype=pl.Categorical),
    ],
)
def test_parquet_times(tmp_path, column):
    path, frame = tmp_path / "log.parquet", pl.DataFrame({"qid": [1, 2], "label": [0, 1], "x": [0, 1], "day": column})
    frame.write_parquet(path)
    np.testing.assert_array_equal(read(path, time="day").columns["time"], DAYS)
    frame.with_columns(pl.col("day").shift(-1)).write_parquet(path)
    with pytest.raises(ValueError, match="row 1 holds nothing in column 'day'"):
        read(path, time="day")


def test_a_letor_feature_can_be_the_time(tmp_path):
    (tmp_path / "log.txt").write_text("1 qid:1 1:0.5 2:1769817601\n0 qid:2 1:0.1 2:1769817600\n")
    data = read(tmp_path / "log.txt", time="f2")
    assert (data.feature_names, data.columns["time"].tolist()) == (["f1"], [1769817601, 1769817600])


def test_catboosts_timestamp_is_the_time_unless_dropped(tmp_path):
    (tmp_path / "pool.tsv").write_text("1\t7\t20\t0.5\n0\t8\t10\t0.1\n")
    (tmp_path / "pool.cd").write_text("0\tLabel\n1\tGroupId\n2\tTimestamp\n")
    data = read(tmp_path / "pool.tsv")
    assert (data.feature_names, data.columns["time"].tolist()) == (["f1"], [20, 10])
    assert "time" not in read(tmp_path / "pool.tsv", drop="timestamp").columns
