"""How long work says how far it is. Nobody listens unless a terminal is attached."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str, float | None], None] | None] = ContextVar("listener", default=None)


def report(task: str, share: float | None) -> None:
    """Say that `share` of `task` is done; None if the end is not known."""
    if (listen := listener.get()) is not None:
        listen(task, share)
