"""Continuation: the fit at every strength of a penalty, each from the last. They serve only to choose a strength."""

from collections.abc import Iterable, Iterator

import numpy as np

from gradfit.arrays import Floats, Mask, length
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.loop import Point
from gradfit.descent.losses import Likelihood
from gradfit.descent.penalty import Penalty
from gradfit.descent.quadratic import Invertible, Quadratic
from gradfit.objectives.hessian import ChangingFactor, Hessian
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.records import replace
from gradfit.solvers.automatic import find_optimum
from gradfit.solvers.likelihood import likelihood_path
from gradfit.solvers.problems import Problem
from gradfit.solvers.working_set import hessian_over, working_set

_ACCURACY = 1e-6
_ROUGH = 1e-4  # where each step is a pass over the rows
_LOOKAHEAD_CELLS = 1000
_KRYLOV_CELLS = 25_000_000
_CHECKED_TOGETHER = 8


def regularization_path(problem: Problem, strengths: Floats, copies: Mask) -> Floats:
    """A row of z for each strength. What no shortcut reaches is fitted one strength at a time.

    `copies` marks the parameters whose columns only repeat others. They would keep a lasso's Hessian singular.
    """
    rough = replace(problem, requested_tolerance=_ROUGH)
    if isinstance(problem.loss, Likelihood):
        return np.array(list(likelihood_path(rough, strengths)))
    path = list(_shortcut(problem, strengths, copies)) if problem.loss.quadratic else []
    for strength in strengths[len(path) :]:
        path.append(find_optimum(rough.with_strength(strength), path[-1] if path else None).point.theta)
    return np.array(path)


def _shortcut(problem: Problem, strengths: Floats, copies: Mask) -> Iterable[Floats]:
    unit = problem.with_strength(1.0).restrictions.holding(copies)
    searched = str(problem.objective.searched)
    objective = problem.squared_loss
    if isinstance(objective, RowObjective):
        if unit.smooth:
            return _ridge_on_rows(objective, unit, strengths)
        return _lasso_on_rows(objective, unit, strengths) if searched == "l1" else []
    if unit.smooth:
        return _ridge_on_summary(objective, unit, strengths)
    origin = objective.at(unit.within(np.zeros(problem.size)))
    return _warm_starts(origin, objective.hessian, unit, searched, strengths)


def _per_ridge(unit: Penalty) -> Floats:
    """The scale in which the ridge is the same for every slope. Centering keeps the intercept at zero."""
    penalized = unit.movable & (unit.l2 > 0)
    return np.where(penalized, 1 / np.sqrt(np.where(penalized, unit.l2, 1.0)), 0.0)


