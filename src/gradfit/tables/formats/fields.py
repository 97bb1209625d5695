"""Lines → fields, and which character parts them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile

from gradfit import limits
from gradfit.tables.cells.missing import PADDING
from gradfit.tables.formats.layout import is_comment, is_value, trimmed
from gradfit.tables.raw import name_key

# In the order that breaks a tie: a comma or a space is the likeliest to be part of a cell.
SEPARATORS = "\t;|, "
_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
# Stands in for the separator of a file with one column.
NO_SEPARATOR = "\x1f"
# A colour like #f00 is a cell.
_COMMENT_MARK = re.compile(r"#+(?![0-9a-fA-F]{3,8}\b|N/A|\d)|(//|%+|!|;)(?= |$)")


def split_records(lines: Sequence[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, the line after its last, and its fields. An unclosed quote runs past the end."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \r") for line in lines]
    padded = separator == " " or any(f'{separator} "' in line for line in lines)
    reader = csv.reader((line + "\n" for line in [*lines, ""]), delimiter=separator, skipinitialspace=padded)
    start = 0
    for fields in reader:
        if start < len(lines):
            yield start, reader.line_num, fields
        start = reader.line_num


def is_well_quoted(lines: Sequence[str], separator: str) -> bool:
    """Whether a record of several lines ends its quotes properly. If not, a stray quote has swallowed rows."""
    try:
        ended = (line.rstrip(" \r") + "\n" for line in lines)
        list(csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def align_header(rows: list[list[str]], lines: Sequence[str], separator: str) -> None:
    """Mend the headers that do not line up with their rows: a commented one, and R's, which skips the row names."""
    if separator == " ":
        _read_remarks(rows)
    elif separator == "\t":
        for above, row in pairwise(rows[:20]):
            if above[:1] == ["#"] and len(above) == len(row) + 1 and any(map(is_value, row)):
                del above[0]
    header, *body = [row for row in rows if row and not is_comment(row)] or [[]]
    if not body or any(len(row) != len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return
    names = [row[0] for row in body]
    counted = names[:2] in (["0", "1"], ["1", "2"]) and len(header) > 1
    worded = len(header) > 1 and not any(is_value(row[0]) or _continues_a_name(row[1], separator) for row in body)
    # Under the names x and y, the row 1,2,5 may as well have a decimal comma.
    if separator == "," and all(cell.lstrip("-").isdigit() for row in body for cell in row):
        counted = False
    in_quotes = any(line.startswith(f'"{names[0]}"') for line in lines)
    if len(set(names)) == len(names) and (counted or worded or in_quotes) and not any(map(is_value, header)):
        header.insert(0, "")


def _continues_a_name(cell: str, separator: str) -> bool:
    """As in `Smith, John` cut at its comma, or `New York` at its space."""
    return not is_value(cell) if separator == " " else cell.startswith(" ")


def without_comment_quotes(lines: Sequence[str]) -> list[str]:
    """A quote in the comments at the top of a file opens no cell, except in the last, which may be a header."""
    count = len(list(takewhile(lambda line: not line.strip() or _COMMENT_MARK.match(line), lines)))
    if count and lines[count - 1].count('"') % 2 == 0:
        count -= 1
    return [*(line.replace('"', "") for line in lines[:count]), *lines[count:]]


def _read_remarks(rows: list[list[str]]) -> None:
    """Spaces part the words of a comment or a title as they do cells, so each is made one cell again.

    The comment just above the data is a header if, without its mark, it has a name for each column.
    """
    last: tuple[list[str], list[str]] | None = None
    widths = {len(row) for row in rows[len(rows) // 2 :]}
    for row in filter(None, rows):
        if row[0].endswith(",") and not is_value(row[0]) and len(row) > 1:
            row[:] = ["# " + " ".join(row)]
        elif marked := _COMMENT_MARK.match(" ".join(row)):
            words = [word for word in [row[0][len(marked[0]) :], *row[1:]] if word]
            if any(map(str.isalpha, "".join(words))) and not all(map(is_value, words)):
                last = row, words
            row[:] = ["# " + " ".join(words)]
        elif any(map(is_value, row)) and len(row) in widths:
            if last and len(last[1]) == len(row):
                last[0][:] = last[1]
            return
        else:
            last = None


def find_separator(lines: Sequence[str], decimal: str | None, expected: Sequence[str]) -> str:
    """The separator that cuts the most lines into the same number of sensible fields."""
    titled = len(expected) > 1 or (len(lines) > 1 and not lines[1].strip(PADDING))
    filled = [line for line in lines if line.strip(PADDING)]
    rows = (line for line in filled if not is_comment([line]) and not _COMMENT_MARK.match(line.lstrip()))
    lines = list(islice(rows, 100)) or filled
    lines = lines[: max(5, min(100, 2**16 // (len(lines[-1]) if lines else 1)))]
    whole = [line.strip(PADDING) for line in lines]
    if len(expected) == 1 and name_key(expected[0]) in (name_key(line.strip('"')) for line in whole[:10]):
        return NO_SEPARATOR
    scores = {separator: _score(lines, separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if not scores[best]:
        return NO_SEPARATOR
    # Lines such as 1,5 or 1 Jan 2024 are single cells, unless the line above them is cut in the same way.
    top, *below = whole
    cut = [line for line in below if best in line]
    if cut and not titled and all(map(is_value, cut)):
        named_alike = len(top.split()) == len(cut[0].split()) if best == " " else best in top
        if not named_alike or best == decimal:
            return NO_SEPARATOR
    return best


def _score(lines: Sequence[str], separator: str) -> float:
    if separator not in "".join(lines):
        return 0
    rows = [fields for _, _, fields in split_records(lines, separator)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    # A table reaches to the end of the lines, give or take a footer. Titles that happen to be alike do not.
    weights = {width: 1 if width in map(len, rows[-2:]) else 0.3 for width in widths}
    width = max(widths, key=lambda width: weights[width] * widths[width])
    regular = [trimmed(row[:50]) for row in rows if len(row) == width]
    if 2 * max(widths.values()) < len(rows) and (separator == " " or len(rows[-1]) == 1):
        return 0
    if separator == " " and not any(is_value(cell) for row in regular for cell in row):
        return 0
    return weights[width] * sum(0.6 if any(map(_is_miscut, row)) else 1 for row in regular) / len(lines)


def _is_miscut(cell: str) -> bool:
    """Whether a cell looks like pieces of several, as the `5;2` of `1,5;2,5` cut at its commas."""
    if not _ANY_SEPARATOR.search(cell) or not re.fullmatch(r"[\W\d]*\d[\W\d]*", cell):
        return False
    return not is_value(cell.removesuffix("%").rstrip())
