"""JSON: an object on each line, or one document that holds the records or the columns."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from gradfit import limits
from gradfit.errors import InputError
from gradfit.tables.cells.missing import all_read
from gradfit.tables.formats import text
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.formats.objects import columns_of, from_objects
from gradfit.tables.formats.text import Lines, TextFile
from gradfit.tables.raw import Chunk, ParseAs, Places, RawTable, Schema, check_held, check_width, failing

# As Python objects, records take about this many times the room of their text.
_GROWTH = 8


def raw_json(file: TextFile) -> RawTable:
    start = file.read(limits.LINE_BYTES).decode(file.encoding or "utf-8", "replace")
    first, _, rest = start.strip("\ufeff \t\r\n").replace("\r", "\n").partition("\n")
    unfinished = first.startswith("[") or first.rstrip().endswith(("{", "[", ","))
    return _document(file) if unfinished or (not rest and re.search(r'":\s*[\[{]', first)) else JsonLines(file)


def _document(file: TextFile) -> RawTable:
    check_held(_GROWTH * file.unpacked_size(), file.name)
    data = file.read(limits.WORKBOOK_BYTES // _GROWTH + 1)
    check_held(_GROWTH * len(data), file.name)  # the size of gzip data was only an estimate
    with failing(f"Cannot read {file.name}: its JSON is truncated or damaged", ValueError, RecursionError):
        document = json.loads(data.decode(file.encoding) if file.encoding else data)
        columns = {key: from_objects(values) for key, values in columns_of(_records_in(document), file.name)}
    index = ()
    match document:
        case {"schema": {"fields": list(fields), "pandas_version": _} as schema}:  # pandas' `table`
            index = schema.get("primaryKey", ())
            columns |= dict(_categories(fields, columns))
    raw = InMemory(list(columns), list(columns.values()), Places("record", file.name))
    raw.index = frozenset(index)
    raw.assumes_point = True
    return raw


def _categories(fields: list[Any], columns: dict[str, pl.Series]) -> Iterator[tuple[str, pl.Series]]:
    for field in fields:
        match field:
            case {"name": str(name), "ordered": _, "constraints": {"enum": list(levels)}} if name in columns:
                # Together, so that a level and its cells are spelled alike.
                spelled = from_objects([*levels, *columns[name]]).cast(pl.String)
                yield name, spelled[len(levels) :].cast(pl.Enum(spelled.drop_nulls().unique(maintain_order=True)))


def _records_in(document: Any) -> Any:
    """The records of an array, of a web service's reply, or of the objects that pandas writes."""
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    arrays = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict)]
    if len(arrays) == 1:
        return arrays[0]
    match document:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if all(isinstance(column, list) for column in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(column, dict) for column in values):
        keys = dict.fromkeys(key for column in values for key in column)
        return [{name: column.get(key) for name, column in document.items()} for key in keys]
    return [document]


class JsonLines(RawTable):
    assumes_point = True

    def __init__(self, file: TextFile) -> None:
        self.file, self.name, self.size = file, file.name, file.unpacked_size()
        # A key may first appear on any line, so finding the columns takes a pass of its own.
        seen: dict[str, set[pl.DataType]] = {}
        for block in file.blocks(text.BLOCK_BYTES):
            self.notes += block.notes
            for key, dtype in self._keys(block).items():
                seen.setdefault(key, set()).add(dtype)
            check_width(len(seen), self.name)
        if not seen:
            raise InputError(f"There is no table in {self.name}: it is empty.")
        self.name_columns(list(seen), [_common_type(dtypes - {pl.Null()}) for dtypes in seen.values()])
        self.keys = list(seen)

    def _keys(self, block: Lines) -> Schema:
        try:
            return pl.scan_ndjson(block.data, infer_schema_length=None).collect_schema()
        except pl.exceptions.PolarsError:
            return {key: pl.String() for record in self._records(block) for key in record}

    def _records(self, block: Lines) -> Iterator[dict[str, object]]:
        """The objects, by the standard library, which names a bad line and knows the NaN that Python writes."""
        for row, line in enumerate(block.data.split(b"\n")):
            if line.strip():
                try:
                    record = json.loads(line, parse_constant=str, parse_int=str, parse_float=str)
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(
                        f"Cannot read {self.file.places(block.line).of(row)}: it is not a whole JSON object. "
                        'JSON Lines has one on each line, such as {"x": 1, "y": 2}.'
                    )
                yield record

    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        keys = dict(zip(self.schema, self.keys, strict=True))
        read = self.with_headings(names)
        schema = {keys[name]: pl.String() for name in read}
        for block in self.file.blocks(text.SAMPLE_BYTES if small else text.BLOCK_BYTES):
            try:
                frame = pl.read_ndjson(block.data, schema=schema)
            except pl.exceptions.PolarsError:
                rows = [[record.get(key) for key in schema] for record in self._records(block)]
                cells = [
                    [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in row]
                    for row in rows
                ]
                frame = pl.DataFrame(cells, schema, orient="row")
            steps = None
            if frame.height != block.lines:
                steps = [row for row, line in enumerate(block.data.split(b"\n")) if line.strip()]
            columns = {name: _stored(frame.get_column(keys[name]).alias(""), self.schema[name]) for name in read}
            yield Chunk(columns, self.file.places(block.line, steps), frame.height, block.share)


def _common_type(dtypes: set[pl.DataType]) -> pl.DataType:
    if dtypes and all(dtype.is_numeric() for dtype in dtypes):
        if not all(dtype.is_integer() for dtype in dtypes):
            return pl.Float64()
        return pl.Int64() if dtypes == {pl.Int64()} else pl.Int128()
    return pl.String()


def _stored(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Numbers as numbers. Polars counts `true` among them too; it stays text here, to be reported."""
    values = cells.cast(dtype, strict=False)
    return values if all_read(cells, values) else cells
