"""From a problem to a run: by the automatic descent, or by a textbook rule."""

from contextlib import AbstractContextManager, nullcontext

from gradfit.options import DescentOptions
from gradfit.passes.threads import blas_threads
from gradfit.routes import THREADED_BLAS_WIDTH
from gradfit.solvers.automatic import run_automatic
from gradfit.solvers.inputs import start_for
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run
from gradfit.solvers.textbook import cost_for, run_textbook


def descending(problem: Problem) -> AbstractContextManager[None]:
    """The BLAS setting under which to descend."""
    one_thread_anyway = problem.shape.small and problem.size < 50
    return nullcontext() if one_thread_anyway or problem.size >= THREADED_BLAS_WIDTH else blas_threads(1)


def solve(problem: Problem, options: DescentOptions) -> Run:
    start = start_for(problem, options)
    with descending(problem):
        if options.automatic:
            return run_automatic(problem, options.cost, start)
        return run_textbook(cost_for(problem, options), options, start)
