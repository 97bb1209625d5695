"""Files and data frames → batches of typed columns. Knows nothing of regression."""

from importlib import import_module
from typing import TYPE_CHECKING

from gradfit.tables.cells.codes import Labels
from gradfit.tables.kinds import ColumnType, Reread, UnreadableColumn, is_table

if TYPE_CHECKING:
    from gradfit.tables.cells.labels import as_label, ignores_case, merge_spellings, same_labels
    from gradfit.tables.cells.missing import MISSING
    from gradfit.tables.cells.numbers import missing_codes
    from gradfit.tables.opening import open_table
    from gradfit.tables.reader import Batch, Part
    from gradfit.tables.table import Table
    from gradfit.tables.writing import write_table
else:
    # A fit on arrays asks `is_table` and nothing more, and should not wait for Polars to load.
    _HOMES = {
        "Batch": "reader",
        "MISSING": "cells.missing",
        "missing_codes": "cells.numbers",
        "Part": "reader",
        "Table": "table",
        "as_label": "cells.labels",
        "ignores_case": "cells.labels",
        "merge_spellings": "cells.labels",
        "open_table": "opening",
        "same_labels": "cells.labels",
        "write_table": "writing",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


__all__ = [
    "MISSING",
    "Batch",
    "ColumnType",
    "Labels",
    "Part",
    "Reread",
    "Table",
    "UnreadableColumn",
    "as_label",
    "ignores_case",
    "is_table",
    "merge_spellings",
    "missing_codes",
    "open_table",
    "same_labels",
    "write_table",
]
