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

GZIP = b"\x1f\x8b"


class Format(StrEnum):
    DELIMITED = "delimited text"
    JSON = "JSON"
    WORKBOOK = "a workbook"
    PARQUET = "Parquet"
    ARROW = "Arrow"
    STATA = "a Stata file"
    SPSS = "an SPSS file"
    SAS = "a SAS file"
    SAS_TRANSPORT = "a SAS transport file"
    ZIP = "a zip archive"
    BZ2 = "bz2 data"
    XZ = "xz data"
    FRAME = "a data frame"


_SIGNATURES = {
    Format.PARQUET: rb"PAR1\x15",
    Format.ARROW: rb"ARROW1\0\0|\xff\xff\xff\xff..\0\0",
    Format.WORKBOOK: rb"\xd0\xcf\x11\xe0",
    Format.ZIP: rb"PK(\x03\x04|\x05\x06)",
    Format.BZ2: rb"BZh[1-9](1AY&SY|\x17rE8P)",
    Format.XZ: rb"\xfd7zXZ\0",
    Format.STATA: rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    Format.SPSS: rb"\$FL[23]@",
    Format.SAS: rb"\0{12}\xc2\xea\x81\x60",
    Format.SAS_TRANSPORT: rb"HEADER RECORD\*{7}LIB",
    Format.JSON: rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
}
_SUFFIXES = {
    **dict.fromkeys(PARQUET_SUFFIXES, Format.PARQUET),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON),
    ".xlsx": Format.WORKBOOK,
}
_NOT_READ = {
    "an ARFF file": rb"(?i)(\s*%[^\n]*\n)*\s*@relation\s",
    # A time of day has a colon too, but only two digits after it.
    "a libsvm file": rb"(?=[^\n]*:(?![0-5]\d\s))([-+.\d]+( +\w+:[-+.\deE]+)+ *\r?\n)",
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)\b",
    "a PDF": rb"%PDF-",
}


def opening_bytes(file: File) -> tuple[bytes, bool]:
    """The start of a file's contents, and whether they are compressed with gzip."""
    try:
        with file.path.open("rb") as stored:
            compressed = stored.peek(2)[:2] == GZIP
            return (gzip.GzipFile(fileobj=stored) if compressed else stored).read(2**14), compressed
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return b"", True  # reading it as text will name the damage
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror or error}.") from None


def find_format(file: File, start: bytes, encoding: str | None) -> Format:
    for found, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return found
    suffix = Path(file.path.name.lower().removesuffix(".gz")).suffix
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    other = "an ARFF file" if suffix == ".arff" else None
    other = next((name for name, signature in _NOT_READ.items() if re.match(signature, start)), other)
    hint = ""
    if encoding is None and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        if len(re.findall(rb"[\0-\x08\x0e-\x1a]", start[:4096])) > 2 + len(start[:4096]) / 50:
            other = "a binary file"
        if wide := re.match(rb"([\t-~]\0){4}|(\0[\t-~]){4}", start):
            hint = f" Use {option('encoding', 'utf-16-le' if wide[1] else 'utf-16-be')} if it is text."
    if other is not None:
        raise InputError(
            f"Cannot read {file.name}: it is {other}. The formats that are read are CSV and other delimited text, "
            "Excel workbooks, Parquet, Feather and Arrow, JSON records, Stata, SPSS and SAS, "
            f"plain or packed with gzip, bz2, xz or zip.{hint}"
        )
    return Format.DELIMITED
