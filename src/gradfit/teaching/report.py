"""The report: the runs behind its sliders, its worked step and its diagnostics. This imports Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.descent.losses import SQUARED, Likelihood
from gradfit.fitting.assess import assess
from gradfit.fitting.fit import Fit
from gradfit.fitting.workings import Workings
from gradfit.messages import counted, option
from gradfit.model.model import Model
from gradfit.options import DescentOptions, EvaluationOptions, ObjectiveOptions
from gradfit.passes.sample import Sample
from gradfit.records import replace
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run
from gradfit.solvers.solve import descending, solve
from gradfit.solvers.textbook import cost_for
from gradfit.teaching.explain import Explanation
from gradfit.teaching.rows import MOST_TERMS
from gradfit.teaching.runs import Runner, Trial
from gradfit.teaching.working import Working
from gradfit.views.layout.document import Document
from gradfit.views.layout.shown import Shown
from gradfit.views.page.report import report_page
from gradfit.views.page.scene import Scene, charts
from gradfit.views.pictures import choose_panels, plot_data
from gradfit.views.plots.data import PlotData
from gradfit.views.printout import for_its_reader

_SHARES_OF_THE_LIMIT = np.array([0.002, 0.01, 0.05, 0.15, 0.5, 0.75, 0.92, 1.06, 1.5])
_STEPS = 100
_MOST_STEPS = 5000  # of a run that is made for the page
_PRODUCTS = 1e8  # in one such run, whose every step takes size² of them
_ROW_PRODUCTS = 10  # what each cell counts for, if the steps pass over the rows


def report(model: Model, workings: Workings | None, analyses: Sequence[Shown] = ()) -> bytes:
    """`analyses` are tests of the model, to show beside it."""
    fit = plot_data(model, workings, "a report")
    assert workings is not None
    problem = workings.problem
    sliders: dict[str, Any] | None = None
    worked: Document = []
    gaps = []
    if model.diagnostics is None and model.inference is not None and fit.loss.quadratic:
        if problem is not None:
            fit = replace(fit, model=_diagnosed(fit.model, problem))
        if problem is None or problem.rows is None:
            gaps.append(f"Influential rows need all the rows. For them, fit with {option('diagnostics', True)}.")
    fit = replace(fit, model=for_its_reader(fit.model, workings))
    if workings.sample is None or workings.options is None:
        gaps.append("A fit on Dask or an updated model keeps no rows, so only its descent is plotted.")
    elif problem is None or (problem.rows is None and isinstance(fit.loss, Likelihood)):
        about = "These are the fit's own steps. The table is too large for it to keep what other rates would need."
        own = Scene(fit, [_own_trial(workings.run, workings.options.descent)], own=workings.run)
        sliders = {"about": about, "own": charts(own), "sides": [], "opening": None}
    else:
        with descending(problem):
            sliders, worked = _lesson(fit, workings.run, problem, workings.options.descent, workings.sample)
    if model.plan.width > MOST_TERMS:
        gaps.append(f"No step is worked by hand, since the model has more than {MOST_TERMS} terms.")
    elif model.plan.offset is not None:
        gaps.append("No step is worked by hand, since the model has an offset.")
    panels = choose_panels(None, fit.sample is not None, fit.path is not None)
    return report_page(fit, panels, sliders, worked, gaps, analyses).encode()


def _diagnosed(model: Model, problem: Problem) -> Model:
    automatic = DescentOptions()
    again = Fit(problem, solve(problem, automatic), model.plan, automatic, EvaluationOptions(diagnostics=True))
    return replace(model, diagnostics=assess(again).diagnostics)


def _own_trial(run: Run, given: DescentOptions) -> Trial:
    counted_out = given.steps is not None or given.epochs is not None or given.batch_size
    return Trial(run, run.steps if run.status == "converged" and not counted_out else None)


def _lesson(
    fit: PlotData, run: Run, problem: Problem, given: DescentOptions, sample: Sample
) -> tuple[dict[str, Any], Document]:
    """Plain gradient descent with no penalty. Least squares, which the summary serves, stands in for a robust loss."""
    model = fit.model
    loss = fit.loss if isinstance(fit.loss, Likelihood) else SQUARED
    same_cost = loss == fit.loss and not model.objective.penalized
    steady = not given.batch_size and given.schedule in (None, "constant")
    plain = same_cost and run.optimizer == "gd" and steady
    by_hand = model.plan.width <= MOST_TERMS and model.plan.offset is None
    wanted = run.steps if plain and not run.diverged else _STEPS
    products = problem.size**2 if loss.quadratic else _ROW_PRODUCTS * problem.size * problem.summary.rows
    steps = min(wanted or _STEPS, _MOST_STEPS, max(10, int(_PRODUCTS / products)))
    options = DescentOptions(optimizer="gd", steps=steps, cost=given.cost, start=given.start, spread=given.spread)
    problem = replace(problem, objective=ObjectiveOptions(loss=loss.name), ranges=None, textbook_spread=given.spread)
    sides = [replace(options, standardize=either) for either in (False, True)]
    runners = [Runner(cost_for(problem, each), each, model.plan) for each in sides]
    side = int(run.standardized if run.learning_rate else not by_hand)
    runner = runners[side]
    rate = (plain and run.learning_rate) or runner.round_rate
    own = _own_trial(run, given)
    if plain and run.status == "converged" and own.converged_at is None:
        own = Trial(run, runner.converged_at(run.history))
    # A likelihood's limit is that of its sharpest curve, and it takes more to unsettle a run.
    shares = _SHARES_OF_THE_LIMIT * np.geomspace(1, 1 if loss.quadratic else 4, len(_SHARES_OF_THE_LIMIT))
    trials = [[each.trial("gd", each.rate_at(share)) for share in shares] for each in runners]
    # The featured run takes the place of the nearest, so that both sides have as many rates.
    rung = int(np.abs(np.log(shares * runner.stable_limit / rate)).argmin())
    trials[side][rung] = own if plain else runner.trial("gd", rate)
    scenes = []
    for each, rungs in zip(runners, trials, strict=True):
        best = min((other for other, _ in rungs if other is not run), key=lambda other: other.cost)
        scenes.append(charts(Scene(each.assessed(best, fit.sample), rungs, each.cost.theta, run)))
    other_aim = f" Those runs minimize {_aim(runner)}, so their optimum is not that of the fit."
    sliders = {
        "about": _about(fit, steps, plain) + other_aim * (not same_cost),
        "own": None if plain else charts(Scene(fit, [own], own=run)),  # unless it is one of the runs below
        "sides": scenes,
        "opening": (side, rung) if plain or given.automatic else None,  # None for the fit's own run
    }
    return sliders, _worked_step(run, runner, sample) if by_hand else []


def _worked_step(run: Run, runner: Runner, sample: Sample) -> Document:
    """At the rate of the fit's own run, if it had one."""
    working = Working(runner, sample.head, 1, run.learning_rate)
    own = run.history.parameters[run.history.step == 1]
    same_cost = np.isclose(working.costs[0], run.history.cost[0], 1e-9, 0)
    if run.learning_rate and len(own) and same_cost and np.allclose(own, working.run.line.parameters, 1e-9, 0):
        about = "This is the first step of the fit's own run."
    else:
        how = "at the fit's rate, on all the rows" if run.learning_rate else "which the fit did not need"
        about = f"This is not the fit's own first step. It is one of gradient descent on {_aim(runner)}, {how}."
    return [about, *Explanation(working).parts()]


def _aim(runner: Runner) -> str:
    return "plain least squares" if runner.cost.loss.quadratic else f"the plain {runner.cost.loss.name} loss"


def _about(fit: PlotData, steps: int, plain: bool) -> str:
    descent = fit.model.descent
    others = counted(steps, "step")
    if plain:
        return f"Play the fit's own run, or move the rate for {others} of gradient descent at another."
    how = "the automatic descent, which needs no learning rate" if descent.optimizer == "auto" else descent.optimizer
    return (
        f"The fit above took {counted(descent.steps, fit.step_word)} of {how}; a switch shows that run. "
        f"The rate's slider shows what plain gradient descent does on the same table, in {others}."
    )
