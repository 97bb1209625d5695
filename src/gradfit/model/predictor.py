"""Predictions for new rows, from arrays or streamed from a table."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit import tables
from gradfit.arrays import Floats, Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, unused_name
from gradfit.model.model import Model
from gradfit.model.predict import check_intervals, predictions
from gradfit.options import REREADING, Options, names_in, read_value
from gradfit.options.conflicts import refuse
from gradfit.options.values import one_of
from gradfit.sources import numbers
from gradfit.sources.arrays import slab_of
from gradfit.sources.opening import matching_columns, reading_for
from gradfit.terms.encode import design_matrix, prefers_sparse
from gradfit.terms.slab import Slab

if TYPE_CHECKING:
    import polars as pl

PREDICT_OPTIONS = ("confidence", *REREADING)
_SLAB_CELLS = 2_000_000


@dataclass
class Predictor:
    """Predicts batch by batch, and keeps count of the rows that it could not."""

    model: Model
    options: Options
    interval: str | None
    rows: int = 0
    blanks: int = 0
    notes: list[Note] = field(default_factory=list)
    _first_problem: str = ""

    def __post_init__(self) -> None:
        if self.interval is None:
            refuse(self.options, ("confidence",), f"applies only with {option('interval')}")
        else:
            self.interval = read_value("interval", self.interval, one_of("confidence", "prediction"))
            check_intervals(self.model)

    def open(self, data: Any) -> "AbstractContextManager[tables.Table]":
        plan = self.model.plan
        return tables.open_table(data, reading_for(plan, self.options.reading), plan.features)

    @property
    def blank_note(self) -> list[Note]:
        message = f"{self.blanks:,} of {counted(self.rows, 'row')} could not be predicted."
        message += f" The first is {self._first_problem}."
        return [Note("rows-unpredicted", message, warn=True)] if self.blanks else []

    def _values(self, x: Any) -> Floats:
        confidence = self.options.evaluation.confidence if "confidence" in self.options.given else None
        return predictions(self.model, x, self.interval, confidence)

    def _blanked(self, values: Floats, problems: dict[int, str], slab: Slab) -> Floats:
        for row in np.flatnonzero(~np.isfinite(values[:, 0])).tolist():
            problems.setdefault(row, "the prediction is not a finite number")
        if problems and not self.blanks:
            self._first_problem = f"{slab.locate(int(slab.rows[min(problems)]))}: {problems[min(problems)]}"
        self.rows, self.blanks = self.rows + len(values), self.blanks + len(problems)
        values[list(problems)] = np.nan
        return np.where(np.isfinite(values), values, np.nan)

    def _of_slab(self, slab: Slab, problems: dict[int, str]) -> Floats:
        """`problems` holds the rows that could not be read, and gains those that cannot be predicted."""
        plan, parts, first = self.model.plan, [], 0
        sparse = prefers_sparse(plan)
        for part in slab.spans(max(1, _SLAB_CELLS // (1 + (len(plan.terms) if sparse else plan.width)))):
            x, faults = design_matrix(plan, part, sparse)
            for fault in faults:
                _add_reasons(problems, fault.rows, first, fault.reasons(part))
            parts.append(self._values(x))
            first += len(part)
        return self._blanked(np.concatenate(parts), problems, slab)

    def of_array(self, data: Any) -> Floats:
        refuse(self.options, names_in("reading"), "applies to tables, and X is an array")
        plan, x = self.model.plan, numbers.feature_matrix(data)
        if np.ndim(data) == 1 and len(plan.features) > 1:  # one row
            x = x.T
        if not x.shape[0]:
            return np.empty((0, 1 if self.interval is None else 3))
        if not plan.plain or x.shape[1] != plan.width:
            return self._of_slab(slab_of(plan, x), {})
        values = self._values(x)
        problems = dict.fromkeys(np.flatnonzero(~np.isfinite(values[:, 0])).tolist(), "a value is NaN or infinite")
        return self._blanked(values, problems, Slab({}, range(len(values))))

    def of_table(self, table: "tables.Table") -> Iterator[tuple["pl.DataFrame", Floats, dict[int, str]]]:
        """For each batch: its rows as they were read, their predictions, and the reason for each blank."""
        from gradfit.sources.feeds import respelled, slab_from, types_in

        plan = self.model.plan
        spellings = matching_columns(table, plan, list(plan.features))
        types = types_in(table, plan.features, {name: plan.type_of(name) for name in plan.features}, spellings)
        self.notes += table.notes
        for batch in table.batches(respelled(types, spellings), keep_raw=True):
            assert batch.raw is not None and batch.problems is not None
            problems: dict[int, str] = {}
            _add_reasons(problems, batch.problems.is_not_null().to_numpy(), 0, batch.problems.drop_nulls().to_list())
            self.notes += batch.notes
            yield batch.raw, self._of_slab(slab_from(batch, spellings), problems), problems

    def frames(self, table: "tables.Table") -> Iterator["pl.DataFrame"]:
        """The input's rows with the new columns, which never take the name of an old one."""
        import polars as pl

        taken = {name.casefold() for name in table.columns}
        added = ("prediction", "lower", "upper", "problem") if self.interval else ("prediction", "problem")
        names = [unused_name(name, taken) for name in added]
        for raw, values, problems in self.of_table(table):
            reasons = pl.repeat(None, raw.height, dtype=pl.String, eager=True)
            if problems:
                rows = sorted(problems)
                reasons = reasons.scatter(rows, [problems[row] for row in rows])
            columns = [*(pl.Series(np.ascontiguousarray(column), nan_to_null=True) for column in values.T), reasons]
            yield raw.with_columns(column.alias(name) for name, column in zip(names, columns, strict=True))


def _add_reasons(problems: dict[int, str], rows: Mask, first: int, reasons: list[str] | str) -> None:
    for place, row in enumerate(np.flatnonzero(rows).tolist()):
        problems.setdefault(first + row, reasons if isinstance(reasons, str) else reasons[place])


def predict(predictor: Predictor, data: Any) -> Floats:
    if hasattr(type(data), "dask"):
        raise InputError("predict takes data in memory. On a Dask collection, pass it to map_partitions or map_blocks.")
    if not tables.is_table(data):
        values = predictor.of_array(data)
    else:
        if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
            data = {name: [value] for name, value in data.items()}
        with predictor.open(data) as table:
            values = np.concatenate([values for _, values, _ in predictor.of_table(table)])
    return values if predictor.interval else values[:, 0]
