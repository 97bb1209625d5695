"""The commands that teach."""

import threading
from contextlib import suppress
from typing import Any

import click

from gradfit.cli.parameters import data_argument, examples, flags, json_flag, show
from gradfit.errors import InputError
from gradfit.options import OPTIMIZERS, read_value
from gradfit.options.values import one_of
from gradfit.teaching import compare as comparing
from gradfit.teaching import explain as lessons
from gradfit.teaching.check import checking
from gradfit.teaching.play.points import PLAY_OPTIONS, opening_points
from gradfit.teaching.rows import MOST_TERMS
from gradfit.views.pictures import check_plot

_BY_HAND = {
    "optimizer": "gd (default) or momentum.",
    "momentum": "Descend with momentum: v = BETA × v + gradient.",
    "loss": "squared (default), logistic or poisson.",
    "l2": "Ridge penalty on the slopes that are descended on.",
}


@click.command(
    epilog=examples(
        "explain points.csv --learning-rate 0.01 --cost ssr --steps 2",
        "explain houses.csv --target price --features area,age --standardize --matrix",
        "explain points.csv --batch-size 1 --no-shuffle --epochs 1 --notation wb",
        "explain points.csv --exercise --format latex > worksheet.tex",
    )
)
@data_argument
@click.option("--matrix", is_flag=True, help="Also show each step as matrix products.")
@click.option("--notation", metavar="NAME", default="theta", help="theta (default), beta or wb.")
@click.option("--exercise", is_flag=True, help="Write questions first, and the answers after them.")
@click.option("--answers/--no-answers", default=True, help="--no-answers writes an exercise without its answers.")
@click.option("--digits", metavar="N", help="Decimals to show. Default: eight.")
@json_flag
@click.option("--format", "form", metavar="NAME", help="text (default), markdown, latex or json.")
@flags(
    lessons.EXPLAIN_OPTIONS,
    steps=f"Steps to work: at most {lessons.MOST_STEPS:,}, on {MOST_TERMS} terms. Default: 1.",
    epochs="With --batch-size: work this many passes over the rows.",
    learning_rate="The learning rate. Default: a round, stable one.",
    standardize="Standardize the columns first. Default: no.",
    **_BY_HAND,
)
def explain(data: tuple[str, ...], as_json: bool, form: str | None, **given: Any) -> None:
    """Work steps of gradient descent by hand, with the numbers of DATA."""
    if as_json and form is not None:
        raise InputError("--json and --format both choose the form. Use one.")
    form = read_value("format", form or "text", one_of("text", "markdown", "latex", "json"))
    explanation = lessons.explain(list(data), **given)
    written = {"markdown": explanation.to_markdown, "latex": explanation.to_latex}
    show(written[form]() if form in written else explanation, as_json or form == "json")


@click.command(
    epilog=examples(
        "compare points.csv",
        "compare points.csv --learning-rates 0.001,0.01,0.1 --steps 200 --plot rates.png",
        "compare houses.csv --target price --optimizers gd,momentum,adam",
    )
)
@data_argument
@click.option("--learning-rates", metavar="RATES", help="Default: six, from far too slow to divergent.")
@click.option("--optimizers", metavar="NAMES", help=f"Any of {', '.join(OPTIMIZERS)}. Default: gd.")
@json_flag
@click.option("--plot", metavar="FILE", help="Draw the cost curves, as PNG, SVG or PDF.")
@flags(comparing.COMPARE_OPTIONS, steps="Steps in each run. Default: 1,000.")
def compare(data: tuple[str, ...], as_json: bool, plot: str | None, **given: Any) -> None:
    """Run several learning rates or optimizers on DATA, side by side."""
    check_plot(plot, data)
    comparison = comparing.compare(list(data), **given)
    if plot is not None:
        comparison.plot(plot)
    show(comparison, as_json)


@click.command(
    epilog=examples(
        "check points.csv --learning-rate 0.01 --steps 1 --got 0.0111,0.02036",
        "check points.csv --learning-rate 0.01 --got-history my-steps.csv",
        "check points.csv --learning-rate 0.01 --got-history class.csv --student name",
    )
)
@data_argument
@click.option("--got", metavar="NUMBERS", help="Your parameters after --steps steps: intercept first, or as w=1,b=2.")
@click.option("--got-history", metavar="FILE", help="Your parameters, with a row or a printed line for each step.")
@click.option("--got-costs", metavar="FILE", help="Your cost at each step: a file, or the numbers.")
@click.option("--student", metavar="NAME", help="Mark a class: the column of names in that file.")
@click.option("--notation", metavar="NAME", default="theta", help="With wb, unlabelled numbers have the slopes first.")
@json_flag
@flags(
    checking.CHECK_OPTIONS,
    steps="The steps that your loop is meant to take.",
    learning_rate="The learning rate of your loop.",
    standardize="Your loop standardizes the columns. Default: no.",
    epochs="With --batch-size: its passes over the rows, in place of --steps.",
    shuffle="Batches are checked only in row order.",
    **_BY_HAND,
)
def check(data: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Compare your own gradient descent on DATA with the right one, and name the mistake."""
    show(checking.check(list(data), **given), as_json)


@click.command(
    epilog=examples("play", "play houses.csv --target price --features area", "play --port 8800 --no-browser")
)
@click.argument("data", nargs=-1)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any that is free.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@flags(PLAY_OPTIONS)
def play(data: tuple[str, ...], port: int, no_browser: bool, **given: Any) -> None:
    """Serve a live page on this computer, on which to play with the descent: on DATA, or on a sample."""
    import webbrowser

    try:
        from gradfit.teaching.play.server import PlaygroundServer
    except ModuleNotFoundError as error:
        raise InputError(f"gradfit play needs {error.name}. Install gradfit with its extra: gradfit[play].") from None

    server = PlaygroundServer(opening_points(list(data), given), port)
    show(f"The playground is at {server.address}\nIt answers only on this computer. Press Ctrl+C to stop it.")
    if not no_browser:
        # A browser that runs in the terminal would otherwise wait for a server that waits for it.
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve()
