"""Mini-batches of rows in memory, one by one. For a long run, `compiled_batches` takes the same steps in a kernel."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from msgspec import Struct

from gradfit.arrays import Indexes
from gradfit.descent.linear import MeanLoss
from gradfit.descent.loop import Objective, Point
from gradfit.descent.rules import Memory, Optimizer, decay, update
from gradfit.options import DescentOptions
from gradfit.passes.block import Block
from gradfit.solvers.textbook_cost import TextbookCost


def epoch_order(rows: int, random: "np.random.Generator", shuffle: bool) -> Indexes:
    return random.permutation(rows) if shuffle else np.arange(rows)


class MiniBatch(Struct, frozen=True):
    epoch: int  # from 1
    rows: Indexes
    weight: float  # what its sums are divided by: its number of rows, times the table's mean weight
    share: float  # which turns them into its cost
    objective: MeanLoss


def batches_of(
    cost: TextbookCost, rows: Block, size: int, options: DescentOptions, as_full: bool = False
) -> Iterator[MiniBatch]:
    """Epoch after epoch, without end. With `as_full`, a short last batch is divided by the full size."""
    design = cost.design(rows)
    y = np.asarray(rows.y, float)
    random = np.random.default_rng(options.seed)
    for epoch in count(1):
        order = epoch_order(len(rows), random, options.shuffle)
        for first in range(0, len(rows), size):
            chosen = order[first : first + size]
            weights = None if rows.weights is None else rows.weights[chosen]
            offset = None if rows.offset is None else rows.offset[chosen]
            divisor = size if as_full else len(chosen)
            factor = cost.share(divisor) * (len(chosen) if weights is None else weights.sum())
            objective = MeanLoss(design[chosen], y[chosen], cost.loss, weights, factor, offset)
            yield MiniBatch(epoch, chosen, divisor * cost.mean_weight, cost.share(divisor), objective)


_EpochState = tuple[Iterator[MiniBatch], Memory]


class Epochs(Struct, frozen=True):
    """A rule whose every step is an epoch: an update for each batch in turn."""

    cost: TextbookCost
    optimizer: Optimizer
    rows: Block
    size: int
    options: DescentOptions

    def start(self, point: Point) -> _EpochState:
        derived = self.options.learning_rate is None  # such a rate is safe only for batches of the full size
        return batches_of(self.cost, self.rows, self.size, self.options, derived), self.optimizer.start(point)

    def step(self, objective: Objective, point: Point, state: _EpochState) -> tuple[Point, _EpochState]:
        batches, (t, v, s) = state
        theta = point.theta
        given = self.optimizer
        rows = len(self.rows)
        for place, batch in enumerate(islice(batches, -(-rows // self.size))):
            gradient = batch.objective.at(theta).gradient
            gradient += batch.share * len(batch.rows) * self.cost.ridge_of_a_row * theta
            t += 1
            rate = given.rate * decay(given.schedule, batch.epoch - 1 + place * self.size / rows, given.total)
            theta, v, s = update(given.rule, theta, gradient, v, s, rate, given.beta, given.epsilon, t)
        return objective.at(theta), (batches, (t, v, s))
