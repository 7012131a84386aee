"""What the commands print. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text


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
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self._console, self._total, self._done = _console(stderr=True), total, 0
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> "Steps":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def begin(self, description: str) -> None:
        self._bar.update(self._task, description=description, completed=self._done)
        self._done += 1
        if not self._console.is_terminal:
            self._console.print(f"[{self._done}/{self._total}] {description}", soft_wrap=True)
