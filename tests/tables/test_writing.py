import csv
import gzip
import io
import sys
from pathlib import Path

import polars as pl
import pyarrow.parquet
import pytest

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


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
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
@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
def test_a_full_disk_is_named(name, tmp_path):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(InputError, match="No space left"):
        write_table(FRAMES, tmp_path / name)


def test_another_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Use \.csv"):
        write_table(FRAMES, tmp_path / "o.xlsx")
