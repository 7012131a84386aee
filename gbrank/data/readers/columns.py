"""From a table's columns to their roles: query id, label, features and side data."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from gbrank.core.checks import check_choice, suggestion
from gbrank.core.query_ids import Grouping
from gbrank.core.targets import RULES
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.cells import parse_ids, parse_numbers, strip_cells
from gbrank.data.schema import Schema

# Spelled as `plain` leaves them. A later group counts only if no column has a name from an earlier one.
USUAL_NAMES: dict[str, list[tuple[str, ...]]] = {
    "qid": [
        ("qid", "queryid", "groupid", "srchid", "searchid", "sessionid", "slateid", "requestid"),
        ("query", "group", "session"),
    ],
    "label": [
        ("label", "labels", "relevance", "target", "grade", "rel", "y", "judgment", "click", "clicked", "clickbool")
    ],
    "doc_id": [("docid", "documentid", "docno", "itemid", "sampleid")],
}
NUMERIC_ROLES = ("label", "weight", "query_weight", "propensity", "position", "sampling_probability", "value", "score")
ID_ROLES = ("qid", "split_by", "doc_id")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0")
_GIVEAWAYS = {*USUAL_NAMES["label"][0], "bookingbool", "position", "propensity", "samplingprobability"} - {"y"}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which column plays which role. Letter case is ignored. The rest are features, unless `features` is given."""

    qid: str | None = None
    label: str | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    query_weight: str | None = None
    propensity: str | None = None
    position: str | None = None
    sampling_probability: str | None = None
    split_by: str | None = None
    value: str | None = None
    score: str | None = None
    doc_id: str | None = None
    decimal: Literal[".", ","] | None = None
    column_description: Path | None = None

    @classmethod
    def checked(cls, options: dict[str, Any]) -> "Columns":
        for name in options:
            check_choice("option", name, [field.name for field in dataclasses.fields(cls)])
        check_choice("decimal", options.get("decimal"), (".", ",", None))
        lists: dict[str, Any] = {
            name: [options[name]] for name in ("features", "drop", "categorical") if isinstance(options.get(name), str)
        }
        return cls(**options | lists)

    def roles(self) -> dict[str, Any]:
        return {role: name for role in (*ID_ROLES, *NUMERIC_ROLES) if (name := getattr(self, role)) is not None}


@dataclass(frozen=True)
class Table:
    """A Parquet file's columns, or a text file's cells as text with each row's line number."""

    frame: pl.DataFrame
    lines: np.ndarray | None = None
    separator: str = ""

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def plain(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).lower()


class Names:
    def __init__(self, names: Sequence[str]) -> None:
        self.all, self._exact = names, set(names)

    def find(self, name: str, role: str) -> str:
        if name in self._exact:
            return name
        matches = [other for other in self.all if plain(other) == plain(str(name))]
        if len(matches) != 1:
            raise ValueError(f"there is no column {name!r} for {role}.{suggestion(name, self.all)}")
        return matches[0]

    def features(self, columns: Columns, taken: Sequence[str] = ()) -> list[str]:
        left_out = {self.find(name, "drop") for name in columns.drop}
        if columns.features is not None:
            names = list(dict.fromkeys(self.find(name, "features") for name in columns.features))
            return [name for name in names if name not in left_out]
        left_out.update(taken)
        return [name for name in self.all if name not in left_out and not _PANDAS_INDEX.fullmatch(name)]


def find_roles(names: Names, columns: Columns, optional: Collection[str] = ()) -> dict[str, str]:
    present = set(map(plain, names.all))
    given = {role: name for role, name in columns.roles().items() if role not in optional or plain(name) in present}
    roles = {role: names.find(name, role) for role, name in given.items()}
    claimed = {plain(name) for name in (*roles.values(), *columns.drop, *(columns.features or ()))}
    for role, groups in USUAL_NAMES.items():
        free = [name for name in names.all if plain(name) not in claimed or (role == "qid" and name in roles.values())]
        found = next(filter(None, ([name for name in free if plain(name) in group] for group in groups)), [])
        needed = role not in optional and (role != "doc_id" or (len(found) > 1 and columns.features is None))
        if role in roles or (len(found) != 1 and not needed):
            continue
        if len(found) != 1:
            problem = f"could be any of {found}" if found else f"is not among {list(names.all[:30])}"
            raise ValueError(f"the {role} column {problem}. Give its name as {role}=.")
        roles[role] = found[0]
    return roles


def feature_names(names: Names, columns: Columns, roles: dict[str, str]) -> list[str]:
    # A price can be both a feature and the value to rank by, and an id both a feature and an id.
    features = names.features(columns, [name for role, name in roles.items() if role != "value"])
    if roles.get("label") in features:
        raise ValueError(f"the label column {roles['label']!r} is also listed as a feature.")
    if columns.features is None and (suspects := [name for name in features if plain(name) in _GIVEAWAYS]):
        raise ValueError(
            f"the columns {suspects} look like outcomes or positions, which would leak into the model as features. "
            "Give each a role (such as position=), list it in drop=, or list every feature in features=."
        )
    return features


def from_table(table: Table, columns: Columns, optional: Collection[str] = ()) -> RankingData:
    if table.frame.height == 0:
        raise ValueError("the file holds no rows.")
    names = Names(table.frame.columns)
    roles = find_roles(names, columns, optional)
    features = feature_names(names, columns, roles)
    categorical = [names.find(name, "categorical") for name in columns.categorical]
    if (
        "label" in optional
        and "label" in roles
        and table.frame[roles["label"]].cast(pl.Float64, strict=False).has_nulls()
    ):
        del roles["label"]
    numeric = [name for role, name in roles.items() if role in NUMERIC_ROLES]
    frame = table.frame[list(dict.fromkeys([*roles.values(), *features]))]
    if table.lines is not None:
        numeric += [name for name in features if name not in categorical]
        frame = strip_cells(frame)
    texts = [name for name in dict.fromkeys(numeric) if frame.schema[name] == pl.String]
    parsed = frame.with_columns(parse_numbers(frame.select(texts), table.place, table.separator, columns.decimal))
    values = {role: _role(role, (frame if role in ID_ROLES else parsed)[name], table) for role, name in roles.items()}
    schema = Schema.infer(parsed.select(features), categorical) if columns.features != [] else Schema([])
    labels = values.pop("label", np.full(frame.height, np.nan))
    return RankingData.from_rows(schema.encode(parsed), labels, Grouping.of(values.pop("qid")), schema, values)


def _role(role: str, series: pl.Series, table: Table) -> np.ndarray:
    if role == "doc_id":  # Only ever written out again, so it stays as it came, gaps included.
        return series.cast(pl.String).to_numpy()
    if role in ID_ROLES:
        values = (parse_ids(series, table.place) if table.lines is not None else series).to_numpy()
        good, rule = series.is_not_null().to_numpy(), "present"
    elif series.dtype.is_numeric() or series.dtype == pl.Boolean:
        values = series.cast(pl.Float32 if series.dtype == pl.Float32 else pl.Float64).to_numpy(writable=True)
        rule, holds = RULES.get(role, ("a finite number", np.isfinite))
        good = np.isfinite(values) & holds(values)
    else:
        raise ValueError(f"the {role} column {series.name!r} holds {series.dtype}, not numbers.")
    if not good.all():
        row = int(np.argmin(good))
        held = "nothing" if series[row] is None else series[row]
        raise ValueError(f"the {role} must be {rule}, but {table.place(row)} holds {held} in column {series.name!r}.")
    return values
