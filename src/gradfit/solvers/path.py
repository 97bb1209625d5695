"""Choosing a penalty's strength: descend at each strength from the last, and score it on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.loop import Point, descend
from gradfit.descent.losses import Loss
from gradfit.descent.penalty import Penalized, Penalty
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.block import Block
from gradfit.passes.gradient import residuals
from gradfit.passes.summary import Summary
from gradfit.solvers.automatic import find_optimum
from gradfit.solvers.problem import Problem

_STRENGTHS = 100
_STRENGTHS_BY_PASSES = 25
_ACCURACY = 1e-6  # of the fits along the path; the chosen strength is fitted again in full


@dataclass(frozen=True)
class PenaltyPath:
    penalty: str  # "l1" or "l2"
    strengths: Floats  # from strong to weak
    slopes: Floats  # on all the rows, standardized, a row for each strength
    errors: Floats  # on held-out rows, a row for each fold
    measure: str
    fold_weights: Floats

    @property
    def mean_errors(self) -> Floats:
        return np.asarray(np.average(self.errors, axis=0, weights=self.fold_weights))

    @property
    def best(self) -> int:
        return int(self.mean_errors.argmin())


def with_strength(problem: Problem, strength: float) -> Problem:
    objective = problem.objective
    chosen = replace(objective, l1=strength) if objective.searched == "l1" else replace(objective, l2=strength)
    return replace(problem, objective=chosen)


def _on_summary(problem: Problem) -> SummaryObjective | None:
    if isinstance(problem.summary, Summary) and problem.loss.quadratic:
        return SummaryObjective.of(problem.summary, problem.scaling)
    return None


def _strengths(problem: Problem) -> Floats:
    """From where the penalty leaves next to nothing of the slopes, down to where it hardly matters."""
    unit, name = with_strength(problem, 1.0).penalty, problem.objective.searched or ""
    weights, objective, zero = getattr(unit, name), _on_summary(problem), np.zeros(problem.size)
    used, count = (weights > 0) & ~problem.scaling.fixed, _STRENGTHS if objective else _STRENGTHS_BY_PASSES
    if not used.any():
        return np.ones(1)
    if name == "l2":
        return np.geomspace(1e3 / weights[used].min(), 1e-6 / weights[used].max(), count)
    if problem.loss.quadratic:
        gradient = (objective or problem.on_rows(Penalty.none(problem.size))).at(zero).gradient
    else:
        flat = find_optimum(with_strength(problem, 1e3 / weights[used].min()))
        gradient = flat.point.gradient
    strongest = float((np.abs(gradient[used]) / weights[used]).max()) or 1.0
    return np.geomspace(strongest, strongest * (1e-4 if problem.summary.rows > problem.size else 1e-2), count)


def _walk(problem: Problem, strengths: Floats) -> Iterator[Floats]:
    """z at each strength."""
    z = before = np.zeros(problem.size)
    if (objective := _on_summary(problem)) is None:
        for strength in strengths:
            z = find_optimum(replace(with_strength(problem, strength), requested_tolerance=1e-4), z).point.theta
            yield z
        return
    name, unit = problem.objective.searched or "", with_strength(problem, 1.0).penalty.holding(problem.scaling.fixed)
    hessian = objective.hessian.under(unit)
    for index, strength in enumerate(strengths):
        penalty = replace(unit, **{name: getattr(unit, name) * strength})
        hessian = hessian if name == "l1" else objective.hessian.under(penalty)
        # Between the strengths at which a slope enters or leaves, a lasso's path is a straight line.
        ahead = z + (z - before) * (strength / strengths[index - 1] if index else 0.0)
        start = Penalized(objective, penalty).at(penalty.within(np.where(ahead * z > 0, ahead, 0.0)))
        quadratic = Quadratic(start, hessian, penalty)
        end = descend(quadratic, ActiveSetNewton(), quadratic.origin, 100 + 10 * len(z), partial(_near, quadratic))
        before, z = z, penalty.moved(start.theta, end.point.theta)
        yield z


def _near(quadratic: Quadratic[Hessian], point: Point) -> bool:
    return quadratic.slope(point) <= _ACCURACY


def _block_errors(block: Block, center: Floats, thetas: Floats, loss: Loss) -> Floats:
    return np.array([block.weighted(loss.error(residuals(block, center, theta))).sum() for theta in thetas])


def _errors(training: Problem, held_out: Problem, strengths: Floats) -> Floats:
    scaling, path = training.scaling, np.array(list(_walk(training, strengths)))
    if isinstance(held_out.summary, Summary) and training.loss.quadratic:
        held = SummaryObjective.of(held_out.summary, scaling)
        mean_squares = np.vecdot(path @ held.hessian.matrix - 2 * held.cross, path) + held.total
        return np.asarray(np.maximum(mean_squares, 0.0) * training.cost_unit)
    assert held_out.rows is not None
    of = partial(_block_errors, center=scaling.center, thetas=path * scaling.units, loss=training.loss)
    return held_out.rows.map(of).reduce(np.add) / held_out.summary.weight


def search(problem: Problem, splits: Iterator[tuple[Problem, Problem]]) -> PenaltyPath:
    """`splits` gives the training rows and the held-out rows of each fold."""
    strengths, scaling = _strengths(problem), problem.scaling
    errors, weights = [], []
    for training, held_out in splits:
        progress.report("Cross-validating the penalty", None)
        errors.append(_errors(training, held_out, strengths))
        weights.append(held_out.summary.weight)
    slopes = (np.array(list(_walk(problem, strengths))) * scaling.units)[:, 1:] * scaling.x_spread
    name = problem.objective.searched or ""
    return PenaltyPath(name, strengths, slopes, np.array(errors), problem.loss.error_name, np.array(weights))
