"""R², RMSE and MAE on rows that the model may not have seen."""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.scaling import Line
from gradfit.errors import InputError
from gradfit.model.assess import finite
from gradfit.model.model import Score
from gradfit.model.predict import fitted, in_own_units
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments, measure
from gradfit.passes.summary import Summary
from gradfit.terms.expressions import Call, columns_in, invertible, name_of
from gradfit.terms.plan import Plan


@dataclass(frozen=True)
class Errors:
    target: Moments
    squares: float
    sizes: float  # Σ w |r|; NaN if it is not known

    @classmethod
    def of(cls, block: Block, targets: Floats, predictions: Floats) -> "Errors":
        residuals, alone = (
            predictions - targets,
            Block(np.empty((len(block), 0)), targets, block.positions, block.weights),
        )
        return cls(
            measure(alone), float(block.weighted(residuals) @ residuals), float(block.weighted(abs(residuals)).sum())
        )

    @classmethod
    def from_summary(cls, summary: Summary, line: Line) -> "Errors":
        moments = summary.moments
        offset = math.fsum([line.level, -summary.center[-1], *(summary.center[:-1] - line.center) * line.slopes])
        v = np.concatenate([[offset], line.slopes, [-1.0]])
        target = Moments(moments.rows, moments.weight, moments.center[-1:], moments.sums[-1:], moments.squares[-1:])
        return cls(target, max(float(v @ summary.products @ v), 0.0), math.nan)

    def merge(self, other: "Errors") -> "Errors":
        return Errors(self.target.merge(other.target), self.squares + other.squares, self.sizes + other.sizes)

    def r_squared(self, centered: bool) -> float | None:
        spread, mean = self.target.spread[0], 0.0 if centered else self.target.mean_with()[0]
        return finite(1 - self.squares / self.target.weight / (spread**2 + mean**2)) if spread > 0 else None


Both = tuple[Errors, Errors]  # on the model's scale, and in the target's own units


@np.errstate(all="ignore")
def errors_of(block: Block, plan: Plan, line: Line) -> Both | None:
    values = fitted(line, block.x)
    if not isinstance(plan.target, Call):
        errors = Errors.of(block, block.y, values)
        return errors, errors
    own = in_own_units(plan, values)
    usable = np.isfinite(own)
    if (rows := block.where(usable)) is None:
        return None
    return Errors.of(rows, rows.y, values[usable]), Errors.of(rows, in_own_units(plan, rows.y), own[usable])


def merge_both(first: Both, second: Both) -> Both:
    return first[0].merge(second[0]), first[1].merge(second[1])


def score_of(plan: Plan, centered: bool, rows: int, modelled: Errors | None, own: Errors | None = None) -> Score:
    """Of `rows` rows, of which these errors cover the ones that could be scored."""
    if modelled is None:
        raise InputError(f"None of the {rows:,} rows can be scored: each lacks a value, or has a level that is new.")
    transformed = own is not None and isinstance(plan.target, Call) and invertible(plan.target)
    shown = own if own is not None and transformed else modelled
    if not math.isfinite(shown.squares):
        raise InputError("The errors on these rows are too large to square. Check the rows for a wild value.")
    return Score(
        shown.r_squared(centered),
        math.sqrt(shown.squares / shown.target.weight),
        finite(shown.sizes / shown.target.weight),
        shown.target.rows,
        rows - shown.target.rows,
        columns_in(plan.target)[0] if transformed else name_of(plan.target),
        centered,
        name_of(plan.target) if transformed else None,
        modelled.r_squared(centered) if transformed else None,
    )
