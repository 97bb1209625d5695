"""From a finished descent to a model: its quality, its inference, and the notes on how to read it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from gradfit.arrays import UNIT, finite
from gradfit.certificates.rank import Alias
from gradfit.descent.losses import Huber, Quantile
from gradfit.inference.bread import Withheld
from gradfit.inference.figures import Quality
from gradfit.inference.standard_errors import diagnose, infer
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.model.model import Criterion, Descent, KeptSummary, Model
from gradfit.options import DescentOptions, EvaluationOptions
from gradfit.records import replace
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Run
from gradfit.terms.expressions import Call, columns_in, invertible, name_of
from gradfit.terms.plan import Plan

_DATA_ROUNDING = 16 * UNIT
_MANY_LEVELS = 300


def assess(
    problem: Problem,
    run: Run,
    plan: Plan,
    descent: DescentOptions,
    evaluation: EvaluationOptions,
    absorbed: tuple[int, int] = (0, 0),
) -> Model:
    """`absorbed` counts the parameters of any fixed effects: all of them, and those that clusters count."""
    return with_inference(describe(problem, run, plan, descent), problem, run, evaluation, absorbed)


def describe(problem: Problem, run: Run, plan: Plan, descent: DescentOptions) -> Model:
    """The model without its standard errors and its summary."""
    quality = _quality(problem, run)
    notes = *_column_notes(problem, run, plan), *_fit_notes(problem, run, plan, quality)
    return Model(run.line, quality, _descent(problem, run, descent), _objective(problem, run), plan, notes)


def with_inference(
    model: Model, problem: Problem, run: Run, evaluation: EvaluationOptions, absorbed: tuple[int, int] = (0, 0)
) -> Model:
    quality, notes = model.quality, list(model.notes)
    inference = diagnostics = root = None
    try:
        inference, root, remarks = infer(problem, run, quality, evaluation, *absorbed)
        notes += remarks
        diagnostics = diagnose(problem, run, quality) if evaluation.diagnostics else None
    except Withheld as reason:
        withheld = "standard errors or diagnostics" if evaluation.diagnostics else "standard errors"
        notes.append(Note("inference-withheld", f"No {withheld}: {reason}."))
    kept = None
    if problem.design is not None:
        summary = problem.summary_for_updates() if evaluation.keep_summary else problem.design.summary
        kept = KeptSummary(
            summary, problem.scaling.x_scale, root, {}, summary.weight != summary.rows or bool(summary.log_weights)
        )
    line = run.line
    if root is not None and run.optimizer != "auto":  # intervals are measured from the center of the data
        center = problem.scaling.x_center
        line = replace(line, center=center, level=math.fsum([line.level, *(center - line.center) * line.slopes]))
    return replace(model, line=line, notes=tuple(notes), inference=inference, diagnostics=diagnostics, kept=kept)


def _quality(problem: Problem, run: Run) -> Quality:
    summary, scaling, design = problem.summary, problem.scaling, problem.design
    total, rmse = problem.total_squares, math.sqrt(run.squares / summary.weight)
    # Exact means that the residuals are no more than the rounding of the numbers that went into them.
    sizes = np.hypot(summary.moments.spread, summary.center)
    rounding = min(_DATA_ROUNDING * (sizes[:-1].dot(np.abs(run.line.slopes)) + sizes[-1]), 1e-6 * scaling.y_scale)
    if problem.rows is None and design is not None and (root := design.hessian.root) is not None:
        # Without the rows, a residual below the summary's own rounding cannot be seen.
        unseen = root.rounding + (math.sqrt(8 * UNIT) if root.blur else 0.0)
        rounding = max(rounding, unseen * design.objective.reach(run.optimum.point.theta) * scaling.y_scale)
    exact = run.status == "converged" and math.sqrt(run.optimum.point.squares / summary.weight) <= rounding
    r_squared = finite(1 - run.squares / total) if total > 0 and summary.moments.spread[-1] > 0 else None
    return Quality(summary.rows, summary.rows, r_squared, scaling.centered, finite(rmse), bool(exact))


def _descent(problem: Problem, run: Run, options: DescentOptions) -> Descent:
    by_rows = not problem.loss.quadratic or options.batch_size is not None
    return Descent(
        run.status,
        run.optimizer,
        "matrix-free" if problem.design is None else "rows" if by_rows else "summary",
        run.steps,
        finite(run.cost),
        cast(Any, options.cost),
        finite(run.error),
        run.certificate.kind,
        problem.tolerance,
        finite(run.learning_rate),
        finite(run.stable_limit),
        run.standardized,
        options.batch_size,
        run.recorder.newton_steps,
        cast(Any, options.spread),
        tuple(map(finite, run.theta.tolist())) if run.standardized and run.theta is not None else None,
    )


def _objective(problem: Problem, run: Run) -> Criterion:
    options, loss = problem.objective, run.optimum.loss
    return Criterion(
        loss.name,
        finite(loss.huber_delta) if isinstance(loss, Huber) else None,
        loss.quantile if isinstance(loss, Quantile) else None,
        float(options.l1),
        float(options.l2),
        cast(Any, options.penalty_scale),
        options.nonnegative,
        tuple((term, finite(low), finite(high)) for term, low, high in options.bounds),
        None,
    )


def _column_notes(problem: Problem, run: Run, plan: Plan) -> Iterator[Note]:
    scaling, automatic = problem.scaling, run.optimizer == "auto"
    outcome = "coefficient is 0" if automatic else "coefficient is not determined by the data"
    constant = [index for index in scaling.constant.nonzero()[0].tolist() if index != scaling.anchor]
    if constant:
        names = listed(quoted(plan.names[index]) for index in constant)
        subject = "is constant, so its" if len(constant) == 1 else "are constant, so each one's"
        yield Note("constant-column", f"{names} {subject} {outcome}.", warn=True)
    if scaling.anchor is not None:
        yield Note("own-intercept", f"{quoted(plan.names[scaling.anchor])} is constant, and acts as the intercept.")
    aliases = []
    for alias in () if problem.design is None else problem.design.aliases:
        categories = {plan.categories[place] for place in (alias.index - 1, *alias.parent_terms)}
        if len(categories) > 1 or None in categories or not problem.objective.penalized:  # else, just two levels of one
            aliases.append(alias)
    yield from collinear_notes(aliases, plan, outcome)
    if problem.design is None and (large := [name for name, own in plan.levels.items() if len(own) > _MANY_LEVELS]):
        message = (
            f"So many levels make this fit matrix-free. Least squares with {option('absorb', ','.join(large))} fits "
            "their effects without listing them, far faster, and gives standard errors."
        )
        yield Note("could-absorb", message)
    terms = problem.size - int(np.count_nonzero(scaling.fixed))
    if terms > problem.summary.rows and not problem.objective.penalized:
        which = "This one has the smallest standardized slopes (minimum norm)" if automatic else "This is one of them"
        if not problem.loss.quadratic:
            which = "This is one of them"
        message = (
            f"With {terms:,} coefficients and {counted(problem.summary.rows, 'row')}, many fits are equally good. "
            f"{which}; {option('l2', 'cv')} or {option('l1', 'cv')} usually predicts better."
        )
        yield Note("minimum-norm", message, warn=True)


def collinear_notes(aliases: list[Alias], plan: Plan, outcome: str, also: str = "") -> Iterator[Note]:
    left_out: dict[str, list[str]] = {}
    for alias in sorted(aliases, key=lambda alias: alias.index):
        left_out.setdefault(_parents(plan, alias), []).append(quoted(plan.names[alias.index - 1]))
    for parents, children in left_out.items():
        verb, whose = ("is", "its") if len(children) == 1 else ("are", "each one's")
        message = f"{listed(children)} {verb} collinear with {parents}{also}, so {whose} {outcome}."
        yield Note("collinear-column", message, warn=True)


def _parents(plan: Plan, alias: Alias) -> str:
    """The terms that determine another. Several levels of one category go by the category's name."""
    own, places = plan.categories[alias.index - 1], alias.parent_terms.tolist()
    levels = Counter(plan.categories[place] for place in places)
    whole = {name for name, count in levels.items() if count > 1} - {None, own}
    names = (plan.categories[place] if plan.categories[place] in whole else plan.names[place] for place in places)
    return listed(map(quoted, dict.fromkeys(names)), 6) or "the intercept"


