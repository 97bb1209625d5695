"""The result of a fit, as users hold it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Unpack

from gradfit.analysis.calibration import inverse_predictions
from gradfit.analysis.effects import effect_columns
from gradfit.analysis.hypotheses import wald_test
from gradfit.analysis.marginal import marginal_effects
from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.errors import InputError
from gradfit.files import PathLike, check_outputs
from gradfit.fitting import updating, validation
from gradfit.fitting.assess import assess, first_notes, outline
from gradfit.fitting.fit import Fit
from gradfit.fitting.workings import Workings
from gradfit.messages import Note, counted, on_command_line, option, quoted, warn
from gradfit.model import coefficients, export, file
from gradfit.model.model import Model, Score
from gradfit.model.predictor import PREDICT_OPTIONS, Predictor, with_offset
from gradfit.options import REREADING, Options, read_value
from gradfit.options.keywords import PredictKeywords, ResidualsKeywords, ScoreKeywords, UpdateKeywords
from gradfit.options.values import texts
from gradfit.records import cached_property, replace
from gradfit.solvers.problems import SummaryProblem
from gradfit.sources.opening import open_source
from gradfit.views import pictures, printout
from gradfit.views.equation import equation
from gradfit.views.hypotheses import HypothesisTest, anova
from gradfit.views.layout.document import Document
from gradfit.views.layout.shown import Shown
from gradfit.views.tabular import Tabular

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.figure import Figure

SCORE_OPTIONS = ("weights", "offset", "unseen", "threads", "dask", "compiled", *REREADING)
RESIDUAL_OPTIONS = ("offset", "unseen", *REREADING)


class ScoreResult(Shown, Score):
    """R², RMSE and MAE on some rows. `float()` of it is R²."""

    def __float__(self) -> float:
        return float("nan") if self.r_squared is None else self.r_squared

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _document(self) -> Document:
        return [printout.score_line(self)]


class Result(Shown):
    """A fitted model. Print it for the coefficient table."""

    def __init__(self, model: Model | Fit, workings: Workings | None = None, keep_summary: bool = False) -> None:
        self.workings, self._keep_summary, self._fitted = workings, keep_summary, model
        self._inputs = () if workings is None else workings.inputs
        self._line = model.run.line if isinstance(model, Fit) else model.line

    @cached_property
    def outline(self) -> Model:
        return outline(self._fitted) if isinstance(self._fitted, Fit) else self._fitted

    @property
    def first_notes(self) -> tuple[Note, ...]:
        """Every note that warns is among them."""
        return first_notes(self._fitted) if isinstance(self._fitted, Fit) else self._fitted.notes

    @cached_property
    def model(self) -> Model:
        return assess(self._fitted) if isinstance(self._fitted, Fit) else self._fitted

    @property
    def intercept(self) -> float:
        return self._line.intercept

    @property
    def coefficients(self) -> Floats:
        return self._line.slopes.copy()

    @property
    def standardized_parameters(self) -> Floats | None:
        """The intercept and slopes on standardized columns, as a course's own loop would hold them.

        If the run was no textbook run on such columns, they come from the summary, and are None without one.
        """
        return coefficients.standardized_parameters(self.model)

    @property
    def terms(self) -> list[str]:
        return list(self.model.plan.names)

    @property
    def r_squared(self) -> float | None:
        return self.outline.quality.r_squared

    @property
    def deviance(self) -> float | None:
        """This and the next two are None unless the loss is logistic or Poisson."""
        return self.outline.quality.deviance

    @property
    def null_deviance(self) -> float | None:
        return self.outline.quality.null_deviance

    @property
    def log_likelihood(self) -> float | None:
        return self.outline.quality.log_likelihood

    @property
    def within_r_squared(self) -> float | None:
        """With `absorb`: the share that the terms explain of what the fixed effects leave."""
        return None if self.model.absorbed is None else self.model.absorbed.within_r_squared

    @cached_property
    def fixed_effects(self) -> dict[str, dict[Any, float]]:
        """With `absorb`: each level's effect, by column. The levels of `firm:year` are tuples."""
        effects = () if self.model.absorbed is None else self.model.absorbed.effects
        return {own.levels.name: dict(zip(own.levels.keys, own.values.tolist(), strict=True)) for own in effects}

    @property
    def first_stage(self) -> Tabular | None:
        """With instruments: a row for each endogenous term, with their F in its first stage, and its df and p."""
        instruments = self.model.instruments
        return None if instruments is None else Tabular(instruments.first_stage_columns())

    @property
    def status(self) -> str:
        return self.outline.descent.status

    @property
    def steps(self) -> int:
        return self.outline.descent.steps

    @property
    def newton_steps(self) -> int | None:
        """How many of `steps` were Newton steps. None for a model that was saved in format version 1."""
        return self.outline.descent.newton_steps

    @property
    def cost(self) -> float | None:
        return self.outline.descent.cost

    @property
    def error_bound(self) -> float:
        bound = self.outline.descent.error_bound
        return float("inf") if bound is None else bound

    @property
    def error_kind(self) -> str:
        """What `error_bound` is: a "bound", a "gap" or an "estimate"."""
        return self.outline.descent.error_kind

    @property
    def route(self) -> str:
        """Where the gradient came from: "summary", "rows" or "matrix-free"."""
        return self.outline.descent.route

    @property
    def rows_read(self) -> int:
        return self.model.quality.rows_read

    @property
    def rows_used(self) -> int:
        return self.model.quality.rows_used

    @property
    def notes(self) -> list[Note]:
        return list(self.model.notes)

    @property
    def history(self) -> History | None:
        """None for a loaded model: the file holds no steps."""
        return None if self.workings is None else self.workings.run.history

    @property
    def covariance(self) -> Floats:
        """Of the coefficients, in the order of `to_pandas()`, and of the kind that `std_errors` chose."""
        return coefficients.covariance_of(self.model)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each term, `(Intercept)` first: coefficient, std_error, t, p, lower and upper.

        A logistic or Poisson fit has z for t, and also `ratio`: the odds or rate ratio.
        """
        return Tabular(coefficients.coefficient_columns(self.model)).to_pandas()

    def to_polars(self) -> "pl.DataFrame":
        """As `to_pandas()`, with `term` for its first column."""
        return Tabular(coefficients.coefficient_columns(self.model)).to_polars()

    def test(self, hypothesis: str | Iterable[str]) -> HypothesisTest:
        """A Wald test of equations such as "a = 0, b = 2*c". A category's name stands for all its terms."""
        written = hypothesis if isinstance(hypothesis, str) else ", ".join(read_value("test", hypothesis, texts))
        return HypothesisTest(**vars(wald_test(self.model, written)))

    def anova(self) -> Tabular:
        """Type II, with a row for each term of the formula: sum_squares, df, f and p."""
        return anova(self.model)

    def effects(self, column: str, values: Any = None) -> Tabular:
        """Predictions over a column's range or levels, or at these `values`, with the others at their means."""
        offset = "" if self.model.plan.offset is None else ", and the offset is 0"
        caption = f"Any other columns are at their means{offset}. {self._intervals()}"
        return Tabular(effect_columns(self.model, column, values), caption)

    def marginal_effects(self, data: Any, **options: Unpack[ResidualsKeywords]) -> Tabular:
        """Each feature's effect on the prediction, averaged over these rows: effect, std_error, lower and upper.

        That of a number is per unit, through any powers and interactions. That of a level is against the baseline.
        """
        columns, rows, notes = marginal_effects(self.model, data, Options.read(options, RESIDUAL_OPTIONS))
        warn(notes)
        words = [f"Averages over {counted(rows, 'row')}.", self._intervals()]
        return Tabular(columns, " ".join(words + [note.message for note in notes] * on_command_line()))

    def _intervals(self) -> str:
        if (inference := self.model.inference) is None:
            return coefficients.withheld(self.model)
        return f"{100 * inference.confidence:.4g}% confidence intervals."

    def invert(self, values: Any, weights: Any = None) -> Floats:
        """For a model of one numeric column: where the line and its prediction band give each of these target values.

        Each row has that column's value, lower and upper. A warning says why any of them is NaN or infinite.
        `weights` are those of the values: in an unweighted fit, 3 for the mean of three readings.
        """
        found, notes = inverse_predictions(self.model, values, weights)
        warn(notes)
        return found

    def equation(
        self, format: str = "text", columns: Sequence[str] | str | None = None, unseen: str | None = None
    ) -> str:
        """One expression for the prediction, at full precision: "text", "sql", "excel" or "python".

        An Excel formula is for row 2 of a sheet that has these `columns` from A on, by default the model's features.
        `unseen` is as for `predict`.
        """
        written, notes = equation(self.model, format, columns, unseen)
        warn(notes)
        return written

    def predict(self, data: Any, interval: str | None = None, **options: Unpack[PredictKeywords]) -> Floats:
        """A prediction for each row, in the target's own units; NaN, with a warning, for a row that cannot have one.

        With `interval` ("confidence" or "prediction"), the array has three columns: prediction, lower and upper.
        A prediction interval from a weighted fit takes the new rows' `weights`.
        """
        return Predictor(self.model, Options.read(options, PREDICT_OPTIONS), interval).answer(data)

    def residuals(self, data: Any, y: Any = None, **options: Unpack[ResidualsKeywords]) -> Floats:
        """Actual − predicted, for each row of a table that has the target, or of X and y. NaN where one is unknown."""
        return Predictor(self.model, Options.read(options, RESIDUAL_OPTIONS), None, y is None).answer(data, y)

    def score(self, data: Any, y: Any = None, **options: Unpack[ScoreKeywords]) -> ScoreResult:
        """R², RMSE and MAE on a table that has the target column, or on arrays X and y.

        A logistic or Poisson fit adds `mean_deviance`, and a logistic one `log_loss`, `accuracy` and `auc`.
        """
        read = Options.read(options, SCORE_OPTIONS)
        model = with_offset(self.model, read)
        with open_source(data, y, read, model.plan) as source:
            scores = ScoreResult(**vars(validation.score(source, model, read.prediction.unseen == "average")))
        if scores.rows_unscored:
            warn([Note("rows-unscored", printout.unscored(scores), warn=True)])
        return scores

    def update(self, data: Any, y: Any = None, **options: Unpack[UpdateKeywords]) -> "Result":
        """A new result, equal to a fit on the old rows and these. A loaded model needs `keep_summary` for it."""
        model, workings = updating.update(self._for_updates(), data, y, Options.read(options, updating.UPDATE_OPTIONS))
        warn(model.notes)
        return Result(model, workings, self._keep_summary)

    def _for_updates(self) -> Model:
        kept, problem = self.model.kept, self.workings and self.workings.problem
        if kept is None or not isinstance(problem, SummaryProblem):
            return self.model
        return replace(self.model, kept=replace(kept, summary=problem.summary_for_updates()))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the summary and the steps, and no rows."""
        own = self.workings
        workings = own and self.history and Workings(own.run, path=own.path, inputs=own.inputs)
        return Result, (self._for_updates(), workings, self._keep_summary)

    def to_dict(self) -> dict[str, Any]:
        """The object that `gradfit fit --json` prints."""
        return export.to_dict(self.model)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, whole or not at all. Cross-products go in only if the fit had `keep_summary`."""
        if self.status not in ("converged", "stopped"):
            ending = {"not-converged": "did not converge", "no-optimum": "has no optimum"}.get(self.status, self.status)
            raise InputError(f"A run that {ending} cannot be saved.")
        check_outputs([path], self._inputs)
        file.save(self.model, path, self._keep_summary)

    def plot(self, path: PathLike | None = None, panels: str | Iterable[str] | None = None) -> "Figure":
        """A Matplotlib figure. With a path that ends in .png, .svg or .pdf, it is also written there.

        `panels` names some of data, fit, cost, contours, surface, residuals, qq, effects, coefficients, path and
        validation. Default: all that apply, but surface, effects and coefficients.
        """
        pictures.check_plot(path, self._inputs)
        return pictures.write_plot(pictures.plot(self.model, self.workings, panels), path)

    def animate(self, path: PathLike) -> None:
        """Write a GIF of the descent: the fit, the path over the contours and the cost, step by step."""
        pictures.check_animation(path, self._inputs)
        pictures.write(pictures.gif(self.model, self.workings), path)

    def report(self, path: PathLike) -> None:
        """Write one HTML page that works offline: the model, sliders over the descent, the plots and a worked step."""
        from gradfit.teaching.report import report

        pictures.check_report(path, self._inputs)
        pictures.write(report(self.model, self.workings), path)

    def _document(self) -> Document:
        return printout.model_document(printout.for_its_reader(self.model, self.workings))


def load(path: PathLike) -> Result:
    """Open one model. Unlike `gradfit.load`, it refuses the fits of several groups."""
    if not isinstance(model := file.load(path), Model):
        raise InputError(
            f"{quoted(path)} holds a fit for each group, and this takes one model. Predict with it, or fit the one "
            f"group with {option('where')}."
        )
    return Result(model, keep_summary=True)
