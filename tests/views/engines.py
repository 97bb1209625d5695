"""Each exported expression, run on the rows of a pandas frame by a program that knows nothing of gradfit."""

import datetime
import math
import sqlite3

import duckdb
import formulas
import numpy as np
import pandas as pd
import xlsxwriter


def records(rows):
    return [{name: None if pd.isna(cell) else cell for name, cell in row.items()} for row in rows.to_dict("records")]


def in_sqlite(result, rows, folder, **options):
    with sqlite3.connect(":memory:") as database:
        rows.to_sql("t", database)
        return [value for (value,) in database.execute(f"SELECT {result.equation('sql', **options)} FROM t")]


def in_duckdb(result, rows, folder, **options):
    query = f"SELECT {result.equation('sql', **options)} FROM t"
    return [value for (value,) in duckdb.from_df(rows).query("t", query).fetchall()]


def in_python(result, rows, folder, **options):
    names = {"math": math, "datetime": datetime}
    code = compile(result.equation("python", **options), "equation", "eval")
    return [eval(code, names | {"row": row}) for row in records(rows)]


def in_a_spreadsheet(result, rows, folder, **options):
    """Each row has a sheet of its own, since the formula is for row 2."""
    with xlsxwriter.Workbook(folder / "book.xlsx", {"remove_timezone": True}) as book:
        for number, row in enumerate(records(rows)):
            sheet = book.add_worksheet(f"ROW{number}")
            sheet.write_row(1, 0, row.values())
            sheet.write_formula("Z2", result.equation("excel", list(rows), **options))
    found = formulas.ExcelModel().loads(str(folder / "book.xlsx")).finish().calculate()
    values = [found[f"'[book.xlsx]ROW{number}'!Z2"].value[0, 0] for number in range(len(rows))]
    return [None if str(value) == "#N/A" else value for value in values]


def in_formulas(result, rows, folder, **options):
    """The same engine without a workbook, which is far quicker: the formula is parsed once."""
    function = formulas.Parser().ast(result.equation("excel", list(rows), **options))[1].compile()
    places = [ord(cell[0]) - ord("A") for cell in function.inputs]
    values = []
    for row in records(rows):
        cells = [_in_a_cell(cell) for cell in row.values()]
        values.append(np.ravel(function(*(np.array([[cells[place]]], object) for place in places)))[0])
    return [None if str(value) == "#N/A" else value for value in values]


def _in_a_cell(value):
    if value is None:
        return formulas.functions.sh.EMPTY
    if isinstance(value, datetime.date):
        moment = pd.Timestamp(value)
        value = (moment.tz_convert(None) if moment.tz else moment) - pd.Timestamp("1899-12-30")
    return value / pd.Timedelta(days=1) if isinstance(value, datetime.timedelta) else value
