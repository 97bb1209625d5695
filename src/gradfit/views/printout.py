"""What is said about a model, as a document."""

from collections.abc import Iterator

import numpy as np

from gradfit.descent.losses import Quantile
from gradfit.fitting.workings import Workings
from gradfit.inference.figures import Inference
from gradfit.messages import counted, listed, on_command_line
from gradfit.model.model import Model, Score
from gradfit.records import replace
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import OFFSET
from gradfit.views.coefficients import DIGITS, printed_coefficients, rounding_miss
from gradfit.views.layout.document import Document, Lines, Notes, Table
from gradfit.views.numbers import number, probability

_MOST_INFLATED = 20
_MOST_STANDARDIZED = 21
# These notes say how to read the model. The others say what became of the input, and come first.
_AFTER_THE_TABLE = (
    "baselines",
    "constant-column",
    "own-intercept",
    "collinear-column",
    "minimum-norm",
    "penalty-chosen",
    "stopped-short",
    "history-thinned",
    "constant-target",
    "exact-fit",
    "uncentered-r-squared",
    "transformed-target",
    "inference-withheld",
    "vanishing-errors",
    "indefinite-covariance",
    "weak-instruments",
    "binary-target",
)
_METHODS = {"huber": "Huber regression", "logistic": "logistic regression", "poisson": "Poisson regression"}
_ASKING_FOR_ERRORS = {"std_errors", "cluster", "confidence", "diagnostics"}


def for_its_reader(model: Model, workings: Workings | None) -> Model:
    """A textbook run is read for its steps, so it speaks of standard errors only if it was asked to."""
    given = workings.options.given if workings and workings.options else frozenset()
    if model.descent.optimizer == "auto" or given & _ASKING_FOR_ERRORS:
        return model
    notes = tuple(note for note in model.notes if note.code != "inference-withheld")
    return replace(model, inference=None, notes=notes)


def model_document(model: Model) -> Document:
    return [opening(model), printed_coefficients(model), figures(model), *diagnostics(model), closing(model)]


def opening(model: Model) -> Notes:
    """The title, and what became of the input."""
    account = [note.message for note in model.notes if note.code not in _AFTER_THE_TABLE]
    return Notes(account, f"{model_kind(model)} for {name_of(model.plan.target)}: {rows_words(model)}")


def figures(model: Model) -> Lines:
    sections = _quality, _instruments, _absorbed, _validation, _objective, _descent
    return Lines([line for section in sections for line in section(model)])


def closing(model: Model) -> Notes:
    """How to read the model."""
    notes = model.messages(*_AFTER_THE_TABLE)
    if miss := rounding_miss(model, DIGITS):
        full = "gradfit export" if on_command_line() else "equation()"
        notes.append(
            f"Large terms cancel here, so the rounded coefficients above would miss the predictions by about "
            f"{miss:.1g}. Use {full}, which has all their digits, or measure the columns from their middle."
        )
    return Notes(notes)


def rows_words(model: Model) -> str:
    return f"{model.quality.rows_used:,} of {counted(model.quality.rows_read, 'row')} used"


def _method(model: Model) -> str:
    """As it stands inside a sentence."""
    loss = model.objective.loss_function
    if model.descent.status != "converged":
        return "gradient descent"
    if model.instruments is not None:
        return "two-stage least squares"
    if loss.quadratic:
        return "penalized least squares" if model.objective.l1 or model.objective.l2 else "least squares"
    if isinstance(loss, Quantile):
        return f"quantile {loss.quantile}"
    return _METHODS.get(loss.name, f"regression with the {loss.name} loss")


def model_kind(model: Model) -> str:
    method = _method(model)
    return f"Weighted {method}" if model.quality.weighted else method[0].upper() + method[1:]


def cost_words(model: Model) -> str:
    """Such as `half-mse`, or `huber loss + penalty`."""
    loss = model.objective.loss_function
    name = model.descent.cost_name if loss.quadratic else f"{loss.name} loss"
    return f"{name} + penalty" if model.objective.l1 or model.objective.l2 else name


def offset_name(model: Model) -> str:
    offset = model.plan.offset
    return "" if offset is None else name_of(offset).replace(OFFSET, "an array")


