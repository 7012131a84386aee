"""A categorical column's values as text, and their codes."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

FEW_VALUES = 16  # A column with more holds ids.
_OWN_CODE_LIMIT = 10_000  # Whole-number categories below this are their own codes, so a native model takes them raw.
_WHOLE = re.compile(r"0|-?[1-9][0-9]*")


def as_text(value: Any) -> str:
    """3, 3.0 and "3.0" are one category, since a missing value turns integers into floats. So are True and "true"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value)
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    return text.capitalize() if text.lower() in ("true", "false") else text


def categories_of(values: Sequence[Any]) -> tuple[list[str], list[Any] | None]:
    """The categories in the order of their codes, and as the table spells them, if JSON can hold that."""
    plain = [value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in values]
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


class Codebook:
    def __init__(self, categories: list[str]) -> None:
        self._code_of = {text: code for code, text in enumerate(categories)}

    @cached_property
    def _by_number(self) -> dict[str, int]:
        """ "007" turns into 7 wherever its column is read as numbers."""
        spellings = Counter(map(_unpadded, self._code_of))
        return {_unpadded(text): code for text, code in self._code_of.items() if spellings[_unpadded(text)] == 1}

    def code(self, value: Any) -> float:
        """NaN for a value that training never saw."""
        if type(value) is str and value in self._code_of:
            return self._code_of[value]
        text = as_text(value)
        if text in self._code_of or not text.isdecimal():
            return self._code_of.get(text, np.nan)
        return self._by_number.get(_unpadded(text), np.nan)


def _unpadded(text: str) -> str:
    return text.lstrip("0") or "0" if text.isdecimal() else text
