"""The files of statistical packages, each read whole by a library that knows it."""

import html
import io
import re
import warnings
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
from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells.numbers import narrowed
from gradfit.tables.formats.detection import not_read
from gradfit.tables.formats.objects import category, from_objects, raw_frame
from gradfit.tables.formats.text import BLOCK_BYTES, TextFile
from gradfit.tables.paths import File
from gradfit.tables.raw import RawTable, check_held, check_width, choose_sheet, extra, failing

_CELLS_AT_ONCE = 2**23  # pyreadstat makes a Python object of each
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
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


def raw_statistical(file: File, encoding: str | None) -> RawTable:
    """Stata, SPSS or SAS."""
    pyreadstat = extra("pyreadstat", f"Cannot read {file.name}, a binary file, perhaps from Stata, SPSS or SAS,")
    damage = pyreadstat.PyreadstatError, EOFError, ValueError, OverflowError
    with failing(f"Cannot read {file.name}: it is truncated or damaged", *damage):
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
    value_labels = {}
    columns = {}
    remarks = {}
    for name, cells in zip(about.column_names, stored, strict=True):
        cells = columns[name] = narrowed(_timed(cells, kind, about.original_variable_types[name]))
        labels = _value_labels(about.variable_value_labels.get(name, {}), cells.dtype == pl.String)
        if labels:
            value_labels[name] = labels
        if all(label == str(code).removesuffix(".0") for code, label in labels.items()):
            continue  # they only spell out the codes
        values = set(cells.drop_nulls().unique()) - {""}
        named = {value: labels[value] for value in values if value in labels}
        if named and len(named) == len(values):
            columns[name] = cells.replace_strict(named, default=None, return_dtype=pl.Enum(labels.values()))
        elif named and cells.dtype.is_numeric():
            message = (
                f"Only some values in column {quoted(name)} have labels, so it was read as numbers. "
                f"Use {option('na', max(named))} if that value, {quoted(named[max(named)])}, means missing."
            )
            remarks[name] = Note("value-labels", message, warn=True)
    raw = raw_frame(columns, file.name)
    raw.value_labels = value_labels
    raw.remarks |= remarks
    raw.assumes_point = True
    return raw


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


def _value_labels(stored: Mapping[Any, str], of_text: bool) -> dict[Any, str]:
    """In the order of their codes. Two counties may have one name, and then each takes its code."""
    # Among numbers, a letter is one of Stata's kinds of gap, such as .a.
    labels = {code: label for code, label in stored.items() if isinstance(code, str) == of_text}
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


class _Frame(dict[str, Any]):
    """A data frame's columns."""


def _floats(values: Any) -> Any:
    return np.ma.filled(values.astype(float), np.nan)


def _duration(values: Any, unit: str) -> Any:
    return np.round(_floats(values) * _SECONDS[unit] * 1e6).astype("m8[us]")


def _factor(codes: Any, about: Any) -> pl.Series:
    places = pl.Series(_floats(codes) - 1, nan_to_null=True).cast(pl.Int64)
    return category(pl.Series(about["levels"].tolist(), dtype=pl.String), places)


# Any other class is taken as what it stores. bit64 keeps integers in the bits of doubles, with the least for a gap.
_CLASSES: Any = {
    "data.frame": lambda columns, _: _Frame(columns),
    "factor": _factor,
    "Date": lambda values, _: np.datetime64(0, "us") + _duration(values, "days"),
    "POSIXct": lambda values, _: np.datetime64(0, "us") + _duration(values, "secs"),
    "difftime": lambda values, about: _duration(values, about["units"][0]),
    "integer64": lambda values, _: np.ma.masked_equal(np.asarray(values).view(np.int64), -(2**63)),
}


def raw_r_data(file: File, reading: ReadingOptions) -> RawTable:
    """A data frame in an .rds or .rda file. No R code is run."""
    rdata = extra("rdata", f"Cannot read {file.name}, an R file,")
    check_held(file.path.stat().st_size, file.name)
    # The library has no errors of its own, and warns of each class that it passes over, such as a tibble's.
    refusal = f"Cannot read {file.name}: it is truncated or damaged"
    with failing(refusal, Exception), warnings.catch_warnings(action="ignore"):
        stored = rdata.read_rds(file.path, constructor_dict=_CLASSES, default_encoding=reading.encoding or "utf-8")
    objects = stored if type(stored) is dict else {file.path.stem: stored}
    frames = {str(name): frame for name, frame in objects.items() if isinstance(frame, _Frame)}
    if not frames:
        raise InputError(f"There is no data frame in {file.name}. In R, save as.data.frame() of the table.")
    return raw_frame(frames[choose_sheet(list(frames), reading.sheet, file.name, "data frames")], file.name)


def raw_arff(file: TextFile) -> RawTable:
    """Weka's format, in which a nominal attribute declares its levels."""
    from scipy.io import arff

    check_held(8 * file.unpacked_size(), file.name)  # the library makes a Python object of each cell
    written = "".join(block.data.decode() for block in file.blocks(BLOCK_BYTES))
    # The library holds labels in ASCII, and does not know Weka's backslashes.
    escaped = re.sub(r"""\\['"%\\]|[^\0-~]|&""", lambda found: f"&#{ord(found[0][-1])};", written)
    refusal = f"Cannot read {file.name}: it is truncated or damaged, or has sparse rows or strings, which need CSV"
    with failing(refusal, OSError, ValueError, IndexError, NotImplementedError, StopIteration):
        rows, about = arff.loadarff(io.StringIO(escaped, newline=None))
    return raw_frame({html.unescape(name): _attribute(rows[name], *about[name]) for name in about}, file.name)


def _attribute(cells: np.ndarray, kind: str, levels: tuple[str, ...]) -> Any:
    if kind != "nominal":
        return np.ascontiguousarray(cells)
    labels = {level: html.unescape(level) for level in levels}
    return pl.Series(cells.astype(str)).replace_strict(labels, default=None, return_dtype=pl.Enum(labels.values()))
