"""What a server must supply for each feature of an exported model."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Input:
    """A feature of an exported model, and how it follows from a `column` of the training table.

    A "number" is the column's own. A "code" is `codes.get(text of the value, unseen)`, and so is a "flag", which is 0
    or 1. No tree reads an "unused" one. A missing value takes `missing`. None stands for NaN.
    """

    name: str
    column: str
    kind: Literal["number", "code", "flag", "unused"]
    missing: float | None = None
    unseen: float | None = None
    codes: dict[str, int] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        if self.kind == "unused":
            return f"{self.name!r}: nothing, as no tree reads it"
        missing, unseen = ("NaN" if number is None else f"{number:.9g}" for number in (self.missing, self.unseen))
        if self.kind == "number":
            return f"{self.name!r}: the number in {self.column!r}; {missing} if missing"
        if self.kind == "code":
            rule = f"the code of {self.column!r} in a table of {len(self.codes):,}; {unseen} for any other value"
        elif self.codes:
            listed = ", ".join(map(repr, list(self.codes)[:5])) + ", ..." * (len(self.codes) > 5)
            rule = f"1 if {self.column!r} is {'one of ' * (len(self.codes) > 1)}{listed}; 0 for any other value"
        else:
            rule = f"0 if {self.column!r} has a value"
        return f"{self.name!r}: {rule}; {missing} if missing"


def distinct_names(wanted: list[str], reserved: set[str]) -> list[str]:
    """The names, with a number after each that is reserved or came before."""
    names, taken, given = [], reserved | set(wanted), set(reserved)
    for name in wanted:
        if name in given:
            name = next(f"{name}_{count}" for count in range(2, len(taken) + 3) if f"{name}_{count}" not in taken)
        names.append(name)
        taken.add(name)
        given.add(name)
    return names
