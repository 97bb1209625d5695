"""The ways people save a table. Each form writes the same columns into a folder and returns the file's path.

Columns hold floats, words or dates, and None for a missing cell. For every form to be unambiguous, give the table
two columns or more, a day after the 12th in each date column, and a number with one or two decimals.
"""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import unicodedata
import zipfile
from decimal import Decimal

import polars as pl
import pyreadstat
import xlsxwriter

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
SWAP_MARKS = str.maketrans(".,", ",.")


def digits(value, grouping=""):
    """Every digit of a float, with no exponent."""
    return format(Decimal(repr(float(value))), f"{grouping}f").removesuffix(".0")


def spelled(columns, number=digits, date=datetime.date.isoformat, word=str, missing=""):
    """The header and the rows, as text."""

    def cell(value):
        if value is None:
            return missing
        return (word if isinstance(value, str) else date if isinstance(value, datetime.date) else number)(value)

    return [list(columns), *([cell(value) for value in row] for row in zip(*columns.values(), strict=True))]


def text_form(
    name="table.csv",
    separator=",",
    line_end="\n",
    encoding="utf-8",
    quoting=csv.QUOTE_MINIMAL,
    rows=lambda rows, columns: rows,
    text=lambda text: text,
    **spelling,
):
    def write(folder, columns):
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=separator, lineterminator=line_end, quoting=quoting)
        writer.writerows(rows(spelled(columns, **spelling), columns))
        data = text(buffer.getvalue()).encode(encoding)
        (folder / name).write_bytes(gzip.compress(data) if name.lower().endswith(".gz") else data)
        return folder / name

    return write


def above(*lines, padded=False):
    return lambda rows, _: [[*line, *[""] * (len(rows[0]) - len(line)) * padded] for line in lines] + rows


def totals(columns):
    """A row of sums, labelled in the first column that is not numeric. None if they all are."""
    row = [
        float(sum(filter(None, values))) if any(isinstance(value, int | float) for value in values) else None
        for values in columns.values()
    ]
    if None not in row:
        return None
    row[row.index(None)] = "Total"
    return row


def with_totals(rows, columns):
    row = totals(columns)
    return [*rows, [digits(cell) if isinstance(cell, float) else cell for cell in row]] if row else rows


def aligned(folder, columns):
    rows = [[f'"{cell}"' if " " in cell else cell for cell in row] for row in spelled(columns, missing="NA")]
    width = max(len(cell) for row in rows for cell in row) + 2
    path = folder / "table.txt"
    path.write_text("".join("".join(cell.rjust(width) for cell in row) + "\n" for row in rows), encoding="utf-8")
    return path


def workbook_form(name="table.xlsx", title=False, total=False):
    def write(folder, columns):
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        if total and totals(columns):
            rows.append(totals(columns))
        with xlsxwriter.Workbook(folder / name, {"default_date_format": "dd/mm/yyyy"}) as book:
            sheet = book.add_worksheet("Data")
            if title:
                sheet.write(0, 1, "Quarterly report")
                book.add_worksheet("Notes").write(0, 0, "Nothing here")
            for index, row in enumerate(rows):
                sheet.write_row(index + 2 * title, int(title), row)
        return folder / name

    return write


def parquet_form(name):
    def write(folder, columns):
        pl.DataFrame(columns, strict=False).write_parquet(folder / name)
        return folder / name

    return write


def json_lines(folder, columns):
    records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    path = folder / "table.jsonl"
    path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
    return path


def json_array(folder, columns):
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    (folder / "table.json").write_text(json.dumps(records, default=str, indent=2))
    return folder / "table.json"


def frame_form(name, write):
    def form(folder, columns):
        write(pl.DataFrame(columns, strict=False), folder / name)
        return folder / name

    return form


def packed(form, suffix):
    def write(folder, columns):
        inner = form(folder, columns)
        path = inner.with_name(f"{inner.name}.{suffix}")
        if suffix == "zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.write(inner, f"data/{inner.name}")
                archive.writestr("README.txt", "About the data")
                archive.writestr(f"__MACOSX/data/._{inner.name}", "\0")
        else:
            path.write_bytes({"bz2": bz2, "xz": lzma, "gz": gzip}[suffix].compress(inner.read_bytes()))
        return path

    return write


def with_subtotals(rows, columns):
    """Two groups, each with its subtotal, and their total."""
    if len(rows) < 5 or not totals(columns):
        return rows
    halves = [{name: values[part] for name, values in columns.items()} for part in (slice(2), slice(2, None))]
    if any(
        totals(half).count("Total") != 1 or totals(half).index("Total") != totals(columns).index("Total")
        for half in halves
    ):
        return rows
    first, second = (["Subtotal" if cell == "Total" else cell for cell in with_totals([], half)[0]] for half in halves)
    return with_totals([*rows[:3], first, *rows[3:], second], columns)


def with_units_row(rows, columns):
    return [rows[0], [f"[unit {letter}]" for letter, _ in zip("abcdefgh", columns, strict=False)], *rows[1:]]


def with_row_names(rows, _):
    return [rows[0], *([f"r{number}", *row] for number, row in enumerate(rows[1:]))]


