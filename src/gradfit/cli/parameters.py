"""The library's options as flags. Their values are passed on as text, and read where Python's are."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from gradfit.cli.progress_bar import clear_progress
from gradfit.messages import Note, plain
from gradfit.options import FIELDS, values

F = TypeVar("F", bound=Callable[..., Any])

data_argument = click.argument("data", nargs=-1, required=True)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, at full precision.")


def _limit_threads(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and value.isdecimal() and 0 < int(value) <= (os.cpu_count() or 1):
        os.environ["POLARS_MAX_THREADS"] = value  # Polars reads it once, when it is imported
    return value


def _joined(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    return ",".join(given) if given else None


REPEATABLE: dict[str, Any] = {"multiple": True, "callback": _joined}  # of an option that takes a list


def flags(names: Iterable[str], **helps: str) -> Callable[[F], F]:
    """Give a command these of the library's options. `helps` describes those that mean something else in it."""

    def decorate(command: F) -> F:
        for name in reversed(list(names)):
            flag = name.replace("_", "-")
            field = FIELDS[name]
            read, metavar, description = field.metadata.values()
            settings: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
            if read in (values.texts, values.names, values.bounds, values.levels):
                settings |= REPEATABLE
            elif name == "threads":
                settings["callback"] = _limit_threads
            negation = f"/--no-{flag}" * (not metavar and field.default is not False)
            add = click.option(f"--{flag}{negation}", name, default=None, help=helps.get(name, description), **settings)
            command = add(command)
        return command

    return decorate


def examples(*commands: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  gradfit {command}" for command in commands)


def tell(notes: Iterable[Note]) -> None:
    """On standard error, so that the result stands alone."""
    for note in notes:
        click.echo(plain(note.message), err=True)


def show(result: Any, as_json: bool = False) -> None:
    """For JSON, the result is a dict or has `to_dict()`."""
    if as_json:
        result = json.dumps(result if isinstance(result, dict) else result.to_dict(), allow_nan=False)
    text = str(result)
    clear_progress()
    click.echo(text)
