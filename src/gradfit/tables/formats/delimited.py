"""CSV and its relatives.

Polars reads a block whose lines are all regular. It pads a short row in silence and knows no line numbers, so any
other block goes to the standard library's slower reader, which can say what is wrong and where.
"""

import copy
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import polars as pl

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.records import replace
from gradfit.tables.cells.missing import PADDING
from gradfit.tables.formats import text
from gradfit.tables.formats.fields import (
    NO_SEPARATOR,
    SEPARATORS,
    align_header,
    find_separator,
    is_well_quoted,
    split_records,
    without_comment_quotes,
)
from gradfit.tables.formats.layout import HEAD_ROWS, find_layout
from gradfit.tables.formats.surroundings import LONG_WORD, Surroundings
from gradfit.tables.formats.text import Lines, TextFile, count_byte
from gradfit.tables.raw import Chunk, ParseAs, RawTable, enlargement
from gradfit.tables.survey import TOTAL_WORD

# Python's lists of fields take many times the room of the text.
_LINES_AT_ONCE = 2**16
_ORDINARY_LINES = 21  # enough to find the layout, if there is nothing special in it
_FIRST_CELLS = 20
_WHOLE_SAMPLES = 4  # a file of so few samples is its own sample, and so is parsed only once


class Delimited(RawTable):
    separator: str

    def __init__(self, file: TextFile, reading: ReadingOptions, expected: Sequence[str]) -> None:
        self.file = file
        self.name = file.name
        self.size = file.unpacked_size()
        self.skip = reading.skip_rows or 0
        lines, notes = self._head()
        given = reading.separator
        declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?', lines[0], re.IGNORECASE) if lines else None
        if declared and declared[1].isascii() and declared[1] not in '"\r':
            del lines[0]
            self.skip += 1
            given = given or declared[1]
        for count in (_ORDINARY_LINES, HEAD_ROWS) if _continues_alike(lines, given or SEPARATORS) else (HEAD_ROWS,):
            self.separator = given or find_separator(lines[:count], reading.decimal, expected)
            head = without_comment_quotes(lines[:count])
            records = list(split_records(head, self.separator))
            rows = [fields for _, _, fields in records]
            align_header(rows, head, self.separator)
            layout = find_layout(rows, self.name, reading, expected)
            if layout.is_ordinary and _continues_alike(lines, self.separator):
                break
        if layout.first_row:
            start, stop, _ = records[layout.first_row - 1]
            if stop > len(head) or (stop > start + 1 and not is_well_quoted(head[start:stop], self.separator)):
                raise self._unclosed(self.skip + start + 1)
            self.skip += stop
        self.fields = layout.fields
        self.layout = layout
        self.notes = notes + layout.notes
        self.header_rows = layout.header_rows
        self.has_header = layout.has_header
        self.assumes_point = self.separator == NO_SEPARATOR
        self.name_columns(layout.header, [pl.String()] * len(layout.header))
        first = [row for row in rows[layout.first_row :][:_FIRST_CELLS] if len(row) == self.fields]
        self.first_cells = list(zip(*first, strict=True))

    def has_rows(self) -> bool:
        return any("".join(cells).strip(PADDING) for cells in self.first_cells) or super().has_rows()

    def _head(self) -> tuple[list[str], tuple[Note, ...]]:
        lines: list[str] = []
        notes: tuple[Note, ...] = ()
        for block in self.file.blocks(text.SAMPLE_BYTES // 8, self.skip):
            lines += block.data.decode().split("\n", HEAD_ROWS)[:-1]
            notes += block.notes
            if len(lines) >= HEAD_ROWS or (len(lines) >= 5 and sum(map(len, lines)) >= text.SAMPLE_BYTES // 2):
                break
        return lines[:HEAD_ROWS], notes

    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        wanted = dict(zip(names, self.positions(names), strict=True))
        held: list[str] = []
        line = 0
        around = Surroundings(self.layout, self.reaches_end)
        for block, chunk in self._attempts(wanted, parse_as, small):
            if chunk is not None and not held and not around.apart:
                yield replace(chunk, share=block.share, notes=block.notes)
                continue
            line = block.line - len(held)
            lines = block.data.decode().split("\n")[:-1]
            mentions = self._mentions(block.data)
            for at in range(0, len(lines), _LINES_AT_ONCE):
                held += lines[at : at + _LINES_AT_ONCE]
                chunk, done = self._irregular_chunk(held, line, wanted, around)
                del held[:done]
                line += done
                yield replace(chunk, share=block.share, notes=() if at else block.notes, mentions=mentions)
                if around.ending:
                    yield Chunk({}, chunk.places, 0, 1.0, around.notes(self.name))
                    return
                if sum(map(len, held)) > limits.LINE_BYTES:
                    raise self._unclosed(line)
        if any('"' in unread for unread in held):
            raise self._unclosed(line)
        if notes := around.notes(self.name):
            yield Chunk({}, self.file.places(line), 0, 1.0, notes)

    def _attempts(
        self, wanted: dict[str, int], parse_as: ParseAs | None, small: bool
    ) -> Iterator[tuple[Lines, Chunk | None]]:
        """Each block, with its rows if it is regular. Two are parsed at once, or cores would idle between them."""
        with ThreadPoolExecutor(2) as threads:
            started: list[tuple[Lines, Future[Chunk | None]]] = []
            sampled = small and self.size > _WHOLE_SAMPLES * text.SAMPLE_BYTES
            size = text.SAMPLE_BYTES if sampled else text.BLOCK_BYTES * enlargement(self.fields)
            for number, block in enumerate(self.file.blocks(size, self.skip)):
                dtypes = {index: parse_as(name) for name, index in wanted.items()} if parse_as else {}
                if number < 2:  # a look at the first batch stops after two blocks, and the reading starts with them
                    request = block.line, len(block.data), wanted, dtypes
                    parsed_for, chunk = self.held.get(number, (None, None))
                    if parsed_for != request:
                        chunk = self._regular_chunk(block, wanted, dtypes)
                        self.held = {**self.held, number: (request, chunk)}
                    yield block, chunk
                    continue
                started.append((block, threads.submit(self._regular_chunk, block, wanted, dtypes)))
                if len(started) > 2:
                    block, attempt = started.pop(0)
                    yield block, attempt.result()
            for block, attempt in started:
                yield block, attempt.result()

    def _regular_chunk(self, block: Lines, wanted: dict[str, int], dtypes: dict[int, pl.DataType]) -> Chunk | None:
        """The block, if each of its lines is one full row."""
        data = block.data
        lines = block.lines
        separator = self.separator.encode()
        if len(self.schema) > 1 and data.endswith((b"\n\n", b"\n\r\n")):
            # Blank lines end so many files that they should not cost the last block its speed.
            data = data.rstrip(b"\r\n") + b"\n"
            lines = count_byte(data, b"\n")
        if b'"' in data and (separator == b" " or count_byte(data, b'"') % 2 or separator + b' "' in data):
            return None
        if separator == b" ":
            single = pl.Series([data.decode()]).str.replace_all(r"[ \t]{2,}|\t", " ")
            data = single.str.replace_all(r"(?mR)^ | $", "").item().encode()
        # The last field shows whether a row is short, and those past the last column must be empty.
        ends = range(len(self.schema) - 1, self.fields)
        columns = sorted({*wanted.values(), *ends})
        frame = self._parse(data, columns, dtypes)
        if frame is None or frame.height != lines:
            return None
        if any(_blanks(frame[str(index)]) < frame.height for index in ends[1:]):
            return None
        doubtful = self.fields > len(self.schema) or _blanks(frame[str(ends[0])]) > 0
        if doubtful and self._has_idle_rows(data):
            return None
        # Polars notices a long row only when it reads every column.
        if not doubtful and len(columns) < self.fields:
            doubtful = count_byte(data, separator) != lines * (self.fields - 1)
        if doubtful and not self._has_full_rows(data, lines):
            return None
        final = data[data.rfind(b"\n", 0, -1) + 1 : -1].decode()
        parsed = dict(zip(columns, frame.get_columns(), strict=True))
        cells = {name: parsed[index].alias("") for name, index in wanted.items()}
        _, _, fields = next(split_records([final], self.separator))
        last_row = dict(zip(self.schema, fields, strict=False))
        return Chunk(cells, self.file.places(block.line), lines, last_row=last_row, mentions=self._mentions(data))

    def _mentions(self, data: bytes) -> list[str]:
        if not any(letter in data for letter in b"oOmM"):  # each word for a total has one, and no number does
            return []
        block = pl.Series([data]).cast(pl.String)
        if not block.str.contains(TOTAL_WORD).item():
            return []
        around = rf'[^\x{ord(self.separator):02x}\n"]{{0,50}}'
        return block.str.extract_all(around + TOTAL_WORD + around).explode().unique().to_list()

    def _parse(self, data: bytes, columns: list[int], dtypes: dict[int, pl.DataType]) -> pl.DataFrame | None:
        """With these types or, if a cell does not fit them, as text."""
        schema = {str(index): dtypes.get(index, pl.String) for index in range(self.fields)}
        chosen = columns if len(columns) < self.fields else None
        try:
            return pl.read_csv(data, has_header=False, separator=self.separator, schema=schema, columns=chosen)
        except (pl.exceptions.PolarsError, OSError):  # OSError: text that happens to start like compressed data
            return self._parse(data, columns, {}) if dtypes else None

    def _has_idle_rows(self, data: bytes) -> bool:
        """Whether a line is blank, or may be a footnote that was padded with separators."""
        separator = rf"\x{ord(self.separator):02x}"
        idle = rf'[ \t\r"{separator}]*\n'
        if self.layout.margin is not None:
            cell = rf'"[^"\n]*{LONG_WORD}[^"\n]*"|[^{separator}\n]*{LONG_WORD}[^{separator}\n]*'
            idle += rf"|[{separator}]{{{self.layout.margin}}}(?:{cell})[{separator}]*\r?\n"
        return bool(pl.Series([b"\n" + data]).cast(pl.String).str.contains(rf"\n(?:{idle})").item())

    def _has_full_rows(self, data: bytes, lines: int) -> bool:
        separator = self.separator.encode()
        outline = re.sub(rb'"[^"\n]*"', b"", _only(data, separator + b'"\n').replace(b'""', b""))
        return outline == (separator * (self.fields - 1) + b"\n") * lines

    def _irregular_chunk(
        self, lines: list[str], line: int, wanted: dict[str, int], around: Surroundings
    ) -> tuple[Chunk, int]:
        """The rows, and how many lines are dealt with."""
        width = len(self.schema)
        rows: list[list[str]] = []
        steps: list[int] = []
        done = 0
        places = self.file.places(line)
        for start, stop, fields in split_records(lines, self.separator):
            if stop > len(lines):
                break
            if stop > start + 1 and not is_well_quoted(lines[start:stop], self.separator):
                raise self._unclosed(line + start)
            if width == 1 and '"' not in lines[start] and not "".join(fields).strip(PADDING):
                continue  # a missing value if another value follows, which may be in the next block
            if width == 1:
                rows += [[""]] * (start - done)
                steps += range(done, start)
            done = stop
            role = around.role(fields, lines[start], places, start)
            if role == "misfit":
                raise self._ragged(line + start, fields, lines[start])
            if role == "row":
                rows.append(fields)
                steps.append(start)
            elif around.ending:
                kept = bisect(steps, around.apart - line)  # without the next table's title
                del rows[kept:], steps[kept:]
                break
        columns = {name: pl.Series("", [row[at] or None for row in rows], pl.String) for name, at in wanted.items()}
        last_row = dict(zip(self.schema, rows[-1] if rows else (), strict=False))
        return Chunk(columns, replace(places, steps=steps), len(rows), last_row=last_row), done

    def _ragged(self, line: int, fields: list[str], written: str) -> InputError:
        separator = {"\t": "tab", " ": "space"}.get(self.separator, quoted(self.separator))
        remedy = "Fill in or remove that line"
        if len(fields) > len(self.schema):
            remedy = f"Put quotes around any cell that contains a {separator}"
        return InputError(
            f"Found {counted(len(fields), 'field')} in {self.file.places(line).of(0)}, but the table has "
            f"{counted(len(self.schema), 'column')}: {quoted(written.strip())}. {remedy}. "
            f"If the table is laid out in another way, use {option('separator')} or {option('skip_rows')}."
        )

    def _unclosed(self, line: int) -> InputError:
        return InputError(
            f"A quote opens in {self.file.places(line).of(0)} and is not properly closed. "
            'Close it, or write a quote inside a quoted cell as "".'
        )

    def split(self, count: int) -> Sequence[RawTable]:
        # A blank line in a single column is a row or not, depending on what follows it.
        if self.file.compressed or len(self.schema) == 1:
            return [self]
        count = min(count, self.size // text.SAMPLE_BYTES)
        cuts = {self._cut_near(self.size * index // count) for index in range(1, count)}
        pieces = []
        for start, stop in pairwise(sorted({0, self.size, *filter(None, cuts)})):
            piece = copy.copy(self)
            piece.file = replace(self.file, start=start, stop=stop)
            piece.skip, piece.reaches_end = (0 if start else self.skip), stop == self.size
            pieces.append(piece)
        return pieces

    def _cut_near(self, offset: int) -> int | None:
        """The start of the next line, if that is surely the start of a row."""
        start = max(offset - limits.LINE_BYTES, 0)
        with self.file.path.open("rb") as file:
            opening = file.read(text.SAMPLE_BYTES)
            file.seek(start)
            before = file.read(offset - start) + file.readline(limits.LINE_BYTES)
            after = file.read(2**12)
        # UTF-16 shows its zeros. A totals row must stay in the last piece, so that piece needs a row to spare.
        if b"\0" in opening or opening.count(b"\n") < self.skip:
            return None
        if not before.endswith(b"\n") or not re.search(rb"\w", after):
            return None
        # No record is longer than this window, so a quote that is open at the cut was opened within it.
        window = before.partition(b"\n")[2] if start else before
        if b'"' in window and b'"' in _only(window, b'"\n').replace(b'""', b""):
            return None
        return start + len(before)


def _continues_alike(lines: Sequence[str], separators: str) -> bool:
    """Whether the lines are many, and the first and the last of them have the same number of some separator."""
    ends = [*lines[: 3 * _ORDINARY_LINES], *lines[-_ORDINARY_LINES:]]
    present = (separator for separator in separators if len(lines) > _ORDINARY_LINES and separator in lines[0])
    return any(len({line.count(separator) for line in ends}) == 1 for separator in present)


def _only(data: bytes, kept: bytes) -> bytes:
    return data.translate(None, bytes(set(range(256)) - set(kept)))


def _blanks(cells: pl.Series) -> int:
    if cells.dtype != pl.String:
        return cells.null_count()
    return cells.null_count() + int((cells.str.strip_chars(PADDING) == "").sum())
