"""Weka's ARFF, in which a nominal attribute declares its levels."""

import html
import io
import re

import numpy as np
import polars as pl
from scipy.io import arff

from gradfit.errors import InputError
from gradfit.tables.formats import text
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.paths import File
from gradfit.tables.raw import Places, check_held, first_line


class Arff(InMemory):
    def __init__(self, file: File, encoding: str | None) -> None:
        self.name = file.name
        check_held(8 * file.path.stat().st_size, self.name)  # the library makes a Python object of each cell
        blocks = text.TextFile(file.path, file.name, False, encoding).blocks(text.BLOCK_BYTES)
        written = "".join(block.data.decode() for block in blocks)
        # The library holds labels in ASCII, and does not know Weka's backslashes.
        escaped = re.sub(r"""\\['"%\\]|[^\0-~]|&""", lambda found: f"&#{ord(found[0][-1])};", written)
        try:
            rows, about = arff.loadarff(io.StringIO(escaped, newline=None))
        except (OSError, ValueError, IndexError, NotImplementedError, StopIteration) as error:
            raise InputError(
                f"Cannot read {self.name}: it is truncated or damaged, or has sparse rows or string attributes "
                f"({first_line(error)}). Save the table as CSV."
            ) from None
        columns = [_column(rows[name], *about[name]) for name in about.names()]
        super().__init__([html.unescape(name) for name in about.names()], columns, Places(file=self.name))


def _column(cells: np.ndarray, kind: str, levels: tuple[str, ...]) -> pl.Series:
    if kind != "nominal":
        return pl.Series(cells.astype("M8[us]") if kind == "date" else np.ascontiguousarray(cells))
    labels = {level: html.unescape(level) for level in levels}
    return pl.Series(cells.astype(str)).replace_strict(labels, default=None, return_dtype=pl.Enum(labels.values()))
