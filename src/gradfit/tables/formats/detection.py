"""Which format a file is in. Contents count for more than names: a pipe has none, and many a CSV is named .xls."""

import codecs
import gzip
import re
import zlib
from enum import StrEnum
from pathlib import Path

from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.tables.paths import PARQUET_SUFFIXES, File


class Format(StrEnum):
    DELIMITED = "delimited text"
    JSON = "JSON"
    WORKBOOK = "a workbook"
    PARQUET = "Parquet"
    ARROW = "Arrow"
    R = "an R file"
    ARFF = "ARFF"
    OTHER_BINARY = "the file of a statistical package"
    ZIP = "a zip archive"
    GZIP = "gzip data"
    BZ2 = "bz2 data"
    XZ = "xz data"
    FRAME = "a data frame"


# The marks with which these formats must start. Any other binary file is offered to the libraries that might know it.
_SIGNATURES = {
    Format.PARQUET: rb"PAR1\x15",
    Format.ARROW: rb"ARROW1\0\0|\xff\xff\xff\xff",
    Format.WORKBOOK: rb"\xd0\xcf\x11\xe0",
    Format.ZIP: rb"PK(\x03\x04|\x05\x06)",
    Format.BZ2: rb"BZh[1-9](1AY&SY|\x17rE8P)",
    Format.XZ: rb"\xfd7zXZ\0",
    Format.R: rb"RD[XAB][23]\n|[XB]\n(\0\0\0[\2\3]|[\2\3]\0\0\0)|A\n[23]\n\d{6}\n",
    Format.ARFF: rb"(?i)(\xef\xbb\xbf)?(\s*%[^\n]*\n)*\s*@relation\s",
    Format.OTHER_BINARY: rb"HEADER RECORD\*{7}LIB",  # SAS transport, whose start would pass for text
    Format.JSON: rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
}
_SUFFIXES = {
    **dict.fromkeys(PARQUET_SUFFIXES, Format.PARQUET),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON),
    ".xlsx": Format.WORKBOOK,
    ".arff": Format.ARFF,
}
_NOT_READ = {
    # A time of day has a colon too, but only two digits after it.
    "a libsvm file": rb"(?=[^\n]*:(?![0-5]\d\s))([-+.\d]+( +\w+:[-+.\deE]+)+ *\r?\n)",
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)\b",
    "an SPSS portable file, which SPSS can save as .sav": rb"(?s).{40}ASCII SPSS PORT FILE",
    "a PDF": rb"%PDF-",
}


def opening_bytes(file: File) -> tuple[bytes, bool]:
    """The start of a file's contents, and whether they are compressed with gzip."""
    try:
        with file.path.open("rb") as stored:
            compressed = stored.peek(2)[:2] == b"\x1f\x8b"
            return (gzip.GzipFile(fileobj=stored) if compressed else stored).read(2**14), compressed
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return b"", True  # reading it as text will name the damage
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror or error}.") from None


def find_format(file: File, start: bytes, encoding: str | None) -> Format:
    for found, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return found
    suffix = Path(file.path.name.lower().removesuffix(".gz")).suffix
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    for name, signature in _NOT_READ.items():
        if re.match(signature, start):
            raise not_read(file, name)
    if encoding is None and (wide := re.match(rb"([\t-~]\0){4}|(\0[\t-~]){4}", start)):
        named = option("encoding", "utf-16-le" if wide[1] else "utf-16-be")
        raise InputError(f"Cannot read {file.name}: it is a binary file. Use {named} if it is text.")
    marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = start[:4096].decode("utf-16" if marked else encoding or "latin-1", "replace")
    is_binary = len(re.findall("[\0-\x08\x0e-\x1a]", text)) > 2 + len(text) / 50
    return Format.OTHER_BINARY if is_binary else Format.DELIMITED


def not_read(file: File, what: str) -> InputError:
    return InputError(
        f"Cannot read {file.name}: it is {what}. The formats that are read are CSV and other delimited text, "
        "Excel workbooks, Parquet, Feather and Arrow, JSON records, Stata, SPSS, SAS, R and ARFF, "
        "plain or packed with gzip, bz2, xz or zip."
    )
