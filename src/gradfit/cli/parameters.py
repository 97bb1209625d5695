"""The library's options as flags. Their values are passed on as text, and read where Python's are."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from gradfit.cli.progress_bar import clear_progress
from gradfit.messages import Note, plain
from gradfit.options import FIELDS
from gradfit.options.values import names as column_names
from gradfit.options.values import texts

F = TypeVar("F", bound=Callable[..., Any])

data_argument = click.argument("data", nargs=-1, required=True)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, at full precision.")


def _limit_threads(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and value.isdecimal() and 0 < int(value) <= (os.cpu_count() or 1):
        os.environ["POLARS_MAX_THREADS"] = value  # Polars reads it once, when it is imported
    return value


def _joined(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


REPEATABLE: dict[str, Any] = {"multiple": True, "callback": _joined}  # of an option that takes a list


def flags(names: Iterable[str], **helps: str) -> Callable[[F], F]:
    """Give a command these of the library's options. `helps` describes those that mean something else in it."""

    def decorate(command: F) -> F:
        for name in reversed(list(names)):
            flag = name.replace("_", "-")
            about = FIELDS[name].metadata
            settings: dict[str, Any] = {"default": None, "help": helps.get(name, about["help"])}
            if about["read"] in (texts, column_names) or name in ("bounds", "baseline"):
                settings |= REPEATABLE
            elif name == "threads":
                settings["callback"] = _limit_threads
            if about["metavar"]:
                command = click.option(f"--{flag}", name, metavar=about["metavar"], **settings)(command)
            else:
                negation = f"/--no-{flag}" if FIELDS[name].default is not False else ""
                command = click.option(f"--{flag}{negation}", name, is_flag=True, **settings)(command)
        return command

    return decorate


def examples(*commands: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  gradfit {command}" for command in commands)


def tell(notes: Iterable[Note]) -> None:
    """On standard error, so that the result stands alone."""
    for note in notes:
        click.echo(plain(note.message), err=True)


def show(result: Any, as_json: bool = False) -> None:
    """Print something that has `str()` and `to_dict()`."""
    text = json.dumps(result.to_dict(), allow_nan=False) if as_json else str(result)
    clear_progress()
    click.echo(text)
