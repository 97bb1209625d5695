"""Running the loop for a lesson, and keeping what it passes through."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gradfit.descent.loop import Point
from gradfit.model.lessons import WorkedStep, Working
from gradfit.model.predict import fitted
from gradfit.passes.block import Block
from gradfit.teaching.runs import Runner
from gradfit.terms.plan import Plan

MOST_STEPS = 5000
MOST_TERMS = 20
_ROWS_OF_A_LONG_TABLE = 5


@np.errstate(over="ignore", invalid="ignore")
def work(runner: Runner, plan: Plan, head: Block) -> Working:
    """Take `options.steps` steps of gradient descent, and follow the first rows through each."""
    cost, options, problem, points = runner.cost, runner.options, runner.cost.problem, list[Point]()
    rate = options.learning_rate or runner.round_rate
    run = runner.run("gd", rate, points.append, overshoot=math.inf)
    shown = head if len(head) == problem.summary.rows else head.span(0, _ROWS_OF_A_LONG_TABLE)
    shown = replace(shown, x=np.asarray(shown.x.toarray() if shown.sparse else shown.x, float), compiled=False)
    share = cost.factor / problem.summary.weight
    steps = [
        WorkedStep(
            number,
            point.theta,
            fitted(cost.line(point.theta), shown.x),
            cost.residuals(shown, point.theta),
            cost.squares(point.theta),
            point.cost,
            point.gradient / share,
            point.gradient,
            rate * point.gradient,
            following.theta,
        )
        for number, (point, following) in enumerate(pairwise(points), 1)
    ]
    return Working(
        model=runner.model(run, plan),
        run=run,
        shown=shown,
        x=(shown.x - cost.origin[:-1]) / cost.units[1:],
        origin=cost.origin[:-1],
        units=cost.units[1:],
        first=0 if cost.movable[0] else 1,
        total_weight=problem.summary.weight,
        rate=rate,
        rate_given=options.learning_rate is not None,
        start=points[0].theta,
        best=runner.theta(runner.optimum),
        lowest_cost=runner.lowest_cost,
        steps=steps,
        last_residuals=cost.residuals(shown, points[-1].theta),
        target_mean=float(problem.summary.moments.mean_with()[-1]),
        total_squares=problem.total_squares,
    )
