"""Mini-batches of rows in memory, one by one. `mini_batches` takes the same steps in a compiled kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from gradfit.arrays import Indexes
from gradfit.descent.linear import MeanLoss
from gradfit.options import DescentOptions
from gradfit.passes.block import Block
from gradfit.solvers.textbook_cost import TextbookCost


def epoch_order(rows: int, random: np.random.Generator, shuffle: bool) -> Indexes:
    return random.permutation(rows) if shuffle else np.arange(rows)


@dataclass(frozen=True)
class MiniBatch:
    epoch: int  # from 1
    rows: Indexes
    weight: float  # what its sums are divided by: its number of rows, times the table's mean weight
    objective: MeanLoss


def batches_of(cost: TextbookCost, rows: Block, size: int, options: DescentOptions) -> Iterator[MiniBatch]:
    """Epoch after epoch, without end."""
    design, y, random = cost.design(rows), np.asarray(rows.y, float), np.random.default_rng(options.seed)
    mean_weight = rows.weight / len(rows)
    for epoch in count(1):
        order = epoch_order(len(rows), random, options.shuffle)
        for first in range(0, len(rows), size):
            chosen = order[first : first + size]
            weight, weights = len(chosen) * mean_weight, None if rows.weights is None else rows.weights[chosen]
            factor = cost.problem.cost_factor(cost.name, weight) * (1.0 if weights is None else weights.sum() / weight)
            yield MiniBatch(epoch, chosen, weight, MeanLoss(design[chosen], y[chosen], cost.loss, weights, factor))
