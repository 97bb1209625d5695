"""A fit for each group, as plain data. A group that descended in the stack becomes a `Model` only when asked for."""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gradfit.arrays import Floats, Indexes
from gradfit.certificates.certificate import Certificate
from gradfit.inference.figures import Variation, gaussian_likelihood
from gradfit.messages import Note
from gradfit.model.model import Model
from gradfit.objectives.scaling import Line
from gradfit.passes.roles import TARGET, TERMS
from gradfit.records import Share, cached_property, replace
from gradfit.solvers.groups import StackedFits
from gradfit.solvers.problems import cost_factor
from gradfit.sources.levels import Levels

LEFT_OUT = ("constant-column", "collinear-column", "lacks-baseline")


class Groups(Struct, frozen=True, dict=True):
    """Each group is in the `stack`, or was fitted `apart`, or is among the `failures`."""

    shared: Model  # the plan, the settings and the notes of the whole table; its line is no fit
    levels: Levels
    rows: Floats
    confidence: Share
    stack: StackedFits
    apart: dict[int, Model]
    failures: dict[int, str]
    std_errors: str | None  # their kind in the stack, if there are any
    stack_notes: tuple[Note, ...]  # those of each group in the stack
    reach: Floats | None  # this and the counts have a row for each group
    level_counts: dict[str, Floats]

    @cached_property
    def stacked(self) -> Indexes:
        return self.stack.groups.astype(np.int64)

    @cached_property
    def stack_places(self) -> dict[int, int]:
        return dict(zip(self.stacked.tolist(), range(len(self.stacked)), strict=True))

    @cached_property
    def problems(self) -> dict[int, str]:
        """Why a group has no fit, or a fit without some term."""
        lacking = {group: " ".join(said) for group, model in self.apart.items() if (said := model.messages(*LEFT_OUT))}
        return dict(sorted((self.failures | lacking).items()))

    @cached_property
    def lines(self) -> tuple[Floats, Floats, Floats]:
        """Each group's slopes, center and level. NaN for a group without a fit."""
        slopes, center = np.full((2, len(self.levels), self.shared.plan.width), np.nan)
        level, stack = np.full(len(self.levels), np.nan), self.stack
        slopes[self.stacked], center[self.stacked] = stack.parameters[:, 1:], stack.means[:, TERMS]
        level[self.stacked] = stack.means[:, TARGET]
        for group, model in self.apart.items():
            slopes[group], center[group], level[group] = model.line.slopes, model.line.center, model.line.level
        return slopes, center, level

    def model(self, group: int) -> Model:
        if group in self.apart:
            return self.apart[group]
        shared, rows, plan = self.shared, int(self.rows[group]), replace(self.shared.plan, by=())
        own: Any = StackedFits(*(field[self.stack_places[group]] for field in astuple(self.stack)))
        line = Line(float(own.parameters[0]), own.parameters[1:], own.means[TERMS], float(own.means[TARGET]))
        weight, squares, total = float(own.weight), float(own.squares), float(own.total_squares)
        likelihood = gaussian_likelihood(squares, rows, float(own.log_weights))
        variation = Variation(rows, weight, squares, total, total, plan.intercept, likelihood)
        descent = replace(
            shared.descent,
            steps=int(own.steps),
            newton_steps=0,
            cost=float(squares + own.penalty) / weight / 2 * cost_factor(shared.descent.cost_name, weight),
            error_bound=Certificate(float(own.error), "bound", shared.descent.tolerance).reported,
        )
        inference = None
        if self.std_errors is not None:
            robust = {} if self.std_errors == "classical" else {"kind": self.std_errors, "f_statistic": float(own.wald)}
            errors = np.where(own.std_errors > 0, own.std_errors, np.nan)
            inference = variation.inference(self.confidence, errors, plan.width + plan.intercept, plan.width, **robust)
        return Model(
            line,
            variation.quality(rows, shared.quality.weighted),
            descent,
            shared.objective,
            plan,
            self.stack_notes,
            inference,
            level_counts={name: tuple(map(int, counts[group])) for name, counts in self.level_counts.items()},
            reach=shared.reach if self.reach is None else self.reach[group],
        )
