"""Mini-batch descent. One step of the loop is one epoch, which runs in a kernel built from the rules' own code."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.descent import rules
from gradfit.descent.loop import Objective, Point
from gradfit.descent.rules import Optimizer, update
from gradfit.options import DescentOptions
from gradfit.passes.block import Block
from gradfit.passes.compiled.compiler import kernel, prefetch, share
from gradfit.passes.compiled.losses import as_record, derivative
from gradfit.passes.stream import LocalStream
from gradfit.solvers.batches import epoch_order
from gradfit.solvers.textbook_cost import TextbookCost

share(rules.gd, rules.momentum, rules.nesterov, rules.adagrad, rules.rmsprop, rules.adam, update)

_Rows = tuple[Floats, ...]  # in shuffled order: features, targets, offsets, weights and rates
_CHUNK_CELLS = 2**19
_AHEAD = 16  # rows


@kernel(reorder=False)
def _gather(
    z: Floats, targets: Floats, x: Matrix, y: Floats, order: Indexes, origin: Floats, inverse_units: Floats
) -> None:
    """Copy shuffled rows into z, standardized, between a column of ones and the padding."""
    width = x.shape[1]
    stride = max(1, 64 // max(abs(x.strides[1]), 1))
    for i in range(len(order)):
        row = np.uint64(order[i])
        later = order[min(i + _AHEAD, len(order) - 1)]
        for j in range(0, width + stride - 1, stride):
            prefetch(x, later * x.strides[0] + min(j, width - 1) * x.strides[1])
        prefetch(y, later * y.strides[0])
        for j in range(width):
            z[i, 1 + j] = (x[row, j] - origin[j]) * inverse_units[j]
        for j in range(1 + width, z.shape[1]):
            z[i, j] = 0.0
        z[i, 0] = 1.0
        targets[i] = y[row]


class _Constants(NamedTuple):
    batch_size: int
    beta: float
    epsilon: float
    full_share: float  # what turns a full batch's sums into the gradient
    last_share: float
    ridge: Floats  # for each row of a batch
    movable: Floats


@cache
def _updater(rule: int) -> Callable[..., tuple[int, int]]:
    """A kernel for one rule, so that the compiler sees through the choice among them."""

    @kernel(reorder=True)
    def updates(
        state: Floats, rows: _Rows, last: int, waiting: int, t: int, loss: Any, given: _Constants
    ) -> tuple[int, int]:
        """Add each row's gradient to the batch's, and update θ when the batch is full or row `last` is reached."""
        theta, v, s, sums = state[0], state[1], state[2], state[3]
        z, targets, offsets, weights, rates = rows
        batch_size, beta, epsilon, full_share, last_share, ridge, movable = given
        for i in range(len(weights)):
            eta = offsets[i]
            for j in range(len(theta)):
                eta += theta[j] * z[i, j]
            slope = weights[i] * derivative(loss, eta, targets[i])
            for j in range(len(theta)):
                sums[j] += slope * z[i, j]
            waiting += 1
            if waiting == batch_size or i == last:
                t += 1
                rate = rates[i]
                scale = full_share if waiting == batch_size else last_share
                for j in range(len(theta)):
                    gradient = (sums[j] + waiting * ridge[j] * theta[j]) * scale * movable[j]
                    theta[j], v[j], s[j] = update(rule, theta[j], gradient, v[j], s[j], rate, beta, epsilon, t)
                    sums[j] = 0.0
                waiting = 0
        return waiting, t

    return updates


class _Progress(NamedTuple):
    epoch: int
    updates: int
    memory: Floats  # rows for θ, the rule's v and s, and the batch's sums
    random: np.random.Generator


class CompiledEpochs:
    """Rows in memory are shuffled all together. Rows that are streamed are shuffled within each block."""

    def __init__(self, cost: TextbookCost, optimizer: Optimizer, size: int, options: DescentOptions) -> None:
        problem = cost.problem
        assert isinstance(problem.rows, LocalStream)
        self._cost = cost
        self._optimizer = optimizer
        self._rows = problem.rows
        self._options = options
        padding = -problem.size % 4  # parameters that stay at zero, and fill the last vector register
        # A short last batch is averaged over its own rows, as in the textbooks. That magnifies a rare row, so a rate
        # derived from the data is safe only if the full size divides it.
        last_size = size if options.learning_rate is None else problem.summary.rows % size or size
        ridge = np.pad(cost.ridge_of_a_row, (0, padding))
        movable = np.pad(cost.movable, (0, padding))
        self._constants = _Constants(
            size, optimizer.beta, float(optimizer.epsilon), cost.share(size), cost.share(last_size), ridge, movable
        )

    def start(self, point: Point) -> _Progress:
        return _Progress(0, 0, np.zeros((4, len(self._constants.movable))), np.random.default_rng(self._options.seed))

    def step(self, objective: Objective, point: Point, state: _Progress) -> tuple[Point, _Progress]:
        problem = self._cost.problem
        epoch, updates, memory, random = state
        memory = memory.copy()
        loss = as_record(self._cost.loss)
        left = problem.summary.rows
        waiting = 0
        memory[0, : problem.size] = point.theta
        ready: LocalStream[_Rows] = LocalStream(
            items=partial(self._shuffled, random),
            stages=(partial(self._ready, epoch),),
            threads=1 if problem.shape.small else self._rows.threads,
        )
        update_all = _updater(self._optimizer.rule)
        for rows in filter(None, ready.in_parallel()):
            waiting, updates = update_all(memory, rows, left - 1, waiting, updates, loss, self._constants)
            left -= len(rows[0])
            progress.report("Descending", (epoch + 1 - left / problem.summary.rows) / self._optimizer.total)
        return objective.at(memory[0, : problem.size]), _Progress(epoch + 1, updates, memory, random)

    def _shuffled(self, random: np.random.Generator) -> Iterator[tuple[Block, Indexes, int]]:
        """Runs of the epoch's order: a block, rows of it, and how many rows came before."""
        problem = self._cost.problem
        seen = 0
        chunk = max(1, _CHUNK_CELLS // problem.size)
        for block in self._rows if problem.whole is None else [problem.whole]:
            shuffled = epoch_order(len(block), random, self._options.shuffle)
            yield from ((block, shuffled[at : at + chunk], seen + at) for at in range(0, len(block), chunk))
            seen += len(block)

    def _ready(self, epoch: int, chunk: tuple[Block, Indexes, int]) -> _Rows:
        block, order, seen = chunk
        optimizer = self._optimizer
        size = self._constants.batch_size
        done = epoch + np.arange(seen, seen + len(order)) // size * (size / self._cost.problem.summary.rows)
        rates = np.full(len(order), optimizer.rate) * rules.decay(optimizer.schedule, done, optimizer.total)
        weights = np.ones(len(order)) if block.weights is None else block.weights[order]
        offsets = np.zeros(len(order)) if block.offset is None else block.offset[order]
        x = block.x
        y = block.y
        if block.sparse:
            x = x[order].toarray()
            y = y[order]
            order = np.arange(len(order))
        z = np.empty((len(order), len(self._constants.movable)))
        targets = np.empty(len(order))
        _gather(z, targets, x, y, order, self._cost.origin, 1 / self._cost.units[1:])
        return z, targets, offsets, weights, rates
