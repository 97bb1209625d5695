"""Checking the rows and the options, and making of them a problem that the descent can take."""

from functools import partial

import numpy as np

from gradfit import limits
from gradfit.arrays import Floats, Indexes, length
from gradfit.descent.losses import Likelihood
from gradfit.errors import InputError
from gradfit.messages import counted, option, quoted, suggestion
from gradfit.options import DescentOptions, ObjectiveOptions, Options
from gradfit.options.conflicts import refuse
from gradfit.passes.moments import Moments, farthest
from gradfit.passes.roles import TERMS
from gradfit.passes.stream import LocalStream
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.routes import SPARSE_SUMMARY_WIDTH, SUMMARY_WIDTH
from gradfit.solvers.problems import MatrixFreeProblem, Problem, SummaryProblem
from gradfit.sources.source import Prepared, merge_summaries
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import Plan


@np.errstate(all="ignore")
def checked_summary(prepared: Prepared, least_rows: int = 2) -> Summary | Moments:
    summary = None if prepared.summaries is None else merge_summaries(prepared.summaries.parts)
    if summary is None or summary.rows < least_rows:
        usable = "no row" if summary is None else "only one row"
        notes = " ".join(note.message for note in prepared.notes if note.code == "rows-dropped")
        raise InputError(f"There is {usable} to fit, and a line needs at least two. {notes}".strip())
    if not 1e-30 < summary.weight / summary.rows < 1e30:
        raise InputError(f"The mean of the {option('weights')} must lie between 1e-30 and 1e30. Rescale them.")
    moments = summary.moments
    plan = prepared.plan

    def name(index: int) -> str:
        return quoted([*plan.names, name_of(plan.target)][index])

    spread = moments.spread
    if spread.min() >= limits.SMALLEST_SPREAD and length(moments.center) + length(spread) <= limits.LARGEST_VALUE:
        return summary
    if (large := ~(np.abs(moments.center) + spread <= limits.LARGEST_VALUE)).any():
        raise InputError(
            f"The values of {name(int(large.argmax()))} pass the limit, {limits.LARGEST_VALUE:g}. Rescale it."
        )
    # Such a column may be constant, or vary so little that its squares vanished. Only the rows can tell.
    faint = np.flatnonzero((spread < limits.SMALLEST_SPREAD) & (np.abs(moments.center) < 1e20 * limits.SMALLEST_SPREAD))
    if len(faint):
        distances = prepared.rows.map(partial(farthest, center=moments.center, columns=faint)).reduce(np.maximum)
        if distances.any():
            index = int(faint[distances.argmax()])
            raise InputError(f"{name(index)} varies by less than the limit, {limits.SMALLEST_SPREAD:g}. Rescale it.")
    return summary


def with_own_intercept(prepared: Prepared, options: Options) -> Prepared:
    """In a textbook run, the user's own column of ones is the intercept. Two would share every step."""
    descent = options.descent
    plan = prepared.plan
    if descent.automatic or "intercept" in options.given or len(descent.start or ()) > plan.width:
        return prepared
    moments = checked_summary(prepared).moments
    has_ones = ((moments.spread == 0) & (moments.mean_with() == 1))[TERMS].any()
    return replace(prepared, plan=replace(plan, intercept=False)) if has_ones else prepared


def problem_for(prepared: Prepared, options: Options) -> Problem:
    summary = checked_summary(prepared)
    plan = prepared.plan
    descent = options.descent
    if not isinstance(prepared.rows, LocalStream):
        refuse(options, ("batch_size",), f"cannot be combined with {option('dask')}: mini-batches follow one another")
    ranges = ranges_for(plan, options.objective)
    spread = None if descent.automatic else descent.spread
    given = prepared.rows, plan.intercept, options.objective, ranges, descent.tolerance, prepared.whole
    problem: Problem
    if isinstance(summary, Summary):
        # The estimator sets `keep_summary` unasked, and should not pay for a QR pass on that account.
        to_be_updated = "keep_summary" in options.given and options.evaluation.keep_summary
        problem = SummaryProblem(summary, *given, precedence_for(plan), spread, to_be_updated=to_be_updated)
    else:
        reason = (
            f"cannot apply to a matrix-free fit, which {plan.width:,} terms call for. A summary is kept for at most "
            f"{SUMMARY_WIDTH:,} dense or {SPARSE_SUMMARY_WIDTH:,} sparse terms"
        )
        refuse(options, options.needing_summary, reason)
        problem = MatrixFreeProblem(summary, *given, precedence_for(plan), spread)
    if ranges is not None and _overflows(problem, np.concatenate([[0.0], np.clip(0.0, *ranges)])):
        raise InputError(f"{option('bounds')} keep the slopes so far from the data that the cost overflows.")
    if isinstance(problem.loss, Likelihood) and problem.likelihood.targets.offsets == np.inf:
        raise InputError(
            f"{option('offset')} is so large that the predictions overflow. It is added to their logarithm, so give an "
            "exposure as log(exposure)."
        )
    return problem


@np.errstate(all="ignore")
def _overflows(problem: Problem, parameters: Floats) -> bool:
    z = np.abs(problem.scaling.standardized(parameters)).max()
    if isinstance(problem.loss, Likelihood) and parameters.any():
        return not problem.likelihood.at(problem.scaling.standardized(parameters)).cost < limits.LARGEST_VALUE
    return not z * max(1.0, problem.scaling.y_scale) < 1e5 * limits.LARGEST_VALUE


def precedence_for(plan: Plan) -> Indexes | None:
    return plan.precedence if plan.levels else None


def ranges_for(plan: Plan, objective: ObjectiveOptions) -> Floats | None:
    if not (objective.nonnegative or objective.bounds):
        return None
    low, high = np.full(plan.width, 0.0 if objective.nonnegative else -np.inf), np.full(plan.width, np.inf)
    places = {name: place for place, name in enumerate(plan.names)}
    for term, least, most in objective.bounds:
        if isinstance(term, int) and not 0 <= term < plan.width:
            raise InputError(
                f"{option('bounds')} has a range for position {term}, and the model has {counted(plan.width, 'term')}."
            )
        if isinstance(term, str) and term not in places:
            raise InputError(
                f"{option('bounds')} names {quoted(term)}, which is no slope's term.{suggestion(term, places)}"
            )
        place = slice(None) if term is None else places[term] if isinstance(term, str) else term
        low[place] = np.maximum(low[place], least)
        high[place] = np.minimum(high[place], most)
    if (crossed := low > high).any():
        both = f"{option('bounds')} and {option('nonnegative')}" if objective.nonnegative else option("bounds")
        raise InputError(
            f"The bounds on {quoted(plan.names[int(crossed.argmax())])} are crossed: {both} leave it no value."
        )
    return np.array([low, high])


def start_for(problem: Problem, options: DescentOptions) -> Floats | None:
    """The intercept and slopes to start from."""
    if options.start is None:
        return None
    wanted = problem.size - (not problem.intercept)
    if len(options.start) != wanted:
        order = "the intercept, then a slope for each term" if problem.intercept else "a slope for each term"
        raise InputError(f"{option('start')} needs {counted(wanted, 'number')}, {order}. It has {len(options.start)}.")
    start = np.array(options.start if problem.intercept else (0.0, *options.start))
    if _overflows(problem, start):
        raise InputError(f"{option('start')} is so far off that its cost overflows. Start nearer to zero.")
    return start
