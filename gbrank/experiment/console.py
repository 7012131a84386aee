"""What the commands print. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gbrank.model.progress import Bar


def _console(stderr: bool = False) -> Console:
    console = Console(markup=False, highlight=False, emoji=False, stderr=stderr)
    if not console.is_terminal:
        console.width = 200
    return console


def say(text: str) -> None:
    _console().print(text, soft_wrap=True)


def say_hints(hints: Iterable[str]) -> None:
    for hint in hints:
        say(f"Hint: {hint}")


def say_unused(command: str, keys: Sequence[str]) -> None:
    """One config may serve several commands, so a key for another is no error."""
    if keys:
        say(f"Note: {command} does not use the config's {' or '.join(keys)}.")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left", overflow="fold", no_wrap=index > 0)
    for row in rows:
        table.add_row(*map(Text, row))
    _console().print(table)


class Steps:
    """A progress bar in a terminal, and a line for each step elsewhere."""

    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0

    def __enter__(self) -> "Steps":
        self._bar = Bar("{n} of {total} done, about {remaining} left", self._total, silent_seconds=0)
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def begin(self, description: str) -> None:
        if self._bar.disable:
            _console(stderr=True).print(f"[{self._done + 1}/{self._total}] {description}", soft_wrap=True)
        else:
            self._bar.update(self._done - self._bar.n)
            self._bar.set_description_str(description)
        self._done += 1
