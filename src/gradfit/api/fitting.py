"""`fit`."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack, overload

from gradfit import tables
from gradfit.api.result import Result
from gradfit.errors import ConvergenceError, InputError
from gradfit.fitting.assess import assess
from gradfit.fitting.fit import Fit
from gradfit.fitting.steps import fit_model
from gradfit.fitting.workings import Workings
from gradfit.messages import warn
from gradfit.model.model import Model
from gradfit.options import Options
from gradfit.options.conflicts import fit_options
from gradfit.options.keywords import FitKeywords
from gradfit.sources.opening import open_source
from gradfit.sources.source import Source

if TYPE_CHECKING:
    from gradfit.api.groups import GroupedResult


@overload
def fit(data: Any, y: Any = None, *, by: None = None, **options: Unpack[FitKeywords]) -> Result: ...
@overload
def fit(data: Any, y: Any = None, *, by: str | Iterable[str], **options: Unpack[FitKeywords]) -> "GroupedResult": ...
def fit(data: Any, y: Any = None, *, by: Any = None, **options: Unpack[FitKeywords]) -> "Result | GroupedResult":
    """Fit a linear model by gradient descent.

    Args:
        data: Lists, a NumPy or Dask array or a SciPy sparse matrix, with `y`; or a path, several paths, a dict of
            columns, or a pandas, Polars, Arrow or Dask table, with `target` or `formula`.
        y: The target, one number for each row. Or a formula, which may also come first: `fit("y ~ x", table)`.
        by: Columns whose groups each get a fit of their own. The result then maps each group to its fit.
        **options: Any option of `gradfit fit --help`, with underscores: `learning_rate=0.01`. See docs/options.md.

    Raises:
        InputError: The data or the options cannot be used.
        ConvergenceError: The descent diverged, or did not converge. Its `result` holds the run.

    >>> result = fit([1, 2, 4], [2, 4, 7])
    >>> result.intercept, round(float(result.coefficients[0]), 6)
    (0.5, 1.642857)
    """
    if _is_formula(y) or (_is_formula(data) and (tables.is_table(y) or hasattr(y, "columns"))):
        if options.get("formula") is not None:
            raise InputError("There are two formulas, one by position and one by name. Give only one.")
        (data, options["formula"]), y = (data, y) if _is_formula(y) else (y, data), None
    read = fit_options({**options, "by": by})
    with open_source(data, y, read) as source:
        result = fit_by_group(source, read) if read.panel.by else fit_source(source, read)
    warn(result.first_notes if isinstance(result, Result) else result.notes)
    return result


def _is_formula(value: Any) -> bool:
    """A path may have a tilde too."""
    return isinstance(value, str) and "~" in value[1:] and not os.path.exists(value)  # noqa: PTH110


def fit_source(source: Source, options: Options, for_report: bool = False) -> Result:
    """What Python, the command line and the estimator share. With `for_report`, any diagnostics are added."""
    model: Model | Fit
    if options.panel.absorb or options.instrumented:
        from gradfit.fitting.absorbing import fit_absorbed
        from gradfit.fitting.instruments import fit_instrumented

        fit = (fit_absorbed if options.panel.absorb else fit_instrumented)(source, options)
        model, workings, failure = assess(fit), Workings(fit.run, inputs=source.paths), fit.run.failure
    else:
        model, workings, failure = fit_model(source, options, for_report)
    result = Result(model, workings, options.evaluation.keep_summary)
    if failure is not None:
        raise ConvergenceError(failure, result)
    return result


def fit_by_group(source: Source, options: Options) -> "GroupedResult":
    from gradfit.api.groups import GroupedResult
    from gradfit.fitting.grouping import fit_groups

    return GroupedResult(*fit_groups(source, options), source.paths, options.evaluation.keep_summary)
