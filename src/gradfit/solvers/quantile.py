"""The quantile loss. Its kink is smoothed over a width that shrinks by stages, until the duality gap is small."""

import math

import numpy as np

from gradfit.arrays import UNIT
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.gap import robust_gap
from gradfit.descent.losses import Quantile
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.records import replace
from gradfit.solvers.robust import RobustDescent
from gradfit.solvers.solution import Solution

_SHRINK = 5
_STAGES = 60


def quantile(descent: RobustDescent, loss: Quantile) -> Solution:
    problem = descent.problem
    penalty = descent.design.penalty
    tolerance = problem.tolerance
    unit = descent.unit
    width = max(2 * descent.typical, 1e-3 * unit)
    accuracy = 0.02 / math.sqrt(problem.summary.rows)
    certificate = Certificate(math.inf, "gap", tolerance)
    descent.use(replace(loss, width=width))
    for _ in range(_STAGES):
        descent.descend(accuracy)
        objective = descent.objective
        point = descent.point
        band = objective.band(point)
        finest = width <= 64 * max(point.residual_noise, UNIT**2) * unit
        # The rows in the band leave a gap of about half their mean r²/width.
        if finest or band.total / 2 <= tolerance * min(point.cost, 10.0):
            smoothing, error = robust_gap(objective, point, band.hessian.under(penalty), descent.design.hessian, loss)
            certificate = Certificate(smoothing + error, "gap", tolerance)
            if not certificate.converged and error > tolerance / 4 and accuracy > 1e-12:
                accuracy *= 1e-3
                continue
            if finest or certificate.converged or smoothing < error:
                break
        width /= _SHRINK
        descent.objective = replace(objective, loss=replace(loss, width=width))
        descent.step_to(_toward(descent, band, 1 - 1 / _SHRINK))

    _finish_on_a_vertex(descent, replace(loss, width=UNIT**2 * unit), band)
    return replace(descent.solution(certificate), loss=loss)


def _toward(descent: RobustDescent, band: SummaryObjective, share: float) -> MeasuredPoint:
    """That share of the way to the band's least-squares fit, up to any kink or bound.

    While the same rows stay in the band, the optimum moves straight toward that fit, and reaches it at a width of zero.
    """
    penalty = descent.design.penalty
    z = descent.point.theta
    move = -share * band.hessian.under(penalty).solve(penalty.free(z), band.cross)
    return descent.objective.moved(descent.point, np.where((z + move) * z * penalty.l1 < 0, -z, move))


def _finish_on_a_vertex(descent: RobustDescent, unsmoothed: Quantile, band: SummaryObjective) -> None:
    """The optimum passes exactly through some rows. If those are the band's, their own fit lies lower still.

    A lower cost only narrows the gap, so the certificate holds for it too.
    """
    gradient = descent.point.gradient  # at the kinks, the smoothed one is the one that balances
    descent.use(unsmoothed)
    vertex = _toward(descent, band, 1.0)
    if vertex.cost < descent.point.cost * (1 - 64 * UNIT):
        descent.step_to(vertex)
    descent.point = replace(descent.point, gradient=gradient)
