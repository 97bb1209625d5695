"""Names that are moving to `inputs`, `solve` and `routes`."""

from gradfit.options import Options
from gradfit.routes import MANY_TERMS, Job, Shape, _quicker_without_summary
from gradfit.solvers.inputs import (
    checked_summary,
    precedence_for,
    problem_for,
    ranges_for,
    start_for,
    with_own_intercept,
)
from gradfit.solvers.solve import descending, solve

__all__ = [
    "MANY_TERMS",
    "checked_summary",
    "descending",
    "precedence_for",
    "problem_for",
    "ranges_for",
    "solve",
    "start_for",
    "with_own_intercept",
]


def spares_the_summary(options: Options, width: int, rows: int) -> bool:
    spared = _quicker_without_summary(Shape(rows, width, in_memory=True), Job.of(options))
    return spared and not options.evaluation.keep_summary