# The names of their columns cannot have spaces, or be long.
STATISTICAL_FORMS = {
    "stata": frame_form("table.dta", pyreadstat.write_dta),
    "spss": frame_form("table.sav", pyreadstat.write_sav),
    "sas-transport": frame_form("table.xpt", pyreadstat.write_xport),
}
FORMS = {
    "clean": text_form(),
    "tsv": text_form("table.tsv", "\t"),
    "space-aligned": aligned,
    "gzip": text_form("table.csv.gz"),
    "xlsx": workbook_form(),
    "xlsx-with-title": workbook_form(title=True),
    "xlsx-with-totals": workbook_form(total=True),
    "parquet": parquet_form("table.parquet"),
    "json-lines": json_lines,
    "json-array": json_array,
    "feather": frame_form("table.feather", lambda frame, path: frame.write_ipc(path, compression="zstd")),
    "arrow-stream": frame_form("table.arrows", pl.DataFrame.write_ipc_stream),
    **{suffix: packed(text_form(), suffix) for suffix in ("bz2", "xz", "zip")},
    "zipped-xlsx": packed(workbook_form(), "zip"),
    "gzipped-parquet": packed(parquet_form("table.parquet"), "gz"),
    "gzipped-json": packed(json_array, "gz"),
    "subtotals": text_form(rows=with_subtotals),
    "units-row": text_form(rows=with_units_row),
    "units": text_form(separator=";", number=lambda value: f"{digits(value)} mg/L"),
    "row-names": text_form(separator=";", quoting=csv.QUOTE_ALL, rows=with_row_names),
    "capital-csv": text_form("TABLE.CSV.GZ"),
    "capital-xlsx": workbook_form("TABLE.XLSX"),
    "capital-parquet": parquet_form("TABLE.PARQUET"),
    "brackets-in-name": text_form("table [1].csv"),
    "utf-8-mark": text_form(encoding="utf-8-sig"),
    "utf-16": text_form("table.txt", "\t", "\r\n", "utf-16"),
    "windows-1252": text_form(encoding="cp1252"),
    "crlf": text_form(line_end="\r\n"),
    "cr": text_form(line_end="\r"),
    "no-last-line-end": text_form(text=str.rstrip),
    "semicolons": text_form(separator=";"),
    "bars": text_form(separator="|"),
    "sep-line": text_form(separator=";", text=lambda text: "sep=;\n" + text),
    "all-quoted": text_form(quoting=csv.QUOTE_ALL),
    "space-before-quotes": text_form(quoting=csv.QUOTE_ALL, text=lambda text: text.replace('","', '", "')),
    "title": text_form(rows=above(["Sales by region"], [])),
    "padded-title": text_form(rows=above(["Sales by region"], [], padded=True)),
    "export-details": text_form(rows=above(["Source", "Head office"], ["Exported", "2024-01-31"], [])),
    "comments": text_form(text=lambda text: "# Measured in 2024, by hand\n# Second run\n" + text),
    "blank-rows": text_form(rows=lambda rows, _: [*rows[:2], [], *rows[2:], [], []]),
    "separator-rows": text_form(rows=lambda rows, _: [*rows, *[[""] * len(rows[0])] * 2]),
    "trailing-columns": text_form(rows=lambda rows, _: [[*row, "", ""] for row in rows]),
    "totals": text_form(rows=with_totals),
    "padded-names": text_form(rows=lambda rows, _: [[f" {name} " for name in rows[0]], *rows[1:]]),
    "capital-names": text_form(rows=lambda rows, _: [[name.upper() for name in rows[0]], *rows[1:]]),
    "decimal-commas": text_form(separator=";", number=lambda value: digits(value).translate(SWAP_MARKS)),
    "quoted-decimal-commas": text_form(number=lambda value: digits(value).translate(SWAP_MARKS)),
    "thousands-commas": text_form(number=lambda value: digits(value, ",")),
    "thousands-points": text_form(separator=";", number=lambda value: digits(value, ",").translate(SWAP_MARKS)),
    "thousands-spaces": text_form(
        separator=";", number=lambda value: digits(value, ",").replace(",", "\xa0").replace(".", ",")
    ),
    "exponents": text_form(number=lambda value: f"{value:.17E}"),
    "padded-numbers": text_form(number=lambda value: f"  {digits(value)} "),
    "plus-signs": text_form(number=lambda value: f"{float(value):+}"),
    "unicode-minus": text_form(number=lambda value: digits(value).replace("-", "−")),
    "dollars": text_form(number=lambda value: f"${digits(value, ',')}".replace("$-", "-$")),
    "euros": text_form(separator=";", number=lambda value: digits(value).translate(SWAP_MARKS) + " €"),
    "accountants": text_form(number=lambda value: f"({digits(-value)})" if value < 0 else digits(value)),
    **{f"missing-{word}": text_form(missing=word) for word in ("NA", "NaN", "null")},
    "missing-slash": text_form(missing="N/A"),
    "missing-question": text_form(missing="?"),
    "missing-excel": text_form(missing="#N/A"),
    "padded-labels": text_form(word=lambda word: f" {word}\xa0"),
    "decomposed-labels": text_form(word=lambda word: unicodedata.normalize("NFD", word)),
    "day-first": text_form(date=lambda day: f"{day:%d/%m/%Y}"),
    "month-first": text_form(date=lambda day: f"{day.month}/{day.day}/{day.year}"),
    "dotted-dates": text_form(date=lambda day: f"{day:%d.%m.%Y}"),
    "short-month-names": text_form(date=lambda day: f"{day.day}-{MONTHS[day.month - 1][:3]}-{day.year}"),
    "long-month-names": text_form(date=lambda day: f"{MONTHS[day.month - 1]} {day.day}, {day.year}"),
    "midnights": text_form(date=lambda day: f"{day}T00:00:00Z"),
}
