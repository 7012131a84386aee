"""A long job's progress bar, and ending a fit cleanly on Ctrl-C."""

import signal
import sys
import threading
from typing import Any, Self

from tqdm import tqdm

_SILENT_SECONDS = 1.0


class Bar(tqdm):
    """A line that a job draws once it has run for a while, and wipes at its end. Unlike rich's, it needs no widgets."""

    monitor_interval = 0  # No thread of its own.

    def __init__(self, counts: str, total: int, silent_seconds: float) -> None:
        watched = sys.stderr is not None and (
            sys.stderr.isatty() or type(sys.stderr).__module__ == "ipykernel.iostream"
        )
        super().__init__(
            total=total,
            bar_format="{desc} |{bar:20}| " + counts,  # In a full line, the echo of Ctrl-C would wrap.
            disable=not watched,
            delay=silent_seconds,
            leave=False,
            miniters=0,
            mininterval=0.2,
            smoothing=0.1,
            dynamic_ncols=True,
        )


Bar.set_lock(threading.RLock())  # tqdm's own lock would fix the start method of the user's multiprocessing.


class FitProgress:
    """Shows a fit's trees. From the first on, Ctrl-C only sets `interrupted`, and a second Ctrl-C raises at once."""

    def __init__(self) -> None:
        self.interrupted = self._listening = False

    def __enter__(self) -> Self:
        self._bar, self._trees = Bar("about {remaining} left", 1, _SILENT_SECONDS), 0
        return self

    def __exit__(self, *_: object) -> None:
        if self._listening:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        self._bar.close()

    def tree_grown(self, description: str, trees_left: int) -> bool:
        """Whether to stop."""
        if not self._trees:
            self._listen()
        self._trees += 1
        self._bar.desc, self._bar.total = description, self._trees + max(trees_left, 0)
        self._bar.update()
        return self.interrupted

    def _listen(self) -> None:
        """Only the main thread gets signals, and a program's own handler stays."""
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if usual and threading.current_thread() is threading.main_thread():
            self._listening = True
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: Any) -> None:
        self.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
