"""Predictions for new rows, from arrays or streamed from a table, with an account of those that need a remark."""

import math
import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit import tables
from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted, unused_name, warn
from gradfit.model.coefficients import inference_for, refuse_if_absorbed
from gradfit.model.extrapolation import outside
from gradfit.model.model import Model
from gradfit.model.predict import predicted, predictions
from gradfit.model.relations import effects_of
from gradfit.model.unseen import averaging_model
from gradfit.options import REREADING, Options, read_value
from gradfit.options.conflicts import refuse
from gradfit.options.values import one_of
from gradfit.passes.stream import LocalStream
from gradfit.passes.threads import allowed_cpus
from gradfit.records import replace
from gradfit.sources import numbers, pairing
from gradfit.sources.arrays import check_features
from gradfit.sources.frames import NoSuchColumn, NumericFrame
from gradfit.sources.opening import READING, check_columns, reading_for
from gradfit.sources.scans import columns_of, types_in
from gradfit.sources.targets import outcomes, with_outcomes
from gradfit.terms.columns import Columns
from gradfit.terms.conditions import Condition, Views, column_or_arithmetic, typed
from gradfit.terms.encode import computed, design_matrix, entries_per_row, faulty, offset_of
from gradfit.terms.expressions import Expression, columns_in
from gradfit.terms.plan import OFFSET

if TYPE_CHECKING:
    import polars as pl

PREDICT_OPTIONS = ("confidence", "weights", "offset", "unseen", "compiled", *REREADING)
_WEIGHTS = "(weights)"
_SPAN_CELLS = 2**19  # few enough to stay in the cache between the product and the checks


def _by_row(rows: Mask, reasons: list[str] | str) -> dict[int, str]:
    places = np.flatnonzero(rows).tolist()
    return dict.fromkeys(places, reasons) if isinstance(reasons, str) else dict(zip(places, reasons, strict=True))


def with_offset(model: Model, options: Options) -> Model:
    """For new rows, the option `offset` takes the place of the columns that the model's offset is made of."""
    if options.model.offset is None:
        if model.plan.offset == OFFSET:
            raise InputError(f"The model's offset was given as an array, so new rows need {option('offset')} too.")
        return model
    if model.plan.offset is None:
        raise InputError(f"{option('offset')} does not apply: the model was fitted without one.")
    if isinstance(options.model.offset, str):
        raise InputError(f"For new rows, {option('offset')} takes numbers. Without it, their own columns give it.")
    return replace(model, plan=replace(model.plan, offset=OFFSET))


