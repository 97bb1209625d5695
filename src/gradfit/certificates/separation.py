"""Separation: a direction along which some rows fit ever better and none worse, so that there is no optimum.

A row whose target is at an end of its range (a 0, a 1, a count of zero) has a side, ±1, toward which its loss falls for
ever. Other rows have the side 0, and must not move. A direction d separates the rows with side × x·d > 0, if no row has
that below zero (Albert and Anderson, 1984). A linear program finds the d that separates the most (Konis, 2007). It is
given only the rows that the last d got wrong, and only the directions that the rows known to be tied leave free.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Mask, length
from gradfit.certificates.flat import flat_part
from gradfit.descent.losses import Likelihood
from gradfit.descent.penalty import Penalty
from gradfit.objectives.likelihood import LikelihoodObjective
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.passes.block import Block
from gradfit.passes.gradient import residuals, row_lengths
from gradfit.passes.likelihood import predictions
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace

_TIED = 1e-9  # the cosine between a row and a direction that does not move it
_FLAT = 1e-11  # an eigenvalue of the tied rows' mean products, over the largest
_ROWS_A_ROUND = 500
_ROUNDS = 200


class Hyperplane(Struct, frozen=True):
    scaling: Scaling
    direction: Floats  # in z, of length 1

    def cosines(self, block: Block) -> Floats:
        return _cosines(block, self.scaling, self.direction[:, None])[:, 0]

    def tied(self, block: Block) -> Block | None:
        """The rows that lie on it."""
        return block.where(np.abs(self.cosines(block)) <= _TIED)


def _cosines(block: Block, scaling: Scaling, directions: Floats) -> Floats:
    """Between each standardized row and each column of `directions`."""
    products = np.column_stack([residuals(block, **scaling.for_pass(each), target=0.0) for each in directions.T])
    return products / np.sqrt(row_lengths(block, scaling.center, scaling.x_scale))[:, None]


def _sides(block: Block, loss: Likelihood) -> Floats:
    best = loss.start(block.y)
    return np.asarray(np.sign(best) * np.isinf(best))


def find_separation(objective: LikelihoodObjective, z: Floats, settled: float, matrix_free: bool) -> Hyperplane | None:
    """Rows whose |ℓ′| at z is still above `settled` are taken to be tied. If that is infinite, nothing is assumed."""
    scaling = objective.scaling
    penalty = objective.penalty
    unlimited = (penalty.l1 == 0) & (penalty.l2 == 0) & (np.isinf(penalty.low) | np.isinf(penalty.high))
    basis = _free_directions(objective, z, settled, unlimited, matrix_free)
    # A bound on one side is like a row that may not move the wrong way.
    constraints = np.vstack(
        [basis[np.isfinite(penalty.low) & unlimited], -basis[np.isfinite(penalty.high) & unlimited]]
    )
    guess = z @ basis if (constraints @ (z @ basis) >= 0).all() else np.zeros(basis.shape[1])
    for _ in range(_ROUNDS):
        if not basis.size:
            break
        guess /= length(guess) or 1.0
        of = partial(_misfits, scaling=scaling, basis=basis, guess=guess, loss=objective.loss)
        separated, misfits = objective.rows.map(of).reduce(partial(_merged, guess=guess))
        if not len(misfits):
            return Hyperplane(scaling, basis @ guess) if separated else None
        constraints = np.vstack([constraints, misfits])
        guess, strict = _separate_most(constraints)
        free = _null_space(constraints[~strict])
        basis = basis @ free
        guess = guess @ free
        constraints = constraints[strict] @ free
    return None


def _free_directions(
    objective: LikelihoodObjective, z: Floats, settled: float, unlimited: Mask, matrix_free: bool
) -> Floats:
    """Orthonormal columns that move no tied row. Without a summary there is only one: the part of z that does not."""
    scaling = objective.scaling
    eta_of = partial(predictions, **scaling.for_pass(z))
    tied = objective.rows.map(partial(_tied, eta_of=eta_of, loss=objective.loss, settled=settled))
    if matrix_free:
        direction = z * unlimited
        if count := tied.map(len).fold(int.__add__):
            direction = flat_part(RowObjective(tied, count, scaling, Penalty.none(len(z)).holding(~unlimited)), z)
        return direction[:, None] / (length(direction) or 1.0)
    axes = np.eye(len(z))[:, unlimited]
    summary = tied.map(partial(summarize_around, center=scaling.center)).fold(Summary.merge)
    if summary is None:
        return axes
    values, vectors = np.linalg.eigh(axes.T @ SummaryObjective.of(summary, scaling).hessian.matrix @ axes)
    return np.asarray(axes @ vectors[:, values <= _FLAT * values.max(initial=1.0)])


def _tied(block: Block, eta_of: Callable[[Block], Floats], loss: Likelihood, settled: float) -> Block | None:
    unsettled = np.abs(loss.derivative(eta_of(block), block.y)) > settled
    return replace(block, weights=None).where(unsettled | (_sides(block, loss) == 0))


def _misfits(block: Block, scaling: Scaling, basis: Floats, guess: Floats, loss: Likelihood) -> tuple[int, Floats]:
    """How many rows the guess separates. And, as constraints, the worst of the others that could still move."""
    sides = _sides(block, loss)
    probe = np.cos(np.arange(1, len(guess) + 1) ** 2)  # a row that any direction moves is moved by this one too
    cosines, probed = _cosines(block, scaling, basis @ np.column_stack([guess, probe / length(probe)])).T
    separated = sides * cosines > _TIED
    misfits = np.flatnonzero(~separated & (np.maximum(np.abs(probed), np.abs(cosines)) > _TIED))
    if not len(misfits):
        return int(separated.sum()), np.empty((0, len(guess)))
    worst = misfits[np.argsort(-np.abs(cosines[misfits]))[:_ROWS_A_ROUND]]
    rows = _cosines(block.take(worst), scaling, basis)
    return int(separated.sum()), np.vstack([rows[sides[worst] >= 0], -rows[sides[worst] <= 0]])


def _merged(first: tuple[int, Floats], second: tuple[int, Floats], guess: Floats) -> tuple[int, Floats]:
    rows = np.vstack([first[1], second[1]])
    return first[0] + second[0], rows[np.argsort(rows @ guess)[: 2 * _ROWS_A_ROUND]]


def _separate_most(rows: Floats) -> tuple[Floats, Mask]:
    """Maximize Σ tᵢ, where rowᵢ · d ≥ tᵢ and 0 ≤ tᵢ ≤ 1. Since d may be long, each tᵢ ends at 0 or 1."""
    from scipy import optimize, sparse

    count, size = rows.shape
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    matrix = sparse.hstack([sparse.csr_array(-rows / np.maximum(lengths, _TIED)), sparse.eye_array(count)])
    bounds = [(None, None)] * size + [(0, 1)] * count
    found = optimize.linprog(np.repeat([0.0, -1.0], [size, count]), matrix, np.zeros(count), bounds=bounds).x
    return (np.zeros(size), np.zeros(count, dtype=bool)) if found is None else (found[:size], found[size:] > 0.5)


def _null_space(rows: Floats) -> Floats:
    _, values, directions = np.linalg.svd(np.vstack([rows, np.zeros((rows.shape[1],) * 2)]), full_matrices=False)
    return np.asarray(directions[values <= _TIED / 2].T)
