"""Linear regression by gradient descent that needs no learning rate, bounds its own error, and shows its work."""

from gradfit.api.comparing import Comparison, compare
from gradfit.api.fitting import fit
from gradfit.api.lessons import Explanation, explain
from gradfit.api.result import Result, load
from gradfit.errors import ConvergenceError, GradfitWarning, InputError

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvergenceError",
    "Explanation",
    "GradfitWarning",
    "InputError",
    "Result",
    "compare",
    "explain",
    "fit",
    "load",
]
