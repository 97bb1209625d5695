"""One or more sources with the same columns, read as one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import polars as pl

from gradfit import progress
from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted, suggestion
from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells import dates
from gradfit.tables.cells.inference import STYLES, infer_type
from gradfit.tables.cells.missing import as_text
from gradfit.tables.kinds import ColumnType
from gradfit.tables.raw import RawTable, name_key
from gradfit.tables.reader import Batch, Reader


class Table:
    def __init__(self, raws: Sequence[RawTable], paths: Sequence[Path], reading: ReadingOptions) -> None:
        first = raws[0]
        self.columns = tuple(first.schema)
        self.unnamed, self.has_header = first.unnamed, first.has_header
        self.index = first.index
        self.paths = tuple(paths)
        self.size = sum(raw.size for raw in raws)
        self.notes = [note for raw in raws for note in raw.notes]
        self._name, self._reading = first.name, reading
        self._by_key: dict[str, list[str]] = {}
        for name in self.columns:
            self._by_key.setdefault(name_key(name), []).append(name)
        for raw in raws[1:]:
            self._align(raw)
        self._categorical = frozenset(map(self.resolve, reading.categorical))
        self._readers = [Reader(raw, reading, self._categorical) for raw in raws]
        if not self.columns:
            raise InputError(f"There are no columns in {self._name}.")
        if not any(reader.sample([]) for reader in self._readers):
            hint = f" If its one row is data, use {option('header', False)}." if paths else ""
            raise InputError(f"There are column names in {self._name}, but no rows.{hint}")

    def _align(self, raw: RawTable) -> None:
        """Give a further file's columns the first file's spelling."""
        names = [self.find(name) or name for name in raw.schema]
        if sorted(names) != sorted(self.columns):
            differences = {
                "lacks": [name for name in self.columns if name not in set(names)],
                "adds": [own for own, name in zip(raw.schema, names, strict=True) if self.find(name) is None],
            }
            how = listed(f"{verb} {listed(map(quoted, found), 5)}" for verb, found in differences.items() if found)
            raise InputError(
                f"The columns of {raw.name} differ from those of {self._name}: it {how or 'repeats a name'}."
            )
        raw.rename(names)

    def find(self, name: str) -> str | None:
        """The column of this name, or the only one that differs from it in padding, Unicode form or letter case."""
        fits = self._by_key.get(name_key(name), [])
        if len(fits) == 1:
            return fits[0]
        return name.strip() if name.strip() in fits else None

    def resolve(self, name: str) -> str:
        """Like `find`, but a name that fits no column is an error."""
        if (found := self.find(name)) is not None:
            return found
        if fits := self._by_key.get(name_key(name)):
            raise InputError(f"The name {quoted(name)} fits {listed(map(quoted, fits))}. Write it as the table does.")
        hint = "" if self.has_header else f" If the first row holds the names, use {option('header', True)}."
        raise InputError(
            f"There is no column {quoted(name)} in {self._name}.{suggestion(name, self.columns)} "
            f"The columns are {listed(map(quoted, self.columns), 20)}.{hint}"
        )

    def types(self, names: Sequence[str], trained: Mapping[str, ColumnType] | None = None) -> dict[str, ColumnType]:
        """The type of each named column. A `trained` type fixes the kind, and settles what this table leaves open."""
        names = list(dict.fromkeys(names))
        trained = trained or {}
        types = {name: replace(trained.get(name, ColumnType("empty")), tentative=False) for name in names}
        for reader in self._readers:
            unknown = [name for name in names if name not in trained and types[name].kind == "empty"]
            sample = reader.sample(names) if unknown else None
            if sample is not None:
                for name in unknown:
                    types[name] = infer_type(sample.cells(name), self._reading, name in self._categorical)
            reader.study(types, sample)
        for name, column in types.items():
            if column.kind in STYLES:
                shown = {reader.styles.known(name, column.kind) for reader in self._readers} - {None}
                if len(shown) == 1:
                    column = replace(column, style=shown.pop())
                if column.date_format and dates.order_of(column.date_format) not in (None, column.style):
                    column = replace(column, date_format=None)
                for reader in self._readers:
                    reader.styles.choose(name, column)
                types[name] = column
        return types

    def batches(self, types: Mapping[str, ColumnType], keep_raw: bool = False) -> Iterator[Batch]:
        """The rows, in order. With `keep_raw`, a cell that cannot be read is reported in the batch and not raised."""
        pieces = [(reader, reader.raw) for reader in self._readers]
        schemas = [reader.raw.schema for reader in self._readers]
        # The input's columns are to be written to one file, where each can have only one type.
        mixed = {name for name in self.columns if keep_raw and len({schema[name] for schema in schemas}) > 1}
        for batch in _batches(pieces, types, keep_raw):
            if batch.raw is not None:
                columns = [batch.raw.get_column(name) for name in self.columns]
                columns = [
                    as_text(cells.alias("")).alias(cells.name) if cells.name in mixed else cells for cells in columns
                ]
                batch = replace(batch, raw=pl.DataFrame(columns))
            yield batch

    def parts(self, count: int) -> list["Part"]:
        """Pieces in row order, which other processes can read: about `count`, where the sources can be split."""
        return [
            Part(reader, piece)
            for reader in self._readers
            for piece in reader.raw.split(max(ceil(count * reader.raw.size / max(self.size, 1)), 1))
        ]


@dataclass(frozen=True)
class Part:
    reader: Reader
    piece: RawTable

    def batches(self, types: Mapping[str, ColumnType]) -> Iterator[Batch]:
        return _batches([(self.reader, self.piece)], types, keep_raw=False)


def _batches(
    pieces: Sequence[tuple[Reader, RawTable]], types: Mapping[str, ColumnType], keep_raw: bool
) -> Iterator[Batch]:
    """Each batch waits for the next, so that a note found after the last row has a batch to travel in."""
    held: Batch | None = None
    notes: list[Note] = []
    start, done, size = 0, 0, max(sum(piece.size for _, piece in pieces), 1)
    for reader, piece in pieces:
        for chunk in reader.chunks(piece, types, keep_raw):
            progress.report("Reading", None if chunk.share is None else (done + chunk.share * piece.size) / size)
            notes += [note for note in chunk.notes if note not in piece.notes]
            if chunk.height:
                if held is not None:
                    yield held
                frame, problems = reader.convert(chunk, types, keep_raw)
                held = Batch(frame, start, chunk.frame if keep_raw else None, problems, tuple(notes), chunk.places)
                start, notes = start + chunk.height, []
        done += piece.size
    if held is not None:
        yield replace(held, notes=(*held.notes, *notes))
