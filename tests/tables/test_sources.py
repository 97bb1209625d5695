import datetime
import decimal
import errno
import gzip
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from tables.forms import FORMS
from tables.reading import day, read

from gradfit import InputError, limits, progress
from gradfit.options.groups import ReadingOptions
from gradfit.tables import is_table, open_table
from gradfit.tables.formats import columnar

COLUMNS = {"x": [1.5, None], "z": ["a", "b"], "d": [datetime.date(2024, 1, 2), None]}
VALUES = {"x": [1.5, None], "z": ["a", "b"], "d": [day(2024, 1, 2), None]}
LONG = {"x": [float(row) for row in range(2000)], "z": [f"k{row % 7}" for row in range(2000)]}


@pytest.mark.parametrize(
    "make", [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table, lambda columns: pl.DataFrame(columns).to_dicts()]
)
def test_every_kind_of_frame_gives_the_same_values(make):
    assert is_table(make(COLUMNS))
    assert read(make(COLUMNS)).values == VALUES


def test_arrays_are_not_tables_and_asking_loads_no_frame_library():
    assert not any(map(is_table, [np.ones((2, 2)), [[1, 2]], [], [1.0], pd.Series([1]), None]))
    code = "import sys; from gradfit.tables import is_table; is_table([1]); sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_pandas_types_convert_without_pyarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from gradfit.options.groups import ReadingOptions
from gradfit.tables import open_table
frame = pd.DataFrame({
    0: pd.array([1, None], "Int64"), "s": ["a", None], "c": pd.Categorical([20, None]), "b": pd.array([True, None]),
    "t": pd.to_datetime(["1970-01-02 07:00+01:00", None]), "o": [1.125, "?"], "w": pd.to_timedelta(["36h", None]),
})
with open_table(frame, ReadingOptions()) as table:
    print(table.columns[0], next(table.batches(table.types(table.columns))).frame[list(table.columns)].rows())
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert printed.stdout == f"0 {[(1.0, 'a', '20', 'true', 1.25, 1.125, 1.5), (None,) * 7]}\n", printed.stderr


