"""What is said about a model, as sentences and tables of plain text. The terminal and HTML only lay it out."""

import math

import numpy as np
from msgspec import Struct

from gradfit.arrays import Indexes
from gradfit.descent.losses import Huber, Quantile
from gradfit.inference.figures import Diagnostics, Inference
from gradfit.inference.tests import tests_of
from gradfit.messages import counted, on_command_line, plain
from gradfit.model.model import Model, Score
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import INTERCEPT
from gradfit.views.absorbed import effects_lines
from gradfit.views.rounding import rounding_miss

MOST_ROWS = 400
_DIGITS = 8
_ROWS_OF_A_LONG_TABLE = 50
_MOST_INFLATED = 20
_MOST_STANDARDIZED = 21
# These notes say how to read the model. The others say what became of the input, and come first.
_AFTER_THE_TABLE = (
    *("baselines", "constant-column", "own-intercept", "collinear-column", "minimum-norm", "penalty-chosen"),
    *("stopped-short", "history-thinned", "constant-target", "exact-fit", "uncentered-r-squared"),
    *("transformed-target", "inference-withheld", "vanishing-errors", "indefinite-covariance"),
)


class PrintedTable(Struct, frozen=True):
    """The first column is text, and the others are figures."""

    header: list[str]
    rows: list[list[str]]
    caption: str | None = None


class Printout(Struct, frozen=True):
    title: str
    account: list[str]
    coefficients: PrintedTable
    figures: list[str]
    diagnostics: list[PrintedTable]
    notes: list[str]


def number(value: float | None, digits: int = 6) -> str:
    """To `digits` significant digits, without an exponent where that is as easy to read. A dash if there is none."""
    if value is None or not math.isfinite(value):
        return "-"
    if 10**digits <= abs(value) + 0.5 < 1e13:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def probability(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)


def _method(model: Model) -> str:
    """As it stands inside a sentence."""
    objective, loss = model.objective, model.objective.loss_function
    if model.descent.status != "converged":
        return "gradient descent"
    if loss.quadratic:
        return "penalized least squares" if objective.l1 or objective.l2 else "least squares"
    if isinstance(loss, Quantile):
        return f"quantile {loss.quantile}"
    return "Huber regression" if isinstance(loss, Huber) else f"regression with the {loss.name} loss"


def model_kind(model: Model) -> str:
    method = _method(model)
    return f"Weighted {method}" if model.quality.weighted else method[0].upper() + method[1:]


def cost_words(model: Model) -> str:
    """Such as `half-mse`, or `huber loss + penalty`."""
    objective, loss = model.objective, model.objective.loss_function
    name = model.descent.cost_name if loss.quadratic else f"{loss.name} loss"
    return f"{name} + penalty" if objective.l1 or objective.l2 else name


def printout_of(model: Model) -> Printout:
    quality, kind = model.quality, model_kind(model)
    rows = f"{quality.rows_used:,} of {counted(quality.rows_read, 'row')} used"
    return Printout(
        f"{kind} for {plain(name_of(model.plan.target))}: {rows}",
        [plain(note.message) for note in model.notes if note.code not in _AFTER_THE_TABLE],
        _coefficients(model),
        [
            *_quality(model),
            *_absorbed(model),
            *_validation(model),
            *_objective(model),
            _descent(model),
            *_standardized(model),
        ],
        [] if model.diagnostics is None else _diagnostics(model, model.diagnostics),
        [plain(note.message) for note in model.notes if note.code in _AFTER_THE_TABLE] + _rounding(model),
    )


def _rounding(model: Model) -> list[str]:
    if not (miss := rounding_miss(model, _DIGITS)):
        return []
    full = "gradfit export" if on_command_line() else "equation()"
    return [
        f"Large terms cancel here, so the rounded coefficients above would miss the predictions by about {miss:.1g}. "
        f"Use {full}, which has all their digits, or measure the columns from their middle."
    ]