def _shifted_solutions(matrix: Floats, right: Floats, strengths: Floats) -> Floats:
    """(matrix + sI)⁻¹ right for every strength s, from one set of eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((right @ vectors) / (np.maximum(values, 0.0) + strengths[:, None]) @ vectors.T)


def _ridge_on_summary(objective: SummaryObjective, unit: Penalty, strengths: Floats) -> Floats:
    scale = _per_ridge(unit)
    matrix = objective.hessian.matrix * scale * scale[:, None]
    return _shifted_solutions(matrix, objective.cross * scale, strengths) * scale


def _ridge_on_rows(objective: RowObjective, unit: Penalty, strengths: Floats) -> Floats:
    """Conjugate gradients search the same directions at every strength, so one sequence of them serves all (Lanczos).

    The weakest strengths are left out if it did not reach them.
    """
    scale = _per_ridge(unit)
    following = -objective.at(np.zeros_like(scale)).gradient * scale
    basis = [0 * following]
    diagonal = list[float]()
    off_diagonal = [length(following)]
    if not off_diagonal[0]:
        return np.zeros((len(strengths), len(scale)))
    # At each strength: the last pivot of the shifted tridiagonal matrix, and the gradient that is left, as a share.
    pivots = np.full(len(strengths), np.inf)
    left = np.ones(len(strengths))
    while len(basis) <= min(max(_KRYLOV_CELLS // len(scale), 100), 1000) and left[-1] > _ROUGH:
        basis.append(following / off_diagonal[-1])
        following = objective.times(basis[-1] * scale) * scale - off_diagonal[-1] * basis[-2]
        diagonal.append(float(following @ basis[-1]))
        following -= diagonal[-1] * basis[-1]
        pivots = diagonal[-1] + strengths - off_diagonal[-1] ** 2 / pivots
        off_diagonal.append(length(following))
        left *= off_diagonal[-1] / np.abs(pivots)
    matrix = np.diag(diagonal) + np.diag(off_diagonal[1:-1], -1)
    right = off_diagonal[0] * np.eye(1, len(diagonal))[0]
    return _shifted_solutions(matrix, right, strengths[left <= _ROUGH]) @ np.array(basis[1:]) * scale


def _warm_starts(origin: Point, hessian: Hessian, unit: Penalty, name: str, strengths: Floats) -> Iterator[Floats]:
    """Newton steps from the last strength's fit. `origin` and `hessian` are the loss's alone."""
    ridged: Invertible = ChangingFactor(hessian.under(unit))
    z = origin.theta
    done = 0
    while done < len(strengths):
        penalty = replace(unit, **{name: getattr(unit, name) * strengths[done]})
        ridged = ridged if name == "l1" else hessian.under(penalty)
        start = Point(z, 0.0, origin.gradient + hessian.times(z - origin.theta) + penalty.l2 * z)
        end = Quadratic(start, ridged, penalty).minimize(ActiveSetNewton(), 100 + 10 * len(z), _ACCURACY)
        z = penalty.moved(z, end.point.theta)
        done += 1
        yield z
        if name == "l1" and done < len(strengths):  # until a slope enters or leaves, a lasso's path is straight
            direction = ridged.solve(unit.free(z), np.sign(z) * unit.l1)
            ahead = strengths[done : done + 1 + _LOOKAHEAD_CELLS // len(z)]
            fall = (strengths[done - 1] - ahead)[:, None]
            line = Point(z + fall * direction, 0.0, end.point.gradient + fall * ridged.times(direction))
            optimal = _count_optimal(line, unit, ahead, _ACCURACY)
            yield from line.theta[:optimal]
            following = line.theta[min(optimal, len(ahead) - 1)]
            z = unit.within(np.where(following * z * unit.l1 < 0, 0.0, following))
            done += optimal


def _count_optimal(points: Point, unit: Penalty, strengths: Floats, accuracy: float) -> int:
    """How many of these points, a row for each strength of l1, are optimal before the first that is not."""
    below, above = replace(unit, l1=strengths[:, None] * unit.l1).slopes(points)
    wrong = ((np.maximum(below, -above) > accuracy) | (points.theta != unit.within(points.theta))).any(axis=1)
    return int(wrong.argmax()) if wrong.any() else len(strengths)


def _lasso_on_rows(objective: RowObjective, unit: Penalty, strengths: Floats) -> Iterator[Floats]:
    """Several strengths at a time on a working set, and then one pass to check them against all the columns."""
    done = 0
    start = objective.at(unit.within(np.zeros_like(unit.l1)))
    z = start.theta
    gradient = start.gradient
    for _ in strengths:
        ahead = strengths[done : done + _CHECKED_TOGETHER]
        if not len(ahead):
            return
        chosen = working_set(Point(z, 0.0, gradient + unit.l2 * z), replace(unit, l1=unit.l1 * ahead[0]))
        if chosen is None:
            return
        origin = Point(z[chosen], 0.0, gradient[chosen])
        path = np.tile(z, (len(ahead), 1))
        path[:, chosen] = list(_warm_starts(origin, hessian_over(objective, chosen), unit.of(chosen), "l1", ahead))
        gradients = objective.gradients(path)
        optimal = _count_optimal(Point(path, 0.0, gradients + unit.l2 * path), unit, ahead, _ROUGH / 10)
        yield from path[:optimal]
        last = min(optimal, len(ahead) - 1)
        z = path[last]
        gradient = gradients[last]
        done += optimal
