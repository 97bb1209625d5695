"""What a student's loop is meant to do."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent import rules
from gradfit.descent.losses import Loss
from gradfit.options import DescentOptions
from gradfit.solvers.problems import cost_factor


class Assignment(Struct, frozen=True):
    """Parameter 0 is the intercept. In a model without one, its row of `x` is zeros, and it is not in `order`."""

    x: Floats  # a row for each parameter
    y: Floats
    terms: list[str]  # the name of each slope's column
    order: list[int]  # the parameters, as the student lists them
    names: list[str]  # of those, as they stand in a sentence
    added_ones: bool  # the column of ones is not the student's own
    start: Floats
    loss: Loss
    l2: float
    options: DescentOptions

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def intercept(self) -> bool:
        return 0 in self.order

    @property
    def rate(self) -> float:
        """A function is checked without one."""
        return self.options.learning_rate or 1.0

    @property
    def rule(self) -> int:
        return rules.OPTIMIZERS.index(self.options.optimizer)

    @property
    def batch_size(self) -> int:
        return min(self.options.batch_size or len(self.y), len(self.y))

    @property
    def steps_in_an_epoch(self) -> int:
        return -(-len(self.y) // self.batch_size)

    @property
    def steps(self) -> int | None:
        epochs = self.options.epochs
        return self.options.steps if epochs is None else epochs * self.steps_in_an_epoch

    def factor(self, rows: int, cost: str | None = None) -> float:
        """What stands before the sum over so many rows, in a derivative."""
        return cost_factor(cost or self.options.cost, rows) / rows

    def scaled(self, origin: Floats, units: Floats) -> Floats:
        """The matrix that turns `x` into (x − origin) ÷ units. The θ of those columns times it is the table's."""
        matrix = np.eye(len(units))
        varying = 1 + np.flatnonzero(units[1:] > 0)
        matrix[varying, varying] = 1 / units[varying]
        matrix[varying, 0] = -origin[varying] / units[varying]
        return matrix

    def standardizing(self, spread: str) -> Floats:
        """`scaled`, as `fit` standardizes. Without an intercept, the columns cannot be centered."""
        origin = self.x.mean(axis=1) * self.intercept
        squares = ((self.x.T - origin) ** 2).sum(axis=0)
        return self.scaled(origin, np.sqrt(squares / (len(self.y) - (spread == "sample"))))
