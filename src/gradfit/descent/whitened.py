"""An ill-conditioned quantile problem, restated on columns that are uncorrelated.

Where large slopes cancel, as those of high powers do, each residual carries fresh rounding that is wider than the
smoothed kink. On whitened columns that rounding is made once, and can be added to the gap.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.clipped import ClippedDescent
from gradfit.descent.problem import Optimum, Problem, Record
from gradfit.passes.block import Block
from gradfit.passes.summary import Summary, summarize


def _whiten(block: Block, center: Floats, matrix: Floats) -> Block:
    return replace(block, x=np.vstack([z[:, :-1] @ matrix for _, z in block.shifted(center)]), y=block.y - center[-1])


class Whitened:
    def __init__(self, problem: Problem, descent: ClippedDescent) -> None:
        scaling, factor, first = problem.scaling, descent.whitener, int(problem.scaling.centered)
        self._descent, self._scaling = descent, scaling
        self._columns = np.zeros((problem.size, len(factor.chosen) - first))  # T's first column is the intercept
        self._columns[factor.chosen] = factor.inverse[:, first:] / scaling.scale[-1]
        matrix = self._columns * scaling.units[:, None]
        rows = descent.loss.rows.map(partial(_whiten, center=scaling.center, matrix=matrix))
        summary = rows.map(summarize).reduce(Summary.merge)
        self.problem = replace(problem, rows=rows, summary=summary, intercept=scaling.centered, whole=None)

    def _back(self, z: Floats) -> Floats:
        parameters = self.problem.scaling.parameters(z)
        z = self._columns @ parameters[1:]
        z[0] += parameters[0] / self._scaling.scale[-1]
        return z

    def recorder(self, record: Record) -> Record:
        return record and (lambda point: record(replace(point, theta=self._back(point.theta))))

    def optimum(self, start: Optimum, found: Optimum) -> Optimum:
        """`found` in the original columns. `start` is their least-squares fit."""
        z = self._back(found.z)
        rounding = self._descent.noise(z) / 4 / (found.cost * self._scaling.scale[-1]) if found.error else 0.0
        moved = replace(start, z=z, pair=self._scaling.pair(z), cost=found.cost, squares=found.squares)
        return replace(moved, error=found.error + rounding, error_kind="gap")
