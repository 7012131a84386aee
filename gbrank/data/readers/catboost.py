"""CatBoost's column descriptions: a .cd file gives the type, and perhaps the name, of each column by its index."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.core.checks import suggestion
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.cells import is_number
from gbrank.data.readers.columns import Columns
from gbrank.data.readers.delimited import Header
from gbrank.data.readers.side_files import beside
from gbrank.data.readers.table import Table, from_table

_ROLES = {"label": "label", "target": "label", "groupid": "qid", "queryid": "qid", "weight": "weight"}
_ROLES |= {"groupweight": "query_weight", "sampleid": "doc_id", "docid": "doc_id"}
_FEATURES = ("num", "categ")
_TYPES = (*_ROLES, *_FEATURES, "auxiliary", "subgroupid", "timestamp", "position")
_REFUSED = ("baseline", "text", "numvector", "features", "prediction")


@dataclass(frozen=True)
class Description:
    """`certain` is False for the only .cd file of a folder, which may be meant for other files."""

    path: Path
    certain: bool
    types: dict[int, str]
    names: dict[int, str]

    @classmethod
    def find(cls, path: Path, columns: Columns) -> "Description | None":
        """The file that was given, the one named like the data, or the only one in its folder."""
        others = [other for other in path.parent.glob("*.cd") if other != path]
        alike = (other for other in others if other.stem == path.name.split(".")[0])
        own = columns.column_description or beside(path, ".cd") or next(alike, None)
        if own is None and len(others) != 1:
            return None
        found = cls(Path(own or others[0]), own is not None, {}, {})
        for number, line in enumerate(found.path.read_text("utf-8-sig").splitlines(), 1):
            if line.strip() and not line.startswith("#"):
                index, kind, name = (*line.strip().split(maxsplit=2), "", "")[:3]
                if not index.isdecimal() or kind.lower() not in _TYPES + _REFUSED or int(index) in found.types:
                    problem = f"line {number} of {found.path.name} must hold a new column index and a type"
                    raise ValueError(f"{problem}, not {line[:40]!r}.{suggestion(kind, _TYPES)}")
                found.types[int(index)], found.names[int(index)] = kind.lower(), name
        return found

    def index_of(self, role: str) -> int | None:
        return next((index for index, kind in self.types.items() if _ROLES.get(kind) == role), None)

    def is_row(self, cells: list[str]) -> bool:
        """Whether these cells are data, and no header or title: told by the label or, without one, by any number."""
        label = self.index_of("label")
        telling = cells if label is None else cells[label : label + 1]
        return len(cells) > max(self.types, default=0) and any(map(is_number, telling))

    def fits(self, header: Header | None, has_header: bool) -> bool:
        """Whether a table is to be read by this description. In a row of data, a cell "query" makes no header."""
        if header is None or not has_header:
            return True
        return self.certain or self.index_of("qid") in header.query_columns

    def fits_libsvm(self, has_id: bool) -> bool:
        """CatBoost's own rule: the label, the query id if the lines have one, then nothing but features."""
        others = [kind for kind in self.types.values() if kind not in _FEATURES]
        starts_right = self.index_of("label") == 0 and self.index_of("qid") == (1 if has_id else None)
        if self.certain and not starts_right:
            raise ValueError(f"{self.path.name} must make column 0 the Label and, with qid:, column 1 the GroupId.")
        return starts_right and (self.certain or len(others) == 1 + has_id)

    def applied(self, columns: Columns, names: dict[int, str]) -> Columns:
        """`columns` with what is said about the columns of these indices. What the caller gave comes first."""
        roles: dict[str, Any] = {}
        categorical, drop = [*columns.categorical], [*columns.drop]
        for index, kind in self.types.items():
            if kind in _REFUSED:
                raise ValueError(
                    f"{self.path.name} makes column {index} {kind.capitalize()}, which gbrank cannot use. "
                    "Make it Auxiliary to leave it out."
                )
            if index in names and kind != "num":
                (categorical if kind == "categ" else drop).append(names[index])
                roles |= {_ROLES[kind]: names[index]} if kind in _ROLES else {}
        return dataclasses.replace(columns, **roles | columns.roles(), categorical=categorical, drop=drop)


def read_pool(
    table: Table, has_header: bool, description: Description, columns: Columns, optional: Collection[str]
) -> RankingData:
    frame, types, width = table.frame, description.types, table.frame.width
    if max(types, default=0) >= width:
        problem = f"{description.path.name} describes column {max(types)}, but the file has only {width} columns."
        raise ValueError(f"found no features to read: {problem}")
    if description.index_of("qid") is None and not has_header and columns.qid is None:
        raise ValueError(f"{description.path.name} names no GroupId column.")
    if width - 1 not in types and columns.features is None and frame[:, -1].is_null().all():
        frame = frame[:, :-1]  # A separator at the end of each row.
    names: dict[int, str] = {}
    features = 0
    for index, in_header in enumerate(frame.columns):
        kind = types.get(index, "num")
        features += kind in _FEATURES
        usual = f"f{features}" if kind in _FEATURES else _ROLES.get(kind, kind)
        name = (kind not in _ROLES and description.names.get(index)) or (in_header if has_header else usual)
        names[index] = f"{name}{index}" if kind not in _FEATURES and name in names.values() else name
    numeric = [name for index, name in names.items() if types.get(index, "num") == "num"]
    frame.columns = list(names.values())
    frame = frame.with_columns(pl.selectors.by_name(numeric).replace("-", None))  # In a spreadsheet, - can mean 0.
    return from_table(dataclasses.replace(table, frame=frame), description.applied(columns, names), optional)
