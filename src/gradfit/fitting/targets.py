"""Whether a likelihood can be fitted to these targets."""

from functools import partial

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.losses import Likelihood, Logistic
from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.model.score import scorable
from gradfit.passes.block import Block
from gradfit.solvers.problems import Problem
from gradfit.sources.source import Source
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import Plan


def check_targets(source: Source, plan: Plan, problem: Problem) -> None:
    """A loss allows a range of targets, so the extremes tell. Only a fault is looked for row by row."""
    if not isinstance(loss := problem.loss, Likelihood):
        return
    assert problem.rows is not None
    ends = problem.rows.map(_ends).reduce(np.append)
    if not loss.allows(ends).all():
        source.count()
        source.selected(plan, ()).map(partial(scorable, plan=plan, weights=source.weights, loss=loss)).fold(
            lambda first, _: first
        )
    if ends.min() == ends.max() and np.isinf(loss.start(ends[0])):
        only = quoted(plan.classes[int(ends[0])]) if plan.classes else f"{ends[0]:g}"
        needed = "both classes" if isinstance(loss, Logistic) else "some other value"
        raise InputError(
            f"The target {quoted(name_of(plan.target))} is {only} in every row in use, and a {loss.name} fit needs "
            f"{needed}."
        )


def _ends(block: Block) -> Floats:
    return np.array([block.y.min(), block.y.max()])