def _coefficients(model: Model) -> PrintedTable:
    values = model.line.parameters
    shown, caption = np.arange(not model.plan.intercept, len(values)), None
    if len(shown) > MOST_ROWS:
        nonzero = shown[values[shown] != 0]
        shown = nonzero if len(nonzero) <= MOST_ROWS else nonzero[:_ROWS_OF_A_LONG_TABLE]
        caption = f"{len(nonzero):,} of {len(values):,} terms are not 0; {len(shown):,} are shown. The JSON has all."
    elif model.objective.l1 and (zeros := np.count_nonzero(values[1:] == 0)):
        shown = shown[(values[shown] != 0) | (shown == 0)]
        caption = f"{zeros:,} of {counted(len(values) - 1, 'term')} {'is' if zeros == 1 else 'are'} 0, and not shown."
    return coefficient_table(model, shown, caption)


def coefficient_table(model: Model, shown: Indexes, caption: str | None = None) -> PrintedTable:
    """A row for each of the parameters at these places. The intercept's place is 0."""
    values, inference, names = model.line.parameters, model.inference, [INTERCEPT, *model.plan.names]
    header, columns = ["Term", "Coefficient"], [[number(value, _DIGITS) for value in values[shown]]]
    if inference is not None and not model.quality.exact:
        tests, tail = tests_of(model.line.parameters, inference), 50 * (1 - inference.confidence)
        header += ["Std. error", "t", "p", f"{tail:.4g}%", f"{100 - tail:.4g}%"]
        columns += [
            [number(value, 4) for value in inference.std_errors[shown]],
            [number(value) if not abs(value) < 1e6 else f"{value:.2f}" for value in tests.t[shown]],
            [probability(value) for value in tests.p[shown]],
            *(
                [
                    number(end, _digits(end, error))
                    for end, error in zip(ends[shown], inference.std_errors[shown], strict=True)
                ]
                for ends in (tests.lower, tests.upper)
            ),
        ]
    elif inference is not None:
        header, columns = [*header, "Std. error"], [*columns, [number(value) for value in inference.std_errors[shown]]]
    return PrintedTable(
        header, [[plain(names[place]), *cells] for place, *cells in zip(shown, *columns, strict=True)], caption
    )


def _digits(value: float, error: float) -> int:
    """Enough for the two ends of a narrow interval to differ."""
    return int(min(max(math.log10(abs(value / error)) + 3, 4), 15)) if error > 0 and 0 < abs(value) < math.inf else 4


def _r_squared(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6f}" if value > -1e4 else number(value)


def _quality(model: Model) -> list[str]:
    quality, inference, target = model.quality, model.inference, model.plan.target
    label = (
        "R²"
        + ("" if quality.centered else " (uncentered)")
        + ("" if isinstance(target, str) else f" of {plain(name_of(target))}")
    )
    if inference is None or quality.exact or inference.residual_sd is None:
        fit = f"{label} {_r_squared(quality.r_squared)}, RMSE {number(0.0 if quality.exact else quality.rmse)}"
        return [fit] if inference is None or quality.exact else [fit, f"Standard errors are {errors_kind(inference)}"]
    lines = [
        f"{label} {_r_squared(quality.r_squared)}, adjusted {_r_squared(inference.adjusted_r_squared)}, residual "
        f"standard deviation {number(inference.residual_sd)} on {counted(inference.residual_df, 'degree')} of freedom"
    ]
    figures, f_p = (
        f"AIC {number(inference.aic)}, BIC {number(inference.bic)}",
        tests_of(model.line.parameters, inference).f_p,
    )
    if f_p is not None:
        test = f"F({inference.model_df}, {inference.test_df}) {number(inference.f_statistic, 5)}"
        figures = f"{test}, p {probability(f_p)}; {figures}"
    return [*lines, figures, *[f"Standard errors are {errors_kind(inference)}"] * (inference.kind != "classical")]


def _absorbed(model: Model) -> list[str]:
    absorbed = model.absorbed
    return [] if absorbed is None else [f"Within R² {_r_squared(absorbed.within_r_squared)}", *effects_lines(absorbed)]


def errors_kind(inference: Inference, briefly: bool = False) -> str:
    if inference.kind == "cluster":
        counts = " and ".join(f"{count:,}" for count in inference.clusters or [inference.test_df + 1])
        return f"{counts} clusters" if briefly else f"cluster-robust, over {counts} clusters"
    if inference.kind == "hac":
        return f"Newey-West, with {counted(inference.lags or 0, 'lag')}"
    return "classical" if inference.kind == "classical" else f"robust ({plain(inference.kind.upper())})"


