"""Results that are tables: as text, HTML, plain data and data frames."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.arrays import finite
from gradfit.errors import InputError
from gradfit.messages import plain
from gradfit.views.html import table_html
from gradfit.views.printout import PrintedTable, number, probability
from gradfit.views.text import table_text, wrapped

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Tabular:
    """Named columns of equal length. `table["p"]` is one of them; NaN stands for a figure that is withheld."""

    def __init__(self, columns: Mapping[str, Any], caption: str | None = None) -> None:
        self._columns, self._caption = dict(columns), caption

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

    def _printed(self) -> PrintedTable:
        cells = [_cells(name, column) for name, column in self._columns.items()]
        rows = [list(row) for row in zip(*cells, strict=True)]
        return PrintedTable(list(map(plain, self._columns)), rows, self._caption and wrapped(self._caption))

    def __repr__(self) -> str:
        return table_text(self._printed())

    def _repr_html_(self) -> str:
        return f'<div class="gradfit tex2jax_ignore mathjax_ignore">{table_html(self._printed())}</div>'


def _as_json(column: Any) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return list(column)
    if column.dtype.kind == "M":
        return list(np.datetime_as_string(column, "auto").tolist())
    return list(map(finite, column.tolist()) if column.dtype.kind == "f" else column.tolist())


def _cells(name: str, column: Any) -> list[str]:
    if not (isinstance(column, np.ndarray) and column.dtype.kind == "f"):
        return [plain(str(cell)) for cell in _as_json(column)]
    return [f"{cell:g}" if np.isinf(cell) else probability(cell) if name == "p" else number(cell) for cell in column]
