"""Checking that each of a host's parameters can take effect. A host's `settings` module sorts its own."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gbrank.core.checks import check_choice, suggestion

Use = Literal["tree", "objective", "call", "cluster", "never"]
"""Who reads a parameter: the tree learner, the host's own objectives, its train function, its cluster, or nothing."""

_WHY_NOT: dict[Use, str] = {
    "objective": "only the host's own objectives read it",
    "call": "gbrank runs the training itself",
    "cluster": "only a cluster reads it",
    "never": "this training never reads it",
}


class Settings(NamedTuple):
    host: str
    main_names: Mapping[str, str]  # For every name that the host takes.
    uses: Mapping[str, Use]
    advice: Mapping[str, str]
    needs: Mapping[str, str]  # "a=b or c": parameter a must be b, or c must be set.

    def checked(self, params: Mapping[str, Any], allowed: Collection[Use]) -> dict[str, Any]:
        """Under their main names, since a host would let the preset's name win over the caller's alias."""
        checked: dict[str, Any] = {}
        for name, value in params.items():
            check_choice(f"{self.host} parameter", name, self.main_names)
            main = self.main_names[name]
            if main in checked:
                raise ValueError(f"params sets {main} twice, the second time as {name}.")
            if main not in self.uses:
                raise ValueError(f"params cannot set {name}: it is newer than this gbrank. Upgrade gbrank.")
            if self.uses[main] not in allowed:
                reason = _WHY_NOT[self.uses[main]]
                raise ValueError(f"params cannot set {name}: {reason}. {self.advice.get(main, 'Leave it out.')}")
            checked[main] = _plain(value)
        for name in checked.keys() & self.needs.keys():
            if not any(is_set(checked, *need.split("=")) for need in self.needs[name].split(" or ")):
                raise ValueError(f"params sets {name}, which does nothing without {self.needs[name]}.")
        return checked


def uses_of(groups: Mapping[Use, str]) -> dict[str, Use]:
    return {name: use for use, names in groups.items() for name in names.split()}


def for_each(groups: Mapping[str, str]) -> dict[str, str]:
    return {name: value for names, value in groups.items() for name in names.split()}


def is_set(params: Mapping[str, Any], name: str, value: str | None = None) -> bool:
    given = str(params.get(name)).lower()
    return given == value if value else given not in ("none", "false", "0", "0.0", "-")


def _plain(value: Any) -> Any:
    """The hosts' Python packages treat NumPy's numbers and arrays differently from Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


class ByFeature(NamedTuple):
    """Turns parameters about the caller's features into ones about the columns that a host trains on."""

    names: Sequence[str]
    sources: Sequence[int]  # For each of the host's columns, the feature that it comes from.
    categorical: Collection[str]

    def values(self, parameter: str, given: Any, unset: Any) -> list[Any]:
        """From a value for each feature, or a mapping from some features to theirs."""
        if isinstance(given, str):
            given = [type(unset)(part) for part in given.strip("()[] ,").split(",")]
        if isinstance(given, Mapping):
            by_index = {self._index(parameter, feature): value for feature, value in given.items()}
        elif np.ndim(given) == 1 and len(given) == len(self.names):
            by_index = dict(enumerate(given))
        else:
            raise ValueError(
                f"{parameter} must list a value for each of the {len(self.names)} features, or map their names to "
                f"values, got {given!r}."
            )
        ordered = [self.names[index] for index, value in by_index.items() if value and "monotone" in parameter]
        if wrong := [name for name in ordered if name in self.categorical]:
            raise ValueError(f"{parameter} cannot hold for {wrong[0]!r}, whose categories have no order.")
        return [by_index.get(source, unset) for source in self.sources]

    def groups(self, parameter: str, given: Any) -> list[list[int]]:
        """From lists of features, by name or index."""
        if isinstance(given, str):
            lists = given.replace(" ", "").strip("[]").split("],[")
            given = [[int(index) for index in group.split(",")] for group in lists]
        if not isinstance(given, list) or not all(isinstance(group, list) for group in given):
            raise ValueError(f"{parameter} must be a list of lists of features, got {given!r}.")
        chosen = [{self._index(parameter, feature) for feature in group} for group in given]
        columns = ([column for column, source in enumerate(self.sources) if source in group] for group in chosen)
        return list(filter(None, columns))

    def _index(self, parameter: str, feature: Any) -> int:
        if str(feature) in self.names:
            return self.names.index(str(feature))
        if str(feature).isdecimal() and int(feature) < len(self.names):  # JSON stores a mapping's indices as text.
            return int(feature)
        raise ValueError(f"{parameter} names {feature!r}, which is no feature.{suggestion(feature, self.names)}")
