"""Archives, damage, formats that are not read, and sources that do not hold still."""

import bz2
import lzma
import os
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
import zipfile

import numpy as np
import polars as pl
import pytest
from tables.forms import FORMS, STATISTICAL_FORMS
from tables.reading import read

import gradfit
from gradfit import InputError, limits
from gradfit.options.groups import ReadingOptions
from gradfit.tables import open_table

LONG = {"x": [row * 1.5 for row in range(500)], "z": [f"k{row % 7}" for row in range(500)]}


def test_a_zip_of_several_tables_lists_them_and_sheet_picks_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("d/red.csv", "x\n1\n")
        archive.writestr("../white.csv", "x\n2\n")
        archive.writestr("d/white.csv", "x\n3\n")
    with pytest.raises(InputError, match=r"'d/red\.csv' and 'd/white\.csv'.*sheet='d/red\.csv'"):
        read(tmp_path / "t.zip")
    found = [read(tmp_path / "t.zip", sheet=sheet).values["x"] for sheet in ("d/red.csv", "white.csv", "2")]
    assert found == [[1], [3], [3]]


@pytest.mark.parametrize("form", ["bz2", "xz", "zip", "feather", "arrow-stream", "json-array", *STATISTICAL_FORMS])
@pytest.mark.parametrize("share", [0.1, 0.55, 0.999])
def test_a_cut_file_is_named(form, share, tmp_path):
    path = (FORMS | STATISTICAL_FORMS)[form](tmp_path, LONG)
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share) - 1 | 1])
    with pytest.raises(InputError, match=r"truncated.* damaged"):
        read(path)


@pytest.mark.parametrize("form", ["bz2", "xz", "zip"])
def test_damage_inside_an_archive_is_named(form, tmp_path):
    path = FORMS[form](tmp_path, LONG)
    data = path.read_bytes()
    path.write_bytes(data[:300] + bytes(20) + data[320:])
    with pytest.raises(InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize("suffix", ["bz2", "xz", "zip"])
def test_an_archive_past_the_limit_is_refused_in_little_memory_and_leaves_nothing(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**22)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    path, zeros = tmp_path / f"t.{suffix}", b"0" * 2**21
    if suffix == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("t.csv", zeros * 10)
    else:
        path.write_bytes((bz2.compress(zeros) if suffix == "bz2" else lzma.compress(zeros, preset=0)) * 2000)
    tracemalloc.start()
    with pytest.raises(InputError, match="past the limit"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24 and list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"2 1:1 2:0.5\n4 1:2 3:1\n", "libsvm"),
        (b"<!DOCTYPE html>\n<html>", "HTML"),
        (b"SQLite format 3\0" + bytes(500), "binary"),
        (b"\x89HDF\r\n\x1a\n" + bytes(500), "binary"),
    ],
)
def test_another_format_is_met_with_the_list_of_those_that_are_read(content, named, saved):
    with pytest.raises(InputError, match=f"{named}.*Parquet.*Stata") as raised:
        read(saved(content, "t.data"))
    assert "encoding" not in str(raised.value)


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch, command):
    path = STATISTICAL_FORMS["stata"](tmp_path, LONG)
    gradfit.fit({"x": [1, 2, 3], "y": [2, 4, 5]}).save("m.json")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "gradfit[formats]" in command("fit", path)[2]
    assert "gradfit[formats]" in command("predict", "m.json", "--at", "x=1", "-o", "o.xlsx")[2]


@pytest.mark.parametrize("form", ["clean", "parquet"])
def test_a_file_replaced_between_two_passes_is_an_error(form, tmp_path):
    (tmp_path / "new").mkdir()
    path = FORMS[form](tmp_path, LONG)
    with (
        pytest.raises(InputError, match="changed while it was being read"),
        open_table(path, ReadingOptions()) as table,
    ):
        types = table.types(["x"])
        list(table.batches(types))
        FORMS[form](tmp_path / "new", LONG | {"x": LONG["x"][::-1]}).replace(path)
        list(table.batches(types))


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    "step",
    [pl.LazyFrame.unique, lambda query: query.group_by("x").len(), lambda query: query.select(pl.all().shuffle())],
)
def test_a_query_of_unsteady_order_gives_the_same_rows_in_every_pass(step, stored, tmp_path):
    query = pl.LazyFrame({"x": np.arange(20_000.0)})
    if stored:
        query.sink_parquet(tmp_path / "t.parquet")
        query = pl.scan_parquet(tmp_path / "t.parquet")
    with open_table(step(query), ReadingOptions()) as table:
        first, second = (pl.concat(batch.frame for batch in table.batches(table.types(["x"]))) for _ in range(2))
    assert first.equals(second) and first["x"].sort().to_list() == list(range(20_000))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_worker_gives_the_fit_or_says_to_spawn(saved):
    code = """
import multiprocessing, sys
import gradfit, gradfit.tables.forks
gradfit.tables.forks._PATIENCE = 0.5
def slope(data):
    try:
        return round(float(gradfit.fit(data, target="y").coefficients[0]), 6)
    except gradfit.InputError as error:
        return "spawn" in str(error)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        numbers = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 8, float("nan")]}
        print(*pool.map_async(slope, [sys.argv[1], numbers]).get(20), slope(sys.argv[1]))
"""
    path = saved("x,y\n1,2\n2,4\n3,5\n4,8\n")
    printed = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert printed.stdout == "1.9 1.9 1.9\nTrue 1.9 1.9\n", printed.stderr


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="there is no SIGHUP")
def test_a_hangup_leaves_no_spooled_input(tmp_path):
    command = [sys.executable, "-m", "gradfit", "fit", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while not list(tmp_path.glob("*/input")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        assert (process.wait(20), list(tmp_path.iterdir())) == (130, [])
