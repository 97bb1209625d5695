"""The option `cluster`: one or two ways to group the rows, as a whole number for each row and way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.arrays import Indexes
from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.options.values import items
from gradfit.records import replace
from gradfit.tables import Labels
from gradfit.terms.columns import Columns
from gradfit.terms.levels import words_among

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


def keys_of(ways: Sequence[Any]) -> Any:
    """What `Block.clusters` holds. A value has the same key in every part of a table."""
    keys = list(map(_keys, ways))
    return np.column_stack(keys) if len(keys) > 1 else keys[0] if keys else None


def with_clusters(columns: Columns, names: Sequence[str]) -> Columns:
    return replace(columns, clusters=keys_of([columns.stored_labels(name) for name in names]))


def _keys(cells: Labels | Any) -> Indexes:
    """An integer is its own key, however it is stored, and any other label's is its hash."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iubmM":
        return cells.reshape(-1).astype(np.int64, copy=False)
    if isinstance(cells, np.ndarray):
        cells = replace(
            Labels.of(cells.reshape(-1).astype(cells.dtype if cells.dtype.kind == "f" else str)), case="keep"
        )
    if isinstance(cells.distinct, np.ndarray):
        return np.asarray(cells.mapped(cells.distinct, 0))
    text, whole = cells.series, cells.series.cast(int, strict=False)
    folded = {word: word.casefold() for word in words_among(cells) if tables.ignores_case(word, cells.case)}
    hashes = (text.replace(folded) if folded else text).hash().reinterpret(signed=True)
    return np.asarray(cells.mapped(whole.zip_with(whole.cast(str).eq_missing(text), hashes).to_numpy(), 0))
