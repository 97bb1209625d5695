"""What a fit keeps for showing its work. None of it is saved."""

from pathlib import Path

from msgspec import Struct

from gradfit.options import Options
from gradfit.passes.sample import Sample
from gradfit.solvers.path import PenaltyPath
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Run


class Workings(Struct, frozen=True):
    run: Run
    sample: Sample | None = None  # None on Dask, where no row comes to the client
    path: PenaltyPath | None = None
    problem: Problem | None = None  # its summary and, for a small table, its rows; None for a matrix-free fit
    options: Options | None = None
    inputs: tuple[Path, ...] = ()
