"""Choosing a penalty's strength: descend at each strength from the last, and score it on held-out rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit import progress
from gradfit.arrays import Floats, Mask
from gradfit.descent.losses import Likelihood
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.several import total_errors
from gradfit.records import replace
from gradfit.solvers.automatic import find_optimum
from gradfit.solvers.continuation import regularization_path
from gradfit.solvers.problems import Problem, SummaryProblem

_STRENGTHS = 100
_STRENGTHS_IF_ROBUST = 25


class PenaltyPath(Struct, frozen=True):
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


def _strengths(problem: Problem) -> Floats:
    """From where the penalty leaves next to nothing of the slopes, down to where it hardly matters."""
    unit = problem.with_strength(1.0).penalty
    searches_l2 = problem.objective.searched == "l2"
    weights = unit.l2 if searches_l2 else unit.l1
    used = (weights > 0) & ~problem.scaling.fixed
    count = _STRENGTHS if problem.loss.quadratic else _STRENGTHS_IF_ROBUST
    if not used.any():
        return np.ones(1)
    curvature = problem.likelihood.typical_curvature if isinstance(problem.loss, Likelihood) else 1.0
    if searches_l2:
        # With fewer rows than terms only the ridge makes the fit unique, so one narrow column must not make it vanish.
        heavy = weights[used].max() if problem.summary.rows > problem.size else np.median(weights[used])
        return curvature * np.geomspace(1e3 / weights[used].min(), 1e-6 / heavy, count)
    if problem.loss.quadratic:
        gradient = problem.squared_loss.at(np.zeros(problem.size)).gradient
    else:
        gradient = find_optimum(problem.with_strength(1e3 * max(curvature, 1.0) / weights[used].min())).point.gradient
    strongest = float((np.abs(gradient[used]) / weights[used]).max()) or 1.0
    return np.geomspace(strongest, strongest * (1e-4 if problem.summary.rows > problem.size else 1e-2), count)


def _errors(training: Problem, held_out: Problem, strengths: Floats, copies: Mask) -> Floats:
    scaling = training.scaling
    path = regularization_path(training, strengths, copies)
    if isinstance(held_out, SummaryProblem) and training.loss.quadratic:
        held = SummaryObjective.of(held_out.summary, scaling)
        mean_squares = np.vecdot(path @ held.hessian.matrix - 2 * held.cross, path) + held.total
        return np.asarray(np.maximum(mean_squares, 0.0) * training.cost_unit)
    if isinstance(training.loss, Likelihood):
        objective = replace(held_out.likelihood, scaling=scaling)
        return np.array([objective.at(z).squares / objective.weight for z in path])
    of = partial(total_errors, **scaling.for_pass(path), loss=training.loss)
    return held_out.stream.map(of).reduce(np.add) / held_out.summary.weight


def search(problem: Problem, splits: Iterator[tuple[Problem, Problem]]) -> PenaltyPath:
    """`splits` gives the training rows and the held-out rows of each fold."""
    strengths = _strengths(problem)
    scaling = problem.scaling
    name = str(problem.objective.searched)
    aliases = problem.with_strength(1.0).aliases if name == "l1" and problem.loss.quadratic else ()
    copies = np.isin(np.arange(problem.size), [alias.index for alias in aliases])
    errors = []
    weights = []
    for training, held_out in splits:
        progress.report("Cross-validating the penalty", None)
        errors.append(_errors(training, held_out, strengths, copies))
        weights.append(held_out.summary.weight)
    slopes = (regularization_path(problem, strengths, copies) * scaling.units)[:, 1:] * scaling.x_spread
    return PenaltyPath(name, strengths, slopes, np.array(errors), problem.loss.error_name, np.array(weights))
