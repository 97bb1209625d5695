"""The steps of a fit: split the rows, make one pass, descend, assess, and validate."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from gradfit.errors import ConvergenceError
from gradfit.fitting import validation
from gradfit.fitting.assess import describe, with_inference
from gradfit.fitting.workings import Workings
from gradfit.messages import Note, counted
from gradfit.model.extrapolation import reach_of
from gradfit.model.model import Model
from gradfit.model.relations import relations_of
from gradfit.options import EvaluationOptions, Options
from gradfit.passes.sample import Sample
from gradfit.records import replace
from gradfit.solvers.path import PenaltyPath
from gradfit.solvers.posing import descending, problem_for, solve, spares_the_summary, with_own_intercept
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Run
from gradfit.solvers.walks import with_strength
from gradfit.sources.source import Source, is_matrix_free
from gradfit.terms.extend import Observed
from gradfit.terms.extents import Extent

_PLAIN = EvaluationOptions()


class Deferred(Struct, frozen=True):
    """A model whose standard errors and other extras are worked out only if they are asked for."""

    outline: Model  # with the coefficients, the descent and every note that warns
    complete: Callable[[], Model]


def fit_model(
    source: Source, options: Options, for_report: bool, may_spare: bool = True
) -> tuple[Model | Deferred, Workings, str | None]:
    """The model, what shows its work, and why the descent failed if it did."""
    evaluation, objective = options.evaluation, options.objective
    holdout, folds = validation.splits_for(source, options)
    training = () if holdout is None else holdout.select(False)
    if not source.local and (evaluation.diagnostics or for_report):
        source.count()
    spare = partial(spares_the_summary, options) if may_spare and objective.penalized and not for_report else None
    prepared = source.prepare(training, folds, options.needs_rows, spare, bool(options.needing_summary))
    prepared = with_own_intercept(prepared, options)
    problem, path = problem_for(prepared, options), None
    if objective.searched:
        path = validation.search_strength(problem, prepared, folds)
        problem = with_strength(problem, float(path.strengths[path.best]))
    run = solve(problem, options.descent)
    if run.failure is not None and spare is not None and problem.design is None and not _too_wide(problem):
        return fit_model(source, options, for_report, may_spare=False)  # a factor of the summary crosses any valley
    if for_report and not objective.penalized and problem.loss.quadratic:
        evaluation = replace(evaluation, diagnostics=True)

    assert prepared.summaries is not None
    sample, outline = prepared.summaries.sample, describe(problem, run, prepared.plan, options.descent)
    if prepared.notes or path:
        outline = replace(outline, notes=(*prepared.notes, *_search_notes(path), *outline.notes))
    detached = _detached(problem, sample)
    workings = Workings(run, sample, path, detached if problem.design else None, options, source.paths)
    rows_read = prepared.passed_over + (source.count() if training else prepared.rows_read)
    account = _Account(
        rows_read, source.weights is not None, prepared.observed, prepared.extents, prepared.level_counts
    )
    complete = partial(_complete, outline, run, evaluation, options, account, sample)
    needs_no_rows = problem.loss.quadratic or detached.rows is not None
    if needs_no_rows and options.descent.automatic and evaluation == _PLAIN:
        return Deferred(outline, partial(complete, detached)), workings, run.failure
    model = complete(problem)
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


class _Account(NamedTuple):
    """What the pass learned of the input."""

    rows_read: int
    weighted: bool
    observed: Observed
    extents: dict[str, Extent]
    level_counts: dict[str, tuple[int, ...]]


def _complete(
    outline: Model,
    run: Run,
    evaluation: EvaluationOptions,
    options: Options,
    account: _Account,
    sample: Sample | None,
    problem: Problem,
) -> Model:
    with descending(problem):
        model = with_inference(outline, problem, run, evaluation)
    return replace(
        model,
        quality=replace(model.quality, rows_read=account.rows_read, weighted=account.weighted),
        objective=replace(model.objective, cross_validated=options.objective.searched),
        kept=model.kept and replace(model.kept, observed=account.observed, extents=account.extents),
        level_counts=account.level_counts,
        reach=reach_of(model.plan, problem.summary.moments, None if sample is None else sample.kept),
        relations=relations_of(problem) if options.descent.automatic else (),
    )


def _too_wide(problem: Problem) -> bool:
    return is_matrix_free(problem.size - 1, problem.summary.rows, problem.whole is not None and problem.whole.sparse)


def _detached(problem: Problem, sample: Sample | None) -> Problem:
    """The problem without its ties to the caller's data: its summary and, if they are few, a copy of its rows."""
    if problem.whole is None or not problem.small:
        return problem.with_rows(None)
    return problem.with_rows(sample.kept if sample and len(sample.kept) == sample.rows else problem.whole.copy())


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
