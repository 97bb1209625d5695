"""`fit`: open the data, make one pass, descend, and assess."""

from dataclasses import replace
from typing import Any, Unpack

from gradfit.api.result import Result
from gradfit.descent.path import PenaltyPath, with_strength
from gradfit.descent.problem import Problem
from gradfit.errors import ConvergenceError
from gradfit.messages import Note, warn
from gradfit.model import validation
from gradfit.model.assess import assess
from gradfit.model.workings import Workings
from gradfit.options import Options
from gradfit.options.conflicts import check_conflicts
from gradfit.options.keywords import FitKeywords
from gradfit.passes.summary import Summary
from gradfit.solvers.posing import descending, problem_for, solve
from gradfit.sources.opening import open_source
from gradfit.sources.source import Folds, Source, in_memory

_SEARCH_FOLDS = 5


def fit(data: Any, y: Any = None, **options: Unpack[FitKeywords]) -> Result:
    """Fit a linear model by gradient descent.

    Args:
        data: Lists, a NumPy or Dask array or a SciPy sparse matrix, with `y`; or a path, several paths, a dict of
            columns, or a pandas, Polars, Arrow or Dask table, with `target` or `formula`.
        y: The target, one number for each row.
        **options: Any option of `gradfit fit --help`, with underscores: `learning_rate=0.01`. See docs/options.md.

    Raises:
        InputError: The data or the options cannot be used.
        ConvergenceError: The descent diverged, or did not converge. Its `result` holds the run.

    >>> result = fit([1, 2, 4], [2, 4, 7])
    >>> result.intercept, round(float(result.coefficients[0]), 6)
    (0.5, 1.642857)
    """
    read = Options.read(options)
    check_conflicts(read)
    with open_source(data, y, read) as source:
        result = fit_source(source, read)
    warn(result.notes)
    return result


def fit_source(source: Source, options: Options, for_report: bool = False) -> Result:
    """With `for_report`, diagnostics are added if the fit can have them."""
    evaluation, objective = options.evaluation, options.objective
    training, held_out = validation.holdout_sides(source, options)
    folds = Folds(evaluation.folds or (_SEARCH_FOLDS if objective.searched else 1), options.descent.seed)
    if not source.local and not training and (folds.count > 1 or evaluation.diagnostics or for_report):
        source.count()
    prepared = source.prepare(training, folds, options.needs_rows)
    problem, path = problem_for(prepared, options), None
    if objective.searched:
        path = validation.search_strength(problem, prepared, folds)
        problem = with_strength(problem, float(path.strengths[path.best]))
    run = solve(problem, options.descent)
    if for_report and not objective.penalized and objective.loss == "squared":
        evaluation = replace(evaluation, diagnostics=True)
    with descending(problem):
        model = assess(problem, run, prepared.plan, options.descent, evaluation)
    model = replace(
        model,
        quality=replace(model.quality, rows_read=source.count() if training else prepared.rows_read),
        objective=replace(model.objective, cross_validated=objective.searched),
        notes=(*prepared.notes, *_search_notes(path), *model.notes),
        kept=model.kept and replace(model.kept, observed=prepared.observed),
    )
    assert prepared.summaries is not None
    workings = Workings(
        run.history, prepared.summaries.sample, path, _detached(problem, run.optimum.summary), options, source.paths
    )
    if run.failure is not None:
        raise ConvergenceError(run.failure, Result(model, workings))
    try:
        if held_out:
            model = replace(model, holdout=validation.score(source, model, held_out))
        if evaluation.folds and not objective.searched:
            scored = validation.cross_validate(source, problem, prepared, training, folds, options)
            model = replace(model, folds=folds.count, cross_validation=scored)
    except ConvergenceError as error:
        raise ConvergenceError(str(error), Result(model, workings)) from None
    return Result(model, workings, evaluation.keep_summary)


def _detached(problem: Problem, summary: Summary | None) -> Problem | None:
    """The problem without its ties to the caller's data: its summary and, if they are few, a copy of its rows."""
    whole = problem.whole
    if summary is None:
        return None
    whole = whole.copy() if whole is not None and problem.small else None
    return replace(problem, summary=summary, rows=None if whole is None else in_memory(whole, 1), whole=whole)


def _search_notes(path: PenaltyPath | None) -> list[Note]:
    if path is None:
        return []
    best, count = path.best, len(path.strengths)
    edge = {0: " It is the strongest tried: the features explain little.", count - 1: " It is the weakest tried."}
    message = (
        f"Chose {path.penalty} = {path.strengths[best]:.4g} from {count} strengths by {len(path.errors)}-fold "
        f"cross-validation, with a {path.measure} of {path.mean_errors[best]:.4g}.{edge.get(best, '')}"
    )
    return [Note("penalty-chosen", message)]
