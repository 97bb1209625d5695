"""Zip, bz2, xz and gzip → the file inside, in a temporary folder."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from contextlib import ExitStack
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.records import replace
from gradfit.tables.formats.detection import Format
from gradfit.tables.paths import PAPERWORK, File, temporary
from gradfit.tables.raw import choose_sheet, failing

# RuntimeError: a password is needed, or the method of compression is unknown.
_DAMAGE = (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_STREAMS: dict[Format, Any] = {Format.GZIP: gzip.open, Format.BZ2: bz2.open, Format.XZ: lzma.open}


def is_workbook(file: File) -> bool:
    """Whether a zip archive is an Excel or OpenDocument workbook."""
    try:
        with zipfile.ZipFile(file.path) as archive:
            return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())
    except _DAMAGE:
        return file.path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".ods")


def unpack(file: File, packing: Format, sheet: str | None, cleanup: ExitStack) -> tuple[File, str | None]:
    """The file inside, and `sheet` unless it served to choose that file."""
    name = file.name
    inner = PurePosixPath(file.path.stem)
    damaged = partial(failing, f"Cannot unpack {name}: it is truncated, damaged or protected", *_DAMAGE)
    with damaged(), file.path.open("rb") as stored:
        if packing == Format.ZIP:
            archive = zipfile.ZipFile(stored)
            member, sheet = _choose_member(archive, sheet, name)
            _check_size(member.file_size, min(member.compress_size, file.path.stat().st_size), name)
            stream = archive.open(member)
            inner = PurePosixPath(member.filename)
            name = f"{quoted(inner.name)} in {name}"
        else:
            stream = _STREAMS[packing](stored)
        suffix = "".join(filter(str.isalnum, inner.suffix))[:10]
        read = damaged()(stream.read)  # damage to bz2 data is an OSError, which must not pass for a full disk
        with temporary(name, f"input.{suffix}", cleanup) as path, path.open("wb") as copy, stream:
            while data := read(2**20):
                _check_size(copy.tell() + len(data), stored.tell(), file.name)
                copy.write(data)
    return replace(file, path=path, name=name), sheet


def _check_size(unpacked: int, packed: int, name: str) -> None:
    if unpacked > max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed):
        raise InputError(
            f"Unpacked, {name} is past the limit: over {limits.UNPACKED_BYTES:,} bytes, and over "
            f"{limits.UNPACKED_RATIO} times its packed size. If you trust it, unpack it yourself."
        )


def _choose_member(archive: zipfile.ZipFile, sheet: str | None, name: str) -> tuple[zipfile.ZipInfo, str | None]:
    members = {
        member.filename: member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(member.filename).parts[-2:])
    }
    titles = [title for title in members if not PAPERWORK.fullmatch(PurePosixPath(title).name)] or list(members)
    if not titles:
        raise InputError(f"There is no table in {name}: it is empty.")
    if len(titles) == 1 and titles[0].lower().endswith((".xlsx", ".xls", ".xlsm", ".ods", ".rda", ".rdata")):
        return members[titles[0]], None if sheet == titles[0] else sheet
    short = [title for title in titles if sheet in (PurePosixPath(title).name, PurePosixPath(title).stem)]
    title = short[0] if len(short) == 1 and sheet not in titles else choose_sheet(titles, sheet, name, "files")
    return members[title], None
