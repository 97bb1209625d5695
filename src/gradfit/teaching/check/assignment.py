"""What a student's loop is meant to do."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.options import DescentOptions
from gradfit.records import cached_property

StudentFunction = Callable[[Any, Any, Any], Any]  # of (X, y, theta)


class Assignment(Struct, frozen=True, dict=True):
    x: Floats  # a column for each parameter
    y: Floats
    names: list[str]  # of the parameters, as they stand in a sentence
    intercept: int | None  # the place of the column of ones
    added_ones: bool  # that column is not the student's own
    start: Floats
    options: DescentOptions

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def slopes(self) -> list[int]:
        return [place for place in range(self.size) if place != self.intercept]

    def scaled(self, origin: Floats, units: Floats) -> Floats:
        """The matrix that turns `x` into (x − origin) ÷ units, and the θ of those columns into the table's."""
        matrix = np.eye(self.size)
        varying = [place for place in self.slopes if units[place] > 0]
        matrix[varying, varying] = 1 / units[varying]
        if self.intercept is not None:
            matrix[self.intercept, varying] = -origin[varying] / units[varying]
        return matrix

    def standardizing(self, spread: str) -> Floats:
        """`scaled`, as `fit` standardizes. Without an intercept, the columns cannot be centered."""
        origin = self.x.mean(axis=0) * (self.intercept is not None)
        squares = ((self.x - origin) ** 2).sum(axis=0)
        return self.scaled(origin, np.sqrt(squares / (len(self.y) - (spread == "sample"))))
