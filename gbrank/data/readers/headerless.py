"""Tables whose columns are explained by a file beside them: CatBoost's .cd and LightGBM's .query."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.core.checks import suggestion
from gbrank.core.targets import query_of_rows
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import Columns
from gbrank.data.readers.delimited import SEPARATORS, read_delimited
from gbrank.data.readers.files import beside, lightgbm_groups, lightgbm_weights
from gbrank.data.readers.table import Table, from_table

_ROLES = {
    "label": "label",
    "target": "label",
    "groupid": "qid",
    "queryid": "qid",
    "weight": "weight",
    "groupweight": "query_weight",
    "sampleid": "doc_id",
    "docid": "doc_id",
}
_KINDS = (*_ROLES, "num", "categ", "auxiliary", "subgroupid", "timestamp", "position")


def find_description(path: Path, columns: Columns) -> Path | None:
    """The file that was given, the one named like the data, or the only one in its folder."""
    if columns.column_description is not None:
        return Path(columns.column_description)
    others = [other for other in path.parent.glob("*.cd") if other != path]
    alike = [other for other in others if other.stem == path.name.split(".")[0]]
    return beside(path, ".cd") or next((found[0] for found in (alike, others) if len(found) == 1), None)


def read_catboost(path: Path, description: Path, columns: Columns, optional: Collection[str]) -> RankingData:
    table, described = read_delimited(path, "\t", 0, has_header=False), _parse_description(description)
    if max(described, default=0) >= table.frame.width:
        raise ValueError(
            f"found no features to read: {description.name} describes column {max(described)}, but the file has only "
            f"{table.frame.width} tab-separated columns."
        )
    kept, features = [], 0
    found: dict[str, Any] = {"categorical": list(columns.categorical)}
    for index, column in enumerate(table.frame):
        kind, name = described.get(index, ("num", ""))
        if (
            index == table.frame.width - 1
            and index not in described
            and columns.features is None
            and column.is_null().all()
        ):
            break  # A separator at the end of each row.
        features += kind in ("num", "categ")
        if kind in _ROLES:
            found[_ROLES[kind]] = name = _ROLES[kind]
        elif kind in ("num", "categ"):
            name = name or f"f{features}"
            found["categorical"] += [name] if kind == "categ" else []
        elif (name := name or kind) not in columns.roles().values():
            continue
        kept.append(column.alias(name))
    if "qid" not in found:
        raise ValueError(f"{description.name} names no GroupId column.")
    chosen = dataclasses.replace(columns, **found | columns.roles())
    return from_table(Table(pl.DataFrame(kept), table.lines, "\t"), chosen, optional)


def _parse_description(path: Path) -> dict[int, tuple[str, str]]:
    described = {}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            index, kind, name = (*line.strip().split(maxsplit=2), "", "")[:3]
            if not index.isdecimal() or kind.lower() not in _KINDS or int(index) in described:
                problem = f"line {number} of {path.name} must hold a new column index and a type, not {line[:40]!r}."
                raise ValueError(problem + suggestion(kind, _KINDS))
            described[int(index)] = kind.lower(), name
    return described


def read_lightgbm(path: Path, lines: list[str], columns: Columns) -> RankingData:
    """LightGBM's dense text: the label, then the features."""
    table = read_delimited(path, max(SEPARATORS, key=lines[0].count), 0, has_header=False)
    frame, rows = table.frame, table.frame.height
    frame.columns = ["label", *(f"f{index}" for index in range(1, frame.width))]
    sizes = lightgbm_groups(path, rows).sizes
    frame = frame.with_columns(qid=pl.Series(query_of_rows(sizes)).cast(pl.String))
    data = from_table(dataclasses.replace(table, frame=frame), columns)
    return data.with_columns(**lightgbm_weights(path, rows))
