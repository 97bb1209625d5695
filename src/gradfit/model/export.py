"""A model as the JSON object of `fit --json`."""

from typing import Any

from msgspec.structs import asdict

from gradfit.arrays import finite
from gradfit.model.coefficients import coefficient_columns
from gradfit.model.model import Model
from gradfit.terms.expressions import name_of

_FIGURES = (
    "confidence",
    "residual_df",
    "residual_sd",
    "adjusted_r_squared",
    "f_statistic",
    "aic",
    "bic",
    "clusters",
    "lags",
    "f_p",
)


def to_dict(model: Model) -> dict[str, Any]:
    quality = model.quality
    standardized = model.descent.standardized_parameters
    return {
        **asdict(model.descent),
        "standardized_parameters": None if standardized is None else list(standardized),
        "target": name_of(model.plan.target),
        **_fields(quality, "rows_read", "rows_used"),
        "intercept": finite(model.line.intercept),
        "coefficients": dict(zip(model.plan.names, map(finite, model.line.slopes.tolist()), strict=True)),
        "r_squared": quality.r_squared,
        "r_squared_centered": quality.centered,
        **_fields(quality, "rmse", "exact"),
        **asdict(model.objective),
        "bounds": [list(bound) for bound in model.objective.bounds],
        **_inference(model),
        **_on_request(model),
        "notes": [_fields(note, "code", "message") for note in model.notes],
    }


def _inference(model: Model) -> dict[str, Any]:
    if (inference := model.inference) is None:
        return dict.fromkeys(("inference", "std_errors", *_FIGURES))
    columns = coefficient_columns(model)
    terms = columns.pop("term")
    del columns["coefficient"]
    table = {name: {key: finite(column[place]) for key, column in columns.items()} for place, name in enumerate(terms)}
    figures = _fields(inference, *_FIGURES) | {"clusters": list(inference.clusters)}
    return {"inference": table, "std_errors": inference.kind} | figures


def _fields(record: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _on_request(model: Model) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    if model.objective.is_likelihood:
        parts |= _fields(model.quality, "deviance", "null_deviance", "log_likelihood")
    if (absorbed := model.absorbed) is not None:
        names = [effects.levels.name for effects in absorbed.effects]
        parts["within_r_squared"] = absorbed.within_r_squared
        parts["absorbed"] = {
            "levels": {effects.levels.name: len(effects.levels) for effects in absorbed.effects},
            "components": [{"of": [names[at] for at in c.pair], "count": c.count} for c in absorbed.components],
            **_fields(absorbed, "parameters", "singletons", "steps", "preconditioner"),
        }
    if (instruments := model.instruments) is not None:
        test = {"statistic": instruments.overidentification, "df": instruments.surplus}
        parts["instruments"] = {
            "names": list(instruments.names),
            "first_stage": {term: {"f": f, "p": instruments.p_of(f)} for term, f in instruments.first_stage.items()},
            "overidentification": test | {"p": instruments.overidentification_p} if instruments.surplus else None,
        }
    if model.holdout is not None:
        parts["holdout"] = vars(model.holdout).copy()
    if model.cross_validation is not None:
        parts["cross_validation"] = {"folds": model.folds, **vars(model.cross_validation)}
    if (diagnostics := model.diagnostics) is not None:
        inflation = map(finite, diagnostics.variance_inflation.tolist())
        parts["diagnostics"] = {
            "variance_inflation": dict(zip(model.plan.names, inflation, strict=True)),
            "durbin_watson": diagnostics.durbin_watson,
            "influential": [asdict(row) for row in diagnostics.influential],
        }
    return parts
