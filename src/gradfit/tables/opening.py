"""What the user gave → a table: paths, folders, pipes and data frames."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gradfit.errors import InputError
from gradfit.messages import option, quoted, suggestion
from gradfit.options.groups import ReadingOptions
from gradfit.tables.formats.delimited import Delimited
from gradfit.tables.formats.json_lines import JsonLines
from gradfit.tables.formats.objects import raw_frame
from gradfit.tables.formats.parquet import Parquet
from gradfit.tables.formats.text import TextFile
from gradfit.tables.kinds import is_table
from gradfit.tables.raw import RawTable
from gradfit.tables.table import Table

_FORMAT_OPTIONS = {
    "delimited text": {"separator", "encoding", "header", "skip_rows"},
    "a workbook": {"sheet", "header", "skip_rows"},
    "JSON Lines": {"encoding"},
    "Parquet": set(),
    "a data frame": set(),
}
_PARQUET = (".parquet", ".pq")


@contextmanager
def open_table(data: Any, reading: ReadingOptions, expected: Sequence[str] = ()) -> Iterator[Table]:
    """Open `data` for reading. `expected` names the columns that a model needs, which helps to find a header."""
    if not is_table(data):
        raise InputError(f"Expected a path, a data frame or a dict of columns, but got {type(data).__name__}.")
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not isinstance(given[0], str | os.PathLike):
        _check_options(reading, ["a data frame"], "the table")
        yield Table([raw_frame(data)], [], reading)
        return
    with ExitStack() as cleanup:
        files = [file for item in given for file in _files(item, cleanup)]
        formats = [_format(path, name) for path, name, _ in files]
        _check_options(reading, formats, files[0][1])
        raws = [_raw_table(form, *file, reading, expected) for form, file in zip(formats, files, strict=True)]
        yield Table(raws, [path for path, _, _ in files], reading)


def _check_options(reading: ReadingOptions, formats: list[str], name: str) -> None:
    usable = set().union(*(_FORMAT_OPTIONS[form] for form in formats))
    for setting in sorted(set().union(*_FORMAT_OPTIONS.values()) - usable):
        if getattr(reading, setting) is not None:
            raise InputError(f"{option(setting)} does not apply to {name}, which is {formats[0]}. Leave it out.")
    try:
        "".encode(reading.encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {quoted(reading.encoding)}. {option('encoding')} takes a name such as utf-8 or cp1252."
        ) from None


def _files(item: object, cleanup: ExitStack) -> list[tuple[Path, str, dict[str, str]]]:
    """Each file's path, its name in messages, and any columns that its folders stand for."""
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"Expected a list of paths, but it also holds {quoted(item)}.")
    if item == "-":
        return [(_spool(None, "standard input", cleanup), "standard input", {})]
    # Workers may run in another folder.
    path, name = Path(os.path.expanduser(item)).absolute(), quoted(os.fspath(item))  # noqa: PTH111
    try:
        if not os.fspath(item) or not path.exists():
            if "://" in os.fspath(item):
                raise InputError(f"Cannot read {name}: only local files are read. Download it first.")
            near = suggestion(path.name, (other.name for other in path.parent.glob("*")))
            raise InputError(f"Cannot read {name}: there is no such file.{near}")
        if path.is_dir():
            return _parquet_files(path, Path(item))
        return [(path if path.is_file() else _spool(path, name, cleanup), name, {})]
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


def _parquet_files(folder: Path, shown: Path) -> list[tuple[Path, str, dict[str, str]]]:
    found = [
        path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in _PARQUET and path.is_file()
    ]
    found = [path for path in found if not any(part.startswith((".", "_")) for part in path.parts)]
    if not found:
        raise InputError(f"The folder {quoted(shown)} holds no Parquet files. Name other files one by one.")
    # Row order matters to a holdout, and part.2 comes before part.10.
    found.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    files = []
    for path in found:
        pairs = (unquote(part).partition("=") for part in path.parent.parts if "=" in part)
        constants = {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs}
        files.append((folder / path, quoted(shown / path), constants))
    return files


def _spool(pipe: Path | None, name: str, cleanup: ExitStack) -> Path:
    """Copy a pipe, or standard input, to a temporary file, since a fit may read it more than once."""
    if pipe is None and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("Nothing is piped to standard input. Pipe a table in, or name a file.")
    try:
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gradfit-"))) / "input"
        with path.open("wb") as copy:
            shutil.copyfileobj(cleanup.enter_context(pipe.open("rb")) if pipe else sys.stdin.buffer, copy)
    except OSError as error:
        raise InputError(
            f"Cannot copy {name} to a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with room for it, or name a file."
        ) from None
    return path


def _opening_bytes(path: Path, name: str) -> tuple[bytes, bool]:
    """The start of a file's contents, and whether they had to be unpacked."""
    try:
        with path.open("rb") as file:
            compressed = file.peek(2)[:2] == b"\x1f\x8b"
            return (gzip.GzipFile(fileobj=file) if compressed else file).read(256), compressed
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return b"", True  # reading it as text will name the damage
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


def _format(path: Path, name: str) -> str:
    """Contents count for more than extensions: a pipe has none, and many a CSV export is named .xls."""
    start, compressed = _opening_bytes(path, name)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not compressed and (start.startswith(b"PAR1\x15") or suffix in _PARQUET):
        return "Parquet"
    if not compressed and (start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix == ".xlsx"):
        return "a workbook"
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"', start):
        return "JSON Lines"
    return "delimited text"


def _raw_table(
    form: str, path: Path, name: str, constants: Mapping[str, str], reading: ReadingOptions, expected: Sequence[str]
) -> RawTable:
    if form == "Parquet":
        return Parquet(path, name, constants)
    if form == "a workbook":
        from gradfit.tables.formats.workbook import Sheet

        return Sheet(path, name, reading, expected)
    file = TextFile(path, name, _opening_bytes(path, name)[1], reading.encoding)
    return JsonLines(file) if form == "JSON Lines" else Delimited(file, reading, expected)
