"""Mini-batch descent. One step of the loop is one epoch, which runs in a kernel built from the rules' own code."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.descent import rules
from gradfit.descent.loop import Point
from gradfit.descent.rules import update
from gradfit.descent.textbook_cost import TextbookCost
from gradfit.passes.block import Block
from gradfit.passes.compiled.compiler import kernel, prefetch, share
from gradfit.passes.stream import LocalStream

if TYPE_CHECKING:
    from gradfit.descent.textbook import Settings

share(rules.gd, rules.momentum, rules.nesterov, rules.adagrad, rules.rmsprop, rules.adam, update)

_Rows = tuple[Floats, Floats, Floats, Floats]  # in shuffled order: features, targets, weights and rates
_CHUNK_CELLS = 2**19
_AHEAD = 16  # rows


@kernel(reorder=False)
def _gather(
    z: Floats, targets: Floats, x: Matrix, y: Floats, order: Indexes, origin: Floats, inverse_units: Floats
) -> None:
    """Copy shuffled rows into z, standardized, between a column of ones and the padding."""
    width, stride = x.shape[1], max(1, 64 // max(abs(x.strides[1]), 1))
    for i in range(len(order)):
        row, later = np.uint64(order[i]), order[min(i + _AHEAD, len(order) - 1)]
        for j in range(0, width + stride - 1, stride):
            prefetch(x, later * x.strides[0] + min(j, width - 1) * x.strides[1])
        prefetch(y, later * y.strides[0])
        for j in range(width):
            z[i, 1 + j] = (x[row, j] - origin[j]) * inverse_units[j]
        for j in range(1 + width, z.shape[1]):
            z[i, j] = 0.0
        z[i, 0], targets[i] = 1.0, y[row]


class _Constants(NamedTuple):
    batch_size: int
    beta: float
    epsilon: float
    limit: float  # on a residual's pull: Huber's threshold, or infinity
    full_share: float  # what turns a full batch's sums into the gradient
    last_share: float
    ridge: Floats  # for each row of a batch
    movable: Floats


@cache
def _updater(rule: int) -> Callable[..., tuple[int, int]]:
    """A kernel for one rule, so that the compiler sees through the choice among them."""

    @kernel(reorder=True)
    def updates(state: Floats, rows: _Rows, last: int, waiting: int, t: int, given: _Constants) -> tuple[int, int]:
        """Add each row's gradient to the batch's, and update θ when the batch is full or row `last` is reached."""
        theta, v, s, sums = state[0], state[1], state[2], state[3]
        z, targets, weights, rates = rows
        batch_size, beta, epsilon, limit, full_share, last_share, ridge, movable = given
        for i in range(len(weights)):
            residual = -targets[i]
            for j in range(len(theta)):
                residual += theta[j] * z[i, j]
            pull = weights[i] * min(max(residual, -limit), limit)
            for j in range(len(theta)):
                sums[j] += pull * z[i, j]
            waiting += 1
            if waiting == batch_size or i == last:
                t, rate, scale = t + 1, rates[i], full_share if waiting == batch_size else last_share
                for j in range(len(theta)):
                    gradient = (sums[j] + waiting * ridge[j] * theta[j]) * scale * movable[j]
                    theta[j], v[j], s[j] = update(rule, theta[j], gradient, v[j], s[j], rate, beta, epsilon, t)
                    sums[j] = 0.0
                waiting = 0
        return waiting, t

    return updates


class MiniBatches:
    """Rows in memory are shuffled all together. Rows that are streamed are shuffled within each block."""

    def __init__(self, cost: TextbookCost, run: "Settings") -> None:
        problem = cost.problem
        assert isinstance(problem.rows, LocalStream)
        self._cost, self._run, self._rows = cost, run, problem.rows
        self._random = np.random.default_rng(run.seed)
        self._epoch = self._updates = 0
        padding = -problem.size % 4  # parameters that stay at zero, and fill the last vector register
        self._state = np.zeros((4, problem.size + padding))  # θ, the rule's two memories, and the batch's sums
        size, mean_weight = run.batch_size or 1, problem.summary.weight / problem.summary.rows
        # A short last batch is averaged over its own rows, as in the textbooks. That magnifies a rare row, so a rate
        # derived from the data is safe only if the full size divides it.
        weights = size * mean_weight, (size if run.derived else problem.summary.rows % size or size) * mean_weight
        full, last = (problem.cost_factor(cost.name, weight) / weight for weight in weights)
        ridge = np.zeros(problem.size) if cost.penalty is None else cost.penalty.l2 / cost.factor * mean_weight
        ridge, movable = np.pad(ridge, (0, padding)), np.pad(cost.movable, (0, padding))
        self._constants = _Constants(size, run.beta, float(run.epsilon), cost.limits[1], full, last, ridge, movable)

    def step(self, point: Point) -> Point:
        run, problem = self._run, self._cost.problem
        theta, left, waiting = self._state[0, : len(point.theta)], problem.summary.rows, 0
        theta[:] = point.theta
        threads = 1 if problem.small else self._rows.threads
        ready: LocalStream[_Rows] = LocalStream(items=self._shuffled, stages=(self._ready,), threads=threads)
        for rows in filter(None, ready.in_parallel()):
            waiting, self._updates = _updater(run.rule)(
                self._state, rows, left - 1, waiting, self._updates, self._constants
            )
            left -= len(rows[0])
            progress.report("Descending", (self._epoch + 1 - left / problem.summary.rows) / run.passes)
        self._epoch += 1
        return self._cost.at(theta.copy())

    def _shuffled(self) -> Iterator[tuple[Block, Indexes, int]]:
        """Runs of the epoch's order: a block, rows of it, and how many rows came before."""
        problem, seen = self._cost.problem, 0
        chunk = max(1, _CHUNK_CELLS // problem.size)
        for block in self._rows if problem.whole is None else [problem.whole]:
            shuffled = self._random.permutation(len(block))
            yield from ((block, shuffled[at : at + chunk], seen + at) for at in range(0, len(block), chunk))
            seen += len(block)

    def _ready(self, chunk: tuple[Block, Indexes, int]) -> _Rows:
        (block, order, seen), run, size = chunk, self._run, self._constants.batch_size
        done = self._epoch + np.arange(seen, seen + len(order)) // size * (size / self._cost.problem.summary.rows)
        rates = np.full(len(order), run.rate) * rules.decay(run.schedule, done, run.passes)
        weights = np.ones(len(order)) if block.weights is None else block.weights[order]
        x, y = block.x, block.y
        if block.sparse:
            x, y, order = x[order].toarray(), y[order], np.arange(len(order))
        z, targets = np.empty((len(order), self._state.shape[1])), np.empty(len(order))
        _gather(z, targets, x, y, order, self._cost.origin, 1 / self._cost.units[1:])
        return z, targets, weights, rates
