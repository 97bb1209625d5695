"""The report: the runs behind its sliders, its worked step and its diagnostics. This imports Matplotlib."""

from dataclasses import replace

import numpy as np

from gradfit.descent.automatic import find_optimum, line_of
from gradfit.descent.problem import Problem
from gradfit.descent.textbook import cost_for, run_textbook
from gradfit.descent.textbook_cost import TextbookCost
from gradfit.messages import counted, option
from gradfit.model.assess import assess
from gradfit.model.lessons import Working
from gradfit.model.model import Model
from gradfit.model.workings import Workings
from gradfit.options import DescentOptions, EvaluationOptions, ObjectiveOptions
from gradfit.solvers.posing import descending, solve, start_for
from gradfit.teaching.working import MOST_TERMS, gd_limit, rates_around, work
from gradfit.views.page.page import Sliders, page
from gradfit.views.page.sliders import Ladder, Recording
from gradfit.views.pictures import choose_panels, evidence_of
from gradfit.views.plots.evidence import Evidence

_SHARES_OF_THE_LIMIT = (0.002, 0.01, 0.05, 0.15, 0.5, 0.75, 0.92, 1.06, 1.5)
_STEPS = 100
_MOST_STEPS = 2000
_PRODUCTS = 1e8  # in one run, whose every step takes size² of them
_OVERSHOOT = 1e4


def report(model: Model, workings: Workings | None) -> bytes:
    evidence, gaps = evidence_of(model, workings), list[str]()
    assert workings is not None
    problem, sliders, working = workings.problem, None, None
    if model.diagnostics is None and model.inference is not None:
        if problem is not None and problem.rows is not None:
            evidence = replace(evidence, model=_diagnosed(model, problem))
        else:
            gaps.append(f"Diagnostics need all the rows. For them, fit with {option('diagnostics', True)}.")
    if workings.sample is None:
        gaps.append("A fit on Dask or an updated model keeps no rows, so only its descent is plotted.")
    elif problem is None:
        own = Recording(workings.history, model.descent.status, model.descent.learning_rate)
        about = "These are the fit's own steps. A matrix-free fit keeps no summary on which to try other rates."
        sliders = Sliders(evidence, [Ladder([own], None, model.descent.standardized)], about)
    else:
        with descending(problem):
            sliders, working = _lesson(evidence, workings, problem)
    if model.plan.width > MOST_TERMS:
        gaps.append(f"No step is worked by hand, since the model has more than {MOST_TERMS} terms.")
    panels = choose_panels(None, evidence.sample is not None, evidence.path is not None)
    return page(evidence, panels, sliders, working, gaps).encode()


def _diagnosed(model: Model, problem: Problem) -> Model:
    run, evaluation = solve(problem, DescentOptions()), EvaluationOptions(diagnostics=True)
    return replace(model, diagnostics=assess(problem, run, model.plan, DescentOptions(), evaluation).diagnostics)


def _lesson(evidence: Evidence, workings: Workings, problem: Problem) -> tuple[Sliders, Working | None]:
    """Plain gradient descent on least squares, which the summary serves whatever the fit's own objective was."""
    assert workings.options is not None and workings.sample is not None
    model, given = evidence.model, workings.options.descent
    plain = model.objective.loss == "squared" and not model.objective.penalized
    problem = replace(problem, objective=ObjectiveOptions(), ranges=None)
    optimum = find_optimum(problem)
    textbook = plain and model.descent.optimizer == "gd" and given.batch_size is None
    steps = min((textbook and given.steps) or _STEPS, _MOST_STEPS, max(10, int(_PRODUCTS / problem.size**2)))
    own_rate, own_side = (given.learning_rate, model.descent.standardized) if textbook else (None, False)
    shared = DescentOptions(optimizer="gd", steps=steps, cost=given.cost, start=given.start)
    costs = [cost_for(problem, optimum, replace(shared, standardize=side)) for side in (False, True)]
    ladders = [_ladder(cost, shared, own_rate if cost.standardized == own_side else None) for cost in costs]
    working = None
    if model.plan.width <= MOST_TERMS:
        one_step = replace(shared, steps=1, learning_rate=own_rate)
        working = work(costs[own_side], model.plan, workings.sample.head, one_step)
        working = replace(working, model=replace(working.model, notes=()))
    objective = replace(model.objective, loss="squared", huber_delta=None, quantile=None, l1=0.0, l2=0.0)
    best = line_of(problem, optimum).parameters
    about = f"Plain gradient descent on this table, recorded for {counted(steps, 'step')} at each learning rate."
    if not plain:
        about += " These runs minimize plain least squares, so their optimum is not that of the fit above."
    least_squares = replace(evidence, model=replace(model, objective=objective), optimum=best)
    return Sliders(least_squares, ladders, about, own_rate, own_side), working


def _ladder(cost: TextbookCost, options: DescentOptions, own_rate: float | None) -> Ladder:
    """The fit's own rate takes the place of the nearest, so that both ladders have the same rungs."""
    limit = gd_limit(cost)
    rates = rates_around(limit, _SHARES_OF_THE_LIMIT)
    if own_rate is not None:
        rates[int(np.abs(np.log(rates) - np.log(own_rate)).argmin())] = own_rate
    start = start_for(cost.problem, options)
    runs = (run_textbook(cost, replace(options, learning_rate=rate), start, overshoot=_OVERSHOOT) for rate in rates)
    recordings = [Recording(run.history, run.status, run.learning_rate) for run in runs]
    return Ladder(recordings, limit, cost.standardized, cost.theta)
