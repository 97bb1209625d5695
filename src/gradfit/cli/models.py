"""The commands that make and use models."""

import sys
from dataclasses import replace
from importlib.resources import as_file, files
from typing import Any

import click

from gradfit import tables
from gradfit.api import outputs, pictures
from gradfit.api.conflicts import check_conflicts
from gradfit.api.fitting import fit as fit_table
from gradfit.api.fitting import fit_source
from gradfit.api.opening import open_source
from gradfit.api.predicting import PREDICT_OPTIONS, Predictor
from gradfit.api.result import SCORE_OPTIONS, load
from gradfit.api.updating import UPDATE_OPTIONS
from gradfit.cli.parameters import data_argument, examples, flags, json_flag, show
from gradfit.cli.progress_bar import clear_progress
from gradfit.errors import ConvergenceError, InputError
from gradfit.files import check_outputs
from gradfit.messages import plain, quoted
from gradfit.options import FIELDS, Options, read_value
from gradfit.options.values import items


@click.command(epilog=examples("demo"))
def demo() -> None:
    """Fit a small table that ships with gradfit, and show what to try next."""
    with as_file(files("gradfit") / "houses.csv") as path:
        show(fit_table(path, target="price"))
        table = plain(str(path))
    click.echo(
        f"\nThe table is made up: prices in thousands, areas in square metres. Copy it here with\n  cp '{table}' .\n"
        "and try:\n"
        "  gradfit fit houses.csv --target price --plot fit.png --report fit.html --save model.json\n"
        "  gradfit predict model.json --at area=95,age=12,zone=north\n"
        "  gradfit explain houses.csv --target price --features area\n"
        "  gradfit compare houses.csv --target price --optimizers gd,momentum,adam"
    )


@click.command(
    epilog=examples(
        "fit houses.csv --target price --save model.json",
        "fit houses.csv --formula 'log(price) ~ log(area) + zone' --folds 10",
        "fit points.csv --learning-rate 0.01 --steps 1500 --plot fit.png",
        "fit sales/*.csv.gz --target amount --l1 cv --json",
    )
)
@data_argument
@json_flag
@click.option("--save", metavar="FILE", help="Write the model, as JSON.")
@click.option("--history", metavar="FILE", help="Write the cost and the parameters at each step, as CSV.")
@click.option("--plot", metavar="FILE", help="Draw the fit, as PNG, SVG or PDF.")
@click.option("--panels", metavar="NAMES", help=f"What --plot draws, of {', '.join(pictures.PANELS)}.")
@click.option("--report", metavar="FILE", help="Write an interactive HTML page that works offline.")
@flags(FIELDS)
def fit(
    data: tuple[str, ...],
    as_json: bool,
    save: str | None,
    history: str | None,
    plot: str | None,
    panels: str | None,
    report: str | None,
    **given: Any,
) -> None:
    """Fit a model to DATA: files, a folder of Parquet files, or - for standard input."""
    options, wanted = Options.read(given), [path for path in (save, history, plot, report) if path is not None]
    check_conflicts(options)
    if panels is not None and plot is None:
        raise InputError("--panels applies only with --plot.")
    pictures.check_plot(plot)
    pictures.check_report(report)
    check_outputs(wanted, data)
    with open_source(list(data), None, options) as source:
        check_outputs(wanted, source.paths)
        pictures.choose_panels(panels, source.local, options.objective.searched is not None)
        try:
            result = fit_source(source, options, for_report=report is not None)
        except ConvergenceError as error:
            if as_json:
                show(error.result, as_json)
                sys.stdout.flush()
            raise
    drawn = {}  # everything is drawn before anything is written, so that a failure replaces no file
    if plot is not None:
        drawn[plot] = pictures.picture(result.plot(panels=panels), plot)
    if report is not None:
        from gradfit.api import reporting

        drawn[report] = reporting.report(result.model, result.workings)
    if not options.evaluation.diagnostics:
        result.model = replace(result.model, diagnostics=None)
    if history is not None:
        outputs.write_history(result, history)
    if save is not None:
        result.save(save)
    for path, content in drawn.items():
        pictures.write(content, path)
    show(result, as_json)


@click.command(
    epilog=examples(
        "predict model.json new.csv --output predicted.csv",
        "predict model.json --at area=95,zone=north --interval prediction",
    )
)
@click.argument("model")
@click.argument("data", nargs=-1)
@click.option("--at", metavar="NAME=VALUE,...", multiple=True, help="One row to predict, in place of DATA.")
@click.option("--output", "-o", metavar="FILE", help="Write CSV or Parquet here, not to standard output.")
@click.option("--interval", metavar="KIND", help="Add lower and upper: confidence or prediction.")
@flags(PREDICT_OPTIONS)
def predict(
    model: str, data: tuple[str, ...], at: tuple[str, ...], output: str | None, interval: str | None, **given: Any
) -> None:
    """Write the rows of DATA with a prediction column."""
    if bool(data) == bool(at):
        raise InputError("Give either a table of rows to predict, or one row with --at, as in --at x=5.")
    row = _row(at)
    if row and not any("," in value for (value,) in row.values()):  # as in any comma-separated text
        given["decimal"] = given["decimal"] or "."
    predictor = Predictor(load(model).model, Options.read(given, PREDICT_OPTIONS), interval)
    output = None if output == "-" else output
    if output is None and sys.stdout.isatty():
        clear_progress()
    with predictor.open(list(data) or row) as table:
        check_outputs([output] if output is not None else [], [model, *table.paths])
        tables.write_table(predictor.frames(table), output)
    clear_progress()
    transformed = [note for note in predictor.model.notes if note.code == "transformed-target"]
    for note in (*predictor.notes, *transformed, *predictor.blank_note):
        click.echo(plain(note.message), err=True)


def _row(settings: tuple[str, ...]) -> dict[str, list[str]]:
    row: dict[str, list[str]] = {}
    for setting in (item for group in settings for item in read_value("at", group, items)):
        name, equals, value = setting.partition("=")
        if not equals or name.strip() in row:
            raise InputError(
                f"--at takes each column once, as in --at area=9.5,zone=north. Got {quoted(setting)}. "
                "Double quotes protect a comma: --at '\"town=Paris, Texas\"'."
            )
        row[name.strip()] = [value]
    return row


@click.command(epilog=examples("score model.json test.csv", "score model.json test.csv --json"))
@click.argument("model")
@data_argument
@json_flag
@flags(SCORE_OPTIONS)
def score(model: str, data: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Measure R², RMSE and MAE on the rows of DATA."""
    show(load(model).score(list(data), **given), as_json)


@click.command(epilog=examples("update model.json july.csv --save july-model.json"))
@click.argument("model")
@data_argument
@json_flag
@click.option("--save", metavar="FILE", required=True, help="Write the updated model here.")
@flags(UPDATE_OPTIONS)
def update(model: str, data: tuple[str, ...], as_json: bool, save: str, **given: Any) -> None:
    """Add the rows of DATA to a model that was saved with --keep-summary."""
    check_outputs([save], [model, *data])
    result = load(model).update(list(data), **given)
    result.save(save)
    show(result, as_json)
