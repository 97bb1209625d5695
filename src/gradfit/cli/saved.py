"""The commands that use a saved model."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from gradfit import tables
from gradfit.analysis.calibration import inverse_predictions
from gradfit.analysis.effects import varied_features
from gradfit.api.result import RESIDUAL_OPTIONS, SCORE_OPTIONS, Result, load
from gradfit.api.tabulating import table as tabulate
from gradfit.cli.parameters import REPEATABLE, data_argument, examples, flags, json_flag, show, tell
from gradfit.cli.progress_bar import clear_progress
from gradfit.errors import InputError
from gradfit.files import check_outputs
from gradfit.fitting.updating import UPDATE_OPTIONS
from gradfit.messages import listed, quoted, unused_name
from gradfit.model import file
from gradfit.model.group_predictor import GroupPredictor
from gradfit.model.groups import Groups
from gradfit.model.predict import predicted
from gradfit.model.predictor import PREDICT_OPTIONS, Predictor
from gradfit.options import Options, read_value, values
from gradfit.terms.expressions import name_of
from gradfit.views.equation import FORMATS, equation
from gradfit.views.tabular import Tabular


@click.command(
    epilog=examples(
        "predict model.json new.csv --output predicted.csv",
        "predict model.json --at area=95,zone=north --interval prediction",
    )
)
@click.argument("model")
@click.argument("data", nargs=-1)
@click.option(
    "--at", metavar="NAME=VALUE,...", multiple=True, help="One row, in place of DATA; or a lone feature's value."
)
@json_flag
@click.option("--output", "-o", metavar="FILE", help="Write CSV, Parquet or .xlsx here, not to standard output.")
@click.option("--interval", metavar="KIND", help="Add lower and upper: confidence or prediction.")
@click.option("--residuals", is_flag=True, help="Add residual: the target less the prediction.")
@flags(PREDICT_OPTIONS)
def predict(
    model: str,
    data: tuple[str, ...],
    at: tuple[str, ...],
    as_json: bool,
    output: str | None,
    interval: str | None,
    residuals: bool,
    **given: Any,
) -> None:
    """Write the rows of DATA with a prediction column."""
    if bool(data) == bool(at):
        raise InputError("Give either a table of rows to predict, or one row with --at, as in --at x=5.")
    if as_json and output is not None:
        raise InputError("--json prints the rows, and --output writes them to a file. Use one.")
    fitted = file.load(model)
    row = _row(at, (fitted.shared if isinstance(fitted, Groups) else fitted).plan.inputs)
    if row and not any("," in value for cells in row.values() for value in cells):  # as in any comma-separated text
        given["decimal"] = given["decimal"] or "."
    options = Options.read(given, PREDICT_OPTIONS)
    if not isinstance(fitted, Groups):
        predictor = Predictor(fitted, options, interval, residuals)
    elif interval is None:
        predictor = GroupPredictor(fitted, options, residuals)
    else:
        raise InputError("--interval does not apply to fits by group. Fit one group at a time, with --where.")
    output = None if output == "-" else output
    if output is None and sys.stdout.isatty():
        clear_progress()
    with predictor.open(list(data) or row) as table:
        check_outputs([] if output is None else [output], [model, *table.paths])
        plan = predictor.model.plan
        decimal = table.decimal_mark(plan.types.values())
        written = dict(zip(table.columns, table.as_written, strict=True))
        labels = {written.get(name) for name in plan.inputs if plan.type_of(name).has_labels}
        if as_json:
            show(_columns(predictor.frames(table)), as_json)
        else:
            tables.write_table(predictor.frames(table), output, table.separator, decimal, labels)
    clear_progress()
    transformed = [note for note in predictor.model.notes if note.code == "transformed-target"]
    tell([*predictor.notes, *transformed, *predictor.warnings])


def _columns(frames: Iterable[Any]) -> Any:
    """A list for each column, with dates as text and None for what is not finite."""
    import polars as pl

    return msgspec.json.decode(msgspec.json.encode(pl.concat(frames, how="vertical_relaxed").to_dict(as_series=False)))


def _row(settings: tuple[str, ...], features: tuple[str, ...]) -> dict[str, list[str]]:
    if len(features) == 1 and settings and not any("=" in setting for setting in settings):
        return {features[0]: list(settings)}
    row: dict[str, list[str]] = {}
    for setting in (item for group in settings for item in read_value("at", group, values.items)):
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
    """Measure R², RMSE, MAE and any deviance on the rows of DATA."""
    show(load(model).score(list(data), **given), as_json)


@click.command(epilog=examples("marginal-effects model.json rows.csv"))
@click.argument("model")
@data_argument
@json_flag
@flags(RESIDUAL_OPTIONS)
def marginal_effects(model: str, data: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Average each feature's effect on the prediction over the rows of DATA."""
    show(load(model).marginal_effects(list(data), **given), as_json)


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


