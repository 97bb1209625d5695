"""Results that are tables: as text, HTML, plain data, data frames and files."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit import tables
from gradfit.arrays import finite
from gradfit.descent.history import History
from gradfit.errors import InputError
from gradfit.files import PathLike
from gradfit.messages import unused_name
from gradfit.terms.plan import INTERCEPT
from gradfit.views.layout.document import Document, Table
from gradfit.views.layout.shown import Shown
from gradfit.views.numbers import number, probability

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Tabular(Shown):
    """Named columns of equal length. `table["p"]` is one of them; NaN stands for a figure that is withheld."""

    def __init__(self, columns: Mapping[str, Any], caption: str = "") -> None:
        self._columns = dict(columns)
        self._caption = caption

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def to_dict(self) -> dict[str, Any]:
        """A list for each column, with None for a figure that is withheld."""
        return {name: _as_json(column) for name, column in self._columns.items()}

    def to_pandas(self) -> "pd.DataFrame":
        """The first column is the index."""
        try:
            import pandas as pd
        except ImportError:
            raise InputError("to_pandas needs pandas. Install it, or use to_polars or to_dict.") from None
        return pd.DataFrame(self._columns).set_index(next(iter(self._columns)))

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self._columns, nan_to_null=True)

    def _table(self) -> Table:
        of_tests = self._columns.keys() >= {"f", "df"}  # in any other table, p is the name of a user's column
        cells = [
            _cells(column, probability if of_tests and name == "p" else number)
            for name, column in self._columns.items()
        ]
        return Table(list(self._columns), list(map(list, zip(*cells, strict=True))), self._caption)

    def _document(self) -> Document:
        return [self._table()]


def write_history(history: History, slopes: list[str], path: PathLike) -> None:
    """A row for each step: its number, its cost, and the parameters in the table's own units."""
    import polars as pl

    columns = {"step": history.step, "cost": history.cost}
    terms = [INTERCEPT, *slopes]
    names = [unused_name(name, {*columns, *terms}) if name in columns else name for name in terms]
    tables.write_table([pl.DataFrame(columns).hstack(pl.from_numpy(history.parameters, names, orient="row"))], path)


def _as_json(column: Any) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return list(column)
    if column.dtype.kind == "M":
        return list(np.datetime_as_string(column, "auto").tolist())
    return list(map(finite, column.tolist()) if column.dtype.kind == "f" else column.tolist())


def _cells(column: Any, written: Callable[[float], str]) -> list[str]:
    if not (isinstance(column, np.ndarray) and column.dtype.kind == "f"):
        return list(map(str, _as_json(column)))
    return [f"{cell:g}" if np.isinf(cell) else written(cell) for cell in column]
