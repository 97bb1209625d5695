"""The columns that `absorb` and `by` name."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.options.values import split_at

if TYPE_CHECKING:
    from gradfit.tables import Table

Combination = tuple[str, ...]


def combinations_in(items: Sequence[str], table: "Table") -> tuple[Combination, ...]:
    """Each item is a column's own name, or is written as in a formula: `worker + firm:year`."""
    found: dict[frozenset[str], Combination] = {}
    for item in items:
        for term in [item] if table.find(item) else split_at("+", item):
            names = [term] if table.find(term) else [_bare(name, item) for name in split_at(":^", term)]
            columns = tuple(dict.fromkeys(map(table.resolve, names)))
            found.setdefault(frozenset(columns), columns)
    return tuple(found.values())


def _bare(name: str, item: str) -> str:
    name = re.sub(r"^C\((.*)\)$", r"\1", name.strip()).strip()
    if not name or (not name.startswith("`") and re.search(r"[*\[(/]", name)):
        raise InputError(
            f"{option('absorb')} takes columns and their combinations, as in 'worker + firm:year'. "
            f"Got {quoted(item.strip())}."
        )
    return name.strip("`")