def errors_kind(inference: Inference, briefly: bool = False) -> str:
    if inference.kind == "cluster":
        counts = " and ".join(f"{count:,}" for count in inference.clusters or [(inference.test_df or 0) + 1])
        return f"{counts} clusters" if briefly else f"cluster-robust, over {counts} clusters"
    if inference.kind == "hac":
        return f"Newey-West, with {counted(inference.lags or 0, 'lag')}"
    return "classical" if inference.kind == "classical" else f"robust ({inference.kind.upper()})"


def r_squared_name(centered: bool) -> str:
    return "R²" if centered else "R² (uncentered)"


def _share(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6f}" if value > -1e4 else number(value)


def statistic_words(f: float | None, df: int, test_df: int | None) -> str:
    return f"χ²({df}) {number(f and f * df, 5)}" if test_df is None else f"F({df}, {test_df}) {number(f, 5)}"


def _quality(model: Model) -> Iterator[str]:
    quality = model.quality
    inference = None if quality.exact else model.inference
    scale = "" if isinstance(model.plan.target, str) else f" of {name_of(model.plan.target)}"
    r_squared = f"{r_squared_name(quality.centered)}{scale} {_share(quality.r_squared)}"
    if model.objective.is_likelihood:
        yield (
            f"Deviance {number(quality.deviance)}, null deviance {number(quality.null_deviance)}, share explained "
            f"{_share(quality.r_squared)}; log-likelihood {number(quality.log_likelihood)}"
        )
    elif inference is None or inference.residual_sd is None:
        yield f"{r_squared}, RMSE {number(0.0 if quality.exact else quality.rmse)}"
    else:
        yield (
            f"{r_squared}, adjusted {_share(inference.adjusted_r_squared)}, residual standard deviation "
            f"{number(inference.residual_sd)} on {counted(inference.residual_df, 'degree')} of freedom"
        )
    if inference is None:
        return
    tests = []
    if (inference.aic is not None or model.instruments) and (p := inference.f_p) is not None:
        test = statistic_words(inference.f_statistic, inference.model_df, inference.test_df)
        tests.append(f"{test}, p {probability(p)}")
    if inference.aic is not None:
        tests.append(f"AIC {number(inference.aic)}, BIC {number(inference.bic)}")
    if tests:
        yield "; ".join(tests)
    if inference.kind != "classical" or inference.residual_sd is None:
        yield f"Standard errors are {errors_kind(inference)}"


def _instruments(model: Model) -> Iterator[str]:
    if (found := model.instruments) is None:
        return
    yield f"Instruments: {listed(found.names)}"
    for term, f in found.first_stage.items():
        test = statistic_words(f, len(found.names), found.test_df)
        p = found.p_of(f)
        yield f"First stage of {term}: " + ("F is undefined" if p is None else f"{test}, p {probability(p)}")
    if (p := found.overidentification_p) is not None and model.inference is not None:
        name = "Sargan" if model.inference.kind == "classical" else "Hansen's J"
        test = f"χ²({found.surplus}) {number(found.overidentification, 5)}"
        yield f"Overidentification ({name}): {test}, p {probability(p)}"


def _absorbed(model: Model) -> Iterator[str]:
    if (absorbed := model.absorbed) is None:
        return
    yield f"Within R² {_share(absorbed.within_r_squared)}"
    sizes = (f"{own.levels.name} ({counted(len(own.levels), 'level')})" for own in absorbed.effects)
    line = f"Fixed effects: {listed(sizes)}, worth {counted(absorbed.parameters, 'parameter')}"
    if absorbed.preconditioner is not None:
        line += f"; found in {counted(absorbed.steps, 'step')}, with the {absorbed.preconditioner} preconditioner"
    yield line
    for parts in absorbed.components:
        pair = listed(absorbed.effects[place].levels.name for place in parts.pair)
        yield f"{pair} form {parts.count:,} connected components; their effects can be compared only within one"