class Predictor:
    """Predicts batch by batch, and keeps count of the rows that it could not."""

    def __init__(self, model: Model, options: Options, interval: str | None, residuals: bool = False) -> None:
        """With `residuals`, a table's rows get one more column, last: their target less their prediction."""
        model = with_offset(model, options)
        self.model = averaging_model(model) if options.prediction.unseen == "average" else model
        self.options, self.interval = options, interval
        self.targets = columns_in(model.plan.target) if residuals else []
        self._beside: dict[str, Floats] = {}  # columns that were given as an array, or as one number for every row
        if options.model.offset is not None:
            self._beside[OFFSET] = numbers.vector(options.model.offset, "offset", None)
        self.notes: list[Note] = []
        self._start_counting()
        if interval is not None:
            self.interval = read_value("interval", interval, one_of("confidence", "prediction"))
            refuse_if_absorbed(model, "an interval", "its fixed effects have no standard errors")
            inference_for(model, "an interval")
        else:
            refuse(options, ("confidence",), f"applies only with {option('interval')}")
        if self.interval != "prediction":
            refuse(options, ("weights",), f"applies only with {option('interval', 'prediction')}")

    def _start_counting(self) -> None:
        self._rows = self._blanks = 0
        self._first_problem = ""
        self._far: list[tuple[int, Indexes]] = []  # for a span: its rows far outside, and each numeric term's cells

    def open(self, data: Any) -> "AbstractContextManager[tables.Table]":
        self._start_counting()  # again, after an attempt to take a data frame as arrays
        plan = self.model.plan
        return tables.open_table(data, reading_for(plan, self.options.reading), [*plan.inputs, *self.targets])

    @property
    def warnings(self) -> list[Note]:
        notes, plan = [], self.model.plan
        if self._blanks:
            message = f"{self._blanks:,} of {counted(self._rows, 'row')} could not be predicted."
            notes.append(Note("rows-unpredicted", f"{message} The first is {self._first_problem}.", warn=True))
        if count := sum(rows for rows, _ in self._far):
            terms = [term for term in plan.terms if all(factor.kind == "number" for factor in term)]
            cells = np.sum([cells for _, cells in self._far], axis=0)
            places = np.argsort(-cells, kind="stable")[: np.count_nonzero(cells)]
            names = dict.fromkeys(name for place in places for factor in terms[place] for name in columns_in(factor.of))
            message = (
                f"{count:,} of {counted(self._rows, 'row')} {'lies' if count == 1 else 'lie'} "
                f"far outside the training data, in {listed(map(quoted, names), 5)}. The model may not hold there."
            )
            notes.append(Note("extrapolation", message, warn=True))
        return notes

    def _weights(self, table: "tables.Table | None") -> Expression | None:
        """Of the new rows, for a prediction interval: a column or an expression. Numbers are kept beside the rows."""
        given, own = self.options.model.weights, self.model.plan.weights
        if self.interval != "prediction" or (given is None and not self.model.quality.weighted):
            return None
        if given is None:
            with suppress(InputError):
                if table is not None and own is not None:
                    return column_or_arithmetic(own, table, "weights")
            column = "" if own is None else f"add the column {quoted(own)}, or "
            raise InputError(
                "The model was fitted with weights, so a new row's variance depends on its weight. For a prediction "
                f"interval, {column}give {option('weights')}: a column, or a number for all the rows."
            )
        if isinstance(given, str) and not (table is not None and table.find(given)):
            with suppress(ValueError):
                given = float(given)
        if not isinstance(given, str):
            self._beside[_WEIGHTS] = numbers.vector(given, "weights", None)
            numbers.check_weights(self._beside[_WEIGHTS])
            return None
        if table is None:
            raise InputError(f"With an array, {option('weights')} is a number or an array too, not a name.")
        return column_or_arithmetic(given, table, "weights")

    def _values(
        self, columns: Columns, x: Matrix, offset: Floats | None, exempt: Mask | None
    ) -> tuple[Floats, dict[int, str], Mask | None]:
        """The predictions, the reason for each row that the model does not determine, and the cells far outside."""
        model, options = self.model, self.options
        far = outside(model.plan, model.reach, x)  # first, since it is quick enough to hide the wait for memory
        effects, problems = effects_of(model, columns, x, exempt, options.prediction.unseen == "average")
        confidence = options.evaluation.confidence if "confidence" in options.given else None
        offsets = offset if effects is None else effects
        return predictions(model, x, self.interval, confidence, columns.named.get(_WEIGHTS), offsets), problems, far

    @np.errstate(all="ignore")
    def _of_span(self, columns: Columns, first: int, out: Floats) -> dict[int, str]:
        """Writes the predictions of these rows to `out`, from its row `first` on. Several threads may do so at once."""
        plan = self.model.plan
        x, faults = design_matrix(plan, columns)
        offset = offset_of(plan, columns, faults)
        values, problems, far = self._values(columns, x, offset, faulty(faults, len(columns)) if faults else None)
        for fault in reversed(faults):  # a row's first fault is its reason
            if fault.kind != "averaged":
                problems |= _by_row(fault.rows, fault.reasons(columns))
        if not math.isfinite(values.sum()):
            blank = ~np.isfinite(values[:, 0])
            sound = np.isfinite(x[blank] @ np.zeros(x.shape[1])) | (not plan.plain)
            reasons = np.where(sound, "the prediction is not a finite number", "a value is NaN or infinite")
            problems = _by_row(blank, reasons.tolist()) | problems
        out[first : first + len(columns)] = values
        if far is not None:
            far[list(problems)] = False
            self._far.append((int(far.any(axis=1).sum()), far.sum(axis=0)))
        return {first + row: why for row, why in problems.items()}

    def _of_columns(self, columns: Columns, unread: dict[int, str]) -> tuple[Floats, dict[int, str]]:
        """Predicts and counts these rows. `unread` has the reason for each that could not be read."""
        plan, values = self.model.plan, np.empty((len(columns), 3 if self.interval else 1))
        most = max(64, _SPAN_CELLS // (1 + entries_per_row(plan, columns.matrix)))
        most = -(-len(columns) // -(-len(columns) // most)) if len(columns) > most else most  # equal spans
        for name, given in self._beside.items():  # whose length is checked once that of the table is known
            if not len(given):
                self._check_lengths(len(columns))
            columns = columns.with_column(name, given.take(columns.numbers, mode="clip"))
        spans = LocalStream[tuple[int, Columns]](
            items=list(enumerate(columns.spans(most))), threads=allowed_cpus() if len(columns) > most else 1
        )
        problems = spans.map(lambda span: self._of_span(span[1], span[0] * most, values)).fold(operator.ior) or {}
        problems |= unread
        if problems:
            values[list(problems)] = np.nan
        if (weights := columns.named.get(_WEIGHTS)) is not None:
            unweighted = ~(weights > 0)
            problems = _by_row(unweighted, "its interval needs a weight above zero") | problems
            values[unweighted, 1:] = np.nan
        if problems and not self._blanks:
            row = min(problems)
            self._first_problem = f"{columns.locate(int(columns.rows[row]))}: {problems[row]}"
        self._rows += len(columns)
        self._blanks += len(problems)
        return self._with_residuals(columns, values) if self.targets else values, problems

    def of_array(self, data: Any) -> Floats:
        refuse(self.options, READING, "applies to tables, and X is an array")
        plan, x = self.model.plan, numbers.feature_matrix(data)
        if len(plan.features) > 1 and x.shape[1] == 1 and np.ndim(data) == 1:  # one row
            x = x.T
        if not x.shape[0]:
            return np.empty((0, 3 if self.interval else 1))
        check_features(plan, x)
        self._weights(None)
        self._check_lengths(x.shape[0])
        columns = Columns(
            {}, range(x.shape[0]), gapped=() if plan.plain else plan.features, matrix=x, features=plan.features
        )
        return self._of_columns(columns, {})[0]

    def of_numeric_frame(self, data: Any) -> Floats | None:
        """None if the frame must be read as a table, which gives a blank its reason."""
        plan = self.model.plan
        if (
            self.options.given.intersection(READING)
            or self.interval == "prediction"
            or not plan.numeric
            or not plan.features
        ):
            return None
        with suppress(NoSuchColumn):
            if (frame := NumericFrame.of(data)) is not None:
                columns = frame.select(plan.features, [*self.targets, *plan.offset_columns], plan.keys)
                self._check_lengths(len(columns))
                values, problems = self._of_columns(columns, {})
                return None if problems else values
        return None

    def _with_residuals(self, columns: Columns, values: Floats) -> Floats:
        plan = self.model.plan
        columns = with_outcomes(columns, str(plan.target), plan.classes) if plan.classes else columns
        actual = computed(predicted(plan), columns, [])
        return np.column_stack([values, np.where(np.isfinite(actual), actual, np.nan) - values[:, 0]])

    def of_table(
        self, table: "tables.Table", keep_raw: bool = False
    ) -> Iterator[tuple["pl.DataFrame | None", Floats, dict[int, str]]]:
        """For each batch: its rows as they were read, if wanted; their predictions; and the reason for each blank."""
        plan, weights, text = self.model.plan, self._weights(table), self.options.reading.where
        where = None if text is None else Condition.of(text, table)
        uses = [weights, None if where is None else where.tree]
        needed = [*plan.inputs, *self.targets]
        check_columns(table, plan, needed)
        labelled = dict.fromkeys(self.targets if plan.classes else (), tables.ColumnType("label"))
        known = {name: plan.type_of(name) for name in needed} | labelled
        types = types_in(table, columns_in(*needed, *uses), known, Views.of(uses))
        self.notes += table.notes
        read = 0
        for batch in table.batches(types, keep_raw, lenient=True):
            columns, raw, unread = columns_of(batch), batch.raw, batch.problems
            read += len(columns)
            if where is not None:
                kept = where.holds(columns, types)
                columns = columns.where(kept)
                raw = None if raw is None else raw.filter(kept)
                places = kept.cumsum() - 1
                unread = {int(places[row]): why for row, why in unread.items() if kept[row]}
            if weights is not None:
                columns = columns.with_column(_WEIGHTS, computed(typed(weights, types), columns, []))
            self.notes += batch.notes
            yield raw, *self._of_columns(columns, unread)
        self._check_lengths(read)

    def _check_lengths(self, rows: int) -> None:
        for name, given in self._beside.items():
            numbers.check_length(rows if len(given) == 1 else len(given), name.strip("()"), rows)

    def frames(self, table: "tables.Table") -> Iterator["pl.DataFrame"]:
        """The input's rows with the new columns, which never take the name of an old one."""
        import polars as pl

        taken = {name.casefold() for name in table.columns}
        added = "prediction", *("lower", "upper") * bool(self.interval), *["residual"] * bool(self.targets), "problem"
        names = [unused_name(name, taken) for name in added]
        for raw, values, problems in self.of_table(table, keep_raw=True):
            assert raw is not None
            reasons = pl.repeat(None, raw.height, dtype=pl.String, eager=True)
            if problems:
                rows = sorted(problems)
                reasons = reasons.scatter(rows, [problems[row] for row in rows])
            columns = [*(pl.Series(np.ascontiguousarray(column), nan_to_null=True) for column in values.T), reasons]
            yield raw.with_columns(column.alias(name) for name, column in zip(names, columns, strict=True))

    def values(self, data: Any) -> Floats:
        """The predictions with any interval; or the residuals, if the table's targets were asked for."""
        if hasattr(type(data), "dask"):
            raise InputError(
                "predict takes data in memory. On a Dask collection, pass it to map_partitions or map_blocks."
            )
        data = pairing.broadcast(pairing.as_named_row(data, self.model.plan))
        pairing.check_indexes(data, {"weights": self.options.model.weights, "offset": self.options.model.offset})
        if isinstance(data, np.ndarray) or not tables.is_table(data):
            if self.targets:
                raise InputError("The residuals of an array need its targets: residuals(X, y).")
            values = self.of_array(data)
        elif (numeric := self.of_numeric_frame(data)) is not None:
            values = numeric
        else:
            with self.open(data) as table:
                values = np.concatenate([values for _, values, _ in self.of_table(table)])
        return values if self.interval else values[:, -1]

    def answer(self, data: Any, y: Any = None) -> Floats:
        """Those values, with their warnings. With targets `y` beside the rows, it is those less the predictions."""
        if y is not None:
            refuse(self.options, ("where",), "needs the target in the table, and not beside it")
            pairing.check_indexes(data, {"y": y})
        values = self.values(data)
        if y is not None:
            values = numbers.vector(outcomes(y, self.options, self.model.plan)[0], "y", len(values)) - values
        warn(self.warnings, stacklevel=4)
        return values
