"""The steps of a fit: split the rows, make one pass, descend, assess, and validate."""

from gradfit.errors import ConvergenceError
from gradfit.fitting import validation
from gradfit.fitting.assess import assess
from gradfit.fitting.fit import Account, Fit, rest_of
from gradfit.fitting.targets import check_targets
from gradfit.fitting.workings import Workings
from gradfit.messages import Note
from gradfit.model.model import Model
from gradfit.model.score import score_of
from gradfit.options import EvaluationOptions, Options
from gradfit.passes.sample import Sample
from gradfit.records import replace
from gradfit.routes import Job, choose_route
from gradfit.solvers.inputs import problem_for, with_own_intercept
from gradfit.solvers.path import PenaltyPath
from gradfit.solvers.problems import Problem
from gradfit.solvers.solve import solve
from gradfit.sources.source import Source

_PLAIN = EvaluationOptions()


def fit_model(
    source: Source, options: Options, for_report: bool, prefers_summary: bool = False
) -> tuple[Model | Fit, Workings, str | None]:
    """The model, what shows its work, and why the descent failed if it did.

    A fit that needs no more of the caller's data is left to be assessed when it is first asked for a standard error.
    """
    evaluation, objective = options.evaluation, options.objective
    holdout, folds = validation.splits_for(source, options)
    training = () if holdout is None else holdout.select(False)
    if not source.local and (evaluation.diagnostics or for_report):
        source.count()
    job = Job.of(options, prefers_summary or for_report)
    prepared = source.prepare(training, folds, options.needs_rows, job)
    prepared = with_own_intercept(prepared, options)
    problem, path = problem_for(prepared, options), None
    check_targets(source, prepared.plan, problem)
    if objective.searched:
        path = validation.search_strength(problem, prepared, folds)
        problem = problem.with_strength(float(path.strengths[path.best]))
    run = solve(problem, options.descent)
    if run.failure is not None and problem.route == "matrix-free" and _could_have_summary(problem, job):
        # A factor of the summary crosses any valley.
        return fit_model(source, options, for_report, prefers_summary=True)
    if for_report and not objective.penalized and problem.loss.quadratic:
        evaluation = replace(evaluation, diagnostics=True)

    account = Account.of(source, prepared, *_search_notes(path), held_out=holdout is not None)
    fit = Fit(
        rest_of(problem, run), run, prepared.plan, options.descent, evaluation, account, searched=objective.searched
    )
    detached = _detached(fit.problem, account.sample)
    workings = Workings(
        run, account.sample, path, None if problem.route == "matrix-free" else detached, options, source.paths
    )
    needs_no_rows = problem.loss.quadratic or detached.rows is not None
    if needs_no_rows and options.descent.automatic and evaluation == _PLAIN:
        return replace(fit, problem=detached), workings, run.failure
    model = assess(fit)
    if run.failure is not None:
        return model, workings, run.failure

    if holdout is not None:
        model = replace(
            model, holdout=score_of(model, validation.held_out(source, prepared, model, holdout.select(True)))
        )
    if evaluation.folds and not objective.searched:
        try:
            scored = validation.cross_validate(source, problem, prepared, model, training, folds, options)
        except ConvergenceError as error:
            return model, workings, str(error)
        model = replace(model, folds=evaluation.folds, cross_validation=scored)
    return replace(model, notes=(*model.notes, *validation.split_notes(holdout, folds))), workings, None


def _could_have_summary(problem: Problem, job: Job) -> bool:
    wanted = replace(job, prefers_summary=True)
    return choose_route(problem.shape, wanted) != choose_route(problem.shape, job)


def _detached(problem: Problem, sample: Sample | None) -> Problem:
    """The problem without its ties to the caller's data: its summary and, if they are few, a copy of its rows."""
    if problem.whole is None or not problem.shape.small:
        return problem.with_rows(None)
    return problem.with_rows(
        sample.kept if sample and len(sample.kept) == sample.rows == len(problem.whole) else problem.whole.copy()
    )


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
