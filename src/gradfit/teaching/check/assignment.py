"""What a student's loop is meant to do."""

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted
from gradfit.options import Options
from gradfit.solvers.problems import cost_factor
from gradfit.sources.source import Prepared
from gradfit.teaching.rows import all_rows, steps_of
from gradfit.terms.expressions import name_of


class Assignment:
    """Parameter 0 is the intercept. In a model without one, its row of `x` is zeros, and it is not in `order`."""

    def __init__(self, prepared: Prepared, options: Options, slopes_first: bool) -> None:
        rows = all_rows(prepared, "checked")
        plan = prepared.plan
        self.notes = list(prepared.notes)
        self.options = descent = options.descent
        self.loss = options.objective.loss_function
        self.l2 = float(options.objective.l2)
        self.rate = descent.learning_rate or 1.0  # a function is checked without one
        self.beta = descent.momentum if descent.optimizer == "momentum" else 0.0
        self.rows = len(rows)
        self.batch_size = min(descent.batch_size or self.rows, self.rows)
        self.steps_in_an_epoch = -(-self.rows // self.batch_size)
        self.steps = steps_of(descent, self.rows)

        ones = np.flatnonzero((rows.x == 1).all(axis=0))[:1].tolist()  # the student's own column of them
        slopes = [place for place in range(plan.width) if place not in ones]
        self.intercept = plan.intercept or bool(ones)
        self.added_ones = plan.intercept and not ones
        self.terms = [plan.names[place] for place in slopes]
        self.x = np.vstack([np.full(self.rows, float(self.intercept)), rows.x.T[slopes]])  # a row for each parameter
        self.y = rows.y
        self.order = list(range(1, len(self.x)))  # the parameters, as the student lists them
        if self.intercept:
            self.order.insert(ones[0] if ones else 0, 0)
        self.size = len(self.order)
        if descent.start is not None and len(descent.start) != self.size:
            needed = f"{counted(self.size, 'number')}, one for each parameter"
            raise InputError(f"{option('start')} needs {needed}. It has {len(descent.start)}.")
        self.start = np.zeros(len(self.x))
        self.start[self.order] = descent.start or 0.0
        if slopes_first:
            self.order.sort(key=lambda place: place == 0)
        self.name_of = ["the intercept", *(f"the slope of {quoted(term)}" for term in self.terms)]
        self.names = [self.name_of[place] for place in self.order]

        settings = [
            f"{self.rows:,} of {counted(prepared.rows_read + prepared.passed_over, 'row')}",
            f"the cost {descent.cost}" if self.loss.quadratic else f"the {self.loss.name} loss",
            *[f"{quoted(label)} as 1" for label in plan.classes[1:]],
            *[f"l2 at {self.l2:g}"] * bool(self.l2),
            *[f"the learning rate {self.rate:g}"] * bool(descent.learning_rate),
            *[f"momentum {self.beta:g}"] * bool(self.beta),
            *[f"batches of {self.batch_size:,} in row order"] * bool(descent.batch_size),
            f"a start at {', '.join(f'{value:g}' for value in descent.start or ()) if self.start.any() else 'zero'}",
        ]
        columns = " on standardized columns" * bool(descent.standardize)
        self.sentence = f"Gradient descent for {name_of(plan.target)}{columns}, with {listed(settings)}."

    def factor(self, rows: int, cost: str | None = None) -> float:
        """What stands before the sum over so many rows, in a derivative."""
        return cost_factor(cost or self.options.cost, rows) / rows

    def standardizing(self, x: Floats, spread: str) -> Floats:
        """`scaling`, as `fit` standardizes. Without an intercept, the columns cannot be centered."""
        origin = x.mean(axis=1) * self.intercept
        squares = ((x.T - origin) ** 2).sum(axis=0)
        return scaling(origin, np.sqrt(squares / (x.shape[1] - (spread == "sample"))))

    def as_assigned(self, x: Floats) -> Floats:
        """`standardizing`, if the assignment asks for it."""
        return self.standardizing(x, self.options.spread) if self.options.standardize else np.eye(len(x))


def scaling(origin: Floats, units: Floats) -> Floats:
    """The matrix that turns x into (x − origin) ÷ units. The θ of those columns times it is the table's."""
    matrix = np.eye(len(units))
    varying = 1 + np.flatnonzero(units[1:] > 0)
    matrix[varying, varying] = 1 / units[varying]
    matrix[varying, 0] = -origin[varying] / units[varying]
    return matrix
