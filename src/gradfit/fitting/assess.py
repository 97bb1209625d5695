"""From a finished fit to a model: its quality, its inference, and what it keeps for later questions."""

import math
from typing import Any, cast

import numpy as np

from gradfit.arrays import UNIT, Floats, finite, is_sparse
from gradfit.descent.losses import Likelihood
from gradfit.fitting.fit import Account, Fit
from gradfit.fitting.notes import emptied_levels, notes_on
from gradfit.inference.bread import Withheld
from gradfit.inference.figures import Variation, gaussian_likelihood
from gradfit.inference.standard_errors import Inferred, diagnose, infer
from gradfit.messages import Note
from gradfit.model.extrapolation import reach_of
from gradfit.model.model import Criterion, Descent, KeptSummary, Model
from gradfit.model.relations import relations_of
from gradfit.passes.roles import TARGET, TERMS
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.solvers.likelihood import null_deviance
from gradfit.solvers.problems import SummaryProblem
from gradfit.solvers.solve import descending
from gradfit.terms.extents import Extent
from gradfit.terms.plan import Plan

_DATA_ROUNDING = 16 * UNIT


def first_notes(fit: Fit) -> tuple[Note, ...]:
    """Those of the outline, which take less time than the rest of it."""
    return notes_on(fit, _variation(fit))


def outline(fit: Fit, variation: Variation | None = None) -> Model:
    """What is known at once: the coefficients, the descent, and every note that warns."""
    variation = variation or _variation(fit)
    quality = variation.quality(fit.account.rows_read, fit.account.weighted)
    criterion = Criterion.of(fit.problem.objective, fit.run.optimum.loss, fit.searched)
    return Model(fit.run.line, quality, _descent(fit), criterion, fit.plan, notes_on(fit, variation))


def assess(fit: Fit) -> Model:
    """The outline, with standard errors and all that predictions, tests and updates need."""
    variation = _variation(fit)
    model = outline(fit, variation)
    problem, run, account, evaluation = fit.problem, fit.run, fit.account, fit.evaluation
    account = replace(account, extremes=account.extremes_for(fit.plan))
    inference = diagnostics = root = kept = None
    with descending(problem):
        try:
            inference, root, remarks = inferred(fit, variation)
            diagnostics = diagnose(problem, run, variation.exact, account.timeline) if evaluation.diagnostics else None
        except Withheld as reason:
            remarks = (reason.note("standard errors" + " or diagnostics" * evaluation.diagnostics),)
        if isinstance(problem, SummaryProblem):
            summary = problem.summary_for_updates() if evaluation.keep_summary else problem.design.summary
            summary = fit.with_aliases or summary
            kept = kept_summary(summary, problem.scaling.x_scale, root, fit.plan, account)

    line = run.line
    if root is not None and run.optimizer != "auto":  # intervals are measured from the center of the data
        center = problem.scaling.x_center
        line = replace(line, center=center, level=math.fsum([line.level, *(center - line.center) * line.slopes]))
    sparse = account.sample and is_sparse(account.sample.kept.x)  # whose extremes are known only for a sample
    return replace(
        model,
        line=line,
        notes=(*model.notes, *remarks),
        inference=inference,
        diagnostics=diagnostics,
        kept=kept,
        level_counts=_level_counts(fit),
        reach=None if account.extremes is None or sparse else reach_of(account.extremes),
        relations=relations_of(problem) if run.optimizer == "auto" and not fit.absorbed else (),
        absorbed=fit.absorbed,
        instruments=fit.instruments,
    )


def inferred(fit: Fit, variation: Variation | None = None) -> Inferred:
    """Raises `Withheld` if standard errors would mislead."""
    return infer(fit.problem, fit.run, variation or _variation(fit), fit.evaluation, fit.account.timeline)


def _level_counts(fit: Fit) -> dict[str, tuple[int, ...]]:
    counts = dict(fit.account.level_counts)
    for name, levels in emptied_levels(fit).items():
        counts[name] = tuple(rows * (level not in levels) for level, rows in enumerate(counts[name]))
    return counts


