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
from gbrank.data.readers.columns import Columns, plain
from gbrank.data.readers.delimited import Header
from gbrank.data.readers.side_files import beside
from gbrank.data.readers.table import Table, from_table

_ROLES = {"label": "label", "target": "label", "groupid": "qid", "queryid": "qid", "weight": "weight"}
_ROLES |= {"groupweight": "query_weight", "sampleid": "doc_id", "docid": "doc_id", "timestamp": "time"}
_ROLES |= {"baseline": "init_score"}
_FEATURES = ("num", "categ")
_TYPES = (*_ROLES, *_FEATURES, "auxiliary", "subgroupid", "position")
_REFUSED = ("text", "numvector", "features", "prediction")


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

    def is_row(self, cells: list[str], header: Header | None) -> bool:
        """Whether a first line is data. If it looks like a header, as with a cell "query", only its label can tell."""
        telling = ("label", "target") if header else ("label", "target", "num")
        numbers = (is_number(cell) for index, cell in enumerate(cells) if self.types.get(index, "num") in telling)
        is_whole = len(cells) > max(self.types, default=0)
        return is_whole and any(map(is_number, cells) if self.index_of("label") is None else numbers)

    def fits(self, header: Header | None) -> bool:
        """Whether this describes a table that starts with a header."""
        if header is None or self.index_of("qid") in header.query_columns:
            return True
        if self.certain and self.index_of("qid") is not None:
            raise ValueError(f"the header and {self.path.name} put the query id in different columns.")
        return self.certain

    def fits_libsvm(self, has_id: bool) -> bool:
        """CatBoost's own rule: the label, the query id if the lines have one, then nothing but features."""
        others = [kind for kind in self.types.values() if kind not in _FEATURES]
        starts_right = self.index_of("label") == 0 and self.index_of("qid") == (1 if has_id else None)
        if self.certain and not starts_right:
            raise ValueError(f"{self.path.name} must make column 0 the Label and, with qid:, column 1 the GroupId.")
        return starts_right and (self.certain or len(others) == 1 + has_id)

    def applied(self, columns: Columns, names: dict[int, str]) -> Columns:
        """`columns` with what is said about the columns of these indices. What the caller gave comes first."""
        for index, kind in self.types.items():
            if kind in _REFUSED:
                problem = f"{self.path.name} makes column {index} {kind.capitalize()}, which gbrank cannot use."
                raise ValueError(f"{problem} Make it Auxiliary to leave it out.")
        if list(self.types.values()).count("baseline") > 1:
            raise ValueError(f"{self.path.name} has several Baseline columns, but a row takes one initial score.")
        types = {name: self.types.get(index, "num") for index, name in names.items()}
        chosen = {plain(name) for name in (types if columns.features is None else columns.features)}
        changes: dict[str, Any] = {_ROLES[kind]: name for name, kind in types.items() if kind in _ROLES}
        if plain(changes.get("time", "")) in map(plain, columns.drop):
            changes.pop("time", None)
        categorical = [name for name, kind in types.items() if kind == "categ" and plain(name) in chosen]
        changes["categorical"] = [*columns.categorical, *categorical]
        if columns.features is None:
            changes["drop"] = [*columns.drop, *(name for name, kind in types.items() if kind not in _FEATURES)]
        return dataclasses.replace(columns, **changes | {role: getattr(columns, role) for role in columns.roles()})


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
        role = None if kind == "timestamp" else _ROLES.get(kind)  # Its own name lets drop= leave it out.
        usual = f"f{features}" if kind in _FEATURES else role or kind
        name = (role is None and description.names.get(index)) or (in_header if has_header else usual)
        names[index] = f"{name}{index}" if kind not in _FEATURES and name in names.values() else name
    numeric = [name for index, name in names.items() if types.get(index, "num") == "num"]
    frame.columns = list(names.values())
    frame = frame.with_columns(pl.selectors.by_name(numeric).replace("-", None))  # In a spreadsheet, - can mean 0.
    return from_table(dataclasses.replace(table, frame=frame), description.applied(columns, names), optional)
