"""A fit for each group, as plain data. A group that descended in the stack becomes a `Model` only when asked for."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.certificates.certificate import Certificate
from gradfit.inference.figures import Variation, gaussian_likelihood
from gradfit.model.model import Model
from gradfit.objectives.scaling import Line
from gradfit.records import cached_property, replace
from gradfit.solvers.groups import StackedFits
from gradfit.sources.levels import Levels

LEFT_OUT = ("constant-column", "collinear-column", "lacks-baseline")


class Groups(Struct, frozen=True, dict=True):
    """Each group is in the `stack`, or was fitted `apart`, or is among the `failures`."""

    shared: Model  # the plan, the settings and the notes of the whole table; its line is no fit
    levels: Levels
    rows: Floats
    confidence: float
    stack: StackedFits
    apart: dict[int, Model]
    failures: dict[int, str]

    @cached_property
    def stacked(self) -> Indexes:
        return self.stack.groups.astype(np.int64)

    @cached_property
    def stack_places(self) -> dict[int, int]:
        return dict(zip(self.stacked.tolist(), range(len(self.stacked)), strict=True))

    @cached_property
    def problems(self) -> dict[int, str]:
        """Why a group has no fit, or a fit without some term."""
        said = {group: [n.message for n in model.notes if n.code in LEFT_OUT] for group, model in self.apart.items()}
        return dict(
            sorted((self.failures | {group: " ".join(notes) for group, notes in said.items() if notes}).items())
        )

    @cached_property
    def lines(self) -> tuple[Floats, Floats, Floats]:
        """Each group's slopes, center and level. NaN for a group without a fit."""
        slopes, center = np.full((2, len(self.levels), self.shared.plan.width), np.nan)
        level, stack = np.full(len(self.levels), np.nan), self.stack
        slopes[self.stacked], center[self.stacked] = stack.parameters[:, 1:], stack.means[:, :-1]
        level[self.stacked] = stack.means[:, -1]
        for group, model in self.apart.items():
            slopes[group], center[group], level[group] = model.line.slopes, model.line.center, model.line.level
        return slopes, center, level

    def model(self, group: int) -> Model:
        if group in self.apart:
            return self.apart[group]
        shared, stack, at = self.shared, self.stack, self.stack_places[group]
        parameters, means, rows = stack.parameters[at], stack.means[at], int(self.rows[group])
        squares, total, weight = float(stack.squares[at]), float(stack.total_squares[at]), float(stack.weight[at])
        line = Line(float(parameters[0]), parameters[1:], means[:-1], float(means[-1]))
        likelihood = gaussian_likelihood(squares, rows, float(stack.log_weights[at]))
        variation = Variation(rows, weight, squares, total, total, True, likelihood)
        quality = variation.quality(rows, shared.quality.weighted)
        costs = {"half-mse": squares / weight / 2, "mse": squares / weight, "ssr": squares, "half-ssr": squares / 2}
        error = Certificate(float(stack.error[at]), "bound", shared.descent.tolerance).reported
        descent = replace(
            shared.descent, steps=int(stack.steps[at]), cost=costs[shared.descent.cost_name], error_bound=error
        )
        inference = variation.inference(self.confidence, stack.std_errors[at], len(parameters), len(line.slopes))
        notes = tuple(note for note in shared.notes if note.code == "baselines")
        plan = replace(shared.plan, by=())
        return Model(line, quality, descent, shared.objective, plan, notes, inference, reach=shared.reach)
