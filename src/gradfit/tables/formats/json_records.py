"""JSON objects whose keys are the columns: one on each line, or all in one array."""

import json
from collections.abc import Iterator, Sequence

import polars as pl

from gradfit.errors import InputError
from gradfit.tables.formats import text
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.formats.objects import columns_of, from_objects
from gradfit.tables.formats.text import Lines, TextFile
from gradfit.tables.raw import Chunk, ParseAs, Places, RawTable, Schema, check_held, check_width, first_line


class JsonArray(InMemory):
    assumes_point = True

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        # As Python objects, the records take about eight times the room of their text.
        check_held(8 * file.unpacked_size(), self.name)
        try:
            data = file.path.read_bytes()
            named = columns_of(json.loads(data.decode(file.encoding) if file.encoding else data), self.name)
            columns = [from_objects(values) for _, values in named]
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(
                f"Cannot read {self.name}: its JSON is truncated or damaged ({first_line(error)})."
            ) from None
        super().__init__([key for key, _ in named], columns, Places("record", self.name))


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
        texts = self.text_columns()
        read = list(dict.fromkeys([*names, *texts])) or list(self.schema)[:1]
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
            last_row = [0, *(columns[name][-1] for name in texts if frame.height)]
            yield Chunk(columns, self.file.places(block.line, steps), frame.height, block.share, (), last_row)


def _common_type(dtypes: set[pl.DataType]) -> pl.DataType:
    if dtypes and all(dtype.is_numeric() for dtype in dtypes):
        if not all(dtype.is_integer() for dtype in dtypes):
            return pl.Float64()
        return pl.Int64() if dtypes == {pl.Int64()} else pl.Int128()
    return pl.String()


def _stored(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Numbers as numbers. Polars counts `true` among them too; it stays text here, to be reported."""
    values = cells.cast(dtype, strict=False)
    return values if values.null_count() == cells.null_count() else cells
