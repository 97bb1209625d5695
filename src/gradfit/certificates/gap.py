"""Duality gaps, for costs whose optimum may not be unique.

Give each row a slope u that its loss has somewhere. If those slopes balance the penalty, they prove a lower bound on
the cost. The gap to it is the mean of ρ(r) + ρ*(u) − u·r, plus the like for the penalty.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.loop import Point
from gradfit.descent.losses import Huber, Quantile
from gradfit.descent.newton import newton_move
from gradfit.descent.penalty import Penalty
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.passes.block import Block
from gradfit.passes.gradient import residuals

_FAR = 10  # times the target's scale


def lasso_gap(point: Point, penalty: Penalty, tolerance: float) -> Certificate:
    """For squared loss. The slopes are the residuals, shrunk until no column's correlation with them exceeds its l1."""
    theta = point.theta
    correlation = penalty.l2 * theta - point.gradient
    loss = point.cost - penalty.cost(theta)
    unbounded = (penalty.l2 == 0) & np.isinf(np.where(correlation > 0, penalty.high, penalty.low))
    capped = unbounded & (penalty.l1 > 0) & (np.abs(correlation) > penalty.l1)
    share = float((penalty.l1[capped] / np.abs(correlation[capped])).min(initial=1.0))
    excess = np.where(unbounded, 0.0, share * correlation - np.clip(share * correlation, -penalty.l1, penalty.l1))
    with np.errstate(divide="ignore", invalid="ignore"):
        best = penalty.within(np.where(excess == 0, 0.0, excess / penalty.l2))
    unpenalized = unbounded & (penalty.l1 == 0)  # the intercept, whose curvature is 1
    of_loss = (1 - share) ** 2 * loss + correlation[unpenalized] @ correlation[unpenalized]
    of_penalty = (
        penalty.cost(theta) - penalty.cost(best) + share * correlation @ np.where(unpenalized, 0.0, best - theta)
    )
    return Certificate(abs(float(of_loss + of_penalty)) / point.cost if point.cost > 0 else 0.0, "gap", tolerance)


class _Duality(Struct, frozen=True):
    true_cost: float  # Σ w ρ(r)
    cost: float  # the same, with extreme residuals clipped
    gap: float  # Σ w (ρ(r) + ρ*(u) − u·r)
    excess: float  # the share by which the slopes must shrink, to be ones that the loss has

    def merge(self, other: "_Duality") -> "_Duality":
        sums = self.true_cost + other.true_cost, self.cost + other.cost, self.gap + other.gap
        return _Duality(*sums, max(self.excess, other.excess))


def _duality(
    block: Block,
    residuals_of: Callable[[Block], Floats],
    changes: Sequence[Callable[[Block], Floats]],
    losses: tuple[Huber | Quantile, Huber | Quantile],
    far: float,
) -> _Duality:
    smooth, exact = losses
    whole = residuals_of(block)
    r = whole.clip(-far, far)
    step, leftover = (change(block) for change in changes)
    slopes = smooth.derivative(r) + smooth.curvature(r) * step
    values = exact.value(r)
    low, high = smooth.derivative(-np.inf), smooth.derivative(np.inf)
    excess = max(slopes.max() / high, slopes.min() / low, 1.0) - 1 + np.abs(leftover).max() / min(high, -low)
    gaps = values + exact.conjugate(slopes) - slopes * r
    true_cost, cost, gap = (float(block.weighted(terms).sum()) for terms in (exact.value(whole), values, gaps))
    return _Duality(true_cost, cost, gap, float(excess))


def robust_gap(
    objective: RowObjective, point: MeasuredPoint, hessian: Hessian, whole: Hessian, exact: Huber | Quantile
) -> tuple[float, float]:
    """The relative gap of the loss `exact`, in two parts: one from the smoothing, and one from the descent's error.

    The slopes are those that the objective's own loss would have after one more Newton step. What that leaves
    unbalanced is spread over all the rows and any ridge, whose Hessian is `whole`. An extreme residual would make any
    gap look small, so the cost counts it as clipped, which leaves the optimum unchanged.
    """
    scaling = objective.scaling
    penalty = objective.penalty
    smooth = objective.loss
    assert isinstance(smooth, Huber | Quantile)
    step = newton_move(point, hessian, penalty)
    kinks = penalty.around(point.theta)
    unbalanced = kinks.subgradient(step)
    factor = whole.approximate_factor(kinks.free(step.theta) | (unbalanced != 0))
    leftover = factor.solve(unbalanced) * objective.slope_unit / scaling.y_scale
    changes = [partial(residuals, **scaling.for_pass(z), target=0.0) for z in (step.theta, leftover)]
    low, high = -float(smooth.derivative(-np.inf)), float(smooth.derivative(np.inf))
    far = max(_FAR * scaling.y_scale, 2 * max(low, high) / objective.most_curvature)
    of = partial(_duality, residuals_of=objective.residuals_at(point), changes=changes, losses=(smooth, exact), far=far)
    rows = objective.rows.map(of).reduce(_Duality.merge)

    share = 1 / objective.weight / objective.cost_unit
    steepest = max(low, high) / objective.slope_unit
    cost = rows.cost * share + penalty.cost(point.theta)
    rounding = min(256 * UNIT * (1 + np.abs(point.theta).sum()), 1e-9)  # of a residual
    if rows.true_cost * share + penalty.cost(point.theta) <= rounding * steepest:  # and no cost is below zero
        return 0.0, 0.0
    of_penalty = (penalty.l2 * step.theta / 2 - step.gradient) @ step.theta - kinks.kink_change(step.theta)
    whitened_noise = point.noise.take(factor.chosen) @ factor.row_lengths
    noise = whitened_noise * objective.slope_unit / min(low, high) + 2 * point.residual_noise * steepest / cost
    spread = length(factor.whiten(unbalanced)) + whitened_noise if penalty.ridged else 0.0
    of_ridge = spread * (spread / 2 + length(np.sqrt(penalty.l2) * step.theta))
    return abs(rows.gap) * share / cost, float(rows.excess + (abs(of_penalty) + of_ridge) / cost + noise)
