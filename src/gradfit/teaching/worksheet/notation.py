"""The symbols and the figures of a lesson, as one family of courses writes them."""

from gradfit.teaching.lessons import WorkedRows, Working
from gradfit.teaching.worksheet.figures import bracketed, figure, indexed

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


class Notation:
    """Parameter 0 is the intercept, and parameter j the slope of term j. `digits` is the number of decimals."""

    def __init__(self, working: Working, name: str, digits: int | None = None) -> None:
        self._letter, self.predictor, self.weight, self.momentum = _LETTERS[name]
        self._wb = name == "wb"
        self._single = working.model.plan.width == 1
        self._digits = digits
        self._digits_of_x = digits if working.run.standardized else None
        self.vector = "θ" if self._wb else self._letter
        self.arguments = ("w" if working.first else "w, b") if self._wb else self._letter
        self.model = "ŷ" if name == "beta" else f"{self.predictor}(x)"
        self.weighted = working.rows.weights is not None
        self.velocity = "d" if self.weighted and self._wb else "v"
        self.sum = f"Σ {self.weight} × " if self.weighted else "Σ "
        self.total_weight = self.weight.upper()
        self.squared = working.loss.quadratic
        self.row_cost = "u²" if self.squared else "L"
        self.cost_words, *self._factors = _COSTS[working.cost_name]
        if not self.squared:  # there is no square, whose 2 would change the factor
            self._factors[0] = self._factors[1]
            mean = "the mean" if working.cost_name == "half-mse" else "a multiple of the"
            self.cost_words = f"{mean} negative log-likelihood"
        size = self.total_weight if self.weighted else "m"
        self.cost_factor, self.slope_factor = (text.format(m=size, times="") for text in self._factors)
        used = working.parameters
        self.order = [*used[1:], 0] if self._wb and not working.first else list(used)  # of the terms in a prediction
        terms = [self.parameter(j) + (self.term(j) if j else "") for j in self.order]
        self.in_full = len(terms) <= _TERMS_IN_FULL
        self.prediction = _sum_of(terms)
        self.penalized = working.penalized
        self.penalty = f" + λ/2 × ({_sum_of([f'{self.parameter(j)}²' for j in self.penalized])})" * bool(self.penalized)

    def figure(self, value: float) -> str:
        """For a number that is worked out. Those that were given are never rounded."""
        return figure(value, self._digits)

    def operand(self, value: float) -> str:
        return bracketed(self.figure(value))

    def x(self, value: float) -> str:
        return figure(value, self._digits_of_x)

    def parameter(self, j: int) -> str:
        if self._wb and (j == 0 or self._single):
            return "w" if j else "b"
        return indexed(self._letter, j)

    def term(self, j: int) -> str:
        return "x" if self._wb and self._single else indexed("x", j)

    def times_term(self, j: int) -> str:
        return f" × {self.term(j)}" if j else ""

    def partial(self, of: str, j: int) -> str:
        return f"∂{of}/∂{self.parameter(j)}"

    def derivative(self, j: int, residual: str = "") -> str:
        """The formula for ∂J/∂θⱼ."""
        residual = residual or f"({self.model} - y)"
        return f"{self.slope_factor}{self.sum}{residual}{self.times_term(j)}{self.ridge(j)}"

    def ridge(self, j: int) -> str:
        return f" + λ × {self.parameter(j)}" * (j in self.penalized)

    def factors(self, rows: WorkedRows) -> list[str]:
        """The factors of the cost and of its derivatives, with the size of these rows put in."""
        return [text.format(m=figure(rows.weight), times="×") for text in self._factors]


def _sum_of(terms: list[str]) -> str:
    return " + ".join(terms if len(terms) <= _TERMS_IN_FULL else [*terms[:2], "⋯", terms[-1]])
