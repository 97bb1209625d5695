"""Regression by gradient descent that needs no learning rate, bounds its own error, and shows its work."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradfit.api.fitting import fit
    from gradfit.api.groups import GroupedResult, load
    from gradfit.api.result import Result
    from gradfit.api.tabulating import table
    from gradfit.errors import ConvergenceError, GradfitWarning, InputError
    from gradfit.teaching.check.checking import Diagnosis, Marks, check
    from gradfit.teaching.compare import Comparison, compare
    from gradfit.teaching.explain import Explanation, explain
else:
    # Each name is imported when it is first used, so that `gradfit.descent` runs with NumPy and nothing else.
    _NAMES_IN = {
        "api.fitting": ["fit"],
        "api.groups": ["GroupedResult", "load"],
        "api.result": ["Result"],
        "api.tabulating": ["table"],
        "errors": ["ConvergenceError", "GradfitWarning", "InputError"],
        "teaching.check.checking": ["Diagnosis", "Marks", "check"],
        "teaching.compare": ["Comparison", "compare"],
        "teaching.explain": ["Explanation", "explain"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"gradfit.{module}"), name))
        raise AttributeError(f"module 'gradfit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__ = "0.3.0"
__all__ = [
    "Comparison",
    "ConvergenceError",
    "Diagnosis",
    "Explanation",
    "GradfitWarning",
    "GroupedResult",
    "InputError",
    "Marks",
    "Result",
    "check",
    "compare",
    "explain",
    "fit",
    "load",
    "table",
]
