"""The automatic descent for any loss but the squared one: damped Newton steps, with a pass over the rows for each."""

import math
from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import local_bound
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Reason, descend
from gradfit.descent.losses import ResidualLoss
from gradfit.descent.newton import DampedNewton, Damping, newton_move
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.gradient import residuals
from gradfit.passes.median import median, sizes_of
from gradfit.records import replace
from gradfit.solvers.design import Design
from gradfit.solvers.least_squares import ASSUMED_CURVATURE
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Solution

_STEPS_A_STAGE = 200


class RobustDescent:
    """A point that descends on one loss after another, as a threshold is sought or a smoothing shrinks."""

    def __init__(self, problem: Problem, design: Design, recorder: Recorder, precise: bool) -> None:
        self.problem = problem
        self.design = design
        self.unit = problem.scaling.y_scale
        self.objective = problem.on_rows(design.penalty, precise)
        self.reason = Reason.FINISHED
        self._recorder = recorder
        self._damping = Damping()
        start, self.typical = _first_line(problem, design)
        self.point = design.objective.measured(start, design.penalty)
        summary = design.summary  # rows that are lighter than the mean must be fitted that much more finely
        self._lightness = math.sqrt(math.exp(summary.log_weights / summary.rows) * summary.rows / summary.weight)

    def rounding(self) -> float:
        """In a residual of a model that is reported in float64, in the target's units."""
        return 4 * UNIT * (1 + float(np.abs(self.point.theta).sum())) * self.unit

    def median_residual(self, low: float, high: float, accuracy: float) -> float:
        sizes = partial(sizes_of, residuals=self.objective.residuals_at(self.point))
        return median(self.objective.rows.map(sizes), low, high, accuracy)

    def use(self, loss: ResidualLoss, similar: bool = False) -> None:
        """Change the loss. If it is `similar`, the last Hessian serves for it too."""
        self.objective = replace(self.objective, loss=loss)
        self._damping = self._damping if similar else Damping(self._damping.amount)
        self.point = self.objective.at(self.point.theta, self.point.low)
        if self._recorder.steps < 0:
            self._recorder.add(self.point)

    def narrow(self, loss: ResidualLoss, band: SummaryObjective, ratio: float) -> None:
        """Change to a loss whose band is `ratio` times as wide.

        While the same rows stay in the band, the optimum moves straight toward their least-squares fit, and reaches
        it at a width of zero.
        """
        self.objective = replace(self.objective, loss=loss)
        self._damping = Damping(self._damping.amount)
        self.step_to(self.objective.moved(self.point, self.toward(band, 1 - ratio)))

    def toward(self, band: SummaryObjective, share: float) -> Floats:
        """That share of the move to the band's least-squares fit, up to any kink or bound on the way."""
        penalty = self.design.penalty
        z = self.point.theta
        move = -share * band.hessian.under(penalty).solve(penalty.free(z), band.cross)
        return move if penalty.smooth else np.where((z + move) * z * penalty.l1 < 0, -z, move)

    def step_to(self, point: MeasuredPoint) -> None:
        self.point = point
        self._recorder.add_newton_step(point)

    def descend(self, accuracy: float) -> None:
        """Until the columns explain no more than `accuracy` of the rows' slopes ρ′, or rounding leaves no way on."""
        objective = self.objective
        whitener = self.design.whitener
        unit = self.unit
        slope = float(min(objective.loss.derivative(unit), -objective.loss.derivative(-unit)))
        noise = self.point.residual_noise / len(self.point.theta) * unit * objective.most_curvature
        goal = max(accuracy * slope, noise) * self._lightness / objective.slope_unit

        def finished(point: MeasuredPoint) -> bool:
            return length(whitener.whiten(objective.penalty.subgradient(point))) <= goal

        rule = DampedNewton[MeasuredPoint](self._damping)
        end = descend(objective, rule, self.point, _STEPS_A_STAGE, finished, self.step_to)
        self.reason = end.reason
        self._damping = end.state

    def finish(self) -> Certificate:
        """Descend as far as a bound needs."""
        tolerance = self.problem.tolerance
        for accuracy in (min(tolerance, 1e-9) / 100, 0.0):
            self.descend(accuracy)
            certificate = local_bound(self.objective, self.point, self.design.whitener, tolerance)
            if certificate.converged:
                break
        return certificate

    def solution(self, certificate: Certificate) -> Solution:
        unique = certificate.kind == "bound" and self.design.hessian.row_space is None
        least_curvature = None if unique else ASSUMED_CURVATURE
        return Solution(self.point, certificate, self.reason, self.objective.loss, least_curvature)


def _first_line(problem: Problem, design: Design) -> tuple[Floats, float]:
    """Least squares, or a flat line if outliers have ruined that; and the size of a typical residual."""
    unit = problem.scaling.y_scale
    penalty = design.penalty

    def typical(z: Floats) -> float:
        sizes = partial(sizes_of, residuals=partial(residuals, **problem.scaling.for_pass(z)))
        return median(problem.stream.map(sizes), 1e-6 * unit, 100 * unit, 0.1)

    flat = penalty.within(np.zeros(problem.size))
    fitted = penalty.moved(flat, newton_move(design.objective.measured(flat, penalty), design.hessian, penalty).theta)
    if (size := typical(fitted)) > 2 * unit and (flat_size := typical(flat)) < size:
        return flat, max(flat_size, unit)
    # The median is zero if most rows lie on the line, and the others still have a way to go.
    return fitted, max(size, unit * min(math.sqrt(2 * design.objective.at(fitted).cost), 1.0) / 10)


def smooth_loss(descent: RobustDescent, loss: ResidualLoss) -> Solution:
    """For a loss that has nothing to seek and nothing to smooth."""
    descent.use(loss)
    return descent.solution(descent.finish())
