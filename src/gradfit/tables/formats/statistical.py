"""The files of Stata, SPSS and SAS."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.tables.formats.detection import not_read
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.formats.objects import from_objects
from gradfit.tables.paths import File
from gradfit.tables.raw import Places, check_held, check_width, first_line

_KINDS = ("dta", "sav", "sas7bdat", "xport")
_CELLS_AT_ONCE = 2**23  # the library makes a Python object of each


class StatisticalFile(InMemory):
    assumes_point = True

    def __init__(self, file: File) -> None:
        try:
            import pyreadstat
        except ImportError:
            raise InputError(
                f"Cannot read {file.name}: it is a binary file. If it is from Stata, SPSS or SAS, "
                "install gradfit's extra, gradfit[formats], or run: pip install pyreadstat"
            ) from None
        self.name = file.name
        try:
            for kind in _KINDS:
                read = getattr(pyreadstat, f"read_{kind}")
                with suppress(pyreadstat.ReadstatError):
                    about = read(file.path, metadataonly=True, output_format="dict")[1]
                    break
            else:
                raise not_read(file, "a binary file that is truncated, damaged or of another format")
            _check_end(file, kind)
            width = len(about.column_names)
            check_width(width, self.name)
            check_held(8 * width * (about.number_rows or 0) or file.path.stat().st_size, self.name)
            step, pieces = _CELLS_AT_ONCE // max(width, 1), []
            for start in range(0, about.number_rows or 1, step):
                span = {"row_offset": start, "row_limit": step} if (about.number_rows or 0) > step else {}
                cells = read(file.path, output_format="dict", **span)[0].values()
                pieces.append(pl.DataFrame({str(at): from_objects(list(own)) for at, own in enumerate(cells)}))
        except InputError:
            raise
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, EOFError, ValueError, OverflowError) as error:
            raise InputError(f"Cannot read {self.name}: it is truncated or damaged ({first_line(error)}).") from None
        self.remarks: dict[str, Note] = {}
        self.value_labels = {name: _told_apart(labels) for name, labels in about.variable_value_labels.items()}
        columns = [
            self._labelled(name, cells.alias(""), self.value_labels.get(name, {}))
            for name, cells in zip(about.column_names, pl.concat(pieces, how="vertical_relaxed"), strict=True)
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
