"""A data frame that R saved, in an .rds or .rda file. No R code is run."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from gradfit.errors import InputError
from gradfit.messages import listed, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.tables.formats.detection import Format, needs_extra
from gradfit.tables.formats.objects import category, raw_frame
from gradfit.tables.paths import File
from gradfit.tables.raw import RawTable, check_held, choose_sheet, first_line

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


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
    try:
        import rdata
    except ImportError:
        raise needs_extra(file, Format.R, "rdata") from None
    check_held(file.path.stat().st_size, file.name)
    try:
        with warnings.catch_warnings(action="ignore"):  # of each class that it passes over, such as a tibble's
            stored = rdata.read_rds(file.path, constructor_dict=_CLASSES, default_encoding=reading.encoding or "utf-8")
    except Exception as error:  # the library has no errors of its own
        raise InputError(f"Cannot read {file.name}: it is truncated or damaged ({first_line(error)}).") from None
    objects = stored if type(stored) is dict else {file.path.stem: stored}
    frames = {str(name): frame for name, frame in objects.items() if isinstance(frame, _Frame)}
    if not frames:
        raise InputError(f"There is no data frame in {file.name}. In R, save as.data.frame() of the table.")
    title = choose_sheet(list(frames), reading.sheet or "1", file.name)
    if len(frames) > 1 and reading.sheet is None:
        raise InputError(
            f"There are {len(frames):,} data frames in {file.name}: {listed(map(quoted, frames))}. "
            f"Use {option('sheet', title)} or the like to choose one."
        )
    return raw_frame(frames[title], file.name)
