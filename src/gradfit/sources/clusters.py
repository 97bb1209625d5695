"""The option `cluster`: one or two ways to group the rows, as a whole number for each row and way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.options.values import items
from gradfit.records import replace
from gradfit.terms.columns import Columns

ROLES = ("cluster", "second cluster")


def by_role(given: Any, table: Any = None) -> dict[str, Any]:
    """Each way's name or values. Text is split at its commas once there is a `table` to say that it is no one name."""
    if given is None:
        return {}
    if isinstance(given, str):
        ways = [given] if table is None or table.find(given) else items(given) or [given]
    elif isinstance(given, list | tuple):
        several = 0 < len(given) <= 3 and all(isinstance(way, str) or np.ndim(way) for way in given)
        ways = list(given) if several else list(np.array(given, dtype=object).T) if np.ndim(given) == 2 else [given]
    elif len(getattr(given, "shape", ())) == 2:
        ways = [given[name] for name in given.columns] if hasattr(given, "columns") else list(given.T)
    else:
        ways = [given]
    if len(ways) > 2:
        raise InputError(f"{option('cluster')} takes one column or two, and got {len(ways):,}.")
    return dict(zip(ROLES, ways, strict=False))


def keys_of(ways: Sequence[Any], label_case: str | None = None) -> Any:
    """What `Block.clusters` holds. A value has the same key in every part of a table."""
    keys = [_keys(values, label_case) for values in ways]
    return np.column_stack(keys) if len(keys) > 1 else keys[0] if keys else None


def with_clusters(columns: Columns, names: Sequence[str], label_case: str | None = None) -> Columns:
    return replace(columns, clusters=keys_of([columns[name] for name in names], label_case))


def _keys(values: Any, label_case: str | None) -> Any:
    if isinstance(values, np.ndarray):
        values = values.reshape(-1)
        if values.dtype.kind == "f":
            values = values.astype(float, copy=False)
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.int64)
            return np.where(whole == values, whole, values.view(np.int64))
        if values.dtype.kind in "iubmM":
            return values.astype(np.int64, copy=False)
        import polars as pl

        values, label_case = pl.Series(values.astype(str)), "keep"
    # Texas and TEXAS are one state, but an id with a digit in it is exact, letter case and all.
    labels = values.drop_nulls().unique()
    words = labels if label_case == "merge" else labels.filter(~labels.str.contains("[0-9]"))
    folded = {word: word.casefold() for word in words if tables.ignores_case(word, label_case)}
    return (values.replace(folded) if folded else values).hash().to_numpy().view(np.int64)
