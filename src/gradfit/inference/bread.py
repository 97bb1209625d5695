"""The outside of the sandwich: a fit's inverse Hessian, which for a robust loss is estimated from the residuals."""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist

import numpy as np

from gradfit.arrays import Floats, Number
from gradfit.descent.losses import SQUARED, Likelihood, Loss, Quantile
from gradfit.messages import Note
from gradfit.objectives.factor import InverseFactor
from gradfit.objectives.on_rows import RowObjective
from gradfit.passes.band import Curvatures
from gradfit.passes.block import Block
from gradfit.passes.likelihood import predictions
from gradfit.passes.median import median, sizes_of
from gradfit.passes.scores import CLEAR, Scores
from gradfit.passes.stream import Stream
from gradfit.records import replace
from gradfit.solvers.problems import Problem, SummaryProblem
from gradfit.solvers.solution import Run

WITHOUT_ROWS = "robust ones need all the rows, and an update has only their summary"
_ON_THE_LINE = 1e-3  # of the bandwidth: a quantile fit passes through some rows, up to its tolerance
_WIDEST = 0.6  # times n^(−1/3)
_DRAWN = 0.8  # both were set by the coverage of intervals, in simulations of 80 to 200 rows
_TIED = 1e-9  # of the target's scale


class Withheld(Exception):
    """The argument says why standard errors would mislead."""

    def note(self, withheld: str) -> Note:
        return Note("inference-withheld", f"No {withheld}: {self}.", warn=str(self) == WITHOUT_ROWS)


class _ExpectedQuantile(Quantile):
    """At the true quantile, ρ′² has the mean τ(1 − τ). In a tail, that is far steadier than the few rows beyond it.

    Rows on the line count for nothing, which the factor n ÷ (n − k) makes up for.
    """

    def derivative(self, eta: Number, y: Number = 0.0) -> Number:
        return (np.abs(eta - y) > self.width) * math.sqrt(self.quantile * (1 - self.quantile))


def factor_of(problem: Problem) -> InverseFactor:
    assert isinstance(problem, SummaryProblem) and problem.design.factor is not None
    return problem.design.factor


def scores_of(problem: Problem, run: Run, independent: bool = True) -> Scores:
    """If the rows are `independent`, only the squares of their scores matter, and not their signs."""
    scaling, summary, loss, factor = problem.scaling, problem.summary, run.optimum.loss, factor_of(problem)
    total, unit, norm = summary.weight, scaling.y_scale, factor.norm
    theta = run.optimum.point.theta * scaling.units
    if isinstance(loss, Likelihood):  # whose `rows_for_scores` hold their residuals already
        if run.optimum.factor is None:
            raise Withheld("the rows that carry any information leave some coefficient all but undetermined")
        loss, factor, theta = SQUARED, run.optimum.factor, 0 * theta
    elif not loss.quadratic:
        objective = replace(problem.on_rows(problem.penalty, precise=norm > CLEAR), loss=loss)
        loss, factor = _robust_bread(problem, run, objective)
        if independent and isinstance(loss, Quantile):
            loss = _ExpectedQuantile(loss.quantile, loss.width)
        total, unit = total * objective.slope_unit / scaling.y_scale, objective.slope_unit
    matrix = np.zeros((problem.size, factor.matrix.shape[1]))
    matrix[factor.chosen] = factor.matrix
    matrix *= (scaling.inverse_scale / math.sqrt(total))[:, None]
    return Scores(scaling.center, theta, matrix, loss, unit * summary.weight / summary.rows, norm, scaling.implicit)


def rows_for_scores(problem: Problem, run: Run) -> Stream[Block] | None:
    """A likelihood's score is that of least squares on the residual ℓ′."""
    if problem.rows is None or not isinstance(problem.loss, Likelihood):
        return problem.rows
    eta_of = partial(predictions, **problem.scaling.for_pass(run.optimum.point.theta))
    return problem.rows.map(partial(_with_derivatives, eta_of=eta_of, loss=problem.loss))


def _with_derivatives(block: Block, eta_of: Callable[[Block], Floats], loss: Loss) -> Block:
    return replace(block, y=-loss.derivative(eta_of(block), block.y), offset=None)


def _robust_bread(problem: Problem, run: Run, objective: RowObjective, widening: int = 1) -> tuple[Loss, InverseFactor]:
    """The loss whose derivative gives the scores, and a factor of the mean Hessian in standardized units."""
    assert isinstance(problem, SummaryProblem)
    loss, point, free = objective.loss, run.optimum.point, problem.design.penalty.movable
    curvatures: Curvatures | None = None
    fitted, rows, unit = np.count_nonzero(free), problem.summary.rows, problem.scaling.y_scale
    if isinstance(loss, Quantile):
        sizes = objective.rows.map(partial(sizes_of, residuals=objective.residuals_at(point)))
        share = min(2 * widening * _hall_sheather(loss.quantile, rows) + fitted / rows, 0.99)
        reach = median(sizes, 1e-4 * unit, 10 * unit, 1e-7, share) * (1 + 1e-6)
        loss, curvatures = replace(loss, width=_ON_THE_LINE * reach), partial(_density, reach=reach)
    else:
        reach = float(loss.derivative(math.inf, 0.0))
    if reach <= _TIED * unit:
        raise Withheld("so many rows lie exactly on the fit that its residuals do not show how far it could move")
    hessian = objective.band(point, curvatures).hessian
    few = curvatures is None and hessian.matrix[0, 0] * rows < 2 * fitted
    if few or (factor := hessian.factor(free)) is None:
        if curvatures is not None and widening == 1:  # a small group's rows may all lie outside the window
            return _robust_bread(problem, run, objective, widening=2)
        raise Withheld("too few rows lie near the fit to show how sharply the cost curves there")
    return loss, factor


def _hall_sheather(quantile: float, rows: int) -> float:
    """How far to each side of the quantile to look, as a share of the rows (Hall and Sheather, 1988).

    Near the median their window takes in so much that it flattens the density's peak, so it is capped.
    """
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    width = (1.5 * (normal.inv_cdf(0.975) * normal.pdf(z)) ** 2 / (2 * z * z + 1) / rows) ** (1 / 3)
    return float(min(width, _WIDEST / rows ** (1 / 3), quantile, 1 - quantile))


def _density(r: Floats, weights: Number, reach: float) -> Floats:
    """The quantile loss curves only at its kink, so each row counts for its density there (Powell, 1991).

    Rows on the line count for less, since the fit was drawn to them.
    """
    return np.asarray(((np.abs(r) <= reach) - _DRAWN * (np.abs(r) <= _ON_THE_LINE * reach)) / (2 * reach))
