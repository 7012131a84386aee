"""From a table's columns to their roles: query id, label, features and side data."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gbrank.core.checks import check_choice, suggestion
from gbrank.core.roles import ROLES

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
NUMERIC_ROLES = tuple(name for name, role in ROLES.items() if role.kind == "number")
ID_ROLES = tuple(name for name, role in ROLES.items() if role.kind == "id")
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


class Layout(NamedTuple):
    """`Columns`, resolved against one table's names."""

    roles: dict[str, str]
    features: list[str]
    categorical: list[str]

    @classmethod
    def of(cls, header: Sequence[str], columns: Columns, optional: Collection[str] = ()) -> "Layout":
        names = Names(header)
        roles = _find_roles(names, columns, optional)
        features = _feature_names(names, columns, roles)
        return cls(roles, features, [names.find(name, "categorical") for name in columns.categorical])

    def numeric(self, with_features: bool) -> list[str]:
        """The columns that must hold numbers. A typed table's text features are categories instead."""
        names = [name for role, name in self.roles.items() if role in NUMERIC_ROLES]
        features = [name for name in self.features if name not in self.categorical] if with_features else []
        return list(dict.fromkeys(names + features))

    def only_numeric(self) -> set[str]:
        """Those whose spelling does not matter, as that of an id or a category does."""
        return set(self.numeric(True)) - {self.roles.get(role) for role in ID_ROLES} - set(self.categorical)


def _find_roles(names: Names, columns: Columns, optional: Collection[str]) -> dict[str, str]:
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


def _feature_names(names: Names, columns: Columns, roles: dict[str, str]) -> list[str]:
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
