"""The `gradfit` command. Exit status: 0 success, 1 the descent failed, 2 bad input or usage."""

import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib.util import LazyLoader, find_spec, module_from_spec

import click
import numpy as np

from gradfit import __version__
from gradfit.cli import models
from gradfit.cli.predict import predict
from gradfit.cli.progress_bar import progress_bar
from gradfit.errors import ConvergenceError, InputError
from gradfit.messages import command_line, plain
from gradfit.options.habits import habit_hint

_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Commands(click.Group):
    """Those that teach or export are imported only if they may be wanted, which spares a fit their loading."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self.list_commands(ctx)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        from gradfit.cli.exports import export, invert, table
        from gradfit.cli.lessons import check, compare, explain, play

        for command in (table, export, invert, explain, compare, check, play):
            self.add_command(command)
        return super().list_commands(ctx)


@click.group(
    cls=_Commands,
    commands=[models.demo, models.fit, predict, models.score, models.marginal_effects, models.update],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="\b\nExamples:\n  gradfit demo\n  gradfit fit houses.csv --target price --save model.json\n"
    "  gradfit predict model.json new.csv",
)
@click.version_option(__version__, prog_name="gradfit", message="%(prog)s %(version)s")
def gradfit() -> None:
    """Linear regression by gradient descent that needs no learning rate, bounds its own error, and shows its work."""


def _say(message: str) -> None:
    click.echo("\n".join(map(plain, message.split("\n"))), err=True)


def run(arguments: Sequence[str] | None = None) -> int:
    """Given no arguments, Click takes those of the process, and on Windows expands patterns such as *.csv."""
    try:
        with command_line(), progress_bar():
            gradfit.main(arguments, "gradfit", standalone_mode=False)
            sys.stdout.flush()
    except ConvergenceError as error:
        _say(str(error))
        return 1
    except InputError as error:
        _say(f"Error: {error}")
        return 2
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and error.ctx is not None:
            allowed = tuple(str(parameter.name) for parameter in error.ctx.command.params)
            with command_line():
                hint = habit_hint(error.option_name.lstrip("-").replace("-", "_"), allowed)
            if hint:
                _say(f"Error: There is no option {error.option_name}.{hint}")
                return 2
        usage = isinstance(error, click.exceptions.NoArgsIsHelpError)
        _say(error.format_message() if usage else f"Error: {error.format_message()} See --help.")
        return 2
    except (click.Abort, KeyboardInterrupt):
        _say("Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except OSError as error:
        _say(f"Error: {error.strerror or error}.")
        return 2
    except MemoryError:
        _say("Error: There is not enough memory for this many terms.")
        return 2
    return 0


def _interrupt(number: int, _: object) -> None:
    """Unwind, so that drafts and spooled input are removed. A closing terminal sends its signal twice."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _defer_numpy_tools() -> None:
    """SciPy asks NumPy for every name that it has, and these two would take a tenth of a small fit's time to load."""
    for name in ("f2py", "testing"):
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            sys.modules[spec.name] = vars(np)[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)


def main() -> None:
    _defer_numpy_tools()
    gc.set_threshold(100_000)  # collecting while libraries load, and at exit, takes a sixth of a small fit's time
    logging.disable(logging.ERROR)  # Dask logs tracebacks for what gradfit reports in a sentence
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a terminal keeps its own encoding; a file or a pipe gets UTF-8
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    status = run()
    if status == _INTERRUPTED:  # everything is cleaned up, and a thread may still be deep in a block
        os._exit(status)
    if status:  # what could not be written would fail again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)
