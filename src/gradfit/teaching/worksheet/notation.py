"""The symbols of a lesson, as one family of courses writes them."""

from gradfit.teaching.lessons import WorkedRows, Working
from gradfit.teaching.worksheet.figures import figure, indexed

# For each cost: its name in words, the factor before Σ u², and the factor before Σ u × x in its derivatives.
_COSTS = {
    "half-mse": ("half the mean of the squared residuals", "1/(2{times}{m}) × ", "1/{m} × "),
    "mse": ("the mean of the squared residuals", "1/{m} × ", "2/{m} × "),
    "ssr": ("the sum of the squared residuals", "", "2 × "),
    "half-ssr": ("half the sum of the squared residuals", "1/2 × ", ""),
}
# For each notation: the letter of the parameters, that of the prediction, and that of a row's weight.
_LETTERS = {"theta": ("θ", "h", "w"), "beta": ("β", "ŷ", "w"), "wb": ("w", "f", "v")}
_TERMS_IN_FULL = 4


class Notation:
    """Parameter 0 is the intercept, and parameter j the slope of term j."""

    def __init__(self, working: Working, name: str) -> None:
        self._letter, self.predictor, self.weight = _LETTERS[name]
        self._wb, self._single = name == "wb", working.model.plan.width == 1
        self.vector = "θ" if self._wb else self._letter
        self.arguments = ("w" if working.first else "w, b") if self._wb else self._letter
        self.model = "ŷ" if name == "beta" else f"{self.predictor}(x)"
        self.weighted = working.rows.weights is not None
        self.sum = f"Σ {self.weight} × " if self.weighted else "Σ "
        self.total_weight = self.weight.upper()
        self.cost_words, *self._factors = _COSTS[working.model.descent.cost_name]
        size = self.total_weight if self.weighted else "m"
        self.cost_factor, self.slope_factor = (text.format(m=size, times="") for text in self._factors)
        used = working.parameters
        self.order = [*used[1:], 0] if self._wb and not working.first else list(used)  # of the terms in a prediction
        terms = [self.parameter(j) + (self.term(j) if j else "") for j in self.order]
        self.in_full = len(terms) <= _TERMS_IN_FULL
        self.prediction = " + ".join(terms if self.in_full else [*terms[:2], "⋯", terms[-1]])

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

    def factors(self, rows: WorkedRows) -> list[str]:
        """The factors of the cost and of its derivatives, with the size of these rows put in."""
        return [text.format(m=figure(rows.weight), times="×") for text in self._factors]
