"""The quantile loss: τ|r| where the prediction is too low, and (1 − τ)|r| where it is too high.

Its kink is smoothed over a width h, which gives the derivative d = clip(r/h, −τ, 1 − τ), and h shrinks by stages.
Any d within those limits that balances the penalty proves a lower bound on the cost, and so certifies the fit.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.clipped import ClippedDescent
from gradfit.descent.loop import Point
from gradfit.descent.problem import Optimum, Problem, Record
from gradfit.descent.row_loss import RowPoint
from gradfit.passes.block import Block
from gradfit.passes.gradient import row_totals

_SHRINK = 5
_STAGES = 60


@dataclass(frozen=True)
class _Balance:
    loss: float  # Σ w ρ(r), unsmoothed
    smoothing: float  # the part of the gap that only a smaller h can close
    dual: float  # Σ w d r
    squares: float
    excess: float  # the factor by which d passes its limits

    def merge(self, other: "_Balance") -> "_Balance":
        sums = self.loss + other.loss, self.smoothing + other.smoothing, self.dual + other.dual
        return _Balance(*sums, self.squares + other.squares, max(self.excess, other.excess))


def quantile_loss(residuals: Floats, tau: float) -> Floats:
    return np.maximum((1 - tau) * residuals, -tau * residuals)


def _balance(block: Block, center: Floats, theta: Floats, correction: Floats, tau: float, h: float) -> _Balance:
    totals, residuals = row_totals(block, center, theta)
    losses, derivatives = quantile_loss(residuals, tau), (residuals / h).clip(-tau, 1 - tau)
    d = derivatives - row_totals(block, center, correction, target=0.0)[1]
    loss, smoothing, dual = (
        float(block.weighted(terms).sum()) for terms in (losses, losses - derivatives * residuals, d * residuals)
    )
    return _Balance(loss, smoothing, dual, totals.squares, float(max(1.0, d.max() / (1 - tau), -d.min() / tau)))


def quantile(problem: Problem, descent: ClippedDescent, start: Optimum, record: Record) -> Optimum:
    """From `start`, the least-squares fit. Costs are divided by the target's scale squared, as for the other losses."""
    scaling, weight, tau = problem.scaling, problem.summary.weight, problem.objective.quantile
    unit, penalty, tolerance = scaling.scale[-1], descent.penalty, problem.tolerance
    z, typical = start.z, np.sqrt(start.squares / weight)
    if typical <= 64 * descent.noise(z) * unit and penalty.absent:
        return replace(start, error_kind="gap", error=0.0)

    def record_stage(point: Point) -> None:
        if record is not None and isinstance(point, RowPoint):
            record(replace(point, cost=(point.cost + point.smoothing) / h))

    h, lowest, accuracy = max(typical, 1e-3 * unit), 0.0, 1.0
    descent.use((-tau * h, (1 - tau) * h), penalty.times(h))
    point = descent.at(z)
    record_stage(point)
    for _ in range(_STAGES):
        rough = accuracy * min(tau, 1 - tau) * 0.02 / np.sqrt(problem.summary.rows)
        point = descent.descend(point, rough * h / unit, record_stage)
        z = point.theta

        # Take from d the part that the columns can explain, so that it balances; then shrink it into its limits.
        imbalance = descent.penalty.steepest(z, point.gradient)
        correction = descent.whitener.precondition(imbalance) * scaling.units / h
        of = partial(_balance, center=scaling.center, theta=z * scaling.units, correction=correction, tau=tau, h=h)
        balance = descent.loss.rows.map(of).reduce(_Balance.merge)
        cost, dual = (total / weight / unit**2 + penalty.cost(z) for total in (balance.loss, balance.dual))
        lowest, smoothing = max(lowest, dual / balance.excess), 2 * balance.smoothing / weight / tolerance

        finest = h <= 64 * descent.noise(z) * unit
        if finest or smoothing <= cost * unit**2:
            if cost - lowest > tolerance * cost and accuracy > 1e-10:
                accuracy *= 1e-3
                continue
            # Wild outliers make up most of the cost, so the gap must also be small beside an ordinary residual.
            if finest or smoothing <= 10 * descent.median_residual(z, 0.0, 8 * balance.loss / weight, 0.1):
                break
        # While the same rows stay in the band, the optimum moves in a straight line with h.
        ahead, h = descent.toward_band(z, 1 - 1 / _SHRINK), h / _SHRINK
        descent.use((-tau * h, (1 - tau) * h), penalty.times(h))
        point = min(descent.at(z), descent.at(ahead), key=lambda point: point.cost)

    exact = cost * unit <= 64 * descent.noise(z)
    gap = 0.0 if exact else max(cost - lowest, 0.0) / cost
    return replace(start, z=z, pair=scaling.pair(z), cost=cost, squares=balance.squares, error=gap, error_kind="gap")
