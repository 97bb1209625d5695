"""Passes for a likelihood, which needs each row's linear prediction η and its target apart."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Number
from gradfit.descent.losses import SQUARED, Likelihood
from gradfit.passes.block import Block
from gradfit.passes.gradient import LOSS_ROWS, PAIRWISE_DEPTH, RowTotals, residuals, split_center
from gradfit.passes.precise import PreciseTotals, precise_residuals, precise_totals
from gradfit.records import replace
from gradfit.terms.matrix import SHORT_RUN, in_runs

_LEAST_CURVATURE = 1e-200  # a summary whose weights were all zero would have no mean
_FAR_OFF = 1e4  # |ℓ′| ÷ ℓ″, of a row whose prediction is badly wrong


class Targets(NamedTuple):
    """Sums over the rows, each times its weight."""

    y: float
    constant: float
    lowest: float
    offsets: float  # what the offset alone predicts; NaN without one

    @staticmethod
    @np.errstate(all="ignore")  # the targets may not have been checked yet
    def of(block: Block, loss: Likelihood) -> Floats:
        y = block.y
        weights = block.weights
        offsets = np.nan if block.offset is None else block.weighted(loss.mean(block.offset)).sum()
        if y.max() < len(y) and y.min() >= 0 and not np.count_nonzero((whole := y.astype(np.int64)) != y):
            weights = np.asarray(np.bincount(whole, weights), dtype=float)  # each count is worked out only once
            y = np.arange(len(weights), dtype=float)
        terms = np.array([y, loss.constant(y), loss.lowest(y)])
        return np.append(terms.sum(axis=1) if weights is None else terms.dot(weights), offsets)


def most_curvature(block: Block, loss: Likelihood) -> float:
    """Of any row, at θ = 0 or at a perfect prediction."""
    best = np.nan_to_num(loss.start(block.y), posinf=0.0, neginf=0.0)
    at_zero = loss.curvature(0.0 if block.offset is None else block.offset, block.y)
    return float(np.maximum(at_zero, loss.curvature(best, block.y)).max())


def predictions(block: Block, center: Floats, theta: Floats, implicit: bool) -> Floats:
    """η = offset + θ · [1, x − center]."""
    eta = residuals(block, center, theta, target=0.0, implicit=implicit)
    return eta if block.offset is None else eta + block.offset


def curved_at(block: Block, center: Floats, theta: Floats, implicit: bool, loss: Likelihood) -> Block:
    return _curved(block, predictions(block, center, theta, implicit), loss)


def _curved(block: Block, eta: Floats, loss: Likelihood) -> Block:
    """The rows weighted by their curvature. Least squares on them has the likelihood's Hessian. Their y is η."""
    weights = block.weighted(loss.curvature(eta, block.y)) + _LEAST_CURVATURE
    return Block(block.x, eta, block.positions, weights, compiled=block.compiled)


class Rounding(Struct, frozen=True):
    """What the rounding of the gradient depends on."""

    depths: Number  # of each column's sum, beyond that of `RowTotals`
    most_curvature: float
    largest_eta: float
    # In double-double, what is left is the error δ of each row's ℓ′, in roundings.
    whitened: float = 0.0  # Σ w δ² ÷ ℓ″
    plain: float = 0.0  # Σ w δ², for the rows that have too little curvature for that

    def merge(self, other: "Rounding") -> "Rounding":
        return Rounding(
            np.maximum(self.depths, other.depths),
            max(self.most_curvature, other.most_curvature),
            max(self.largest_eta, other.largest_eta),
            self.whitened + other.whitened,
            self.plain + other.plain,
        )


def likelihood_totals(
    block: Block, center: Floats, theta: Floats, implicit: bool, loss: Likelihood, etas: list[Floats] | None = None
) -> RowTotals:
    """Its `squares` are those of ℓ′. The rows' η are added to any list of `etas`."""
    shift, offsets = split_center(block, center, implicit)
    gradient = np.zeros(block.width + 1)
    total = squares = 0.0
    depth = PAIRWISE_DEPTH + min(len(block), LOSS_ROWS) // SHORT_RUN  # with the runs of one part
    level = theta[0] - offsets.dot(theta[1:])
    for part, x in block.centered(shift, LOSS_ROWS if block.coded or not block.sparse else len(block)):
        eta = x @ theta[1:]
        eta += level if part.offset is None else level + part.offset
        derivatives = loss.derivative(eta, part.y)
        weighted = part.weighted(derivatives)
        gradient[0] += weighted.sum()
        gradient[1:] += in_runs(weighted, x)
        total += part.weighted(loss.varying(eta, part.y)).sum()
        squares += weighted.dot(derivatives)
        depth += 1
        if etas is not None:
            etas.append(eta)
    gradient[1:] -= offsets * gradient[0]
    return RowTotals(gradient, float(total), float(squares), depth, np.abs(offsets))


def measured_totals(
    block: Block, center: Floats, theta: Floats, implicit: bool, loss: Likelihood
) -> tuple[RowTotals, Rounding, Block]:
    """Also the rows weighted by their curvature."""
    etas: list[Floats] = []
    totals = likelihood_totals(block, center, theta, implicit, loss, etas)
    rows = _curved(block, np.concatenate(etas), loss)
    assert rows.weights is not None
    most = (rows.weights if block.weights is None else rows.weights / block.weights).max()
    depths = block.depths if block.sparse else min(len(block), SHORT_RUN)
    return totals, Rounding(depths, float(most), float(np.abs(rows.y).max())), rows


def precise_likelihood_totals(
    block: Block, high: Floats, low: Floats, loss: Likelihood
) -> tuple[PreciseTotals, Rounding, Block]:
    """The same with η and the sums in double-double, by two passes of least squares. Only ℓ′ is left in float64."""
    eta = precise_residuals(replace(block, y=np.zeros(len(block))), high, low)
    derivatives = loss.derivative(eta, block.y)
    curvatures = loss.curvature(eta, block.y) + _LEAST_CURVATURE
    totals = precise_totals(replace(block, y=-derivatives, offset=None), 0 * high, 0 * low, SQUARED)
    errors = block.weighted((8 * np.abs(derivatives) + (8 + np.abs(eta)) * curvatures) ** 2)
    far = np.abs(derivatives) > _FAR_OFF * curvatures
    rounding = Rounding(0, float(curvatures.max()), 0.0, (errors / curvatures)[~far].sum(), errors[far].sum())
    total = float(block.weighted(loss.varying(eta, block.y)).sum())
    return replace(totals, loss=total), rounding, _curved(block, eta, loss)
