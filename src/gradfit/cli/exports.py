"""The commands that take a saved model elsewhere: `table`, `export` and `invert`."""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np

from gradfit.analysis.calibration import inverse_predictions
from gradfit.api.result import Result, load
from gradfit.api.tabulating import table as tabulate
from gradfit.cli.parameters import REPEATABLE, examples, json_flag, show, tell
from gradfit.errors import InputError
from gradfit.messages import listed, quoted, unused_name
from gradfit.options import read_value, values
from gradfit.terms.expressions import columns_in, name_of
from gradfit.terms.inverse import invertible
from gradfit.views.equation import FORMATS, equation
from gradfit.views.tabular import Tabular

_TABLE_FORMATS = ("text", "markdown", "latex", "html")


@click.command(
    epilog=examples("table short.json long.json --format latex", "table long.json --drop year --rename educ=Education")
)
@click.argument("models", nargs=-1, required=True)
@json_flag
@click.option("--format", type=click.Choice(_TABLE_FORMATS), help="Default: text.")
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
    click.echo(json.dumps({"format": format, "equation": written}) if as_json else written)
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
    columns = {columns_in(plan.target)[0] if invertible(plan.target) else name_of(plan.target): given}
    for name, column in zip((plan.features[0], "lower", "upper"), found.T, strict=True):
        columns[unused_name(name, columns)] = column
    dated = plan.type_of(plan.features[0]).kind == "date"
    show(Tabular(columns, "Dates are in days since 1970-01-01." if dated else ""), as_json)
    tell(notes)
