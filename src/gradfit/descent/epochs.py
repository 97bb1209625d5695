"""Mini-batch descent. One step of the loop is one epoch, which runs in a kernel built from the rules' own code."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.descent import rules
from gradfit.descent.loop import Point
from gradfit.descent.rules import update
from gradfit.descent.textbook_cost import TextbookCost
from gradfit.passes.block import Block
from gradfit.passes.compiling import kernel, prefetch, share
from gradfit.passes.kernels import dot
from gradfit.passes.stream import LocalStream

if TYPE_CHECKING:
    from gradfit.descent.textbook import Settings

share(rules.gd, rules.momentum, rules.nesterov, rules.adagrad, rules.rmsprop, rules.adam, update)

_CHUNK_CELLS = 2**17
_AHEAD = 16  # rows


@kernel(reorder=False)
def _gather(z: Floats, x: Matrix, y: Floats, order: Indexes, origin: Floats, inverse_units: Floats) -> None:
    """Copy shuffled rows into z as [1, standardized x, y]."""
    width = x.shape[1]
    for i in range(len(order)):
        later = order[min(i + _AHEAD, len(order) - 1)]
        for j in range(0, width + 7, max(1, 64 // abs(x.strides[1]))):
            prefetch(x, later * x.strides[0] + j * x.strides[1])
        prefetch(y, later * y.strides[0])
        source, row = x[order[i]], z[i, 1:]
        for j in range(width):
            row[j] = (source[j] - origin[j]) * inverse_units[j]
        z[i, 0], z[i, -1] = 1.0, y[order[i]]


@kernel(reorder=False)
def _updates(
    state: Floats,
    z: Floats,
    weights: Floats,
    rates: Floats,
    waiting: int,
    t: int,
    fixed: tuple[int, int, int],
    numbers: tuple[float, float, float, float, float],
    ridge: Floats,
    movable: Floats,
) -> tuple[int, int]:
    """Add each row's gradient to the batch's, and update θ when the batch is full or row `last` is reached."""
    theta, v, s, sums = state[0], state[1], state[2], state[3]
    rule, batch_size, last = fixed
    beta, epsilon, limit, full_share, last_share = numbers
    for i in range(len(weights)):
        row = z[i]
        pull = weights[i] * min(max(dot(theta, row) - row[-1], -limit), limit)
        for j in range(len(theta)):
            sums[j] += pull * row[j]
        waiting += 1
        if waiting == batch_size or i == last:
            t, rate = t + 1, rates[i]
            scale = full_share if waiting == batch_size else last_share
            for j in range(len(theta)):
                gradient = (sums[j] + waiting * ridge[j] * theta[j]) * scale * movable[j]
                theta[j], v[j], s[j] = update(rule, theta[j], gradient, v[j], s[j], rate, beta, epsilon, t)
                sums[j] = 0.0
            waiting = 0
    return waiting, t


class MiniBatches:
    """Rows in memory are shuffled all together. Rows that are streamed are shuffled within each block."""

    def __init__(self, cost: TextbookCost, settings: "Settings") -> None:
        self._cost, self._settings = cost, settings
        self._state = np.zeros((4, cost.problem.size))  # θ, the rule's two memories, and the batch's sums
        self._random = np.random.default_rng(settings.seed)
        self._epoch = self._updates = 0

    def step(self, point: Point) -> Point:
        cost, run, problem = self._cost, self._settings, self._cost.problem
        rows, size = problem.summary.rows, run.batch_size or 1
        mean_weight = problem.summary.weight / rows
        # A short last batch is averaged over its own rows, as in the textbooks. That magnifies a rare row, so a rate
        # derived from the data is safe only if the full size divides it.
        counts = size, size if run.derived else rows % size or size
        shares = [problem.cost_factor(cost.name, count * mean_weight) / (count * mean_weight) for count in counts]
        numbers = run.beta, run.epsilon, cost.limits[1], shares[0], shares[1]
        ridge = np.zeros(problem.size) if cost.penalty is None else cost.penalty.l2 / cost.factor * mean_weight
        self._state[0], seen, waiting = point.theta, 0, 0
        for z, weights in self._shuffled():
            done = self._epoch + np.arange(seen, seen + len(z)) // size * size / rows
            rates = np.full(len(z), run.rate) * rules.decay(run.schedule, done, run.passes)
            fixed = run.rule, size, rows - 1 - seen
            waiting, self._updates = _updates(
                self._state, z, weights, rates, waiting, self._updates, fixed, numbers, ridge, cost.movable
            )
            seen += len(z)
        self._epoch += 1
        return cost.at(self._state[0].copy())

    def _shuffled(self) -> Iterator[tuple[Floats, Floats]]:
        cost, problem = self._cost, self._cost.problem
        assert isinstance(problem.rows, LocalStream)
        chunk = max(1, _CHUNK_CELLS // problem.size)
        scratch, inverse_units = np.empty((chunk, problem.size + 1)), 1 / cost.units[1:]
        block: Block
        for block in problem.rows if problem.whole is None else [problem.whole]:
            shuffled = self._random.permutation(len(block))
            for start in range(0, len(block), chunk):
                order = shuffled[start : start + chunk]
                weights = np.ones(len(order)) if block.weights is None else block.weights[order]
                x, y = block.x, block.y
                if block.sparse:
                    x, y, order = x[order].toarray(), y[order], np.arange(len(order))
                _gather(scratch, x, y, order, cost.origin, inverse_units)
                yield scratch[: len(order)], weights
