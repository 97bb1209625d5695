"""Choosing a penalty's strength: descend at each strength from the last, and score it on held-out rows."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats
from gradfit.descent.automatic import find_optimum
from gradfit.descent.face import FacePreconditioner
from gradfit.descent.problem import Problem
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.quantile import quantile_loss
from gradfit.descent.row_loss import RowLoss
from gradfit.options import ObjectiveOptions
from gradfit.passes.block import Block
from gradfit.passes.gradient import row_totals
from gradfit.passes.summary import Summary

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


def _on_summary(problem: Problem) -> bool:
    return isinstance(problem.summary, Summary) and problem.objective.loss == "squared"


def _strengths(problem: Problem) -> Floats:
    """From where the penalty leaves next to nothing of the slopes, down to where it hardly matters."""
    scaling, summary, unit = problem.scaling, problem.summary, problem.penalty(1.0, 1.0)
    used = (unit.l1 > 0) & ~scaling.fixed
    count = _STRENGTHS if _on_summary(problem) else _STRENGTHS_BY_PASSES
    per_loss = 1 / scaling.scale[-1] if problem.objective.loss == "quantile" else 1.0
    if not used.any():
        return np.ones(1)
    if problem.objective.searched == "l2":
        return per_loss * np.geomspace(1e3 / unit.l2[used].min(), 1e-6 / unit.l2[used].max(), count)
    if isinstance(summary, Summary):
        gradient = Quadratic.of(summary, scaling).at(np.zeros(problem.size)).gradient
    else:
        assert problem.rows is not None
        gradient = RowLoss(problem.rows, summary.weight, scaling).at(np.zeros(problem.size)).gradient
    strongest = per_loss * float((np.abs(gradient[used]) / unit.l1[used]).max()) or 1.0
    return np.geomspace(strongest, strongest * (1e-4 if summary.rows > problem.size else 1e-2), count)


def _walk(problem: Problem, strengths: Floats) -> Iterator[Floats]:
    """z at each strength."""
    z = before = np.zeros(problem.size)
    if not isinstance(problem.summary, Summary) or not _on_summary(problem):
        for strength in strengths:
            z = find_optimum(replace(with_strength(problem, strength), requested_tolerance=1e-4), z).z
            yield z
        return
    quadratic = Quadratic.of(problem.summary, problem.scaling)
    name, precondition = problem.objective.searched or "", FacePreconditioner(quadratic)
    unit = with_strength(problem, 1.0).penalty().holding(problem.scaling.fixed)
    for index, strength in enumerate(strengths):
        penalty = replace(unit, **{name: getattr(unit, name) * strength})
        # Between the strengths at which a slope enters or leaves, a lasso's path is a straight line.
        ahead = z + (z - before) * (strength / strengths[index - 1] if index else 0.0)
        start = np.where(ahead * z > 0, ahead, 0.0)
        rule = ProximalGradient(quadratic, penalty, precondition)
        before, z = z, rule.descend(start, lambda _: _ACCURACY, warm=True).theta
        yield z


def _error(block: Block, center: Floats, theta: Floats, objective: ObjectiveOptions) -> float:
    totals, residuals = row_totals(block, center, theta)
    if objective.loss == "squared":
        return totals.squares
    losses = np.abs(residuals) if objective.loss == "huber" else quantile_loss(residuals, objective.quantile)
    return float(block.weighted(losses).sum())


def _errors(training: Problem, held_out: Problem, strengths: Floats) -> Floats:
    scaling, path = training.scaling, np.array(list(_walk(training, strengths)))
    if isinstance(held_out.summary, Summary) and _on_summary(training):
        v = np.column_stack([path, -np.ones(len(path))])
        mean_squares = np.einsum("ij,ij->i", v @ Quadratic.of(held_out.summary, scaling).matrix, v)
        return np.asarray(np.maximum(mean_squares, 0.0) * scaling.scale[-1] ** 2)
    assert held_out.rows is not None
    of = [partial(_error, center=scaling.center, theta=z * scaling.units, objective=training.objective) for z in path]
    return np.array([held_out.rows.map(error).reduce(operator.add) / held_out.summary.weight for error in of])


def search(problem: Problem, splits: Iterator[tuple[Problem, Problem]]) -> PenaltyPath:
    """`splits` gives the training rows and the held-out rows of each fold."""
    strengths, scaling, objective = _strengths(problem), problem.scaling, problem.objective
    errors, weights = [], []
    for training, held_out in splits:
        progress.report("Cross-validating the penalty", None)
        errors.append(_errors(training, held_out, strengths))
        weights.append(held_out.summary.weight)
    slopes = np.array([(z * scaling.units)[1:] * scaling.spread[:-1] for z in _walk(problem, strengths)])
    measure = {"squared": "mean squared error", "huber": "mean absolute error", "quantile": "mean quantile loss"}
    name = objective.searched or ""
    return PenaltyPath(name, strengths, slopes, np.array(errors), measure[objective.loss], np.array(weights))
