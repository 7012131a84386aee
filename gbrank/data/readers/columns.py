"""From a table's columns to their roles: query id, label, features and side data."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, make_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gbrank.core.checks import check_choice, suggestion
from gbrank.core.roles import ROLES

Place = Callable[[int], str]  # From a row's index to where a reader finds it, such as "line 7".

# Spelled as `plain` leaves them. A later group counts only if no column has a name from an earlier one.
USUAL_NAMES: dict[str, list[tuple[str, ...]]] = {
    "qid": [
        ("qid", "queryid", "groupid", "srchid", "searchid", "sessionid", "slateid", "requestid"),
        ("query", "group", "session"),
    ],
    "label": [
        ("label", "labels", "relevance", "target", "grade", "rel", "judgment", "click", "clicked", "clickbool"),
        ("y",),
    ],
    "doc_id": [("docid", "documentid", "docno", "itemid", "sampleid")],
}
ID_ROLES = tuple(name for name, role in ROLES.items() if role.kind == "id")
_SPELLED_ROLES = tuple(name for name, role in ROLES.items() if role.kind != "number")  # Read from their text.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0")
_GIVEAWAYS = re.compile(
    "|".join(USUAL_NAMES["label"][0])
    + "|bookingbool|propensity|samplingprobability"
    + "|(result|display|displayed|shown|serp|click|rank)?(position|pos|rank)|ranking"
    + "|(event|click|unix)?(timestamp|ts)(ms|utc)?|(event|click|unix|date)time|createdat"
)


_RoleColumns: Any = make_dataclass("Roles", [(role, str | None, None) for role in ROLES], frozen=True, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Columns(_RoleColumns):
    """The name of the column for each of `ROLES`. The rest are features, unless `features` is given."""

    label: str | list[str] | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    decimal: Literal[".", ","] | None = None
    column_description: Path | None = None

    @classmethod
    def checked(cls, options: dict[str, Any]) -> "Columns":
        for name in options:
            check_choice("option", name, [field.name for field in fields(cls)])
        check_choice("decimal", options.get("decimal"), (".", ",", None))
        lists: dict[str, Any] = {
            name: [options[name]] for name in ("features", "drop", "categorical") if isinstance(options.get(name), str)
        }
        return cls(**options | lists)

    def without(self, *roles: str) -> "Columns":
        return Columns(**{key: value for key, value in vars(self).items() if key not in roles})

    def roles(self) -> dict[str, Any]:
        """Of several labels, the first."""
        named = {role: name for role in ROLES if (name := getattr(self, role)) is not None}
        return named | ({"label": self.labels()[0]} if "label" in named else {})

    def labels(self) -> list[str]:
        names = list(self.label) if isinstance(self.label, list | tuple) else [self.label] * (self.label is not None)
        if not names and self.label is not None:
            raise ValueError("label must name at least one column.")
        return list(map(str, names))


def plain(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).lower()


def checked_values(role: str, values: np.ndarray, source: str, place: Place) -> np.ndarray:
    """Numbers that keep their role's rule."""
    rule, holds = ROLES[role].rule, ROLES[role].holds
    with np.errstate(invalid="ignore"):
        good = np.isfinite(values) & holds(values)
    if not good.all():
        row = int(np.argmin(good))
        held = "nothing" if np.isnan(values[row]) else f"{values[row]:.15g}"
        raise ValueError(f"the {role} must be {rule}, but {place(row)} holds {held} in {source}.")
    return values


def unclear_y(rival: str) -> ValueError:
    return ValueError(f"the label column could be 'y' or {rival!r}. Give its name as label=.")