@click.command(
    epilog=examples("table short.json long.json --format latex", "table long.json --drop year --rename educ=Education")
)
@click.argument("models", nargs=-1, required=True)
@json_flag
@click.option("--format", type=click.Choice(["text", "markdown", "latex", "html"]), help="Default: text.")
@click.option("--digits", type=int, default=3, metavar="N", help="Decimal places. Default: 3.")
@click.option("--stars/--no-stars", default=True, help="Mark p below 0.1, 0.05 and 0.01 (the default).")
@click.option("--keep", metavar="TERMS", help="Show only these terms or categories, in this order.", **REPEATABLE)
@click.option(
    "--drop", metavar="TERMS", help="Hide these. A category gets a row that says it is included.", **REPEATABLE
)
@click.option("--rename", metavar="OLD=NEW,...", help="New labels, as in educ=Education.", **REPEATABLE)
def table(models: tuple[str, ...], as_json: bool, format: str | None, **given: Any) -> None:
    """Set saved models side by side, as in a paper. Their files' names are the titles."""
    if as_json and format is not None:
        raise InputError("--json and --format both choose the form. Use one.")
    results: dict[str, Result] = {}
    for path in models:
        results[unused_name(Path(path).stem, results)] = load(path)
    found = tabulate(results, **given)
    show(found if format in (None, "text") else getattr(found, f"to_{format}")(), as_json)


@click.command(
    epilog=examples("export model.json --format sql", "export model.json --format excel --columns price,area,age,zone")
)
@click.argument("model")
@json_flag
@click.option("--format", type=click.Choice(FORMATS), default="text", help="Default: text.")
@click.option("--columns", metavar="NAMES", help="For excel: the sheet's columns, from A. Default: the features.")
@click.option("--unseen", metavar="RULE", help="For a level that training lacked: blank (the default) or average.")
def export(model: str, as_json: bool, format: str, columns: str | None, unseen: str | None) -> None:
    """Print the prediction as one expression, which runs without gradfit."""
    fitted = load(model).model
    written, notes = equation(fitted, format, columns, unseen)
    show({"format": format, "equation": written} if as_json else written, as_json)
    if format == "excel" and columns is None:
        names = listed(map(quoted, fitted.plan.inputs), 50)
        click.echo(f"For row 2 of a sheet whose columns, from A, are {names}.", err=True)
    tell(notes)


@click.command(
    epilog=examples("invert model.json 0.42 0.57", "invert model.json 0.42 --weights 3"),
    context_settings={"ignore_unknown_options": True},  # so that a value may be negative
)
@click.argument("model")
@click.argument("targets", metavar="VALUES...", nargs=-1, required=True)
@json_flag
@click.option("--weights", metavar="NUMBERS", help="Of the values. In an unweighted fit, 3 for a mean of 3 readings.")
def invert(model: str, targets: tuple[str, ...], as_json: bool, weights: str | None) -> None:
    """Find where a model of one numeric column, saved with --keep-summary, gives these VALUES of its target."""
    fitted = load(model).model
    try:
        given = np.array(values.finite_numbers(",".join(targets)))
    except values.Expected:
        raise InputError(f"VALUES must be numbers. Got {quoted(' '.join(targets))}.") from None
    found, notes = inverse_predictions(fitted, given, weights and read_value("weights", weights, values.finite_numbers))
    plan = fitted.plan
    [feature] = varied_features(fitted)
    columns = {name_of(predicted(plan)): given}
    for name, column in zip((feature, "lower", "upper"), found.T, strict=True):
        columns[unused_name(name, columns)] = column
    dated = plan.type_of(feature).kind == "date"
    show(Tabular(columns, "Dates are in days since 1970-01-01." if dated else ""), as_json)
    tell(notes)
