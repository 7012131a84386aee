"""From a table's column to times, as people, spreadsheets and databases write them."""

import numpy as np
import polars as pl

from gbrank.data.readers.columns import Place

_CELL = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,.]? )?(?<date>[^:]+?)"
    r"(?:(?:t|,? (?:at )?)(?<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?)"
    r" ?(?<zone>z|utc|gmt|(?:utc|gmt)?(?<sign>[-+])(?<hours>[01]\d)(?::?(?<minutes>[0-5]\d))?)?)?$"
)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
# By a date's shape, once spaces part its fields.
_CLEAR_DATES = {
    r"^\d{4} \d+ \d+$": "%Y %m %d",
    r"^\d\d? [a-z]+ \d{4}$": "%d %B %Y",
    r"^\d\d? [a-z]+ \d\d$": "%d %B %y",
    r"^[a-z]+ \d\d? \d{4}$": "%B %d %Y",
}
_READINGS = (  # Day first, month first and year first. A column follows one of them throughout.
    {r"^\d+ \d+ \d{4}$": "%d %m %Y", r"^\d\d? \d+ \d\d$": "%d %m %y"},
    {r"^\d+ \d+ \d{4}$": "%m %d %Y", r"^\d\d? \d+ \d\d$": "%m %d %y"},
    {r"^\d\d \d+ \d\d?$": "%y %m %d"},
)
_FIX = "Save the column with the year first, as in 2026-01-31 14:05:00."


def parse_times(cells: pl.Series, place: Place) -> np.ndarray:
    """Dates, with or without a time of day and a zone. Those with a zone become UTC."""

    def refuse(bad: pl.Series, problem: str) -> None:
        for row in bad.arg_true()[:1]:
            raise ValueError(f"{place(row)} holds {cells[row][:60]!r} in column {cells.name!r}, {problem}")

    parts = cells.str.to_lowercase().str.replace_all(r"\s+", " ").str.extract_groups(_CELL).struct.unnest()
    spellings = parts["date"].drop_nulls().unique()  # Far fewer than the rows.
    spaced = spellings.str.replace_all(r"[-/., ]+", " ").str.strip_chars()
    readings = [
        parts["date"].replace_strict(spellings, _dates(spaced, _CLEAR_DATES | shapes), return_dtype=pl.Date)
        for shapes in _READINGS
    ]
    days = min(readings, key=pl.Series.null_count)
    clock = pl.col("clock").fill_null("00:00").str.replace(" ", "").str.replace(",", ".")
    clocks = parts.select(pl.coalesce(clock.str.to_time(form, strict=False) for form in _CLOCKS)).to_series()
    refuse(days.is_null() | clocks.is_null(), f"which is no time, or is not written like the others. {_FIX}")
    for other in (reading for reading in readings if not reading.has_nulls()):
        for row in (differs := other != days).arg_true()[:1]:
            refuse(differs, f"which could be {days[row]:%d %B %Y} or {other[row]:%d %B %Y}. {_FIX}")
    zoned = parts["zone"].is_not_null()
    refuse(zoned != zoned[0], f"but {place(0)} holds {cells[0]!r}. Give every time a zone, or none.")
    hours, minutes = (pl.concat_str("sign", unit).cast(pl.Int64).fill_null(0) for unit in ("hours", "minutes"))
    utc = pl.lit(days).dt.combine(pl.lit(clocks)) - pl.duration(hours=hours, minutes=minutes)
    return parts.select(utc).to_series().to_numpy()


def _dates(spaced: pl.Series, forms: dict[str, str]) -> pl.Series:
    cell = pl.first()
    dates = (pl.when(cell.str.contains(shape)).then(cell.str.to_date(forms[shape], strict=False)) for shape in forms)
    return spaced.to_frame().select(pl.coalesce(dates)).to_series()
