"""Textbook descent: the named update rule, applied exactly, and a judgement of where it leads."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats
from gradfit.descent import rules
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Objective, Point, Reason, Rule, descend
from gradfit.descent.losses import Likelihood
from gradfit.descent.rules import OPTIMIZERS, Optimizer
from gradfit.errors import InputError
from gradfit.messages import counted, option
from gradfit.options import DescentOptions
from gradfit.passes import compiled
from gradfit.passes.gradient import longest_row
from gradfit.records import replace
from gradfit.routes import LARGE_CELLS
from gradfit.solvers import batches
from gradfit.solvers.automatic import no_optimum
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run
from gradfit.solvers.textbook_cost import TextbookCost

STEP_BUDGET = 100_000
_ROW_BUDGET = 5e9  # cells, for runs whose every step is a pass over the rows
_COSINE_STEPS = 20_000  # without a count, the cosine schedule reaches zero here
_ENDLESS_STEPS = 1000  # without a count, where there is no optimum: enough to show the trend
_EPOCHS = 50
_RUNAWAY = 1e6  # where no stable limit is known, a cost this many times the first has diverged
_STILL_RISING = 10  # and so has a run that ends this many times above its start, on its way up


def cost_for(problem: Problem, options: DescentOptions) -> TextbookCost:
    if problem.textbook_spread != options.spread:
        problem = replace(problem, textbook_spread=options.spread)
    return TextbookCost(problem, options.cost, options.standardizes)


def _optimizer(cost: TextbookCost, options: DescentOptions, count: int | None, batch_size: int | None) -> Optimizer:
    """With every default filled in. Its `total` counts steps, or epochs of mini-batches."""
    problem = cost.problem
    rule = rules.GD if options.optimizer == "auto" else OPTIMIZERS.index(options.optimizer)
    budget = _ROW_BUDGET / (problem.summary.rows * problem.size if cost.from_rows else problem.size**2)
    passes = int(min(max(budget, 1000), STEP_BUDGET)) if count is None else count
    if count is None and cost.optimum.separation is not None:
        passes = _ENDLESS_STEPS
    derived = options.learning_rate is None
    # Noise from mini-batches, and the normalized steps of RMSProp and Adam, die down only if the rate does.
    schedule = options.schedule or ("cosine" if derived and (batch_size or rule >= rules.RMSPROP) else "constant")
    if count is None and schedule == "cosine":
        passes = min(passes, _COSINE_STEPS)
    rate = options.learning_rate or 0.0
    epsilon = rules.EPSILON
    if derived and rule >= rules.ADAGRAD:
        # These rules move a parameter by about the rate at each update, so it takes the target's units.
        size = 1.0 if isinstance(cost.loss, Likelihood) else problem.summary.moments.target_size or 1.0
        updates = passes * (problem.summary.rows / batch_size if batch_size else 1)
        rate = size if rule == rules.ADAGRAD else size * min(max(30 / max(updates, 1), 1e-3), 0.3)
        epsilon *= size * problem.cost_factor(options.cost, batch_size)
    elif derived:
        rate = safe_rate(cost, batch_size) * (1 - options.momentum if batch_size and rule != rules.GD else 1)
    return Optimizer(rate, rule, options.momentum, epsilon, schedule, passes, cost.penalty)


def safe_rate(cost: TextbookCost, batch_size: int | None) -> float:
    """1/L; for mini-batches 1/(L + the largest squared row ÷ the batch size), since one rare row can ruin a batch."""
    if batch_size is None:
        return 1 / (cost.largest_curvature or 1.0)
    longest = cost.problem.stream.map(partial(longest_row, center=cost.origin, units=cost.units[1:])).reduce(max)
    curvature = batch_size * cost.mean_weight * cost.largest_curvature / cost.factor + cost.row_curvature * longest
    return 1 / (curvature * cost.share(batch_size))


def _on_batches(
    cost: TextbookCost, optimizer: Optimizer, size: int, options: DescentOptions
) -> Rule[Objective, Point, Any]:
    problem = cost.problem
    rows = problem.whole
    if rows is not None and (rows.compiled is False or problem.shape.fits_in(LARGE_CELLS)):  # NumPy takes a dense copy
        seconds = optimizer.total * (1e-5 * len(rows) / size + 3e-9 * len(rows) * problem.size)
        if not compiled.repays(("mini-batches", optimizer.rule, cost.loss.name), seconds, rows.compiled):
            return batches.Epochs(cost, optimizer, rows, size, options)
    if problem.stream.head().map(lambda block: block.compiled is False).fold(max):
        raise InputError(f"Mini-batches on a table this large need a kernel. Leave out {option('compiled', False)}.")
    from gradfit.solvers.compiled_batches import CompiledEpochs

    return CompiledEpochs(cost, optimizer, size, options)


def run_textbook(
    cost: TextbookCost,
    options: DescentOptions,
    start: Floats | None = None,
    watch: Callable[[Point], None] | None = None,
    overshoot: float = 1.0,
    rule: Rule[Objective, Point, Any] | None = None,
) -> Run:
    """Run from `start`, an intercept and slopes, or from zero. `watch` sees every point, the first included.

    A run above its stable limit ends once its cost is `overshoot` times the first. A lesson gives its own
    `rule`, whose step is one mini-batch and not an epoch of them.
    """
    problem = cost.problem
    recorder = Recorder(problem.size, cost.parameters)
    count = options.steps if options.steps is not None else options.epochs
    count = _EPOCHS if count is None and options.batch_size else count
    batch_size = options.batch_size and min(options.batch_size, problem.summary.rows)
    optimizer = _optimizer(cost, options, count, batch_size)
    unit = "epoch" if batch_size and rule is None else "step"
    noisy = rule is not None  # one batch may lower the cost of a run that diverges
    rule = rule or (_on_batches(cost, optimizer, batch_size, options) if batch_size else optimizer)

    def record(point: Point) -> None:
        recorder.add(point)
        progress.report("Descending", recorder.steps / max(optimizer.total, 1))
        if watch is not None:
            watch(point)

    origin = cost.at(np.zeros(problem.size))
    first = origin if start is None else cost.at(cost.theta(start))
    record(first)
    limit = None
    if batch_size in (None, problem.summary.rows) and cost.loss.quadratic:
        limit = rules.stable_limit(optimizer.rule, cost.largest_curvature, optimizer.beta)
    unstable = limit is not None and optimizer.rate > limit
    doomed = unstable and optimizer.schedule == "constant" and problem.ranges is None
    # The steps of the other rules and losses have a largest size.
    unbounded = cost.loss.derivative(math.inf, 0.0) == math.inf
    may_run_away = optimizer.rule < rules.ADAGRAD and unbounded and (limit is None or unstable)
    usual = max(first.cost, origin.cost) if may_run_away else math.inf

    end = descend(
        cost.objective,
        rule,
        first,
        optimizer.total,
        finished=None if count is not None or doomed else lambda point: cost.certificate(point).converged,
        record=record if watch or progress.listener.get() else recorder.add,
        ceiling=overshoot * first.cost if doomed else max(overshoot, _RUNAWAY) * usual,
    )
    history = recorder.history()
    theta = end.point.theta
    with np.errstate(over="ignore", invalid="ignore"):
        certificate = cost.certificate(end.point)
        squares = cost.squares(theta)
    run = Run(
        cost.line(theta),
        recorder,
        float(history.cost[-1]),
        squares,
        certificate,
        cost.optimum,
        OPTIMIZERS[optimizer.rule],
        learning_rate=optimizer.rate,
        stable_limit=limit,
        standardized=cost.standardized,
        theta=theta,
    )
    if certificate.converged:
        return run
    rising = run.cost > _STILL_RISING * usual and (noisy or run.cost > history.cost[-2:][0])
    if end.reason == Reason.DIVERGED or (doomed and optimizer.total) or rising:
        return replace(run, diverged=True, failure=_divergence(run, unit, overflowed=end.reason == Reason.DIVERGED))
    if count is not None:
        return run
    separation = cost.optimum.separation
    return replace(run, failure=no_optimum(problem, separation) if separation else _exhaustion(run, problem.tolerance))


def _remedies(run: Run, first: str) -> str:
    standardize = "" if run.standardized else f" add {option('standardize', True)},"
    return f"{first},{standardize} or leave out {option('learning_rate')}."


def _divergence(run: Run, unit: str, overflowed: bool) -> str:
    first = run.history.cost[0]
    steps = counted(run.steps, unit)
    rate = run.learning_rate or 0.0
    if run.cost > first:
        happened = f"the cost rose from {first:.4g} to {run.cost:.4g} in {steps}"
    elif overflowed:
        happened = f"the cost rose from {first:.4g} past the largest number there is"
    else:
        happened = f"after {steps} the cost is {run.cost:.4g}, but the steps overshoot and it will grow without limit"
    if run.stable_limit is not None and rate > run.stable_limit:
        digits = 4 if rate > 1.001 * run.stable_limit else 10
        why = f"The learning rate {rate:.10g} is above this table's stable limit, {run.stable_limit:.{digits}g}."
    else:
        why = f"The learning rate {rate:g} is too large for these rows."
    return f"Diverged: {happened}.\n{why}\n{_remedies(run, 'Use a smaller rate')}"


def _exhaustion(run: Run, tolerance: float) -> str:
    if run.stable_limit is None:
        why = f"{run.optimizer} moves too slowly, or circles the optimum, at the rate {run.learning_rate:g}."
    else:
        why = (
            f"The rate {run.learning_rate:g} makes slow progress along the cost's flattest direction; "
            f"the stable limit is {run.stable_limit:.4g}."
        )
    remedy = _remedies(run, f"Give {option('steps')} to stop at a count")
    return (
        f"Not converged: after {counted(run.steps, 'step')} the error bound is {run.error:.2g}, and the tolerance is "
        f"{tolerance:g}.\n{why}\n{remedy[:-1]} and {option('optimizer')}."
    )
