"""A name that is moving to `problems`."""

from gradfit.solvers.problems import SummaryProblem as Problem

__all__ = ["Problem"]
