"""Adding rows to a model, through its summary."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gradfit.arrays import length
from gradfit.errors import InputError
from gradfit.fitting.assess import assess
from gradfit.fitting.fit import Account, Fit
from gradfit.fitting.workings import Workings
from gradfit.inference.bread import WITHOUT_ROWS
from gradfit.messages import Note, counted, option
from gradfit.model.coefficients import refuse_if_absorbed, refuse_if_instrumented
from gradfit.model.model import Criterion, KeptSummary, Model
from gradfit.options import REREADING, DescentOptions, EvaluationOptions, ObjectiveOptions, Options
from gradfit.passes.block import Block
from gradfit.passes.root import rooted, rooted_without_rows
from gradfit.passes.stream import Stream
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.routes import SUMMARY_WIDTH, Job
from gradfit.solvers.inputs import checked_summary, precedence_for, ranges_for
from gradfit.solvers.problems import SummaryProblem
from gradfit.solvers.solve import solve
from gradfit.sources.opening import open_source
from gradfit.sources.source import Prepared
from gradfit.terms.extend import column_map
from gradfit.terms.plan import OFFSET, Plan

UPDATE_OPTIONS = ("weights", "tolerance", "threads", "compiled", "dask", *REREADING)
_INFLATION = 10  # the root of a variance inflation factor


def _check_updatable(model: Model) -> KeptSummary:
    refuse_if_instrumented(model, "an update")
    refuse_if_absorbed(model, "an update", "its fixed effects need all the rows. Fit it again")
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
    elif model.plan.offset == OFFSET:
        reason = "its offset was an array"
    elif model.kept is None:
        reason = f"it was saved without its summary, which {option('keep_summary', True)} keeps"
    else:
        return model.kept
    raise InputError(f"This model cannot be updated: {reason}. Fit it again on all the rows.")


def summary_of(prepared: Prepared) -> Summary:
    if not isinstance(summary := checked_summary(prepared, least_rows=1), Summary):
        raise InputError(f"Rows are added through a summary, and {prepared.plan.width:,} terms are too many for one.")
    return summary


def merged(old: Summary | None, new: Summary, rows: Stream[Block], intercept: bool, careful: bool = False) -> Summary:
    """With a root, which stands in for the rows in finding collinear columns, unless the products alone will do."""
    products = new if old is None else old.merge(new)
    # A root of the new rows adds nothing to old ones that outweigh them, and have none.
    outweighed = old is not None and old.root is None and (products.sizes <= 2 * old.sizes).all()
    if not careful and (outweighed or _products_will_do(products, intercept)):
        return products
    return rooted(new, rows) if old is None else rooted_without_rows(old).merge(rooted(new, rows))


def _products_will_do(summary: Summary, intercept: bool) -> bool:
    """Whether the columns are far from collinear, and the fit far from exact. Few rows get a root in any case."""
    problem = SummaryProblem(summary, None, intercept)
    if problem.shape.tiny or problem.shape.wide or (factor := problem.design.factor) is None:
        return False
    explained = length(factor.whiten(problem.design.objective.cross)) ** 2
    return bool(
        factor.row_lengths.max(initial=0.0) < _INFLATION and explained < 0.999999 * problem.design.objective.total
    )


def fit_summary(summary: Summary, plan: Plan, objective: ObjectiveOptions, descent: DescentOptions) -> Fit:
    if summary.root is None and not _products_will_do(summary, plan.intercept):
        summary = rooted_without_rows(summary)
    ranges, precedence = ranges_for(plan, objective), precedence_for(plan)
    problem = SummaryProblem(summary, None, plan.intercept, objective, ranges, descent.tolerance, precedence=precedence)
    run = solve(problem, descent)
    if run.failure is not None and plan.levels and problem.penalty.ridged and problem.penalty.smooth:
        # With a term for every level, the columns are collinear. A slight ridge alone would drown in their rounding.
        problem = replace(problem, identities=plan.identities())
        run = solve(problem, descent)
    return Fit(problem, run, plan, descent)


def _options_of(saved: Criterion) -> ObjectiveOptions:
    bounds = tuple(
        (term, -math.inf if low is None else low, math.inf if high is None else high)
        for term, low, high in saved.bounds
    )
    return ObjectiveOptions(
        l1=saved.l1, l2=saved.l2, penalty_scale=saved.penalty_scale, nonnegative=saved.nonnegative, bounds=bounds
    )


def update(model: Model, data: Any, y: Any, options: Options) -> tuple[Model, Workings]:
    kept = _check_updatable(model)
    if options.model.weights is None and kept.weighted:
        if model.plan.weights is None:
            raise InputError(f"The model was fitted with {option('weights')}, so the new rows need them too.")
        options = replace(options, model=replace(options.model, weights=model.plan.weights))
    with (
        _chosen_as_before(model.plan, options) as same,
        open_source(data, y, same, model.plan, kept.observed) as source,
    ):
        prepared = source.prepare(job=Job(needs_summary=True))
        fit = _refit(model, kept, prepared, options.descent.tolerance or model.descent.tolerance)
        account = _joined_account(model, kept, Account.of(source, prepared), prepared, fit.problem.summary.rows)
    fit = replace(fit, evaluation=_evaluation_of(model), account=account)
    return assess(fit), Workings(fit.run, inputs=source.paths)


@contextmanager
def _chosen_as_before(plan: Plan, options: Options) -> Iterator[Options]:
    """The options with the fit's `where`, unless they have their own. An error about it says where it came from."""
    if plan.where is None or options.reading.where is not None:
        yield options
        return
    try:
        yield replace(options, reading=replace(options.reading, where=plan.where), given=options.given | {"where"})
    except InputError as error:
        if option("where") not in str(error):
            raise
        origin = f"The model was fitted with {option('where', plan.where)}, which holds unless you give another."
        raise InputError(f"{origin} {error}") from None


