"""Some rows of a table or an array, by column name."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.messages import Note
from gradfit.records import cached_property, replace
from gradfit.tables.cells.codes import Labels, joined
from gradfit.terms.matrix import rows_of


def row_number(row: int) -> str:
    return f"row {row + 1}"


class Columns(Struct, frozen=True, dict=True):
    """Each use takes its own view of a column: `columns[name]` is its numbers, and `labels_of(name)` its labels."""

    named: Mapping[str, Any]  # NumPy arrays of numbers, as they were stored, with NaN for a gap
    rows: range | Indexes  # within the batch that they came from
    start: int = 0  # the position of that batch in the source
    locate: Callable[[int], str] = row_number
    notes: tuple[Note, ...] = ()
    gapped: Iterable[str] = ()  # the columns that may have gaps
    # The numeric columns that already lie side by side. Where they are the model's terms, they are never copied.
    matrix: Matrix | None = None
    features: tuple[str, ...] = ()  # their names
    clusters: Any = None  # a key for each row
    passed_over: int = 0  # rows near these that `where` left out
    labels: dict[str, Any] = {}  # `Labels`, or an array of numbers that are their own labels
    zones: dict[str, Floats] = {}  # for dates with a time zone, how far each is ahead of UTC, in days

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self._numbers(name), dtype=float)

    def _numbers(self, name: str) -> Any:
        if name in self.named:
            return self.named[name]
        if isinstance(self.matrix, np.ndarray):
            return self.matrix[:, self._places[name]]
        assert self.matrix is not None
        return self.matrix[:, [self._places[name]]].toarray().ravel()

    def is_numeric(self, name: str) -> bool:
        return name in self.named or name in self._places

    def stored_labels(self, name: str) -> Labels | Any:
        """Numbers that have not been given codes yet, or labels that have."""
        return self.labels[name] if name in self.labels else self._numbers(name)

    def labels_of(self, name: str) -> Labels:
        if name not in self.worked_out:
            self.worked_out[name] = joined([self.stored_labels(name)])
        return cast(Labels, self.worked_out[name])

    @cached_property
    def on_the_clock(self) -> "Columns":
        """With each date as its cell shows it, and not in UTC."""
        return replace(self, named={**self.named, **{name: self[name] + ahead for name, ahead in self.zones.items()}})

    @cached_property
    def worked_out(self) -> dict[Any, Any]:
        """Views of these rows that took work to make, and will be asked for again."""
        return {}

    def side_by_side(self, names: Sequence[str]) -> Floats:
        """These numeric columns as a dense matrix, which may share their memory."""
        places = [self._places.get(name, -1) for name in names]
        if not isinstance(self.matrix, np.ndarray) or not places or -1 in places:
            copy = np.empty((len(self), len(names)), order="F")
            for column, name in zip(copy.T, names, strict=True):
                column[:] = self._numbers(name)
            return copy
        first, stop = places[0], places[0] + len(places)
        chosen = slice(first, stop) if places == list(range(first, stop)) else places
        return self.matrix[:, chosen].astype(float, copy=False)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.features)}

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
        masks = {name: self._gaps_in(name) for name in self.gapped}
        return {name: mask for name, mask in masks.items() if mask is not None}

    def _gaps_in(self, name: str) -> Mask | None:
        cells = self._numbers(name) if self.is_numeric(name) else self.labels[name]
        if isinstance(cells, Labels):
            return cells.gaps
        return gaps if cells.dtype.kind == "f" and (gaps := np.isnan(cells)).any() else None

    def incomplete(self, names: Iterable[str]) -> Mask:
        """The rows that lack any of these columns."""
        mask = np.zeros(len(self), dtype=bool)
        for name in self.gaps.keys() & names if self.gaps else ():
            mask |= self.gaps[name]
        return mask

    def blank(self, names: tuple[str, ...]) -> Mask:
        """The rows that lack all of them."""
        if names and all(name in self.gaps for name in names):
            return np.asarray(np.all([self.gaps[name] for name in names], axis=0))
        return np.zeros(len(self), dtype=bool)

    def where(self, keep: Mask) -> "Columns":
        if keep.all():
            return self
        chosen = np.flatnonzero(keep)
        return self._at(chosen, self.numbers[chosen] - self.start)

    def renumbered(self, start: int) -> "Columns":
        """As if there were no rows between these. A message still names each row's own place."""
        locate, rows = self.locate, self.rows
        return replace(self, rows=range(len(self)), start=start, locate=lambda row: locate(int(rows[row])))

    def with_column(self, name: str, values: Floats) -> "Columns":
        return replace(self, named={**self.named, name: values})

    def spans(self, most: int) -> Iterator["Columns"]:
        """Runs of at most this many rows."""
        if len(self) <= most:
            yield from [self] * bool(len(self) or self.passed_over)
            return
        for first in range(0, len(self), most):
            span = self._at(slice(first, first + most), self.rows[first : first + most])
            yield replace(span, notes=(), passed_over=0) if first else span

    def _at(self, chosen: slice | Indexes, rows: range | Indexes) -> "Columns":
        named = {name: column[chosen] for name, column in self.named.items()}
        matrix = None if self.matrix is None else rows_of(self.matrix, chosen)
        clusters = None if self.clusters is None else self.clusters[chosen]
        coded = {name: view for name, view in self.worked_out.items() if isinstance(view, Labels)}
        labels = {name: column[chosen] for name, column in (self.labels | coded).items()}
        zones = {name: ahead[chosen] for name, ahead in self.zones.items()}
        return replace(self, named=named, labels=labels, rows=rows, matrix=matrix, clusters=clusters, zones=zones)
