"""The model file: versioned JSON, with no code and no training rows in it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gradfit import limits
from gradfit.arrays import Floats
from gradfit.descent.scaling import Line
from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import plain, quoted
from gradfit.model.model import KeptSummary, Model
from gradfit.terms.expressions import columns_in, well_formed
from gradfit.terms.plan import Plan

FORMAT = "gradfit-model"
VERSION = 1


@dataclass(frozen=True)
class _Heading:
    format: str
    version: int


@dataclass(frozen=True)
class _Coefficients:
    """The line, laid out to be read: a prediction is level + Σ coefficient × (term − center)."""

    intercept: float
    coefficients: dict[str, float]
    level: float
    center: list[float]


def _builtin(value: Any) -> Any:
    return value.tolist()


def _array(kind: Any, value: Any) -> Floats:
    return np.array(value, dtype=float)


def save(model: Model, path: PathLike, keep_summary: bool) -> None:
    line = model.line
    coefficients = dict(zip(model.plan.names, line.slopes.tolist(), strict=True))
    parts = _Heading(FORMAT, VERSION), _Coefficients(line.intercept, coefficients, line.level, line.center.tolist())
    document: dict[str, Any] = {}
    for part in (*parts, model if keep_summary else replace(model, kept=None)):
        document |= msgspec.to_builtins(part, enc_hook=_builtin)
    del document["line"]
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def load(path: PathLike) -> Model:
    name, file = quoted(path), Path(path).expanduser()
    try:
        with file.open("rb") as opened:
            start = opened.read(256).removeprefix(b"\xef\xbb\xbf")
            if not start.lstrip().startswith(b"{") or file.stat().st_size > limits.MODEL_FILE_BYTES:
                raise InputError(f"{name} is not a gradfit model. Models are written by `gradfit fit --save`.")
            document = msgspec.json.decode(start + opened.read(limits.MODEL_FILE_BYTES))
        if document.get("format") != FORMAT:
            raise InputError(f"{name} is not a gradfit model. Models are written by `gradfit fit --save`.")
        if (version := msgspec.convert(document, _Heading).version) > VERSION:
            raise InputError(
                f"{name} was saved by a newer gradfit, in format version {version}; this one reads version {VERSION}. "
                "Upgrade gradfit."
            )
        _require(version == VERSION, "its version is unknown")
        return _checked(document)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {name}: {error.strerror or error}.") from None
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"The model file {name} is damaged: {plain(str(error))[:200]}. Save the model again."
        ) from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _checked(document: dict[str, Any]) -> Model:
    saved = msgspec.convert(document, _Coefficients)
    line = Line(saved.intercept, np.array(list(saved.coefficients.values())), np.array(saved.center), saved.level)
    fields = msgspec.to_builtins(line, enc_hook=_builtin)
    model = msgspec.convert({**document, "line": fields}, Model, dec_hook=_array)
    _check_plan(model.plan)
    width = len(line.slopes)
    _require(model.plan.width == width == len(line.center), "the numbers of terms and coefficients differ")
    _require(model.plan.names == list(saved.coefficients), "the coefficients are not those of its terms")
    with np.errstate(all="ignore"):
        terms = np.concatenate([[line.intercept, -line.level], line.center * line.slopes])
        _require(abs(terms.sum()) <= 1e-12 * np.abs(terms).sum() < np.inf, "its coefficients disagree with its level")
    if (inference := model.inference) is not None:
        _require(inference.std_errors.shape == (width + 1,), "the standard errors do not match the terms")
        counts = 0 < inference.test_df < 2**62 and (inference.f_statistic is not None) <= inference.model_df <= width
        _require(0 < inference.confidence < 1 and counts, "its inference is out of range")
    if model.diagnostics is not None:
        _require(model.diagnostics.variance_inflation.shape == (width,), "the diagnostics do not match the terms")
    if model.kept is not None:
        _check_kept(model.kept, model.plan)
    return model


def _check_plan(plan: Plan) -> None:
    factors = [factor for term in plan.terms for factor in term]
    for expression in (plan.target, *(factor.of for factor in factors)):
        _require(well_formed(expression, 8 * limits.FORMULA_DEPTH) and columns_in(expression), "a term is malformed")
    _require(all(plan.terms) and all(plan.levels.values()), "a term or a category is empty")
    for factor in factors:
        _require(factor.kind == "number" or isinstance(factor.of, str), "a term is malformed")
        for name in columns_in(factor.of):
            labelled = plan.type_of(name).kind == "label"
            _require(factor.categorical == labelled == (name in plan.levels), "a column's type does not fit its term")
    _require(all(plan.type_of(name).kind != "label" for name in columns_in(plan.target)), "the target is not a number")
    indicated = {factor.of for factor in factors if factor.kind == "missing"}
    _require(
        indicated == set(plan.fills) and set(plan.levels) <= set(plan.features), "its columns do not fit its terms"
    )


def _check_kept(kept: KeptSummary, plan: Plan) -> None:
    summary, size = kept.summary, plan.width + 2
    shapes = [(summary.products, (size, size)), (summary.sizes, (size,)), (summary.center, (size - 1,))]
    shapes.append((kept.scale, (size - 2,)))
    if summary.root is not None:
        shapes.append((summary.root.matrix, (*summary.root.matrix.shape[:1], size)))
        _require(0 < summary.root.rounding < 1e-6 and 0 <= summary.root.blur < 1e-6, "its summary is out of range")
    if kept.covariance_root is not None:
        shapes.append((kept.covariance_root, (size - 1, *kept.covariance_root.shape[-1:])))
    _require(
        all(a.shape == shape and np.isfinite(a).all() and a.ndim for a, shape in shapes), "its summary is malformed"
    )
    counts = [summary.rows, *(count for count, _ in kept.observed.values())]
    sound = summary.weight > 0 and 0 <= summary.rounding < 1e-6 and all(0 < count < 2**62 for count in counts)
    squares = summary.products.diagonal()
    _require(sound and np.all(kept.scale > 0) and np.all(squares >= 0), "its summary is out of range")
    roots = squares if summary.root is None else (summary.root.matrix**2).sum(axis=0)
    with np.errstate(all="ignore"):
        slack = 1e-6 * np.outer(summary.sizes, summary.sizes)
        symmetric = np.all(np.abs(summary.products - summary.products.T) <= slack)
        _require(symmetric and np.all(np.abs(roots - squares) <= slack.diagonal()), "its summary contradicts itself")