def score_line(score: Score) -> str:
    label = r_squared_name(score.centered)
    text = f"{label} {_share(score.r_squared)}, RMSE {number(score.rmse)}"
    if score.mean_deviance is not None:
        fit = f"Mean deviance {number(score.mean_deviance)}"
        if score.log_loss is not None:
            fit = f"Log loss {number(score.log_loss)}, accuracy {number(score.accuracy, 4)}, AUC {_share(score.auc)}"
        text = f"{fit}, deviance {text}"
    text += "" if score.mae is None else f", MAE {number(score.mae)}"
    text += f" on {counted(score.rows_used, 'row')} of {score.scale}"
    if score.transformed_scale is not None:
        text += f"; {label} of {score.transformed_scale} {_share(score.transformed_r_squared)}"
        text += "" if score.transformed_rmse is None else f", RMSE {number(score.transformed_rmse)}"
    if score.rows_averaged:
        text += f". {counted(score.rows_averaged, 'row')} had a new level, which got its category's mean effect"
    return f"{text}. {unscored(score)}" if score.rows_unscored else text


def unscored(score: Score) -> str:
    causes = "a missing value, a new level or combination, or a weight of 0"
    return f"{counted(score.rows_unscored, 'row')} could not be scored, for {causes}."


def _validation(model: Model) -> Iterator[str]:
    if model.holdout is not None:
        yield f"Holdout: {score_line(model.holdout)}"
    if model.cross_validation is not None:
        yield f"{model.folds}-fold cross-validation: {score_line(model.cross_validation)}"


def _objective(model: Model) -> Iterator[str]:
    objective = model.objective
    if model.plan.offset is not None:
        yield f"Offset: {offset_name(model)}"
    if strengths := [
        f"{name} {number(value)}" for name, value in (("l1", objective.l1), ("l2", objective.l2)) if value
    ]:
        yield f"Penalty {listed(strengths)}, on {objective.penalty_scale} coefficients"
    if objective.nonnegative:
        yield "Slopes are kept at zero or above"
    if objective.bounds:
        yield "Slopes are bounded"
    if objective.huber_delta is not None:
        yield f"Huber threshold {number(objective.huber_delta)}"


def _descent(model: Model) -> Iterator[str]:
    run = model.descent
    how = "matrix-free" if run.route == "matrix-free" else f"on the {run.route}"
    if run.optimizer != "auto":
        batches = f", in batches of {run.batch_size:,}" if run.batch_size else ""
        how = f"of {run.optimizer} at rate {number(run.learning_rate, 4)}{batches}"
        how += ", standardized" * run.standardized
    if run.newton_steps:
        how += f", {'all' if run.newton_steps == run.steps else f'{run.newton_steps:,}'} of them by Newton's method"
    # A run has "stopped" at the count that was asked for.
    ending = "Took" if run.status == "stopped" else f"{run.status.replace('-', ' ').capitalize()} after"
    steps = counted(run.steps, run.step_word)
    line = f"{ending} {steps} {how}; {cost_words(model)} {number(run.cost, 8)}"
    measure = {"bound": "error bound", "gap": "relative duality gap"}.get(run.error_kind, "estimated error")
    yield line if run.error_bound is None else f"{line}, {measure} {number(run.error_bound, 2)}"
    if (theta := run.standardized_parameters) and len(theta) <= _MOST_STANDARDIZED:
        values = ", ".join(number(value, 8) for value in theta[not model.quality.centered :])
        yield f"Parameters on the standardized columns ({run.spread} spread): {values}"


def diagnostics(model: Model) -> Iterator[Table]:
    if (found := model.diagnostics) is None:
        return
    inflation = found.variance_inflation
    places = np.flatnonzero(np.isfinite(inflation))
    caption = ""
    if len(places) > _MOST_INFLATED:
        places = places[np.argsort(-inflation[places])[:_MOST_INFLATED]]
        caption = f"The {_MOST_INFLATED} largest."
    rows = [[model.plan.names[place], number(inflation[place], 4)] for place in places]
    yield Table(["Term", "Variance inflation"], rows, caption)
    if found.durbin_watson is not None:
        rows = [
            [f"{row.row:,}", number(row.cooks_distance, 4), number(row.leverage, 4), number(row.residual)]
            for row in found.influential
        ]
        serial = f"Durbin-Watson {found.durbin_watson:.4f} (2 if neighbouring residuals are unrelated)"
        yield Table(["Most influential row", "Cook's distance", "Leverage", "Residual"], rows, serial)
