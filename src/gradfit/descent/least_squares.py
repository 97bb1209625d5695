"""The automatic descent for squared loss: descend on the summary, bound the error, and refine if need be."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.descent.bound import Geometry
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.face import FacePreconditioner
from gradfit.descent.factor import over_row_space
from gradfit.descent.loop import Point, descend
from gradfit.descent.problem import Optimum, Problem, Record
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.rank import Alias, column_noise, find_aliases, named_parents
from gradfit.descent.refine import PreciseLoss, refine
from gradfit.passes.root import rooted
from gradfit.passes.summary import Summary

ILL_CONDITIONED = 3e3  # past this ‖T‖, cross-products keep too few digits for rank and standard errors
FINEST_GOAL = 1e-24  # for small tables, so that even a tiny coefficient gets all its digits
_PLAIN_STEPS = 50
_SQUARES_ACCURACY = 1e-7


def survey(problem: Problem, summary: Summary) -> tuple[Geometry, Summary, tuple[Alias, ...]]:
    """Find the shape of the cost: its factor and the columns to leave out. Takes a QR pass only if it has to."""
    scaling = problem.scaling
    penalty, quadratic = problem.penalty().holding(scaling.fixed), Quadratic.of(summary, scaling)
    if summary.root is None and problem.rows is not None:
        factor = None if problem.small else quadratic.factor(penalty.movable, penalty.l2)
        if factor is None or factor.norm > ILL_CONDITIONED:
            summary = rooted(summary, problem.rows)
            quadratic = Quadratic.of(summary, scaling)
    geometry = Geometry(quadratic, penalty, scaling)
    # Under a ridge or bounds, leaving out any column would change the optimum.
    if quadratic.root is None or penalty.l2.any() or problem.ranges is not None:
        return geometry, summary, ()

    noise, movable = column_noise(quadratic.root, quadratic.sizes, scaling), np.flatnonzero(penalty.movable)
    if len(movable) > summary.rows:
        if penalty.absent:
            rounding = quadratic.root.rounding * length(quadratic.sizes[movable])
            geometry = replace(geometry, row_space=over_row_space(quadratic.root.matrix, movable, rounding))
        return geometry, summary, ()
    aliases = find_aliases(quadratic.root.matrix, penalty.movable, noise)
    if penalty.l1.any():  # a lasso may prefer a sum of columns to its parts; only a mere copy can go
        copies = problem.objective.penalty_scale == "standard"
        aliases = [alias for alias in aliases if copies and len(named_parents(alias)) == 1]
    dropped = np.isin(np.arange(problem.size), [alias.index for alias in aliases])
    return replace(geometry, penalty=penalty.holding(dropped)), summary, tuple(aliases)


def descend_on_summary(geometry: Geometry, z: Floats, record: Record) -> Floats:
    """Descend until the gradient is lost in the summary's rounding."""
    quadratic, penalty = geometry.quadratic, geometry.penalty
    if not penalty.smooth:
        rule = ProximalGradient(quadratic, penalty, FacePreconditioner(quadratic))
        return rule.descend(z, quadratic.gradient_floor, record).theta

    z, factor, diagonal = penalty.within(z), geometry.factor(z), penalty.movable / (1 + penalty.l2)
    stages: list[tuple[Callable[[Floats], Floats], int]] = [(diagonal.__mul__, min(2 * len(z), _PLAIN_STEPS))]
    if factor is not None:
        stages.append((factor.precondition, 5))
    if geometry.row_space is not None:  # plain steps would drift, by rounding, away from the smallest solution
        z, stages = geometry.row_space.precondition(quadratic.times(z)), stages[1:]
    for precondition, budget in stages:
        point = penalty.added(quadratic.at(z))
        z = descend(
            Point(z, point.cost, penalty.steepest(z, point.gradient)),
            ConjugateGradients(lambda d: penalty.movable * (quadratic.times(d) + penalty.l2 * d), precondition).step,
            lambda point: length(point.gradient) <= quadratic.gradient_floor(point.theta),
            budget,
            record,
        ).theta
    return z


def least_squares(problem: Problem, summary: Summary, start: Floats, record: Record) -> Optimum:
    geometry, summary, aliases = survey(problem, summary)
    quadratic, penalty, scaling = geometry.quadratic, geometry.penalty, problem.scaling
    z = descend_on_summary(geometry, start, record)
    point, pair, error = quadratic.at(z), scaling.pair(z), geometry.bound(geometry.from_summary(z)).error
    squares = 2 * point.cost * summary.weight * scaling.scale[-1] ** 2
    rough_squares = quadratic.rounding * quadratic.reach(z) ** 2 > _SQUARES_ACCURACY * point.cost
    point = penalty.added(point)

    # Every table that needed a root is refined, small ones among them, so that no bound rests on its allowance.
    if problem.rows is not None and error > 0 and (summary.root or rough_squares or error > problem.tolerance):
        loss = PreciseLoss(problem.rows, summary.weight, scaling, penalty)
        # Telling an exact fit from a close one takes the same care as a small table gets.
        finest = problem.small or point.cost < 1e-12 * quadratic.reach(z) ** 2
        precise, bound = refine(loss, geometry, z, FINEST_GOAL if finest else problem.tolerance, record)
        point, pair, squares, error = precise, precise.pair, precise.squares, bound.error

    optimum = Optimum(point.theta, pair, point.cost, squares, error, "bound", geometry, summary, aliases)
    if geometry.row_space is not None:
        return replace(optimum, softness=geometry.row_space.norm**2)
    too_wide = np.count_nonzero(penalty.movable) > summary.rows and not penalty.l2.any()
    if not penalty.smooth and (too_wide or np.isinf(error)):
        return without_unique_optimum(optimum, point, problem)
    return optimum


def without_unique_optimum(optimum: Optimum, point: Point, problem: Problem) -> Optimum:
    """No distance can be bounded. A lasso has a duality gap; bounds alone leave an estimate from the subgradient."""
    penalty, softness = problem.penalty().holding(problem.scaling.fixed), 100.0
    if penalty.l1.any() or penalty.l2.any():
        return replace(optimum, error=penalty.duality_gap(point), error_kind="gap", softness=softness)
    estimate = softness * length(penalty.steepest(point.theta, point.gradient)) / problem.scaling.size(point.theta)
    return replace(optimum, error=estimate, error_kind="estimate", softness=softness)
