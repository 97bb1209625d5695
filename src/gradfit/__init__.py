"""Linear regression by gradient descent that needs no learning rate, bounds its own error, and shows its work."""

from gradfit.api.fitting import fit
from gradfit.api.result import Result, load
from gradfit.errors import ConvergenceError, GradfitWarning, InputError
from gradfit.teaching.check.checking import Diagnosis, check
from gradfit.teaching.compare import Comparison, compare
from gradfit.teaching.explain import Explanation, explain

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvergenceError",
    "Diagnosis",
    "Explanation",
    "GradfitWarning",
    "InputError",
    "Result",
    "check",
    "compare",
    "explain",
    "fit",
    "load",
]
