"""The coefficients as users see them, the intercept first if there is one, and their covariance."""

from typing import Any

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.inference.figures import Inference
from gradfit.inference.tests import t_tail
from gradfit.messages import option
from gradfit.model.model import KeptSummary, Model
from gradfit.objectives.scaling import Scaling
from gradfit.terms.plan import INTERCEPT


def withheld(model: Model) -> str:
    """Why the model has no standard errors."""
    return next(iter(model.messages("inference-withheld")), "")


def refuse_if_instrumented(model: Model, wanted: str) -> None:
    if model.instruments is not None:
        raise InputError(
            f"A model with instruments cannot give {wanted}: it keeps neither its rows nor its instruments."
        )


def refuse_if_absorbed(model: Model, wanted: str, why: str = "it would leave out the fixed effects") -> None:
    if model.absorbed is not None:
        raise InputError(f"A model with {option('absorb')} cannot give {wanted}: {why}.")


def summary_for(model: Model, wanted: str) -> KeptSummary:
    if model.kept is not None:
        return model.kept
    if model.descent.route == "matrix-free":
        raise InputError(f"This model cannot give {wanted}: it has too many terms for a summary.")
    raise InputError(
        f"For {wanted}, a saved model needs its summary. Fit and save it again with {option('keep_summary', True)}."
    )


def own_intercept(model: Model) -> int | None:
    """The place of the constant term that stands in for the intercept, if the summary shows one."""
    if model.plan.intercept or model.kept is None or not model.quality.centered:
        return None
    return Scaling.of(model.kept.summary.moments, intercept=False).anchor


def inference_for(model: Model, wanted: str) -> tuple[Inference, KeptSummary, Floats]:
    """The inference, the summary and its `covariance_root`, or else the reason why there are none."""
    if model.inference is None:
        raise InputError(f"This model cannot give {wanted}. {withheld(model)}")
    if (kept := summary_for(model, wanted)).covariance_root is None:
        raise InputError(f"This model cannot give {wanted}: its summary has no covariance. Fit it again.")
    root = kept.covariance_root
    widened = model.plan.width >= len(kept.summary.center)  # by `averaging_model`, from a root that has been here
    if not widened and (anchor := own_intercept(model)) is not None:  # which takes the intercept's row
        shifts, root = model.line.center / kept.scale, root.copy()
        root[1 + anchor] = (root[0] - shifts @ root[1:]) / shifts[anchor]
    return model.inference, kept, root


def coefficient_columns(model: Model) -> dict[str, Any]:
    """NaN stands for a figure that is withheld."""
    columns = {"term": [INTERCEPT, *model.plan.names]} | figures_of(model, model.line.parameters)
    return {name: column[not model.plan.intercept :] for name, column in columns.items()}


@np.errstate(over="ignore")
def figures_of(model: Model, values: Floats, errors: Floats | None = None) -> dict[str, Any]:
    """For these coefficients of this model, or for a row of them from each of several that are alike."""
    t = p = margin = blank = np.full(values.shape, np.nan)
    if (inference := model.inference) is None:
        errors = blank
    else:
        errors = inference.std_errors if errors is None else errors
        t = values / np.where(errors > 0, errors, np.nan)
        p, margin = np.asarray(t_tail(t, inference.test_df)), inference.margin(errors)
    likelihood = model.objective.is_likelihood
    figures = {"coefficient": values, "std_error": errors, "z" if likelihood else "t": t, "p": p}
    figures |= {"lower": values - margin, "upper": values + margin}
    return figures | {"ratio": np.exp(values)} if likelihood else figures


def standardized(model: Model, combinations: Floats) -> Floats:
    """Rows of weights on the intercept and the slopes, as weights on what `covariance_root` is the root for."""
    level, scale = combinations[:, 0], summary_for(model, "a covariance").scale
    return np.column_stack([level, (combinations[:, 1:] - np.outer(level, model.line.center)) / scale])


def covariance_of(model: Model) -> Floats:
    """NaN in the row and the column of a term that has no standard error."""
    inference, _, root = inference_for(model, "a covariance")
    spread = standardized(model, np.eye(len(root))) @ root
    spread[np.isnan(inference.std_errors)] = np.nan
    spread = spread[not model.plan.intercept :]
    return np.asarray(spread @ spread.T)


def standardized_parameters(model: Model) -> Floats | None:
    """The prediction at the columns' means, and then each slope times its column's spread."""
    if (held := model.descent.standardized_parameters) is not None:
        return np.array(held, float)
    if model.kept is None or model.absorbed or model.instruments:  # whose summary is of other columns
        return None
    scaling, line = Scaling.of(model.kept.summary.moments, model.plan.intercept), model.line
    level = line.level + (scaling.x_center - line.center) @ line.slopes
    return np.append(level, np.where(scaling.constant, 0.0, line.slopes * scaling.x_scale))
