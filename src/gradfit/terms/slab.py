"""Some rows of a table, as the terms see them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.arrays import Indexes, Mask
from gradfit.messages import Note

if TYPE_CHECKING:
    from gradfit.tables import Batch


def row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Slab:
    """A numeric column is a NumPy array with NaN for its gaps; a column of labels is a Polars series."""

    columns: Mapping[str, Any]
    rows: range | Indexes  # within the batch that it came from
    start: int = 0  # the position of that batch in the source
    locate: Callable[[int], str] = row_number
    notes: tuple[Note, ...] = ()
    full: frozenset[str] = frozenset()  # columns that are known to have no gaps

    @classmethod
    def of(cls, batch: "Batch", start: int = 0) -> "Slab":
        columns = {s.name: s.to_numpy() if s.dtype.is_float() else s for s in batch.frame.get_columns()}
        height = (batch.frame if batch.raw is None else batch.raw).height
        full = frozenset(s.name for s in batch.frame.get_columns() if not s.null_count())
        return cls(columns, range(height), start + batch.start, batch.places.of, batch.notes, full)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def numbers(self) -> Indexes:
        """Each row's position in the source."""
        rows = self.rows
        return (np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows) + self.start

    @property
    def positions(self) -> range | Indexes:
        rows = self.rows
        return range(rows.start + self.start, rows.stop + self.start) if isinstance(rows, range) else self.numbers

    def place(self, rows: Mask) -> str:
        """Where the first of these rows is, for a message."""
        return self.locate(int(self.rows[int(rows.argmax())]))

    @cached_property
    def gaps(self) -> dict[str, Mask]:
        """The missing cells of each column that has any."""
        gaps: dict[str, Mask] = {}
        for name, column in self.columns.items():
            if name not in self.full:
                mask = np.isnan(column) if isinstance(column, np.ndarray) else column.is_null().to_numpy()
                gaps |= {name: mask} if mask.any() else {}
        return gaps

    def incomplete(self, names: "tuple[str, ...] | list[str]") -> Mask:
        mask = np.zeros(len(self), dtype=bool)
        for name in self.gaps.keys() & names:
            mask |= self.gaps[name]
        return mask

    def where(self, keep: Mask) -> "Slab":
        if keep.all():
            return self
        columns = {name: c[keep] if isinstance(c, np.ndarray) else c.filter(keep) for name, c in self.columns.items()}
        return replace(self, columns=columns, rows=self.numbers[keep] - self.start)

    def spans(self, most: int) -> Iterator["Slab"]:
        """Runs of at most this many rows."""
        for first in range(0, len(self), most):
            rows = slice(first, first + most)
            columns = {name: column[rows] for name, column in self.columns.items()}
            yield replace(self, columns=columns, rows=self.rows[rows], notes=() if first else self.notes)
