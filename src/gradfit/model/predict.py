"""Predictions and their intervals."""

import numpy as np

from gradfit.arrays import Floats, Matrix
from gradfit.errors import InputError
from gradfit.inference.tests import errors_in_runs
from gradfit.messages import option
from gradfit.model.coefficients import inference_for
from gradfit.model.model import Model
from gradfit.objectives.scaling import Line
from gradfit.passes.block import Block
from gradfit.records import replace
from gradfit.terms.expressions import Expression, columns_in, name_of
from gradfit.terms.inverse import invert, invert_band, invertible
from gradfit.terms.matrix import Coded, dense
from gradfit.terms.plan import Plan

_FEW_CELLS, _CACHED_CELLS = 2**14, 2**16


def _cancels_little(line: Line, first: Floats) -> bool:
    """One product will do, unless the intercept cancels most of it, as it does for timestamps."""
    return bool(np.abs(line.center) @ np.abs(line.slopes) * len(first) <= 64 * np.abs(first).sum() < np.inf)


@np.errstate(all="ignore")
def fitted(line: Line, x: Matrix) -> Floats:
    """On the model's own scale."""
    if not isinstance(x, np.ndarray):
        values = x @ line.slopes + line.intercept
        if _cancels_little(line, values[:64]):
            return np.asarray(values)
        # A shift would fill in the zeros, so only the numbers get one, or the few columns that need it most.
        far = x.places if isinstance(x, Coded) else np.argsort(-np.abs(line.center * line.slopes), kind="stable")[:8]
        near = line.slopes.copy()
        near[far] = 0.0
        shifted = Line(line.intercept, line.slopes[far], line.center[far], line.level - float(line.center @ near))
        return np.asarray(x @ near + fitted(shifted, dense(x[:, far])))
    if x.size > _FEW_CELLS and _cancels_little(line, x[:64] @ line.slopes + line.intercept):
        values, rows = np.empty(len(x)), len(x) if x.dtype == np.float64 else 1 + _CACHED_CELLS // x.shape[1]
        for start in range(0, len(x), rows):
            np.matmul(x[start : start + rows].astype(float, copy=False), line.slopes, out=values[start : start + rows])
        return np.add(values, line.intercept, out=values)
    values, rows = np.empty(len(x)), max(1, _CACHED_CELLS // max(x.shape[1], 1))
    for start in range(0, len(x), rows):
        terms = np.subtract(x[start : start + rows], line.center, order="C")
        values[start : start + rows] = np.einsum("ij,j->i", terms, line.slopes) + line.level
    return values


def on_its_own_scale(model: Model) -> Model:
    """The model, with predictions that are not turned back from a transformed target."""
    return replace(model, plan=replace(model.plan, target=name_of(model.plan.target)))


def predicted(plan: Plan) -> Expression:
    """What the predictions are of: the target's column, unless its transformation cannot be undone."""
    return columns_in(plan.target)[0] if invertible(plan.target) else plan.target


def in_own_units(plan: Plan, values: Floats) -> Floats:
    return invert(plan.target, values) if invertible(plan.target) else values


def expected(model: Model, eta: Floats) -> Floats:
    """From linear predictions to the target's own units: through any link, and back from any transformation."""
    return in_own_units(model.plan, model.objective.loss_function.mean(eta))


@np.errstate(all="ignore")
def predictions(
    model: Model,
    x: Matrix,
    interval: str | None,
    confidence: float | None,
    weights: Floats | None = None,
    offsets: Floats | None = None,
) -> Floats:
    """In the target's own units: a column of predictions and, with an `interval`, the lower and the upper ends."""
    values = fitted(model.line, x) if offsets is None else fitted(model.line, x) + offsets
    if interval is None:
        return expected(model, values)[:, None]
    inference, kept, root = inference_for(model, "an interval")
    scale, center = np.concatenate([[1.0], kept.scale]), np.append(model.line.center, 0.0)
    parts = Block(x, values, range(len(values))).shifted(center)
    errors = errors_in_runs((z[:, :-1] / scale for _, z in parts), root)
    if interval == "prediction":
        if inference.residual_sd is None:
            advice = (
                "" if model.objective.is_likelihood else "; for a range of new values, fit a low and a high quantile"
            )
            raise InputError(
                f"A prediction interval needs least squares. A {model.objective.loss} fit has "
                f"{option('interval', 'confidence')}{advice}."
            )
        errors = np.hypot(errors, inference.residual_sd / (1.0 if weights is None else np.sqrt(weights)))
    if not model.quality.exact and inference.kind != "classical":
        errors[errors == 0] = np.nan
    margin = inference.margin(errors, confidence)
    band: Floats = model.objective.loss_function.mean(np.column_stack([values, values - margin, values + margin]))
    if invertible(model.plan.target):
        band = invert_band(model.plan.target, band)
    band[:, 1:].sort()
    return band
