"""Linear regression by gradient descent that needs no learning rate, bounds its own error, and shows its work."""

from gradfit.api.fitting import fit
from gradfit.api.result import Result, load
from gradfit.errors import ConvergenceError, GradfitWarning, InputError

__version__ = "0.1.0"
__all__ = ["ConvergenceError", "GradfitWarning", "InputError", "Result", "fit", "load"]
