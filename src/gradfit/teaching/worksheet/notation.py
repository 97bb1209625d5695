"""The symbols and the figures of a lesson, as one family of courses writes them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.teaching.working import WorkedRows, Working
from gradfit.views.layout.document import Grid, Table, symbol
from gradfit.views.numbers import number

# For each cost: its name in words, the factor before Σ u², and the factor before Σ u × x in its derivatives.
_COSTS = {
    "half-mse": ("half the mean of the squared residuals", "1/(2{times}{m}) × ", "1/{m} × "),
    "mse": ("the mean of the squared residuals", "1/{m} × ", "2/{m} × "),
    "ssr": ("the sum of the squared residuals", "", "2 × "),
    "half-ssr": ("half the sum of the squared residuals", "1/2 × ", ""),
}
# For each notation: the letters of the parameters, the prediction, a row's weight, and the momentum.
_LETTERS = {"theta": ("θ", "h", "w", "β"), "beta": ("β", "ŷ", "w", "γ"), "wb": ("w", "f", "v", "β")}
_TERMS_IN_FULL = 4
_TABLE_COLUMNS = 6


class Link(Struct, frozen=True):
    """How a likelihood is written. {z} is the linear prediction, {minus_z} its negative, and {h} the prediction."""

    meaning: str
    mean: str
    row_cost: str
    by_prediction: str  # ∂L/∂h
    about_the_slope: str
    slope: str  # ∂h/∂z
    multiplied: str  # the product of those two, multiplied out


_LINKS = {
    "logistic": Link(
        "The sigmoid turns the linear prediction $z$ into a number between 0 and 1: the probability that $y$ is 1.",
        "1/(1 + exp({minus_z}))",
        "-{y} × ln({h}) - (1 - {y}) × ln(1 - {h})",
        "-y/{h} + (1 - y)/(1 - {h})",
        "The sigmoid's derivative can be written with the sigmoid itself.",
        "exp(-z)/(1 + exp(-z))² = {h} × (1 - {h})",
        "-y × (1 - {h}) + (1 - y) × {h}",
    ),
    "poisson": Link(
        "The exponential turns the linear prediction $z$ into a number above 0: the expected count.",
        "exp({z})",
        "{h} - {y} × ln({h}) + ln({y}!)",
        "1 - y/{h}",
        "The exponential is its own derivative.",
        "exp(z) = {h}",
        "(1 - y/{h}) × {h}",
    ),
}


class Notation:
    """Its lists have an entry for each parameter: 0 is the intercept, and j the slope of term j."""

    def __init__(self, working: Working, name: str, decimals: int | None) -> None:
        letter, self.predictor, self.weight, self.momentum = _LETTERS[name]
        wb = name == "wb"
        size = len(working.start)
        self.decimals = decimals
        self._decimals_of_x = decimals if working.run.standardized else None
        self.used = range(working.first, size)
        self.vector = "θ" if wb else letter
        self.arguments = ("w" if working.first else "w, b") if wb else letter
        self.model = "ŷ" if name == "beta" else f"{self.predictor}(x)"
        self.weighted = working.rows.weights is not None
        self.velocity = "d" if self.weighted and wb else "v"
        self.sum = f"Σ {self.weight} × " if self.weighted else "Σ "
        self.size = self.weight.upper() if self.weighted else "m"
        self.link = _LINKS.get(working.loss.name)
        self.row_cost = "L" if self.link else "u²"
        self.cost_words, *self._factors = _COSTS[working.cost.name]
        if self.link:  # there is no square, whose 2 would change the factor
            self._factors[0] = self._factors[1]
            mean = "the mean" if working.cost.name == "half-mse" else "a multiple of the"
            self.cost_words = f"{mean} negative log-likelihood"
        self.cost_factor, self.slope_factor = (text.format(m=self.size, times="") for text in self._factors)
        self.parameters = indexed(letter, range(size))
        self.terms = ["1", *indexed("x", range(1, size))]
        if wb and size == 2:
            self.parameters[1] = "w"
            self.terms[1] = "x"
        if wb:
            self.parameters[0] = "b"
        self.partials = [f"∂J/∂{parameter}" for parameter in self.parameters]
        self.velocities = indexed(self.velocity, range(size))
        self.order = sorted(self.used, key=lambda j: wb and j == 0)  # of the terms in a prediction
        self.in_full = len(self.used) <= _TERMS_IN_FULL
        self.prediction = _sum_of([self.parameters[j] + self.terms[j] * bool(j) for j in self.order])
        self.penalized = np.flatnonzero(working.rows.ridge).tolist()
        squares = _sum_of([f"{self.parameters[j]}²" for j in self.penalized])
        self.penalty = f" + λ/2 × ({squares})" * bool(squares)

    def figure(self, value: float) -> str:
        """For a number that is worked out. Those that were given are never rounded."""
        return figure(value, self.decimals)

    def figures(self, values: Iterable[float]) -> list[str]:
        return list(map(self.figure, values))

    def operand(self, value: float) -> str:
        return bracketed(self.figure(value))

    def x(self, value: float) -> str:
        return figure(value, self._decimals_of_x)

    def times_x(self, rows: WorkedRows, row: int, j: int) -> str:
        return f"×{bracketed(self.x(rows.x[row, j]))}" if j else ""

    def times_term(self, j: int) -> str:
        return f" × {self.terms[j]}" if j else ""

    def each(self, *columns: Sequence[str] | Floats) -> Grid:
        """A line for each parameter that the model has, from an entry of each column: a formula, or a number."""
        entries = ([column[j] for column in columns] for j in self.used)
        return [[entry if isinstance(entry, str) else self.figure(entry) for entry in line] for line in entries]

    def derivative(self, j: int, residual: str = "") -> str:
        """The formula for ∂J/∂θⱼ."""
        residual = residual or f"({self.model} - y)"
        return f"{self.slope_factor}{self.sum}{residual}{self.times_term(j)}{self.ridge(j)}"

    def ridge(self, j: int) -> str:
        return f" + λ × {self.parameters[j]}" * (j in self.penalized)

    def factors(self, rows: WorkedRows) -> list[str]:
        """The factors of the cost and of its derivatives, with the size of these rows put in."""
        return [text.format(m=figure(rows.weight), times="×") for text in self._factors]


def _sum_of(terms: list[str]) -> str:
    return " + ".join(terms if len(terms) <= _TERMS_IN_FULL else [*terms[:2], "⋯", terms[-1]])


def figure(value: float, decimals: int | None = None) -> str:
    """Without trailing zeros. By default to eight decimals, but with six to ten significant digits."""
    if not math.isfinite(value):
        return "-∞" if value < 0 else "∞"
    if decimals is None:
        return number(value, min(max(9 + math.floor(math.log10(abs(value) or 1)), 6), 10))
    # By hand, 0.0625 becomes 0.063, and 2.675 becomes 2.68. Python's `round` takes both down.
    return number(float(Decimal(f"{value:.15g}").quantize(Decimal(10) ** -decimals, ROUND_HALF_UP, Context(400))), 15)


def bracketed(text: str) -> str:
    """A figure, so that it can follow an operator."""
    return f"({text})" if text.startswith("-") else text


def indexed(letter: str, indexes: Iterable[int]) -> list[str]:
    return [letter + str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")) for index in indexes]


def tables(label: str, rows: list[str], columns: Mapping[str, Iterable[str]]) -> Iterator[Table]:
    """A few columns to a table, so that each fits a page. The columns' names are formulas."""
    for start in range(0, len(columns), _TABLE_COLUMNS):
        names = list(columns)[start : start + _TABLE_COLUMNS]
        cells = zip(rows, *(columns[name] for name in names), strict=True)
        yield Table([label, *map(symbol, names)], list(map(list, cells)))
