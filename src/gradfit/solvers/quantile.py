"""The quantile loss. Its kink is smoothed over a width that shrinks by stages, until the duality gap is small."""

import math

from gradfit.arrays import UNIT
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.gap import robust_gap
from gradfit.descent.losses import Quantile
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
        descent.narrow(replace(loss, width=width), band, 1 / _SHRINK)

    _finish_on_a_vertex(descent, replace(loss, width=UNIT**2 * unit), band)
    return replace(descent.solution(certificate), loss=loss)


def _finish_on_a_vertex(descent: RobustDescent, unsmoothed: Quantile, band: SummaryObjective) -> None:
    """The optimum passes exactly through some rows. If those are the band's, their own fit lies lower still.

    A lower cost only narrows the gap, so the certificate holds for it too.
    """
    gradient = descent.point.gradient  # at the kinks, the smoothed one is the one that balances
    descent.use(unsmoothed)
    vertex = descent.objective.moved(descent.point, descent.toward(band, 1.0))
    if vertex.cost < descent.point.cost * (1 - 64 * UNIT):
        descent.step_to(vertex)
    descent.point = replace(descent.point, gradient=gradient)
