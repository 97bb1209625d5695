"""R², RMSE, MAE and a likelihood's own figures, on rows that the model may not have seen."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Mask, finite
from gradfit.descent.losses import Likelihood, Logistic, Loss
from gradfit.errors import InputError
from gradfit.inference.figures import share_explained
from gradfit.messages import option, quoted
from gradfit.model.model import Model, Score
from gradfit.model.predict import fitted, in_own_units, predicted
from gradfit.model.relations import effects_of
from gradfit.objectives.scaling import Line
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.passes.stream import merge_pairwise
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.sources.encoder import Encoded, Encoder
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import Plan

_MOST_RANKS = 2**21  # past so many different predictions, those within 1 ÷ `_FINENESS` on the linear scale are tied
_FINENESS = 2.0**14


class Errors(Struct, frozen=True):
    target: Moments
    squares: float
    sizes: float  # Σ w |r|; NaN if it is not known

    @classmethod
    def of(cls, block: Block, targets: Floats, predictions: Floats) -> "Errors":
        center = targets[0] + block.weighted(targets - targets[0]).sum() / block.weight  # exact for a constant
        shifted = targets - center
        sizes = np.abs(predictions - targets)
        sums = np.array([[center], [block.weighted(shifted).sum()], [block.weighted(shifted) @ shifted]])
        weighted = block.weighted(sizes)
        return cls(Moments(len(block), block.weight, *sums), float(weighted @ sizes), float(weighted.sum()))

    @classmethod
    def from_summary(cls, summary: Summary, line: Line) -> "Errors":
        moments = summary.moments
        offset = math.fsum([line.level, -summary.center[-1], *(summary.center[:-1] - line.center) * line.slopes])
        v = np.concatenate([[offset], line.slopes, [-1.0]])
        target = Moments(moments.rows, moments.weight, moments.center[-1:], moments.sums[-1:], moments.squares[-1:])
        return cls(target, max(float(v @ summary.products @ v), 0.0), math.nan)

    def merge(self, other: "Errors") -> "Errors":
        return Errors(self.target.merge(other.target), self.squares + other.squares, self.sizes + other.sizes)

    @property
    def rmse(self) -> float:
        return math.sqrt(self.squares / self.target.weight)

    def r_squared(self, centered: bool) -> float | None:
        spread, mean = self.target.spread[0], 0.0 if centered else self.target.mean_with()[0]
        return finite(1 - self.squares / self.target.weight / (spread**2 + mean**2)) if spread > 0 else None


class Ranking(Struct, frozen=True):
    """The different linear predictions in rising order, with Σ w y and Σ w over the rows at each."""

    etas: Floats
    ones: Floats
    weights: Floats

    @classmethod
    def of(cls, etas: Floats, ones: Floats, weights: Floats) -> "Ranking":
        etas, places = np.unique(etas, return_inverse=True)
        return cls(etas, *(np.bincount(places, own).astype(float) for own in (ones, weights)))

    def merge(self, other: "Ranking") -> "Ranking":
        etas = np.append(self.etas, other.etas)
        if len(etas) > _MOST_RANKS:
            etas = (np.ceil(etas * _FINENESS) - 0.5) / _FINENESS
        return Ranking.of(etas, np.append(self.ones, other.ones), np.append(self.weights, other.weights))

    @property
    def accuracy(self) -> float:
        return float(np.where(self.etas > 0, self.ones, self.weights - self.ones).sum() / self.weights.sum())

    @property
    @np.errstate(invalid="ignore")
    def auc(self) -> float | None:
        """The chance that a 1 is ranked above a 0. A tie counts for half."""
        zeros = self.weights - self.ones
        return finite(self.ones @ (zeros.cumsum() - zeros / 2) / (self.ones.sum() * zeros.sum()))

    def null_cost(self, loss: Likelihood, intercept: bool) -> float:
        """The mean of `loss.varying` if these are all that is predicted, beside the best intercept if there is one."""
        shares, targets = self.weights / self.weights.sum(), self.ones / self.weights
        level = float(loss.start(self.ones.sum() / self.weights.sum())) - self.etas[0] if intercept else 0.0
        if not math.isfinite(level):  # the intercept alone fits every row
            return 0.0
        if intercept and len(self.etas) > 1:
            from scipy.optimize import brentq

            # At one end every prediction is below the mean target, and at the other every one is above it.
            ends = level - np.ptp(self.etas) - 1, level + 1
            level = brentq(lambda level: shares @ loss.derivative(level + self.etas, targets), *ends)
        return float(shares @ loss.varying(level + self.etas, targets))


class Deviances(Struct, frozen=True):
    sums: Floats  # of w times each of: 1, the deviance, the loss, and the least that it could be
    offsets: Ranking
    ranking: Ranking | None

    @classmethod
    def of(cls, block: Block, eta: Floats, loss: Likelihood) -> "Deviances":
        y, weights = block.y, block.weighted(np.ones(len(block)))
        varying, lowest, ones = loss.varying(eta, y), loss.lowest(y), weights * y
        each = np.array([y**0, 2 * (varying - lowest), varying, lowest])
        if block.offset is None:
            offsets = Ranking(np.zeros(1), ones.sum(keepdims=True), weights.sum(keepdims=True))
        else:
            offsets = Ranking.of(block.offset, ones, weights)
        return cls(each @ weights, offsets, Ranking.of(eta, ones, weights) if isinstance(loss, Logistic) else None)

    def merge(self, other: "Deviances") -> "Deviances":
        ranking = self.ranking and other.ranking and self.ranking.merge(other.ranking)
        return Deviances(self.sums + other.sums, self.offsets.merge(other.offsets), ranking)

    def figures(self, loss: Likelihood, centered: bool) -> dict[str, Any]:
        """As fields of a `Score`. R² compares the deviance with that of the null model of these rows."""
        deviance, cost, lowest = self.sums[1:] / self.sums[0]
        null = 2 * (self.offsets.null_cost(loss, centered) - lowest)
        r_squared = share_explained(deviance, null) if null > 1e-13 * abs(lowest) else None
        figures = {"r_squared": r_squared, "mean_deviance": float(deviance)}
        if self.ranking is not None:
            figures |= {"log_loss": float(cost), "accuracy": self.ranking.accuracy, "auc": self.ranking.auc}
        return figures


class Scored(Struct, frozen=True):
    """Some rows, and the errors of those among them that could be scored."""

    rows: int = 0
    averaged: int = 0
    modelled: Errors | None = None  # on the model's scale
    own: Errors | None = None  # in the target's own units
    deviances: Deviances | None = None

    def merge(self, other: "Scored") -> "Scored":
        modelled = merge_pairwise([self.modelled, other.modelled], Errors.merge)
        own = merge_pairwise([self.own, other.own], Errors.merge)
        deviances = merge_pairwise([self.deviances, other.deviances], Deviances.merge)
        return Scored(self.rows + other.rows, self.averaged + other.averaged, modelled, own, deviances)

    @property
    def finite(self) -> bool:
        return self.own is None or math.isfinite(self.own.squares)


@np.errstate(all="ignore")
def score_block(block: Block | None, model: Model, problems: Iterable[int] = ()) -> Scored:
    """`problems` are the places of rows that have no prediction."""
    if block is None or (problems and (block := block.where(_others(len(block), problems))) is None):
        return Scored()
    plan, loss = model.plan, model.objective.loss_function
    eta = fitted(model.line, block.x)
    if block.offset is not None:
        eta += block.offset
    deviances = Deviances.of(block, eta, loss) if isinstance(loss, Likelihood) else None
    values = loss.mean(eta)
    # R² gives the model no credit for its offset. Fixed effects arrive as one too, and do count.
    known = None if plan.offset is None or deviances else block.offset
    targets, explained = (block.y, values) if known is None else (block.y - known, values - known)
    if isinstance(plan.target, str):
        errors = Errors.of(block, targets, explained)
        return Scored(modelled=errors, own=errors, deviances=deviances)
    predictions = in_own_units(plan, values)
    if (sound := block.where(usable := np.isfinite(predictions))) is None:
        return Scored()
    own = Errors.of(sound, in_own_units(plan, sound.y), predictions[usable])
    return Scored(modelled=Errors.of(sound, targets[usable], explained[usable]), own=own, deviances=deviances)


def _others(count: int, places: Iterable[int]) -> Mask:
    mask = np.ones(count, dtype=bool)
    mask[list(places)] = False
    return mask


def scorable(columns: Columns, plan: Plan, weights: str | None, loss: Loss) -> Encoded:
    """Raises an error for a target that the loss does not allow."""
    encoded = Encoder(plan, weights).for_scoring(columns)
    if isinstance(loss, Likelihood) and (block := encoded.block) and (refused := ~loss.allows(block.y)).any():
        row = int(refused.argmax())
        hint = f" Name the value that counts as 1 with {option('positive')}." * isinstance(loss, Logistic)
        raise InputError(
            f"The target {quoted(name_of(plan.target))} is {block.y[row]:g} in "
            f"{columns.place(columns.numbers == block.numbers[row])}, and for a {loss.name} fit it must be "
            f"{loss.targets}.{hint}"
        )
    return encoded


def score_columns(columns: Columns, model: Model, weights: str | None, averaging: bool) -> Scored:
    """With `averaging`, the model is one that gives a new level the mean effect."""
    rows, block, unseen = scorable(columns, model.plan, weights, model.objective.loss_function)
    if block is None:
        return Scored(rows)
    if model.absorbed is not None:
        columns = columns.where(np.isin(columns.numbers, block.numbers))
    effects, problems = effects_of(model, columns, block.x, unseen, averaging)
    scored = score_block(block if effects is None else replace(block, offset=effects), model, problems)
    averaged = 0 if unseen is None else int(unseen[_others(len(block), problems)].sum())
    return replace(scored, rows=rows, averaged=averaged)


def score_of(model: Model, scored: Scored) -> Score:
    plan, centered = model.plan, model.quality.centered
    modelled, own = scored.modelled, scored.own
    if modelled is None or own is None:
        raise InputError(
            f"None of the {scored.rows:,} rows can be scored: each lacks a value, or has a new level or combination. "
            f"Use {option('unseen', 'average')} for new levels."
        )
    if not scored.finite:
        raise InputError("The errors on these rows are too large to square. Check the rows for an extreme value.")
    score = Score(
        own.r_squared(centered),
        own.rmse,
        finite(own.sizes / own.target.weight),
        own.target.rows,
        scored.rows - own.target.rows,
        name_of(predicted(plan)),
        centered,
        rows_averaged=scored.averaged,
    )
    if predicted(plan) != plan.target:
        score = replace(
            score,
            transformed_scale=name_of(plan.target),
            transformed_r_squared=modelled.r_squared(centered),
            transformed_rmse=modelled.rmse,
        )
    loss: Any = model.objective.loss_function
    return replace(score, **scored.deviances.figures(loss, centered)) if scored.deviances else score