def score_line(score: Score) -> str:
    label = "R²" + ("" if score.centered else " (uncentered)")
    text = f"{label} {_r_squared(score.r_squared)}, RMSE {number(score.rmse)}"
    text += "" if score.mae is None else f", MAE {number(score.mae)}"
    text += f" on {counted(score.rows_used, 'row')} of {plain(score.scale)}"
    if score.transformed_scale is not None:
        text += f"; {label} of {plain(score.transformed_scale)} {_r_squared(score.transformed_r_squared)}"
        text += "" if score.transformed_rmse is None else f", RMSE {number(score.transformed_rmse)}"
    if score.rows_averaged:
        text += f". {counted(score.rows_averaged, 'row')} had a new level, which got its category's mean effect"
    return f"{text}. {unscored(score)}" if score.rows_unscored else text


def unscored(score: Score) -> str:
    causes = "a missing value, a new level or combination, or a weight of 0"
    return f"{counted(score.rows_unscored, 'row')} could not be scored, for {causes}."


def _validation(model: Model) -> list[str]:
    named = {"Holdout": model.holdout, f"{model.folds}-fold cross-validation": model.cross_validation}
    return [f"{name}: {score_line(score)}" for name, score in named.items() if score is not None]


def _objective(model: Model) -> list[str]:
    objective = model.objective
    parts = [f"{name} {number(value)}" for name, value in (("l1", objective.l1), ("l2", objective.l2)) if value]
    parts = [f"Penalty {' and '.join(parts)}, on {objective.penalty_scale} coefficients"] if parts else []
    parts += ["Slopes are kept at zero or above"] * objective.nonnegative
    parts += ["Slopes are bounded"] * bool(objective.bounds)
    return parts + ([] if objective.huber_delta is None else [f"Huber threshold {number(objective.huber_delta)}"])


def _descent(model: Model) -> str:
    run = model.descent
    how = {"summary": "on the summary", "rows": "on the rows", "matrix-free": "matrix-free"}[run.route]
    if run.optimizer != "auto":
        batches = f", in batches of {run.batch_size:,}" if run.batch_size else ""
        how = f"of {plain(run.optimizer)} at rate {number(run.learning_rate, 4)}{batches}"
        how += ", standardized" * run.standardized
    measure = {"bound": "error bound", "gap": "relative duality gap"}.get(run.error_kind, "estimated error")
    cost = f"{run.cost_name if model.objective.loss_function.quadratic else 'cost'} {number(run.cost, 8)}"
    steps = counted(run.steps, "epoch" if run.batch_size else "step")
    if run.newton_steps:
        how += f", {'all' if run.newton_steps == run.steps else f'{run.newton_steps:,}'} of them by Newton's method"
    if run.status == "stopped":  # at the count that was asked for
        return f"Took {steps} {how}; {cost}, {measure} {number(run.error_bound, 2)}"
    status = plain(run.status).replace("-", " ").capitalize()
    return f"{status} after {steps} {how}; {cost}, {measure} {number(run.error_bound, 2)}"


def _standardized(model: Model) -> list[str]:
    theta = model.descent.standardized_parameters
    if theta is None or len(theta) > _MOST_STANDARDIZED:
        return []
    figures = ", ".join(number(value, 8) for value in theta[not model.quality.centered :])
    return [f"Parameters on the standardized columns ({model.descent.spread} spread): {figures}"]


def _diagnostics(model: Model, diagnostics: Diagnostics) -> list[PrintedTable]:
    inflation, caption = diagnostics.variance_inflation, None
    places = np.flatnonzero(np.isfinite(inflation))
    if len(places) > _MOST_INFLATED:
        places, caption = places[np.argsort(-inflation[places])[:_MOST_INFLATED]], f"The {_MOST_INFLATED} largest."
    tables = [
        PrintedTable(
            ["Term", "Variance inflation"],
            [[plain(model.plan.names[p]), number(inflation[p], 4)] for p in places],
            caption,
        )
    ]
    if diagnostics.durbin_watson is not None:
        rows = [
            [f"{row.row:,}", number(row.cooks_distance, 4), number(row.leverage, 4), number(row.residual)]
            for row in diagnostics.influential
        ]
        serial = f"Durbin-Watson {diagnostics.durbin_watson:.4f} (2 if neighbouring residuals are unrelated)"
        tables.append(PrintedTable(["Most influential row", "Cook's distance", "Leverage", "Residual"], rows, serial))
    return tables
