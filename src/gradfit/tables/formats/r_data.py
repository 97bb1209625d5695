"""A data frame that R saved, in an .rds or .rda file. No R code is run."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import listed, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.tables.formats.detection import Format, needs_extra
from gradfit.tables.formats.objects import raw_frame
from gradfit.tables.kinds import frame_library
from gradfit.tables.paths import File
from gradfit.tables.raw import RawTable, check_held, choose_sheet, first_line

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def _duration(values: Any, unit: str) -> Any:
    microseconds = np.ma.filled(values.astype(float), np.nan) * _SECONDS[unit] * 1e6
    return np.round(microseconds).astype("m8[us]")


def _long_integers(values: Any) -> Any:
    """bit64 keeps them in the bits of doubles, with the least for a gap."""
    return np.ma.masked_equal(np.asarray(values, float).view(np.int64), np.iinfo(np.int64).min).tolist()


# The classes whose stored numbers are not their values.
_CLASSES = {
    "Date": lambda values, _: np.datetime64(0, "us") + _duration(values, "days"),
    "POSIXct": lambda values, _: np.datetime64(0, "us") + _duration(values, "secs"),
    "difftime": lambda values, about: _duration(values, about["units"][0]).astype(object),
    "integer64": lambda values, _: np.array(_long_integers(values), object),
}


def raw_r_data(file: File, reading: ReadingOptions) -> RawTable:
    try:
        import rdata
    except ImportError:
        raise needs_extra(file, Format.R, "rdata") from None
    check_held(file.path.stat().st_size, file.name)
    classes: Any = {**rdata.conversion.DEFAULT_CLASS_MAP, **_CLASSES}
    try:
        with warnings.catch_warnings(action="ignore"):  # of each class that it passes over, such as a tibble's
            stored = rdata.read_rds(file.path, constructor_dict=classes, default_encoding=reading.encoding or "utf-8")
    except Exception as error:  # the library has no errors of its own
        raise InputError(f"Cannot read {file.name}: it is truncated or damaged ({first_line(error)}).") from None
    objects = stored if isinstance(stored, Mapping) else {file.path.stem: stored}
    frames = {str(name): frame for name, frame in objects.items() if frame_library(frame)}
    if not frames:
        raise InputError(f"There is no data frame in {file.name}. In R, save as.data.frame() of the table.")
    title = choose_sheet(list(frames), reading.sheet or "1", file.name)
    if len(frames) > 1 and reading.sheet is None:
        raise InputError(
            f"There are {len(frames):,} data frames in {file.name}: {listed(map(quoted, frames))}. "
            f"Use {option('sheet', title)} or the like to choose one."
        )
    return raw_frame(frames[title], file.name)
