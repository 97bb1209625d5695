"""Textbook descent: the named update rule, applied exactly, and a judgement of where it leads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent import rules
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, descend
from gradfit.descent.problem import Optimum, Problem, Run
from gradfit.descent.textbook_cost import TextbookCost
from gradfit.messages import counted, option
from gradfit.options import OPTIMIZERS, DescentOptions
from gradfit.passes.gradient import UNLIMITED, longest_row

STEP_BUDGET = 100_000
_ROW_BUDGET = 5e9  # cells, for runs whose every step is a pass over the rows
_COSINE_STEPS = 20_000  # without a count, the cosine schedule reaches zero here
_EPOCHS = 50
_RUNAWAY = 1e6  # where no stable limit is known, a cost this many times the first has diverged
_STILL_RISING = 10  # and so has a run that ends this many times above its start, on its way up


@dataclass(frozen=True)
class Settings:
    """A run with every default filled in."""

    rule: int
    rate: float
    beta: float
    epsilon: float
    schedule: str
    passes: int  # steps, or epochs of mini-batches
    batch_size: int | None
    derived: bool  # the rate came from the data
    seed: int


class FullBatch:
    """One update from the gradient over all the rows."""

    def __init__(self, cost: TextbookCost, settings: Settings) -> None:
        self._cost, self._settings = cost, settings
        self._memory: tuple[rules.Number, rules.Number] = 0.0, 0.0
        self._taken = 0

    def step(self, point: Point) -> Point:
        run, penalty = self._settings, self._cost.penalty
        rate = run.rate * rules.decay(run.schedule, self._taken, run.passes)
        self._taken += 1
        theta, v, s = rules.update(
            run.rule, point.theta, point.gradient, *self._memory, rate, run.beta, run.epsilon, self._taken
        )
        self._memory = v, s
        return self._cost.at(theta if penalty is None else penalty.within(penalty.shrink(theta, rate)))


def cost_for(problem: Problem, optimum: Optimum, options: DescentOptions) -> TextbookCost:
    standardize = options.learning_rate is None if options.standardize is None else options.standardize
    return TextbookCost(problem, optimum, options.cost, standardize)


def _settings(cost: TextbookCost, options: DescentOptions, count: int | None) -> Settings:
    problem = cost.problem
    rule = rules.GD if options.optimizer == "auto" else OPTIMIZERS.index(options.optimizer)
    batch_size = options.batch_size and min(options.batch_size, problem.summary.rows)
    budget = _ROW_BUDGET / (problem.summary.rows * problem.size if cost.from_rows else problem.size**2)
    passes = int(min(max(budget, 1000), STEP_BUDGET)) if count is None else count
    derived = options.learning_rate is None
    # Noise from mini-batches, and the normalized steps of RMSProp and Adam, die down only if the rate does.
    schedule = options.schedule or ("cosine" if derived and (batch_size or rule >= rules.RMSPROP) else "constant")
    if count is None and schedule == "cosine":
        passes = min(passes, _COSINE_STEPS)
    rate, epsilon = options.learning_rate or 0.0, rules.EPSILON
    if derived and rule >= rules.ADAGRAD:
        # These rules move a parameter by about the rate at each update, so it takes the target's units.
        moments = problem.summary.moments
        size = float(np.hypot(moments.spread[-1], moments.center[-1])) or 1.0
        updates = passes * (problem.summary.rows / batch_size if batch_size else 1)
        rate = size if rule == rules.ADAGRAD else size * min(max(30 / max(updates, 1), 1e-3), 0.3)
        epsilon *= size * problem.cost_factor(options.cost, batch_size)
    elif derived:
        rate = _safe_rate(cost, batch_size) * (1 - options.momentum if batch_size and rule != rules.GD else 1)
    return Settings(rule, rate, options.momentum, epsilon, schedule, passes, batch_size, derived, options.seed)


def _safe_rate(cost: TextbookCost, batch_size: int | None) -> float:
    """1/L; for mini-batches 1/(L + the largest squared row ÷ the batch size), since one rare row can ruin a batch."""
    problem = cost.problem
    if batch_size is None:
        return 1 / (cost.largest_curvature or 1.0)
    assert problem.rows is not None
    longest = problem.rows.map(partial(longest_row, center=cost.origin, units=cost.units[1:])).reduce(max)
    mean_weight = problem.summary.weight / problem.summary.rows
    curvature = cost.largest_curvature / cost.factor + longest / mean_weight / batch_size
    return 1 / (curvature * problem.cost_factor(cost.name, batch_size * mean_weight))


def run_textbook(
    cost: TextbookCost,
    options: DescentOptions,
    start: Floats | None = None,
    watch: Callable[[Point], None] | None = None,
    overshoot: float = 1.0,
) -> Run:
    """Run from `start`, an intercept and slopes, or from zero. `watch` sees every point, the first included.

    A run above its stable limit ends once its cost is `overshoot` times the first.
    """
    problem, recorder = cost.problem, Recorder(cost.problem.size)
    count = options.steps if options.steps is not None else options.epochs
    count = _EPOCHS if count is None and options.batch_size else count
    settings = _settings(cost, options, count)
    step: Callable[[Point], Point]
    if settings.batch_size is None:
        step = FullBatch(cost, settings).step
    else:
        from gradfit.descent.epochs import MiniBatches

        step = MiniBatches(cost, settings).step

    def record(point: Point) -> None:
        recorder.add(point.cost, cost.parameters(point.theta))
        if watch is not None:
            watch(point)

    origin = cost.at(np.zeros(problem.size))
    first = origin if start is None else cost.at(cost.theta(start))
    record(first)
    limit = None
    if settings.batch_size in (None, problem.summary.rows) and cost.limits == UNLIMITED:
        limit = rules.stable_limit(settings.rule, cost.largest_curvature, settings.beta)
    bounded = problem.ranges is not None
    doomed = limit is not None and settings.rate > limit and settings.schedule == "constant" and not bounded
    may_run_away = settings.rule < rules.ADAGRAD and cost.limits == UNLIMITED  # the others' steps have a largest size
    safe = limit is not None and settings.rate <= limit
    ceiling = max(first.cost, origin.cost) if may_run_away and not safe else np.inf

    def diverged(point: Point) -> bool:
        return (
            recorder.steps >= 3 and point.cost > overshoot * first.cost if doomed else point.cost > _RUNAWAY * ceiling
        )

    def finished(point: Point) -> bool:
        return diverged(point) or (count is None and not doomed and cost.error(point) <= problem.tolerance)

    end = descend(first, step, finished, settings.passes, record)
    history = recorder.history()
    with np.errstate(over="ignore", invalid="ignore"):
        error, squares = cost.error(end), cost.squares(end.theta)
    overflowed = recorder.steps < settings.passes and not finished(end)
    rising = end.cost > _STILL_RISING * ceiling and end.cost > history.cost[max(len(history.cost) - 2, 0)]
    kind = "bound" if cost.optimum.softness is None else "estimate"
    run = Run(cost.line(end.theta), "converged", OPTIMIZERS[settings.rule], history, squares, error, kind, cost.optimum)
    run = replace(run, learning_rate=settings.rate, stable_limit=limit, standardized=cost.standardized)
    if error <= problem.tolerance:
        return run
    if (doomed and settings.passes) or overflowed or diverged(end) or rising:
        return replace(run, status="diverged", failure=_divergence(run, settings, overflowed))
    if count is not None:
        return replace(run, status="stopped")
    return replace(run, status="not-converged", failure=_exhaustion(run, problem.tolerance))


def _remedies(run: Run, first: str) -> str:
    standardize = "" if run.standardized else f" add {option('standardize', True)},"
    return f"{first},{standardize} or leave out {option('learning_rate')}."


def _divergence(run: Run, settings: Settings, overflowed: bool) -> str:
    first, steps = run.history.cost[0], counted(run.steps, "epoch" if settings.batch_size else "step")
    if run.cost > first:
        happened = f"the cost rose from {first:.4g} to {run.cost:.4g} in {steps}"
    elif overflowed:
        happened = f"the cost rose from {first:.4g} past the largest number there is"
    else:
        happened = f"after {steps} the cost is {run.cost:.4g}, but the steps overshoot and it will grow without limit"
    if run.stable_limit is not None and settings.rate > run.stable_limit:
        digits = 4 if settings.rate > 1.001 * run.stable_limit else 10
        why = (
            f"The learning rate {settings.rate:.10g} is above this table's stable limit, {run.stable_limit:.{digits}g}."
        )
    else:
        why = f"The learning rate {settings.rate:g} is too large for these rows."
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
