"""The `predict` command."""

import sys
from typing import Any

import click

from gradfit import tables
from gradfit.cli.parameters import examples, flags, tell
from gradfit.cli.progress_bar import clear_progress
from gradfit.errors import InputError
from gradfit.files import check_outputs
from gradfit.messages import quoted
from gradfit.model.file import load
from gradfit.model.group_predictor import GroupPredictor
from gradfit.model.groups import Groups
from gradfit.model.predictor import PREDICT_OPTIONS, Predictor
from gradfit.options import Options, read_value
from gradfit.options.values import items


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
@click.option("--output", "-o", metavar="FILE", help="Write CSV, Parquet or .xlsx here, not to standard output.")
@click.option("--interval", metavar="KIND", help="Add lower and upper: confidence or prediction.")
@click.option("--residuals", is_flag=True, help="Add residual: the target less the prediction.")
@flags(PREDICT_OPTIONS)
def predict(
    model: str,
    data: tuple[str, ...],
    at: tuple[str, ...],
    output: str | None,
    interval: str | None,
    residuals: bool,
    **given: Any,
) -> None:
    """Write the rows of DATA with a prediction column."""
    if bool(data) == bool(at):
        raise InputError("Give either a table of rows to predict, or one row with --at, as in --at x=5.")
    fitted = load(model)
    row = _row(at, (fitted.shared if isinstance(fitted, Groups) else fitted).plan.inputs)
    if row and not any("," in value for values in row.values() for value in values):  # as in any comma-separated text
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
        check_outputs([output] if output is not None else [], [model, *table.paths])
        decimal = table.decimal_mark(predictor.model.plan.types.values())
        plan = predictor.model.plan
        labels = {table.find(name) for name in plan.inputs if plan.type_of(name).has_labels}
        tables.write_table(predictor.frames(table), output, table.separator, decimal, labels)
    clear_progress()
    transformed = [note for note in predictor.model.notes if note.code == "transformed-target"]
    tell([*predictor.notes, *transformed, *predictor.warnings])


def _row(settings: tuple[str, ...], features: tuple[str, ...]) -> dict[str, list[str]]:
    if len(features) == 1 and settings and not any("=" in setting for setting in settings):
        return {features[0]: list(settings)}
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