def _fit_notes(problem: Problem, run: Run, plan: Plan, quality: Quality) -> Iterator[Note]:
    target = quoted(name_of(plan.target))
    if run.status == "stopped":
        message = (
            f"After the steps that were asked for, the coefficients are {run.error:.2g} from the optimum, in "
            "standardized units."
        )
        yield Note("stopped-short", message)
    if run.recorder.stride > 1:
        yield Note("history-thinned", f"To save memory, the history keeps one step in {run.recorder.stride:,}.")
    if quality.r_squared is None and run.failure is None:
        yield Note("constant-target", f"The target {target} is constant, so R² is undefined.", warn=True)
    elif quality.exact and np.count_nonzero(~problem.scaling.fixed) < problem.summary.rows:
        involved = np.flatnonzero(
            np.abs(run.optimum.point.theta[1:]) > 1e-8 * np.abs(run.optimum.point.theta[1:]).max(initial=0.0)
        )
        message = (
            f"The fit is exact: {target} is determined by {listed(quoted(plan.names[index]) for index in involved)}. "
            "Standard errors are 0, and there is no t or p. "
            "On real data, this means that the target leaked into the features."
        )
        yield Note("exact-fit", message, warn=True)
    if not quality.centered:
        yield Note("uncentered-r-squared", "Without an intercept, R² is uncentered: it compares the fit with zero.")
    if isinstance(plan.target, Call):
        yield Note("transformed-target", f"The coefficients and R² are on the scale of {target}. {_way_back(plan)}")


def _way_back(plan: Plan) -> str:
    if not invertible(plan.target):
        return "So are the predictions, since it is not a function of one column."
    column = columns_in(plan.target)[0]
    inverses = {"log": "exp(ŷ)", "log1p": "exp(ŷ) − 1", "log10": "10^ŷ", "log2": "2^ŷ", "sqrt": "ŷ²", "exp": "log(ŷ)"}
    how = next((text for name, text in inverses.items() if plan.target == Call(name, (column,))), "its inverse at ŷ")
    return f"Predictions are {how}, in the units of {quoted(column)}: a median, not a mean."
