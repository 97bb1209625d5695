"""Adding rows to a model, through its summary."""

import math

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.fitting.assess import assess
from gradfit.fitting.fit import Account, Fit
from gradfit.inference.bread import WITHOUT_ROWS
from gradfit.messages import Note, counted, option
from gradfit.model.extrapolation import reach_of
from gradfit.model.model import Criterion, KeptSummary, Model
from gradfit.options import REREADING, DescentOptions, EvaluationOptions, ObjectiveOptions, Options
from gradfit.passes.root import rooted, rooted_without_rows
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.solvers.inputs import checked_summary, precedence_for, ranges_for
from gradfit.solvers.problems import SummaryProblem
from gradfit.solvers.solution import Run
from gradfit.solvers.solve import solve
from gradfit.sources.source import SUMMARY_WIDTH, Prepared, Source
from gradfit.terms.extend import column_map

UPDATE_OPTIONS = ("weights", "tolerance", "threads", "dask", *REREADING)
_CLEAR = 10  # the root of a variance inflation factor


def check_updatable(model: Model) -> KeptSummary:
    objective = model.objective
    if not objective.loss_function.quadratic:
        reason = f"the {objective.loss} loss needs all the rows, and only squared loss has a summary"
    elif model.descent.optimizer != "auto":
        reason = f"it came from a run of {model.descent.optimizer}, not from the automatic descent"
    elif model.descent.route == "matrix-free":
        reason = (
            f"it has no summary. A fit keeps one, up to {SUMMARY_WIDTH:,} terms, with {option('keep_summary', True)}"
        )
    elif objective.cross_validated:
        reason = f"its {option(objective.cross_validated)} was cross-validated on rows that are gone"
    elif model.holdout is not None:
        reason = f"its summary lacks the rows of its {option('holdout')}"
    elif model.kept is None:
        reason = f"it was saved without its summary, which {option('keep_summary', True)} keeps"
    else:
        return model.kept
    raise InputError(f"This model cannot be updated: {reason}. Fit it again on all the rows.")


def add_rows(
    old: Summary | None, prepared: Prepared, objective: ObjectiveOptions, descent: DescentOptions
) -> tuple[SummaryProblem, Run]:
    """Descend on the merged summaries. Their roots stand in for the rows in finding collinear columns."""
    new, plan = checked_summary(prepared, least_rows=1), prepared.plan
    if not isinstance(new, Summary):
        raise InputError(f"Rows are added through a summary, and {plan.width:,} terms are too many for one.")
    ranges, precedence = ranges_for(plan, objective), precedence_for(plan)
    problem = SummaryProblem(new, None, plan.intercept, objective, ranges, descent.tolerance, precedence=precedence)
    if not problem.small:  # as in a fit, many rows get the QR pass only if they need it
        merged = replace(problem, summary=new if old is None else old.merge(new))
        if merged.design and (factor := merged.design.factor) and factor.row_lengths.max(initial=0.0) < _CLEAR:
            run = solve(merged, descent)
            if run.failure is None and run.squares > 1e-6 * merged.total_squares:
                return merged, run
    summary = rooted(new, prepared.rows)
    problem = replace(problem, summary=summary if old is None else rooted_without_rows(old).merge(summary))
    run = solve(problem, descent)
    if run.failure is not None and plan.levels and problem.penalty.ridged and problem.penalty.smooth:
        # With a term for every level, the columns are collinear. A slight ridge alone would drown in their rounding.
        problem = replace(problem, identities=plan.identities())
        run = solve(problem, descent)
    return problem, run


def _options_of(saved: Criterion) -> ObjectiveOptions:
    bounds = tuple(
        (term, -math.inf if low is None else low, math.inf if high is None else high)
        for term, low, high in saved.bounds
    )
    return ObjectiveOptions(
        l1=saved.l1, l2=saved.l2, penalty_scale=saved.penalty_scale, nonnegative=saved.nonnegative, bounds=bounds
    )


def update(model: Model, source: Source, options: Options) -> tuple[Model, Run]:
    kept, prepared = check_updatable(model), source.prepare(needs_summary=True)
    old, plan = kept.summary, prepared.plan
    if plan.missing == "fill" and prepared.observed.keys() != kept.observed.keys():
        raise InputError("This model fills gaps, so its new rows must be a table, not an array.")
    if plan != model.plan and plan.width <= SUMMARY_WIDTH:
        old = rooted_without_rows(old).mapped(*column_map(model.plan, plan, old.center))
    tolerance = options.descent.tolerance or model.descent.tolerance
    descent = DescentOptions(cost=model.descent.cost_name, tolerance=tolerance)
    problem, run = add_rows(old, prepared, _options_of(model.objective), descent)
    if run.failure is not None:
        looser = (
            f", or accept that with {option('tolerance', float(f'{2 * run.error:.0e}'))}" if run.error < 1e-2 else ""
        )
        raise InputError(
            f"This model cannot be updated: its summary is too ill-conditioned. Without the old rows the error bound "
            f"is {run.error:.2g}, and the tolerance is {tolerance:g}. Fit it again on all the rows{looser}."
        )
    account = _joined_account(model, kept, Account.of(source, prepared), prepared, problem.summary.rows)
    return assess(Fit(problem, run, plan, descent, _evaluation_of(model), account)), run


def _evaluation_of(model: Model) -> EvaluationOptions:
    """Classical errors in place of robust ones would claim more than the user was willing to."""
    if model.inference is not None:
        return EvaluationOptions(model.inference.kind, confidence=model.inference.confidence)
    return EvaluationOptions("hc1" if any(WITHOUT_ROWS in note.message for note in model.notes) else "classical")


def _joined_account(model: Model, kept: KeptSummary, new: Account, prepared: Prepared, rows: int) -> Account:
    old_rows = kept.summary.rows
    added = Note("updated", f"Added {counted(rows - old_rows, 'row')} to the {old_rows:,} that the model had used.")
    return Account(
        model.quality.rows_read + new.rows_read,
        model.quality.weighted or new.weighted,
        (added, *(note for note in model.notes if note.code == "column-left-out"), *new.notes),
        new.observed,
        _level_counts(model, prepared),
        {name: kept.extents[name].merge(extent) for name, extent in new.extents.items() if name in kept.extents},
        reach=_reach(model, prepared),
    )


def _level_counts(model: Model, prepared: Prepared) -> dict[str, tuple[int, ...]]:
    counts = {}
    for name, old in model.level_counts.items():
        before = dict(zip(model.plan.levels[name], old, strict=True))
        new = zip(prepared.plan.levels[name], prepared.level_counts[name], strict=True)
        counts[name] = tuple(before.get(level, 0) + rows for level, rows in new)
    return counts


def _reach(model: Model, prepared: Prepared) -> Floats | None:
    sample = prepared.summaries and prepared.summaries.sample
    new = reach_of(prepared.plan, checked_summary(prepared, least_rows=1).moments, sample.drawn if sample else None)
    if model.reach is None or new is None:
        return None
    return np.array([np.minimum(model.reach[0], new[0]), np.maximum(model.reach[1], new[1])])