def test_stored_types_become_numbers_dates_and_labels():
    result = read(
        {
            "money": pl.Series([decimal.Decimal("1.25"), None]),
            "small": np.array([0.5, np.nan], np.float32),
            "stamp": np.array(["1970-01-01T12", "NaT"], "datetime64[h]"),
            "level": pl.Series(["10", "NA"], dtype=pl.Categorical),
            "gaps": [float("nan"), None],
        }
    )
    assert [values[0] for values in result.values.values()] == [1.25, 0.5, 0.5, "10", None]
    assert [values[1] for values in result.values.values()] == [None] * 5
    assert [column.kind for column in result.types.values()] == ["number", "number", "date", "label", "empty"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'y' has 1 value, but 'x' has 2"),
        ({"x": [1.0, float("inf")]}, "row 2: 'inf' is infinite"),
        ({"x": []}, "no rows"),
        ({}, "no columns"),
        ({"x": np.ones((2, 2))}, "2 dimensions"),
        (pl.DataFrame({"x": [[1], [2]]}), "'x' holds List"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "repeated"),
        (pl.LazyFrame({"x": ["a"]}).cast(pl.Int64), "query failed"),
        ([{"x": 1}, 2], "Row 2 is not a dict"),
    ],
)
def test_an_unusable_frame_is_named(data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_json_lines_may_add_keys_late_and_hold_pythons_nan(saved):
    result = read(saved('{"x": 1}\n\n{"x": NaN, "y": "a"}\n{"x": 1.125}\n', "t.jsonl"))
    assert result.values == {"x": [1, None, 1.125], "y": [None, "a", None]}
    assert result.batches[0].places.of(2).startswith("line 4")


def workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


def test_a_sheet_is_chosen_by_name_or_number(tmp_path):
    path = workbook(tmp_path / "b.xlsx", {"A": [["x"], [1]], "Second": [["x"], [2]], "Void": []})
    assert "from 1 to 3" in read(path).notes["other-sheets"]
    assert read(path, sheet="second").values == read(path, sheet="2").values == {"x": [2]}
    with pytest.raises(InputError, match="Did you mean 'Second'"):
        read(path, sheet="Secnd")
    with pytest.raises(InputError, match="empty"):
        read(path, sheet="Void")


def test_stored_numbers_among_text_keep_their_value(tmp_path):
    rows = [["x", "y", "z"], [1.234567890123e-12, "1.234,5", 1.234], ["?", "2.000", "1,5"]]
    path = workbook(tmp_path / "b.xlsx", {"A": rows})
    assert read(path, ["x", "y"]).values == {"x": [1.234567890123e-12, None], "y": [1234.5, 2000]}
    assert read(path, ["z"], decimal=",").values == {"z": [1.234, 1.5]}
    with pytest.raises(InputError, match="row 3 "):
        read(path, ["z"])


def test_files_match_by_name_and_each_has_its_own_style(saved, tmp_path):
    pl.DataFrame({"y": [6], "x": [5.5]}).write_parquet(tmp_path / "c.parquet")
    paths = [saved("x,y\n1.5,\n", "a.csv"), saved("x,y\n", "none.csv"), saved("Title\nY;X\n4;3,5\n", "b.csv")]
    paths.append(tmp_path / "c.parquet")
    assert read(paths).values == {"x": [1.5, 3.5, 5.5], "y": [None, 4, 6]}
    batches = read(paths, keep_raw=True).batches
    assert [batch.start for batch in batches] == [0, 1, 2]
    assert pl.concat(batch.raw for batch in batches).rows() == [("1.5", None), ("3,5", "4"), ("5.5", "6")]


def test_one_file_settles_the_dates_of_another(saved):
    paths = [saved("d,y\n01/02/2024,1\n", "a.csv"), saved("d,y\n13/02/2024,1\n", "b.csv")]
    assert read(paths).values["d"] == [day(2024, 2, 1), day(2024, 2, 13)]


def test_a_file_with_other_columns_is_named(saved):
    with pytest.raises(InputError, match=r"b\.csv.* lacks 'y' and adds 'z'"):
        read([saved("x,y\n1,2\n", "a.csv"), saved("x,z\n1,2\n", "b.csv")])


def test_a_parquet_folder_is_read_in_order_with_its_partition_columns(tmp_path):
    for year, part, values in [(2023, 10, [2]), (2023, 2, [1]), (2024, 0, []), (2024, 1, [3])]:
        (tmp_path / f"year={year}").mkdir(exist_ok=True)
        pl.DataFrame({"x": values}, {"x": pl.Int64}).write_parquet(tmp_path / f"year={year}" / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path).values == {"x": [1, 2, 3], "year": [2023, 2023, 2024]}


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("text", [{}, {"label": ["north", "south"] * 500}], ids=["numbers", "labels"])
def test_large_row_groups_are_read_in_slabs(tmp_path, monkeypatch, small_blocks, small, text):
    monkeypatch.setattr(columnar, "STRIPE_CELLS", 3000)
    monkeypatch.setattr(columnar, "is_small", lambda size, columns: small)
    columns = {f"x{index}": [float(index * row) for row in range(1000)] for index in range(8)} | text
    assert read(FORMS["parquet"](tmp_path, columns)).values == columns


@pytest.mark.parametrize("form", ["clean", "gzip", "parquet", "xlsx", "json-lines"])
def test_standard_input_is_spooled_and_removed(form, tmp_path, monkeypatch):
    data = FORMS[form](tmp_path, COLUMNS).read_bytes()
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read("-").values == VALUES
    assert list(spool.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/fd")
def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, b"x,y\n1,2\n")
    os.close(into)
    assert read(f"/dev/fd/{out}").values == {"x": [1], "y": [2]}
    os.close(out)


def test_a_full_disk_while_spooling_is_named_and_leaves_nothing(tmp_path, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x\n1\n")))
    monkeypatch.setattr(shutil, "copyfileobj", fill)
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        read("-")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("form", "splits"),
    [
        *((form, True) for form in ("clean", "crlf", "all-quoted", "totals", "title", "parquet")),
        *((form, False) for form in ("gzip", "utf-16", "cr", "json-lines")),
    ],
)
def test_pickled_parts_hold_every_row_once_and_in_order(form, splits, tmp_path, small_blocks):
    with open_table(FORMS[form](tmp_path, LONG), ReadingOptions()) as table:
        types, parts = table.types(table.columns), pickle.dumps(table.parts(5))
    frames = [batch.frame for part in pickle.loads(parts) for batch in part.batches(types)]
    assert pl.concat(frames).to_dict(as_series=False) == LONG
    assert len(pickle.loads(parts)) == (5 if splits else 1)
    assert b"k6" not in parts


def test_parts_never_cut_a_cell_of_several_lines(saved, small_blocks):
    with open_table(saved("x,z\n" + '1,"a\n2,b\n3,c"\n' * 500), ReadingOptions()) as table:
        types = table.types(["x"])
        assert [x for part in table.parts(7) for batch in part.batches(types) for x in batch.frame["x"]] == [1] * 500


def test_a_part_names_the_line_of_the_whole_file(saved, small_blocks):
    with open_table(saved("x,y\n" + "1,2\n" * 900 + "3,few\n"), ReadingOptions()) as table:
        types = table.types(["y"])
        with pytest.raises(InputError, match="line 902 "):
            list(table.parts(4)[-1].batches(types))


def test_progress_rises_to_the_end(tmp_path, small_blocks):
    shares = []
    token = progress.listener.set(lambda task, share: shares.append(share))
    read(FORMS["clean"](tmp_path, LONG))
    progress.listener.reset(token)
    assert len(shares) > 5 and shares == sorted(shares) and shares[-1] == 1


@pytest.mark.parametrize(
    ("form", "message"),
    [("gzip", "gzip data is truncated"), ("parquet", "truncated"), ("xlsx", "damaged"), ("json-lines", "line 2000")],
)
def test_a_truncated_file_is_named(form, message, tmp_path):
    path = FORMS[form](tmp_path, LONG)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (bytes(range(256)) * 4, {}, "binary file"),
        (b"\0\1\2\3" * 50, {}, "binary file"),
        (gzip.compress(b"", mtime=0), {}, "empty"),
        (b"x\n1\n", {"encoding": "klingon"}, "Unknown encoding 'klingon'"),
        (b"x\n1\n\xe9\n", {"encoding": "utf-8"}, "line 3 .* encoding='cp1252'"),
        (b"x\n1\n", {"sheet": "A"}, "sheet does not apply"),
        (b"x\n1\n", {"skip_rows": 5}, "empty below the skipped lines"),
        (b"x\n1\n", {"categorical": ("y",)}, "no column 'y'"),
        (b'{"x": 1}\n[2]\n', {}, "not a whole JSON object"),
        (b'[{"x": 1}, 2]', {}, "Row 2 is not a dict"),
        (b"x\n1\n", {"na": ("NA",), "not_na": ("NA",)}, "in both"),
        (b"x\n1\n", {"header": False, "header_rows": 2}, "header_rows does not apply"),
    ],
)
def test_an_unreadable_file_is_named(content, options, message, saved):
    with pytest.raises(InputError, match=message):
        read(saved(content), **options)


