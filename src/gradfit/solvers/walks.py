"""A name that is moving to `problems`."""

from gradfit.solvers.problems import Problem

with_strength = Problem.with_strength
