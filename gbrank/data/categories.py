"""A categorical column's values as text, and their codes."""

import re
from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import numpy as np

FEW_VALUES = 16  # A column with more holds ids.
EXACT_IN_FLOAT32 = 2**24
_OWN_CODE_LIMIT = 10_000  # Whole-number categories below this are their own codes, so a native model takes them raw.
_FLOAT, _NUMPY_SCALAR = (float, np.floating), (np.number, np.bool_, np.str_)
_BOOLEANS = {"true", "false"}
_WHOLE = re.compile(r"0|-?[1-9][0-9]*")


def as_text(value: Any) -> str:
    """3, 3.0 and "3.0" are one category, since a missing value turns integers into floats. So are True and "true"."""
    if type(value) is int:
        return str(value)
    if isinstance(value, _FLOAT) and float(value).is_integer():
        return str(int(value))
    text = str(value)
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    return text.capitalize() if text.lower() in _BOOLEANS else text


def categories_of(values: Sequence[Any]) -> tuple[list[str], list[Any] | None]:
    """The categories in the order of their codes, and as the table spells them, if JSON can hold that."""
    plain = [value.item() if isinstance(value, _NUMPY_SCALAR) else value for value in values]
    texts = [as_text(value) for value in values]
    spelt = dict(zip(texts, plain, strict=True))
    kinds = set(map(type, plain))
    spellable = len(spelt) == len(texts) and (kinds <= {int, float} or kinds in ({str}, {bool}))
    spelt.pop("nan", None)
    if spelt and all(t.isdecimal() and len(t) < 9 and t == str(int(t)) and int(t) < _OWN_CODE_LIMIT for t in spelt):
        categories = [str(code) for code in range(max(map(int, spelt)) + 1)]
    else:
        categories = sorted(spelt)
    if not spellable:
        return categories, None
    return categories, [spelt[t] if t in spelt else t if str in kinds else int(t) for t in categories]


def likely_spelling(categories: list[str]) -> list[Any]:
    """For a text file's column, whose type depends on who reads it: what pandas would make of it."""
    if set(categories) <= {"True", "False"}:
        return [text == "True" for text in categories]
    return list(map(int, categories)) if all(map(_WHOLE.fullmatch, categories)) else categories


def are_own_codes(categories: list[str]) -> bool:
    return all(text == str(code) for code, text in enumerate(categories))


class Codebook(dict[Any, float]):
    """The code of any value, which is NaN if it is missing or training never saw it.

    The usual spellings are keys, so that looking one up runs no Python.
    """

    def __init__(self, categories: list[str]) -> None:
        super().__init__(zip(categories, range(len(categories)), strict=True))
        self.size, self.own_codes = len(categories), are_own_codes(categories)
        self.has_numbers = any(text.lstrip("-")[:1].isdecimal() for text in categories)
        self._kind = np.float32 if self.size <= EXACT_IN_FLOAT32 else np.float64
        self._padded: dict[str, list[str]] = {}  # "007" turns into 7 wherever its column is read as numbers.
        self._last_levels: tuple[Any, np.ndarray] = None, np.empty(0)
        for text in filter(str.isdecimal, categories):
            if text[0] == "0" and text != "0":
                self._padded.setdefault(_unpadded(text), []).append(text)
            elif text.isascii() and len(text) < 20 and (number := int(text)) > 1:  # True and False equal 1 and 0.
                self[number] = self[text]
        self[None] = nan

    def __missing__(self, value: Any) -> float:
        if type(value) is str:
            if value[:1].isalpha() and value.lower() not in _BOOLEANS:  # A new id, with no other spelling to try.
                return nan
        elif str(value == value) != "True":  # NaN, NaT or NA.
            return nan
        text = as_text(value)
        if text in self or not text.isdecimal():
            return self.get(text, nan)
        number = _unpadded(text)
        if number not in self._padded:
            return self.get(number, nan)
        spellings = self._padded[number]
        return self[spellings[0]] if len(spellings) == 1 and number not in self else nan

    def codes(self, values: Sequence[Any]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, values), self._kind, len(values))

    def own(self, numbers: np.ndarray) -> np.ndarray:
        """As `codes`, where whole numbers are their own codes."""
        known = (numbers >= 0) & (numbers < np.int64(self.size))
        if numbers.dtype.kind == "f":
            known &= np.trunc(numbers) == numbers
        return np.where(known, numbers, nan).astype(self._kind)

    def codes_of_levels(self, levels: Any, indices: np.ndarray, listed: Callable[[Any], Sequence[Any]]) -> np.ndarray:
        """The codes of `listed(levels[indices])`, where -1 is missing. Slates often share one long, immutable list of
        levels, so each level is looked up when it first occurs."""
        last, table = self._last_levels
        if last is not levels:
            table = np.append(np.full(len(levels), -1, self._kind), self._kind(nan))
            self._last_levels = levels, table
        codes = table.take(indices)
        if (new := indices[codes < 0]).size:
            new = np.flatnonzero(np.bincount(new)) if len(new) > len(levels) else np.unique(new)
            table[new] = self.codes(listed(levels if len(new) == len(levels) else levels.take(new)))
            codes = table.take(indices)
        return codes


def _unpadded(text: str) -> str:
    return text.lstrip("0") or "0"