def kept_summary(summary: Summary, scale: Floats, root: Floats | None, plan: Plan, account: Account) -> KeptSummary:
    extents = dict(account.extents)
    if account.extremes is not None and not plan.absorbed:  # a feature that is a term has the term's extent
        means = summary.moments.mean_with() if account.means is None else account.means
        figures = np.vstack([means[plan.numeric_places], account.extremes]).T.tolist()
        of_terms = dict(zip(plan.numeric_places, figures, strict=True))
        extents |= {name: Extent(summary.weight, *of_terms[plan.starts[term]]) for name, term in plan.bare.items()}
    weighted = summary.weight != summary.rows or bool(summary.log_weights)
    summary = replace(summary, extremes=None, roundings=None)  # the account has those of the numeric terms
    return KeptSummary(summary, scale, root, account.observed, weighted, extents, account.extremes)


def _variation(fit: Fit) -> Variation:
    problem, summary = fit.problem, fit.problem.summary
    if isinstance(problem.loss, Likelihood):
        targets, deviance, null = problem.likelihood.targets, fit.run.squares, null_deviance(problem)
        log_likelihood = -(deviance / 2 + targets.lowest + targets.constant)
        null *= null > _DATA_ROUNDING * abs(targets.lowest)  # or else the target is constant
        figures = deviance, null, null, problem.scaling.centered, log_likelihood
        return Variation(summary.rows, summary.weight, *figures, least_squares=False, likelihood=True)
    squares, exact, least_squares = fit.run.squares, _is_exact(fit), problem.loss.quadratic
    explainable = problem.total_squares if summary.moments.spread[TARGET] > 0 else 0.0
    gaussian = least_squares and not exact and not fit.instruments
    log_weights = getattr(summary, "log_weights", 0.0)
    return Variation(
        rows=summary.rows,
        weight=summary.weight,
        squares=squares,
        total=explainable if fit.total_squares is None else fit.total_squares,
        explainable=explainable,
        centered=bool(fit.absorbed) or problem.scaling.centered,
        log_likelihood=gaussian_likelihood(squares, summary.rows, log_weights) if gaussian else None,
        least_squares=least_squares,
        exact=exact,
        absorbed=fit.absorbed.parameters if fit.absorbed else 0,
        in_clusters=fit.in_clusters,
    )


def _is_exact(fit: Fit) -> bool:
    """Whether the residuals are no more than the rounding of the numbers that went into them."""
    problem, run, summary, unit = fit.problem, fit.run, fit.problem.summary, fit.problem.scaling.y_scale
    residual = math.sqrt(run.optimum.point.squares / summary.weight)
    if run.status != "converged" or residual > 1e-3 * unit:
        return False
    sizes = np.hypot(summary.moments.spread, summary.center)
    rounding = min(_DATA_ROUNDING * (sizes[TERMS].dot(np.abs(run.line.slopes)) + sizes[TARGET]), 1e-6 * unit)
    if (
        problem.rows is None
        and isinstance(problem, SummaryProblem)
        and (root := problem.design.hessian.root) is not None
    ):
        # Without the rows, a residual below the summary's own rounding cannot be seen.
        unseen = root.rounding + (math.sqrt(8 * UNIT) if root.blur else 0.0)
        rounding = max(rounding, unseen * problem.design.objective.magnitude(run.optimum.point.theta) * unit)
    return bool(residual <= rounding)


def _descent(fit: Fit) -> Descent:
    problem, run, options = fit.problem, fit.run, fit.descent
    return Descent(
        run.status,
        run.optimizer,
        problem.route if options.batch_size is None else "rows",
        run.steps,
        finite(run.cost),
        cast(Any, options.cost),
        finite(run.error),
        run.certificate.kind,
        run.certificate.tolerance,
        finite(run.learning_rate),
        finite(run.stable_limit),
        run.standardized,
        options.batch_size,
        run.recorder.newton_steps,
        cast(Any, options.spread),
        tuple(map(finite, run.theta.tolist())) if run.standardized and run.theta is not None else None,
    )
