"""A progress bar on standard error, for long work in a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gradfit import progress

_DELAY = 0.7  # seconds
_INTERVAL = 0.1


class _Bar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _DELAY
        self._display: Any = None

    def __call__(self, task: str, share: float | None) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _INTERVAL
        if self._display is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn

            columns = "{task.description}", BarColumn(), TaskProgressColumn()
            self._display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.add_task(task)
            self._display.start()
        (row,) = self._display.tasks
        row.description = task
        row.total = None if share is None else 1.0
        row.completed = share or 0.0

    def clear(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._display = None
        self._due = float("inf")


def clear_progress() -> None:
    """Take the bar off the screen for good, since results are about to be printed."""
    if isinstance(bar := progress.listener.get(), _Bar):
        bar.clear()


@contextmanager
def progress_bar() -> Iterator[None]:
    token = progress.listener.set(_Bar() if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        clear_progress()
        progress.listener.reset(token)
