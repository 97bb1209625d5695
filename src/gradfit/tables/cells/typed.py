"""A label that a user types in an option."""

from collections.abc import Sequence

import polars as pl

from gradfit.tables.cells import labels


def as_label(typed: str, declared: Sequence[str] = ()) -> str:
    """What a cell with this text is read as. Typed in any other way, it would match none of the table's labels."""
    return typed if typed in declared else labels.parse(pl.Series([typed]), ())[0] or typed