class _Names:
    def __init__(self, names: Sequence[str]) -> None:
        self.all = names

    @cached_property
    def _exact(self) -> set[str]:
        return set(self.all)

    @cached_property
    def _by_plain(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.all:
            spellings.setdefault(plain(name), []).append(name)
        return spellings

    def matches(self, name: str) -> list[str]:
        return [name] if name in self._exact else self._by_plain.get(plain(str(name)), [])

    def find(self, name: str, role: str) -> str:
        if len(matches := self.matches(name)) != 1:
            raise ValueError(f"there is no column {name!r} for {role}.{suggestion(name, self.all[:1000])}")
        return matches[0]


class Layout(NamedTuple):
    """`Columns`, resolved against one table's names."""

    roles: dict[str, str]
    features: list[str]
    categorical: list[str]
    more_labels: list[str]  # Those after the first.

    @classmethod
    def of(
        cls, header: Sequence[str], columns: Columns, optional: Collection[str] = (), guess: bool = True
    ) -> "Layout":
        """Without `guess`, a column's name says nothing about its role."""
        names = _Names(header)
        given = columns.roles().items()
        roles = {role: names.find(name, role) for role, name in given if role not in optional or names.matches(name)}
        more = [
            names.find(name, "label") for name in columns.labels()[1:] if "label" not in optional or names.matches(name)
        ]
        labels = [roles["label"], *more] if "label" in roles else more
        if len(set(labels)) < len(labels):
            raise ValueError(f"label names a column twice: {labels}.")
        roles |= _usual_roles(names, columns, roles, optional) if guess else {}
        left_out = {names.find(name, "drop") for name in columns.drop}
        if columns.features is None:
            left_out |= {name for role, name in roles.items() if role != "value"}  # A price is also a feature.
            left_out |= {*more, *filter(_PANDAS_INDEX.fullmatch, header if guess else ())}
        elif columns.features != header:
            header = list(dict.fromkeys(names.find(name, "features") for name in columns.features))
        features = [name for name in header if name not in left_out] if left_out else list(header)
        for label in (roles.get("label"), *more):
            if label in features:
                raise ValueError(f"the label column {label!r} is also listed as a feature.")
        if guess and columns.features is None and (leaks := [f for f in features if _GIVEAWAYS.fullmatch(plain(f))]):
            raise ValueError(
                f"the columns {leaks} look like outcomes, positions or times, which would leak into the model as "
                "features. Give each a role (such as position= or time=), list it in drop=, or list every feature in "
                "features=."
            )
        categorical = [names.find(name, "categorical") for name in columns.categorical]
        return cls(roles, features, categorical, [] if "label" in optional else more)

    def used(self) -> list[str]:
        return list(dict.fromkeys([*self.roles.values(), *self.more_labels, *self.features]))

    def numeric(self, with_features: bool) -> list[str]:
        """The columns that must hold numbers. A typed table's text features are categories instead."""
        names = [name for role, name in self.roles.items() if role not in _SPELLED_ROLES]
        categorical = set(self.categorical)
        features = [name for name in self.features if name not in categorical] if with_features else []
        return list(dict.fromkeys(names + self.more_labels + features))

    def only_numeric(self) -> set[str]:
        """Those whose spelling does not matter, as that of an id, a time or a category does."""
        return set(self.numeric(True)) - {self.roles.get(role) for role in _SPELLED_ROLES} - set(self.categorical)


def _usual_roles(names: _Names, columns: Columns, given: dict[str, str], optional: Collection[str]) -> dict[str, str]:
    roles = dict(given)
    claimed = {plain(name) for name in (*given.values(), *columns.labels(), *columns.drop, *(columns.features or ()))}
    unclaimed = [name for name in names.all if plain(name) not in claimed]
    for role, groups in USUAL_NAMES.items():
        free = [*dict.fromkeys(given.values()), *unclaimed] if role == "qid" else unclaimed
        found = next(filter(None, ([name for name in free if plain(name) in group] for group in groups)), [])
        needed = role not in optional and (role != "doc_id" or (len(found) > 1 and columns.features is None))
        if role not in roles and len(found) == 1:
            roles[role] = found[0]
        elif role not in roles and needed:
            problem = f"could be any of {found}" if found else f"is not among {list(names.all[:30])}"
            raise ValueError(f"the {role} column {problem}. Give its name as {role}=.")
    if "label" not in given and plain(roles.get("label", "")) == "y" and names.matches("x"):  # Perhaps coordinates.
        rivals = [name for name in unclaimed if name not in roles.values() and plain(name) != "x"]
        if rivals and "label" not in optional:
            raise unclear_y(rivals[0])
    return roles
