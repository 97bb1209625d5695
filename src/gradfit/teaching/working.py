"""Running the loop for a lesson, and keeping what it passes through."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gradfit.descent import rules
from gradfit.descent.automatic import line_of
from gradfit.descent.loop import Point
from gradfit.descent.problem import Problem, Run
from gradfit.descent.textbook import run_textbook
from gradfit.descent.textbook_cost import TextbookCost
from gradfit.messages import Note
from gradfit.model.assess import assess
from gradfit.model.inference import total_squares
from gradfit.model.lessons import WorkedStep, Working
from gradfit.model.model import Model
from gradfit.model.predict import fitted
from gradfit.options import DescentOptions, EvaluationOptions
from gradfit.passes.block import Block
from gradfit.solvers.posing import start_for
from gradfit.terms.plan import Plan

MOST_STEPS = 5000
MOST_TERMS = 20
_ROWS_OF_A_LONG_TABLE = 5
_COLUMN_NOTES = ("constant-column", "own-intercept", "collinear-column")


def gd_limit(cost: TextbookCost) -> float:
    """The stable limit of plain gradient descent. On a flat cost any rate is stable, and 2 stands in."""
    return rules.stable_limit(rules.GD, cost.largest_curvature, 0.0) or 2.0


def lowest_cost(cost: TextbookCost) -> float:
    return float(cost.optimum.cost * cost.factor * cost.problem.scaling.scale[-1] ** 2)


def rates_around(limit: float, shares: tuple[float, ...]) -> list[float]:
    """These shares of the limit, to two digits."""
    return [float(f"{share * limit:.2g}") for share in shares]


def _round_rate(limit: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is at most half the limit, where no step overshoots."""
    digits, power = f"{limit / 2:.9e}".split("e")
    return float(f"{max(digit for digit in (1, 2, 5) if digit <= float(digits))}e{power}")


def described(problem: Problem, run: Run, plan: Plan, options: DescentOptions) -> Model:
    """The run as a model, with only the notes about its columns: a lesson says for itself how the run went."""
    model = assess(problem, run, plan, options, EvaluationOptions())
    return replace(model, notes=tuple(note for note in model.notes if note.code in _COLUMN_NOTES))


def with_account(model: Model, rows_read: int, notes: list[Note]) -> Model:
    return replace(model, quality=replace(model.quality, rows_read=rows_read), notes=(*notes, *model.notes))


@np.errstate(over="ignore", invalid="ignore")
def work(cost: TextbookCost, plan: Plan, head: Block, options: DescentOptions) -> Working:
    """Take `options.steps` steps of gradient descent, and follow the first rows through each."""
    problem, points = cost.problem, list[Point]()
    rate = options.learning_rate or _round_rate(gd_limit(cost))
    settings = replace(options, learning_rate=rate)
    run = run_textbook(cost, settings, start_for(problem, options), points.append, overshoot=math.inf)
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
        model=described(problem, run, plan, settings),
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
        best=cost.theta(line_of(problem, cost.optimum).parameters),
        lowest_cost=lowest_cost(cost),
        steps=steps,
        last_residuals=cost.residuals(shown, points[-1].theta),
        target_mean=float(problem.summary.moments.mean_with()[-1]),
        total_squares=total_squares(problem),
    )
