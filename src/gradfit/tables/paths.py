"""Paths, folders and pipes → the files that hold a table."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from msgspec import Struct

from gradfit.errors import InputError
from gradfit.messages import quoted, suggestion
from gradfit.records import replace
from gradfit.tables.raw import name_key

PARQUET_SUFFIXES = (".parquet", ".pq")
# What comes with a table and is none.
PAPERWORK = re.compile(r"(?i)(read.?me|licen[cs]e|manifest)\b.*|.*(\.(md|pdf|html?|docx?|names|crc|ini)|\$folder\$)")
_TABLE_LOGS = {"Delta Lake": "_delta_log", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}


class File(Struct, frozen=True):
    path: Path
    # For messages. Notes are saved with a model, so this names no folder outside the table.
    name: str
    # The columns that a partitioned folder keeps in its paths, as in `year=2024/`.
    constants: Mapping[str, str] = {}
    version: tuple[int, int, int] | None = None  # when it was listed


def _version(path: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def list_files(items: Sequence[object], expected: Collection[str], cleanup: ExitStack) -> list[File]:
    files = [file for item in items for file in _files(item, cleanup)]
    if len({file.name for file in files}) < len(files):
        files = [replace(file, name=f"{file.name} (file {number})") for number, file in enumerate(files, 1)]
    if len(files) > 1:
        for folder in {file.path.parent for file in files if file.path.suffix.lower() in PARQUET_SUFFIXES}:
            _refuse_logged_table(folder)
    # A folder above those that were named is a column too, if it tells the files apart or a model needs it.
    partitions, wanted = [_partitions(file.path) for file in files], set(map(name_key, expected))
    keys = [
        key
        for key in partitions[0]
        if all(key in found for found in partitions)
        and (name_key(key) in wanted or len({found[key] for found in partitions}) > 1)
    ]
    return [
        replace(file, constants={**{key: found[key] for key in keys}, **file.constants}, version=_version(file.path))
        for file, found in zip(files, partitions, strict=True)
    ]


def _files(item: object, cleanup: ExitStack) -> list[File]:
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"Expected a list of paths, but it also holds {quoted(item)}.")
    if item == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Pipe a table in, or name a file.")
        return [_spooled(sys.stdin.buffer, "standard input", cleanup)]
    # Workers may run in another folder.
    path, given = Path(os.path.expanduser(item)).absolute(), quoted(os.fspath(item))  # noqa: PTH111
    try:
        if not os.fspath(item) or not path.exists():
            if "://" in os.fspath(item):
                raise InputError(f"Cannot read {given}: only local files are read. Download it first.")
            near = suggestion(path.name, (other.name for other in path.parent.glob("*")))
            raise InputError(f"Cannot read {given}: there is no such file.{near}")
        if path.is_dir():
            return _parquet_files(path, given)
        if path.is_file():
            return [File(path, quoted(path.name))]
        return [_spooled(cleanup.enter_context(path.open("rb")), quoted(path.name), cleanup)]
    except OSError as error:
        raise InputError(f"Cannot read {quoted(error.filename or item)}: {error.strerror or error}.") from None


def _parquet_files(folder: Path, given: str) -> list[File]:
    _refuse_logged_table(folder)
    found = {path.relative_to(folder): _is_parquet(path) for path in _walk(folder, set())}
    if not any(found.values()):
        raise InputError(f"The folder {given} holds no Parquet files. Name other files one by one.")
    if strays := sorted(path for path, parquet in found.items() if not parquet and (folder / path).stat().st_size):
        raise InputError(
            f"The folder {given} holds Parquet files, but {quoted(strays[0])} is not one, and may hold rows too. "
            "Move it out, or name the files to read."
        )
    # Row order matters to a holdout, and part.2 comes before part.10.
    paths = sorted(filter(found.get, found), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))
    return [File(folder / path, quoted(path), _partitions(path)) for path in paths]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The files that may hold data, following links. Spark and Hive start the names of their own with _ or a dot."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if not path.is_dir():
            if path.suffix.lower() in PARQUET_SUFFIXES or not PAPERWORK.fullmatch(path.name):
                yield path
        elif path.resolve() not in seen:
            _refuse_logged_table(path)
            yield from _walk(path, seen)


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    if not path.stat().st_size:  # a pipe among them would never open
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _refuse_logged_table(folder: Path) -> None:
    root = next(above for above in (folder, *folder.parents) if "=" not in above.name)
    for format_name, log in _TABLE_LOGS.items():
        if any(root.glob(log)) or (root.name == "data" and format_name == "Iceberg" and any(root.parent.glob(log))):
            raise InputError(
                f"The folder {quoted(root)} belongs to a table in the {format_name} format, whose files also hold the "
                "rows that were overwritten or deleted. Read it with a library that knows the format, and pass the "
                "data frame or save that as Parquet."
            )


def _partitions(path: Path) -> dict[str, str]:
    pairs = (part.partition("=") for part in path.parent.parts if "=" in part)
    return {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs}


def _spooled(pipe: IO[bytes], name: str, cleanup: ExitStack) -> File:
    """A copy of what comes through a pipe, since a fit may read it more than once."""
    with temporary(name, "input", cleanup) as path, path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return File(path, name)


@contextmanager
def temporary(name: str, filename: str, cleanup: ExitStack) -> Iterator[Path]:
    """A path to copy `name` to. The copy lasts until `cleanup` ends."""
    try:
        yield Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gradfit-"))) / filename
    except OSError as error:
        raise InputError(
            f"Cannot copy {name} to a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with room for it."
        ) from None


def check_unchanged(files: Sequence[File]) -> None:
    """A fit may read its files several times, so each must keep the version that it had when it was opened."""
    for file in files:
        if _version(file.path) != file.version:
            raise InputError(
                f"The file {file.name} changed while it was being read, so the result would mix two versions. "
                "Run again when nothing is writing to it, or use a copy."
            )