def _refit(model: Model, kept: KeptSummary, prepared: Prepared, tolerance: float) -> Fit:
    old, plan = kept.summary, prepared.plan
    if plan.target != model.plan.target:
        raise InputError("This model cannot be updated: under its even power, the new targets have the other sign.")
    if plan.missing == "fill" and prepared.observed.keys() != kept.observed.keys():
        raise InputError("This model fills gaps, so its new rows must be a table, not an array.")
    if plan != model.plan and plan.width <= SUMMARY_WIDTH:
        old = rooted_without_rows(old).mapped(*column_map(model.plan, plan, old.center))
    descent = DescentOptions(cost=model.descent.cost_name, tolerance=tolerance)
    for careful in (False, True):
        summary = merged(old, summary_of(prepared), prepared.rows, plan.intercept, careful)
        fit = fit_summary(summary, plan, _options_of(model.objective), descent)
        if fit.run.failure is None:
            return fit
    error = fit.run.error
    looser = f", or accept that with {option('tolerance', float(f'{2 * error:.0e}'))}" if error < 1e-2 else ""
    raise InputError(
        f"This model cannot be updated: its summary is too ill-conditioned. Without the old rows the error bound "
        f"is {error:.2g}, and the tolerance is {tolerance:g}. Fit it again on all the rows{looser}."
    )


def _evaluation_of(model: Model) -> EvaluationOptions:
    """Classical errors in place of robust ones would claim more than the user was willing to."""
    if model.inference is not None:
        return EvaluationOptions(model.inference.kind, confidence=model.inference.confidence)
    return EvaluationOptions("hc1" if any(WITHOUT_ROWS in note.message for note in model.notes) else "classical")


def _joined_account(model: Model, kept: KeptSummary, new: Account, prepared: Prepared, rows: int) -> Account:
    old_rows, extremes = kept.summary.rows, new.extremes_for(prepared.plan)
    # An older file has only the reach, whose middle third is about the range.
    old = (
        kept.extremes
        if kept.extremes is not None or model.reach is None
        else np.quantile(model.reach, [1 / 3, 2 / 3], 0)
    )
    added = Note("updated", f"Added {counted(rows - old_rows, 'row')} to the {old_rows:,} that the model had used.")
    return Account(
        model.quality.rows_read + new.rows_read,
        model.quality.weighted or new.weighted,
        (added, *(note for note in model.notes if note.code == "column-left-out"), *new.notes),
        new.observed,
        _level_counts(model, prepared),
        {name: kept.extents[name].merge(extent) for name, extent in new.extents.items() if name in kept.extents},
        extremes=None if old is None or extremes is None else np.sort([*old, *extremes], axis=0)[[0, -1]],
    )


def _level_counts(model: Model, prepared: Prepared) -> dict[str, tuple[int, ...]]:
    counts = {}
    for name, old in model.level_counts.items():
        before = dict(zip(model.plan.levels[name], old, strict=True))
        new = zip(prepared.plan.levels[name], prepared.level_counts[name], strict=True)
        counts[name] = tuple(before.get(level, 0) + rows for level, rows in new)
    return counts
