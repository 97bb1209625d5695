"""The files of Stata, SPSS and SAS."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.tables.formats.detection import needs_extra, not_read
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.formats.objects import from_objects
from gradfit.tables.paths import File
from gradfit.tables.raw import Places, check_held, check_width, first_line

_CELLS_AT_ONCE = 2**23  # the library makes a Python object of each


# For each pattern of display formats: the seconds in a stored unit, and the day that they count from, if any.
_SAS_TIMES = {
    "DATETIME|DATEAMPM|DT[A-Z]|MDYAMPM|NLDATM|(IS|[EB])8601D[NTXZ]": (1, "1960"),
    "TIME|TOD|HHMM|MMSS|HOUR|(IS|[EB])8601[TL]": (1, None),
    "DATE|DDMMYY|MMDDYY|YYM|MMYY|MONYY|YYQ|WEEKDAT|WORDDAT|JULIAN|NLDATE|EURDF|(IS|[EB])8601DA": (86_400, "1960"),
}
_TIMES: dict[str, Mapping[str, tuple[float, str | None]]] = {
    "dta": {"%-?t?d": (86_400, "1960"), "%-?t[cC]": (0.001, "1960")},
    "sav": {"[AEJS]?DATE|YMDHMS|QYR|MOYR|WKYR": (1, "1582-10-14"), "[DM]?TIME": (1, None)},
    "sas7bdat": _SAS_TIMES,
    "xport": _SAS_TIMES,
}


class StatisticalFile(InMemory):
    assumes_point = True

    def __init__(self, file: File, encoding: str | None) -> None:
        try:
            import pyreadstat
        except ImportError:
            raise needs_extra(file, "a binary file, perhaps from Stata, SPSS or SAS", "pyreadstat") from None
        self.name = file.name
        try:
            # Old files do not record their encoding, and the library then expects UTF-8.
            for kind, tried in product(_TIMES, [encoding] if encoding else [None, "cp1252"]):
                read = getattr(pyreadstat, f"read_{kind}")
                read = partial(read, file.path, encoding=tried, output_format="dict", disable_datetime_conversion=True)
                with suppress(pyreadstat.ReadstatError, UnicodeDecodeError):
                    about = read(metadataonly=True)[1]
                    stored = _cells(read, about, file)
                    break
            else:
                raise not_read(file, "a binary file that is truncated, damaged or of another format")
            _check_end(file, kind)
        except InputError:
            raise
        except (pyreadstat.PyreadstatError, EOFError, ValueError, OverflowError) as error:
            raise InputError(f"Cannot read {self.name}: it is truncated or damaged ({first_line(error)}).") from None
        self.remarks = {}
        self.value_labels = {name: _told_apart(labels) for name, labels in about.variable_value_labels.items()}
        columns = [
            self._labelled(
                name, _timed(cells, kind, about.original_variable_types[name]), self.value_labels.get(name, {})
            )
            for name, cells in zip(about.column_names, stored, strict=True)
        ]
        super().__init__(about.column_names, columns, Places(file=self.name))

    def _labelled(self, name: str, cells: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
        """A category, if every value has a label, and the labels are more than the codes spelled out."""
        if cells.dtype == pl.Float64 and (whole := cells.cast(pl.Int64, strict=False)).equals(cells):
            cells = whole  # these formats store a count of 3 as 3.0
        if all(label == str(code).removesuffix(".0") for code, label in labels.items()):
            return cells
        values = set(cells.drop_nulls().unique()) - {""}
        if values and values <= labels.keys():
            levels = pl.Enum(labels.values())
            return cells.replace_strict({value: labels[value] for value in values}, default=None, return_dtype=levels)
        if cells.dtype.is_numeric() and (coded := sorted(values & labels.keys())):
            message = (
                f"Only some values in column {quoted(name)} have labels, so it was read as numbers. "
                f"Use {option('na', coded[-1])} if that value, {quoted(labels[coded[-1]])}, means missing."
            )
            self.remarks[name] = Note("value-labels", message, warn=True)
        return cells


def _cells(read: Callable[..., Any], about: Any, file: File) -> pl.DataFrame:
    width = len(about.column_names)
    rows = about.number_rows or 0
    check_width(width, file.name)
    check_held(8 * width * rows or file.path.stat().st_size, file.name)
    step = _CELLS_AT_ONCE // max(width, 1)
    pieces = []
    for start in range(0, rows or 1, step):
        cells = read(row_offset=start, row_limit=step * (rows > step))[0].values()
        pieces.append(pl.DataFrame({str(at): from_objects(list(own)) for at, own in enumerate(cells)}))
    return pl.concat(pieces, how="vertical_relaxed")


def _timed(cells: pl.Series, kind: str, shown: str | None) -> pl.Series:
    """Dates and durations are stored as numbers, and only the format in which they are shown tells them."""
    for pattern, (seconds, origin) in _TIMES[kind].items():
        if cells.dtype.is_numeric() and re.match(pattern, shown or ""):
            ticks = (cells.cast(pl.Float64) * (seconds * 1e6)).round().cast(pl.Int64, strict=False)
            if origin is None:
                return ticks.cast(pl.Duration("us"))
            moments = (ticks + int(np.datetime64(origin, "us").astype(int))).cast(pl.Datetime("us"))
            return moments.dt.date() if (ticks % 86_400_000_000 == 0).all() else moments
    return cells


def _told_apart(labels: Mapping[Any, str]) -> dict[Any, str]:
    """In the order of their codes. Two counties may have one name, and then each takes its code."""
    counts = Counter(labels.values())
    return {
        code: label if counts[label] == 1 else f"{label} ({str(code).removesuffix('.0')})"
        for code, label in sorted(labels.items())
    }


def _check_end(file: File, kind: str) -> None:
    """The library would not miss the value labels that end a Stata file, or the last rows of a transport file."""
    with file.path.open("rb") as stored:
        tagged = stored.read(1) == b"<"
        size = stored.seek(0, 2)
        stored.seek(max(size - 64, 0))
        if (tagged and b"</stata_dta>" not in stored.read()) or (kind == "xport" and size % 80):
            raise EOFError("its end is missing")
