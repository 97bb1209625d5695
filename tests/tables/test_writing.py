import csv
import datetime
import gzip
import io
import sys
import zipfile
from pathlib import Path
from zoneinfo import ZoneInfo

import fastexcel
import polars as pl
import pyarrow.parquet
import pytest

import gradfit
from gradfit import InputError
from gradfit.tables import write_table

FRAMES = [pl.DataFrame({"z": ["a,b"], "p": [0.1 + 0.2]}), pl.DataFrame({"z": ["é"], "p": [1e-300]})]


@pytest.mark.parametrize(("name", "separator"), [("o.csv", ","), ("o.TSV", "\t"), ("o.csv.gz", ",")])
def test_text_output_has_one_header_and_every_digit(name, separator, tmp_path):
    write_table(iter(FRAMES), tmp_path / name)
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "rt", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert rows == [["z", "p"], ["a,b", "0.30000000000000004"], ["é", "1e-300"]]


def test_parquet_output_holds_every_frame(tmp_path):
    write_table(iter(FRAMES), tmp_path / "o.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "o.parquet").to_pydict() == {
        "z": ["a,b", "é"],
        "p": [0.1 + 0.2, 1e-300],
    }


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    formulas, numbers = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-inf"], ["-5", "+1,5", "-1e-3", "-1,234.5", "a=b"]
    write_table([pl.DataFrame({"=x": formulas + numbers})], None)
    cells = [cell for (cell,) in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert cells == ["'=x", *("'" + formula for formula in formulas), *numbers]


def test_a_terminal_is_sent_no_escapes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_table([pl.DataFrame({"z\x1b": ["\x1b[31mred"]})], None)
    assert capsys.readouterr().out == "z\\x1b\n\\x1b[31mred\n"


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
@pytest.mark.parametrize("error", [InputError("line 9 is ragged"), KeyboardInterrupt()])
def test_a_failure_among_the_frames_comes_out_as_itself_and_spares_the_old_file(name, error, saved, tmp_path):
    def frames():
        yield from FRAMES
        raise error

    path = saved("old", name)
    with pytest.raises(type(error)) as raised:
        write_table(frames(), path)
    assert raised.value is error
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full to stand for a full disk")
@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_a_full_disk_is_named(name, tmp_path):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(InputError, match="No space left"):
        write_table(FRAMES, tmp_path / name)


def test_another_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Use \.csv"):
        write_table(FRAMES, tmp_path / "o.xls")


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    columns = {"=f": ["=1+1", "http://a.b"], "zip": ["007", "12"], "x": ["1.5", None], "id": [10**18 + 1, 2]}
    columns |= {"day": [datetime.date(2024, 1, 2), None], "p": [0.25, None]}
    write_table([pl.DataFrame(columns)] * 2, tmp_path / "o.xlsx")
    stored = columns | {
        "x": [1.5, None],
        "id": ["1000000000000000001", "2"],
        "day": [datetime.datetime(2024, 1, 2), None],
    }
    found = fastexcel.read_excel(tmp_path / "o.xlsx").load_sheet(0).to_polars().to_dict(as_series=False)
    assert found == {name: cells * 2 for name, cells in stored.items()}
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "o.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_cell_too_long_for_a_workbook_is_not_cut_short(tmp_path):
    with pytest.raises(InputError, match="32,767 characters"):
        write_table([pl.DataFrame({"z": ["a" * 40_000]})], tmp_path / "o.xlsx")


@pytest.mark.parametrize(
    ("rows", "output", "written"),
    [
        ("x;n\n1,25;a\n", "o.csv", "x;n;prediction;problem\n1,25;a;2,5;\n"),
        ("x;n\n1.25;a\n", "o.csv", "x;n;prediction;problem\n1.25;a;2.5;\n"),
        ("x\n1,25\n", "o.csv", "x;prediction;problem\n1,25;2,5;\n"),
        ('x,n\n"1,25",a\n', "o.csv", 'x,n,prediction,problem\n"1,25",a,"2,5",\n'),
        ("x;n\n1,25;a\n", "o.tsv", "x\tn\tprediction\tproblem\n1,25\ta\t2,5\t\n"),
        ("x\tn\n1.25\ta\n", "o.txt", "x\tn\tprediction\tproblem\n1.25\ta\t2.5\t\n"),
        ("x\tn\n1.25\ta\n", "o.csv", "x,n,prediction,problem\n1.25,a,2.5,\n"),
    ],
)
def test_predictions_keep_the_separator_and_the_decimal_mark(rows, output, written, command, write, tmp_path):
    command("fit", write("x,y\n-1,-2\n1,2\n-1,-2\n1,2\n"), "--save", "m.json")
    assert command("predict", "m.json", write(rows, "new.txt"), "-o", output)[0] == 0
    assert (tmp_path / output).read_text() == written


def test_predict_shows_a_terminal_the_escapes_in_cells_and_in_reasons(command, write, monkeypatch):
    command("fit", write("x,y\n1,2\n2,4\n3,5\n"), "--save", "m.json")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, out, err = command("predict", "m.json", write("x,n\n1,\x1b[2J\n\x9b1m,b\n", "new.csv"))
    assert "\\x1b[2J" in out and not {"\x1b", "\x9b"} & set(out + err)


@pytest.mark.parametrize("output", ["o.xlsx", "o.csv"])
@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["1.5", "NA", "1e-05", "2"], {}, 3),
        (["1.10", "1.1", "1.2", "1.2"], {"categorical": "x"}, 0),
        ([datetime.datetime(2024, 1, 1, hour, tzinfo=ZoneInfo("Asia/Tokyo")) for hour in (1, 5, 9, 23)], {}, None),
        ([datetime.timedelta(hours=hours) for hours in (1, 30, 70.5, -2)], {}, None),
    ],
)
def test_written_rows_predict_the_same_when_read_back(cells, options, numbers, output, command):
    table = pl.DataFrame({"x": cells, "y": [1, 2, 4, 8]})
    result = gradfit.fit(table, "y ~ x", **options)
    result.save("m.json")
    for rows in (table, table[:1]):
        rows.write_parquet("t.parquet")
        assert command("predict", "m.json", "t.parquet", "-o", output)[0] == 0
        assert result.predict(output) == pytest.approx(result.predict(rows), nan_ok=True)
    table.write_parquet("t.parquet")
    command("predict", "m.json", "t.parquet", "-o", "o.xlsx")
    stored = fastexcel.read_excel("o.xlsx").load_sheet(0, dtypes="boolean").to_polars()["x"].count()
    assert numbers in (None, stored)
