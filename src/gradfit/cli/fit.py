"""The commands that fit a model."""

import sys
from importlib.resources import as_file, files
from typing import Any

import click

from gradfit.api.fitting import fit as fit_table
from gradfit.api.fitting import fit_by_group, fit_source
from gradfit.cli.parameters import data_argument, examples, flags, json_flag, show
from gradfit.errors import ConvergenceError, InputError
from gradfit.files import check_outputs
from gradfit.messages import plain
from gradfit.options import FIT_OPTIONS
from gradfit.options.conflicts import fit_options
from gradfit.records import replace
from gradfit.sources.opening import open_source
from gradfit.views import pictures
from gradfit.views.tabular import write_history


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
        "  gradfit compare houses.csv --target price --optimizers gd,momentum,adam\n"
        "  gradfit play houses.csv --target price"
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
@click.option("--animate", metavar="FILE", help="Draw the descent step by step, as a GIF.")
@click.option("--test", "tests", metavar="EQUATIONS", multiple=True, help="Add a Wald test, as in 'a = 0, b = 2*c'.")
@click.option("--anova", is_flag=True, help="Add a type II analysis of variance.")
@flags(FIT_OPTIONS)
def fit(
    data: tuple[str, ...],
    as_json: bool,
    save: str | None,
    history: str | None,
    plot: str | None,
    panels: str | None,
    report: str | None,
    animate: str | None,
    tests: tuple[str, ...],
    anova: bool,
    **given: Any,
) -> None:
    """Fit a model to DATA: files, a folder of Parquet files, or - for standard input."""
    options = fit_options(given)
    wanted = [path for path in (save, history, plot, report, animate) if path is not None]
    if panels is not None and plot is None:
        raise InputError("--panels applies only with --plot.")
    if options.panel.by:
        of_one = {"history": history, "plot": plot, "report": report, "animate": animate, "test": tests, "anova": anova}
        _refuse(of_one, "--by. Fit one group at a time, with --where")
    if options.panel.absorb or options.instrumented:
        of_rows = {"plot": plot and not pictures.of_the_model_alone(panels), "report": report, "animate": animate}
        _refuse(of_rows, f"{'--absorb' if options.panel.absorb else 'instruments'}: {pictures.no_rows_to_draw()}")
    pictures.check_plot(plot)
    pictures.check_report(report)
    pictures.check_animation(animate)
    check_outputs(wanted, data)
    with open_source(list(data), None, options) as source:
        check_outputs(wanted, source.paths)
        if options.panel.by:
            groups = fit_by_group(source, options)
            if save is not None:
                groups.save(save)
            show(groups, as_json)
            return
        pictures.check_rows_to_animate(source.local or animate is None)
        pictures.choose_panels(panels, source.local, options.objective.searched is not None)
        failure = None
        try:
            result = fit_source(source, options, for_report=report is not None)
        except ConvergenceError as error:  # its pictures and its history are still written: they show why
            failure = error
            result = error.result
    tested = [] if failure else list(map(result.test, tests))
    variance = [result.anova()] if anova and not failure else []
    drawn = {}  # everything is drawn before anything is written, so that a failure replaces no file
    if plot is not None:
        drawn[plot] = pictures.picture(result.plot(panels=panels), plot)
    if animate is not None:
        drawn[animate] = pictures.gif(result.model, result.workings)
    if report is not None:
        from gradfit.teaching.report import report as page

        drawn[report] = page(result.model, result.workings, [*variance, *tested])
    if not options.evaluation.diagnostics:
        result.model = replace(result.model, diagnostics=None)
    if history is not None and result.history is not None:
        write_history(result.history, result.terms, history)
    if save is not None and not failure:
        result.save(save)
    for path, content in drawn.items():
        pictures.write(content, path)
    if as_json:
        more = {"tests": [test.to_dict() for test in tested], "anova": variance and variance[0].to_dict()}
        show(result.to_dict() | {name: part for name, part in more.items() if part}, as_json)
    elif not failure:
        show("\n\n".join(map(str, [result, *variance, *tested])))
    if failure:
        sys.stdout.flush()
        raise failure


def _refuse(asked: dict[str, Any], reason: str) -> None:
    for flag, value in asked.items():
        if value:
            raise InputError(f"--{flag} cannot be combined with {reason}.")