def test_a_wrong_path_or_option_is_named(saved, tmp_path):
    saved("x\n1\n", "houses.csv")
    with pytest.raises(InputError, match=r"no such file\. Did you mean 'houses\.csv'"):
        read(tmp_path / "house.csv")
    with pytest.raises(InputError, match="holds no Parquet files"):
        read(tmp_path)
    with pytest.raises(InputError, match="separator does not apply"):
        read(COLUMNS, separator=";")


def test_input_past_a_limit_is_refused(saved, tmp_path):
    with pytest.raises(InputError, match="20,001 columns"):
        read(saved(("1," * limits.COLUMNS + "1\n") * 2))
    with pytest.raises(InputError, match=r"line 3 .* longer than the limit"):
        read(saved(gzip.compress(b"x\n1\n" + b"a" * 4 * limits.LINE_BYTES, 1)))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match=r"Unpacked.* the limit"):
        read(tmp_path / "far.xlsx")


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 100_000)
    path = FORMS["xlsx"](tmp_path, LONG)
    assert path.stat().st_size < 100_000
    with pytest.raises(InputError, match="Unpacked"):
        read(path)


def test_a_small_file_is_parsed_once(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text("x,n,zone\n1.5,2,north\n2.25,,south\n-3.0,7,north\n")
    parses, read_csv = [], pl.read_csv
    monkeypatch.setattr(pl, "read_csv", lambda *given, **options: parses.append(1) or read_csv(*given, **options))
    with open_table(path, ReadingOptions()) as table:
        (batch,) = table.batches(table.types(table.columns))
    assert batch.frame[list(table.columns)].rows() == [(1.5, 2, "north"), (2.25, None, "south"), (-3, 7, "north")]
    assert len(parses) == 1


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ("NA", None), ('"1,234.5"', 1234.5), ("1e30", 1e30)])
@pytest.mark.parametrize("usual", ["7", "7.25"])
def test_a_late_cell_may_be_unlike_the_first_ones(usual, late, value, tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n" + f"{usual},1.5\n" * 200 + f"{late},1.5\n")
    with open_table(path, ReadingOptions()) as table:
        (batch,) = table.batches(table.types(table.columns))
    assert batch.frame["x"].to_list() == [float(usual)] * 200 + [value]


def test_a_short_pandas_frame_of_many_types_keeps_each_column_in_its_place():
    pd = pytest.importorskip("pandas")
    kinds = ["float64", "int64", "float32", "uint8", "Int64", "float64", "int64", "object", ">f8"]
    frame = pd.DataFrame({f"x{at}": pd.Series([at, at + 20, 2 * at], dtype=kind) for at, kind in enumerate(kinds)})
    with open_table(frame, ReadingOptions()) as table:
        (batch,) = table.batches(table.types(table.columns))
    assert batch.frame.to_dict(as_series=False) == {f"x{at}": [at, at + 20, 2 * at] for at in range(9)}
