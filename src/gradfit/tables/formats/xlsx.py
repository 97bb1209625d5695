"""What the reader of workbooks does not tell about a sheet of an .xlsx file, taken from its XML."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import polars as pl
from msgspec import Struct

from gradfit.arrays import Indexes

_TAG = r"<(?:\w+:)?"
_CELL = rf'{_TAG}c [^>]*\br="[A-Z]{{1,3}}\d{{1,10}}"[^>]*'
_FORMULA = rf"{_CELL}>\s*{_TAG}f\b[^>]*(?:/>|>[^<]*<[^>]*>)\s*(?:{_TAG}v\b[^>]*>[^<]*)?"
# The reader gives up on a whole sheet at an error that is newer than these, such as #SPILL!.
_NEW_ERROR = re.compile(
    rb'(t="e"(?:(?!</?(?:\w+:)?c\b).)*?v>)#(?!(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)<)[^<]*', re.S
)


class SheetFacts(Struct):
    """Rows and columns are counted from 0."""

    # From A1 to the farthest value. The size that a sheet declares also counts mere formatting.
    area: int = 0
    # For each column, the first and last rows of the merged cells that start in it.
    merged: dict[int, list[tuple[int, int]]] = {}
    # For each column, the last row with a formula that was never worked out.
    uncomputed: dict[int, int] = {}
    has_new_errors: bool = False

    def unmerged(self, column: int, rows: Indexes, first: int) -> Indexes:
        """The row that holds the value of each of these sorted rows. A cell merged from above `first` is a heading."""
        sources = rows.copy()
        for top, bottom in self.merged.get(column, ()):
            if top >= first:
                sources[slice(*rows.searchsorted([top, bottom + 1]))] = top
        return sources


def worksheets(archive: zipfile.ZipFile) -> dict[str, tuple[str, bool]]:
    """For each title, the member that holds the sheet and whether it is visible. Charts are left out."""
    links = {link.get("Id"): link for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    members = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        link = links[next((value for key, value in sheet.items() if key.endswith("}id")), None)]
        if link.attrib["Type"].endswith("/worksheet"):
            member = "xl/" + link.attrib["Target"].removeprefix("/").removeprefix("xl/")
            members[sheet.attrib["name"]] = member, sheet.get("state", "visible") == "visible"
    return members


def survey(archive: zipfile.ZipFile, member: str) -> SheetFacts:
    facts, rows, columns = SheetFacts(), 0, 0
    # XlsxWriter stores 0 for every formula, and asks for them to be worked out on opening.
    only_zeros = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    zeros: dict[int, int] = {}
    for data in _pieces(archive, member):
        text = pl.Series([data.decode("latin-1")])
        last_rows = _last_rows(_found(text, rf"{_TAG}c [^>]*[^/>]>"))
        rows, columns = max([rows, *last_rows.values()]), max([columns, *last_rows])
        formulas = _found(text, _FORMULA)
        blank = formulas.str.ends_with(">") & ~formulas.str.contains('t="str"', literal=True)
        facts.uncomputed |= _last_rows(formulas.filter(blank))
        zeros |= _last_rows(formulas.filter(formulas.str.ends_with(">0")))
        only_zeros = only_zeros and bool(formulas.str.contains(">0?$").all())
        for left, top, bottom in re.findall(rb'mergeCell ref="([A-Z]{1,3})(\d{1,10}):[A-Z]{1,3}(\d{1,10})"', data):
            facts.merged.setdefault(_column(left.decode()), []).append((int(top) - 1, int(bottom) - 1))
        facts.has_new_errors |= b't="e"' in data and _NEW_ERROR.search(data) is not None
    facts.uncomputed |= zeros if only_zeros else {}
    facts.area = (rows + 1) * (columns + 1)
    return facts


def with_old_errors(archive: zipfile.ZipFile, member: str) -> bytes:
    """The workbook, with #N/A for each error in this sheet that the reader does not know."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as mended:
        for name in archive.namelist():
            with archive.open(name) as original, mended.open(name, "w") as copy:
                if name == member:
                    copy.writelines(_NEW_ERROR.sub(rb"\1#N/A", data) for data in _pieces(archive, member))
                else:
                    shutil.copyfileobj(original, copy)
    return buffer.getvalue()


def _pieces(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """The XML, cut between rows where it has any."""
    rest = b""
    with archive.open(member) as sheet:
        while data := sheet.read(2**22):
            data = rest + data
            end = data.rfind(b"row>") + 4 if b"row>" in data else data.rfind(b">") + 1 or len(data)
            yield data[:end]
            rest = data[end:]
    yield rest


def _found(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.extract_all(pattern).explode().drop_nulls()


def _last_rows(cells: pl.Series) -> dict[int, int]:
    """For each column that these cells are in, the last row."""
    places = cells.str.extract_groups(r'\br="(?P<letters>[A-Z]{1,3})(?P<row>\d{1,10})"').struct.unnest().drop_nulls()
    last = places.group_by("letters").agg(pl.col("row").cast(pl.Int64).max())
    return {_column(letters): row - 1 for letters, row in last.rows()}


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
