"""The steps of a fit: split the rows, make one pass, descend, assess, and validate."""

from dataclasses import replace

from gradfit.errors import ConvergenceError
from gradfit.messages import Note, counted
from gradfit.model import validation
from gradfit.model.assess import assess
from gradfit.model.extrapolation import reach_of
from gradfit.model.model import Model
from gradfit.model.relations import relations_of
from gradfit.model.workings import Workings
from gradfit.options import Options
from gradfit.passes.block import Block
from gradfit.solvers.path import PenaltyPath
from gradfit.solvers.posing import descending, problem_for, solve, with_own_intercept
from gradfit.solvers.problem import Problem
from gradfit.solvers.walks import with_strength
from gradfit.sources.source import Source, in_memory


def fit_model(source: Source, options: Options, for_report: bool) -> tuple[Model, Workings, str | None]:
    """The model, what shows its work, and why the descent failed if it did."""
    evaluation, objective = options.evaluation, options.objective
    holdout, folds = validation.splits_for(source, options)
    training = () if holdout is None else holdout.select(False)
    if not source.local and (evaluation.diagnostics or for_report):
        source.count()
    prepared = with_own_intercept(source.prepare(training, folds, options.needs_rows), options)
    problem, path = problem_for(prepared, options), None
    if objective.searched:
        path = validation.search_strength(problem, prepared, folds)
        problem = with_strength(problem, float(path.strengths[path.best]))
    run = solve(problem, options.descent)
    if for_report and not objective.penalized and problem.loss.quadratic:
        evaluation = replace(evaluation, diagnostics=True)
    with descending(problem):
        model = assess(problem, run, prepared.plan, options.descent, evaluation)

    assert prepared.summaries is not None
    sample = prepared.summaries.sample
    rows = None if sample is None else sample.drawn
    if problem.whole is not None and problem.small and (rows is None or len(rows) < len(problem.whole)):
        rows = problem.whole.copy()
    rows_read = prepared.passed_over + (source.count() if training else prepared.rows_read)
    model = replace(
        model,
        quality=replace(model.quality, rows_read=rows_read, weighted=source.weights is not None),
        objective=replace(model.objective, cross_validated=objective.searched) if path else model.objective,
        notes=(*prepared.notes, *_search_notes(path), *model.notes),
        kept=model.kept and replace(model.kept, observed=prepared.observed, extents=prepared.extents),
        level_counts=prepared.level_counts,
        reach=reach_of(prepared.plan, problem.summary.moments, rows),
        relations=relations_of(problem) if options.descent.automatic else (),
    )
    workings = Workings(run.history, sample, path, _detached(problem, rows), options, source.paths)
    if run.failure is not None:
        return model, workings, run.failure

    if holdout is not None:
        model = replace(model, holdout=validation.score_holdout(source, prepared, model, holdout.select(True)))
    if evaluation.folds and not objective.searched:
        try:
            scored = validation.cross_validate(source, problem, prepared, training, folds, options)
        except ConvergenceError as error:
            return model, workings, str(error)
        model = replace(model, folds=folds.count, cross_validation=scored)
    if evaluation.cluster is not None and (holdout is not None or folds.count > 1):
        held = "" if holdout is None else f" The holdout is {holdout.count:,} of {counted(holdout.among, 'cluster')}."
        model = replace(
            model, notes=(*model.notes, Note("whole-clusters", f"Validation kept each cluster whole.{held}"))
        )
    return model, workings, None


def _detached(problem: Problem, copied: Block | None) -> Problem | None:
    """The problem without its ties to the caller's data: its summary and, if they are few, the copy of its rows."""
    if problem.design is None:
        return None
    whole = copied if problem.whole is not None and problem.small else None
    rows = None if whole is None else in_memory(whole, 1)
    return replace(problem, summary=problem.design.summary, rows=rows, whole=whole)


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
