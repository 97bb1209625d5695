"""What gradfit raises and warns."""

from typing import Any


class InputError(ValueError):
    """The data or the options cannot be used. The message names the place and the remedy."""


class ConvergenceError(RuntimeError):
    """The descent diverged or ran out of steps. `result` holds the run as far as it got."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class GradfitWarning(UserWarning):
    """A note that changes what a result means."""
