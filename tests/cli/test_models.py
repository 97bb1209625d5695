import csv
import datetime
import gzip
import io
import json
import os
import pty
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from oracle import TEN_X, TEN_Y, Exact
from pytest import approx
from tables.forms import FORMS

import gradfit
from gradfit.cli.main import run

TEN = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(TEN_X, TEN_Y, strict=True))
GRADFIT = [sys.executable, "-m", "gradfit"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_prints_the_table_and_strict_json(command, write):
    path = write(TEN)
    status, out, err = command("fit", path)
    assert (status, err, out) == (0, "", f"{gradfit.fit(path)}\n") and "0.50909091" in out
    fit = json.loads(command("fit", path, "--json")[1], parse_constant=pytest.fail)
    assert fit == gradfit.fit(path).to_dict()
    assert (fit["status"], fit["optimizer"], fit["rows_read"], fit["rows_used"]) == ("converged", "auto", 10, 10)
    expected = {"std_error": 0.064, "t": 3.81, "p": 0.005, "lower": 0.097, "upper": 0.392}
    assert fit["inference"]["(Intercept)"] == approx(expected, rel=0.04)


def test_the_history_file_has_every_step(command, write, tmp_path):
    arguments = "--learning-rate", "0.01", "--steps", "2", "--cost", "ssr", "--start", "-0,0", "--history", "steps.csv"
    assert command("fit", write("cost,y\n1,2\n2,4\n4,7\n"), *arguments)[0] == 0
    steps = pl.read_csv(tmp_path / "steps.csv")
    assert steps.columns == ["step", "cost", "(Intercept)", "cost_2"]
    assert steps.to_numpy()[:2] == approx(np.array([[0, 69, 0, 0], [1, 19.5788, 0.26, 0.76]]))


def test_demo_version_and_help(command):
    assert "zone[south]" in command("demo")[1]
    assert command("--version")[1] == f"gradfit {gradfit.__version__}\n"
    for name in ("fit", "predict", "score", "update", "explain", "compare"):
        assert f"Examples:\n    gradfit {name} " in command(name, "--help")[1]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("x,y\n1,2\n2,inf\n3,4\n", [], "line 3"),
        ("x,y\n1,2\n2\n3,4\n", [], "ine 3"),
        ("x,y\n", [], "no rows"),
        ("x,y\n1,2\n", [], "only one row"),
        ("x,y\n1,2\n2,3\nthree,4\n4,5\n", [], "'x' in line 4"),
        ("x,y\n10.5,2\n-,4\n-,6\n12,8\n-,9\n", [], "--na -"),
        ("x,y\nJan-23,2\nFeb-23,4\nMar-23,6\n", [], "--date-format"),
        ("x,y\n1,yes\n2,no\n3,yes\n", [], "The target must be a number, and 'y' holds labels such as 'yes' and 'no'"),
        ("x,y\nab,1\ncd,2\nab,3\n", ["--degree", "2"], "--degree does not apply"),
        ("x,z,y\n1,1,1\n2,1,3\n", ["--formula", "y ~ x", "--categorical", "z"], "does not use"),
        (TEN, ["--date-format", "%d/%m/%Y"], "fits none of the columns"),
        (TEN, ["--label-case", "merge"], "no feature is a category"),
        (TEN, ["--target", "z"], "no column 'z'"),
        (TEN, ["--learning-rate", "-0.1"], "--learning-rate must be"),
        (TEN, ["--steps", "5"], "--steps does not apply"),
        (TEN, ["--rate", "5"], "--rate"),
        (TEN, ["--bounds", "x=2:1"], "crossed"),
        (TEN, ["--save", "table.csv"], "is an input"),
        (TEN, ["--history", "./table.csv"], "is an input"),
        (TEN, ["--save", "a.csv", "--history", "a.csv"], "Two outputs"),
        (TEN, ["--save", "no/model.json"], "does not exist"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(command, write, text, arguments, message):
    path = write(text)
    status, out, err = command("fit", path, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert path.read_text() == text


def test_divergence_has_status_1_and_leaves_the_old_model(command, write):
    model = write("old", "model.json")
    status, out, err = command("fit", write(TEN), "--learning-rate", "1", "--save", model, "--json")
    assert (status, json.loads(out)["status"], model.read_text()) == (1, "diverged", "old")
    assert "stable limit, 0.4831" in err and "--standardize" in err


def test_predict_keeps_every_row_and_column_and_says_why_a_row_is_blank(command, write, tmp_path):
    command(
        "fit", write("zone,x,y\nnorth,0,10\nnorth,1,12\nsouth,0,20\nsouth,1,22\n"), "--target", "y", "--save", "m.json"
    )
    new = write("prediction,x,zone\n=1+1,0.50,south\nb,1,east\nc,,north\nd,lots,north\ne,-1,north\n", "new.csv")
    status, out, err = command("predict", "m.json", new)
    rows = rows_of(out)
    assert [row["prediction"] for row in rows] == ["'=1+1", *"bcde"] and rows[0]["x"] == "0.50"
    assert [row["prediction_2"] for row in rows] == ["21.0", "", "", "", "8.0"]
    for row, reason in zip(rows[1:4], ["unseen level 'east'", "'x' is missing", "lots"], strict=True):
        assert reason in row["problem"]
    assert status == 0 and "3 of 5 rows" in err
    command("predict", "m.json", new, "--output", "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["prediction_2"].to_list() == [21, None, None, None, 8]
    assert rows_of(command("predict", "m.json", "--at", "x=2,zone=south")[1])[0]["prediction"] == "24.0"
    assert [command("predict", "m.json", new, "--output", path)[0] for path in (new, "m.json")] == [2, 2]


def test_intervals_scores_and_updates_from_a_saved_model(command, write):
    command("fit", write("x,y\n1,2\n2,4\n3,6\n"), "--save", "m.json", "--keep-summary")
    later = write("y;x\n7;4\n8;5\n9;6\n", "later.csv")
    score = json.loads(command("score", "m.json", later, "--json")[1])
    assert [score[key] for key in ("r_squared", "rmse", "mae", "rows_used")] == approx([-6, (14 / 3) ** 0.5, 2, 3])
    updated = json.loads(command("update", "m.json", later, "--save", "new.json", "--json")[1])
    assert [updated["intercept"], updated["coefficients"]["x"]] == approx([1.2, 48 / 35])
    (row,) = rows_of(command("predict", "new.json", "--at", "x=3.5", "--interval", "confidence")[1])
    reach = 2.7764451 * (38 / 35 / 4 / 6) ** 0.5
    assert [float(row[key]) for key in ("lower", "prediction", "upper")] == approx([6 - reach, 6, 6 + reach])
    assert command("update", "m.json", later, "--save", "m.json")[0] == 2


def test_an_ambiguous_date_is_predicted_as_in_the_training_file(command, write):
    command("fit", write("day,y\n01/01/2020,0\n13/01/2020,12\n21/01/2020,20\n"), "--save", "m.json")
    assert float(
        rows_of(command("predict", "m.json", write("day\n03/02/2020\n", "new.csv"))[1])[0]["prediction"]
    ) == approx(33)


def random_table(draw):
    rows = range(draw.randint(12, 30))
    columns = {
        "size": [1234.5, *(round(draw.uniform(-3000, 3000), 2) for _ in rows[1:])],
        "day": [datetime.date(2023, 1, 25) + datetime.timedelta(row and draw.randrange(700)) for row in rows],
        "town": [("Évora", "Köln", "Malmö")[row % 3] for row in rows],
        "price": [round(draw.uniform(0, 9000), 1) for _ in rows],
    }
    columns["size"][5] = None
    days = [(day - datetime.date(1970, 1, 1)).days for day in columns["day"]]
    design = np.array(
        [
            [size or 0, day, town == "Malmö", town == "Évora"]
            for size, day, town in zip(columns["size"], days, columns["town"], strict=True)
        ]
    )
    expected = Exact(np.delete(design, 5, 0), np.delete(columns["price"], 5)).parameters
    return columns, expected, expected[0] + design @ expected[1:]


@pytest.mark.parametrize("form", FORMS)
def test_random_tables_in_every_form_fit_and_predict_as_the_clean_one(command, tmp_path, form):
    draw = random.Random(form)
    for attempt in range(2):
        (folder := tmp_path / str(attempt)).mkdir()
        columns, expected, predicted = random_table(draw)
        status, out, err = command(
            "fit", FORMS[form](folder, columns), "--target", "price", "--save", "m.json", "--json"
        )
        assert status == 0, err
        assert [json.loads(out)["intercept"], *json.loads(out)["coefficients"].values()] == approx(expected, rel=1e-12)
        other = FORMS[form if attempt else draw.choice(list(FORMS))](folder, columns)
        out = command("predict", "m.json", other)[1]
        rows = csv.DictReader(io.StringIO(out), delimiter=out.partition("prediction")[2][0])
        found = [float(row["prediction"].replace(",", ".") or "nan") for row in rows]
        assert found == approx([*predicted[:5], np.nan, *predicted[6:]], nan_ok=True)


@pytest.mark.parametrize("name", ["table.csv.gz", "table.parquet"])
def test_a_truncated_file_gives_an_error_and_no_model(command, tmp_path, name):
    frame, path = pl.DataFrame(np.random.default_rng(0).normal(size=(40_000, 2))), tmp_path / name
    frame.write_parquet(path) if "parquet" in name else path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
    path.write_bytes(path.read_bytes()[:-2000])
    status, _, err = command("fit", name, "--save", "m.json")
    assert status == 2 and name in err and list(tmp_path.iterdir()) == [path]


def test_an_unreachable_scheduler_gives_an_error_and_no_model(command, write, tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit.passes.dask._CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, err = command(
            "fit", write(TEN), "--dask", f"127.0.0.1:{closed.getsockname()[1]}", "--save", "m.json"
        )
    assert status == 2 and "Cannot reach" in err and not (tmp_path / "m.json").exists()


def test_dask_local_runs_a_cluster_of_its_own(write):
    done = subprocess.run([*GRADFIT, "fit", write(TEN), "--dask", "local", "--json"], capture_output=True, text=True)
    assert (done.returncode, done.stderr, json.loads(done.stdout)["intercept"]) == (0, "", approx(0.24454545))


@pytest.mark.parametrize("piped", [False, True])
def test_a_disk_that_fills_gives_an_error_and_leaves_nothing(write, tmp_path, piped):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    path, environment = write(TEN), os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    arguments = [*GRADFIT, "fit", "-" if piped else path, "--save", tmp_path / "m.json"]
    done = subprocess.run(arguments, input=TEN, capture_output=True, text=True, preexec_fn=no_room, env=environment)
    assert done.returncode == 2 and "Cannot" in done.stderr and "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_long_run_shows_progress_and_ctrl_c_leaves_nothing_behind(write, tmp_path):
    model, (screen, terminal) = write("old", "model.json"), pty.openpty()
    arguments = [*GRADFIT, "fit", "-", "--learning-rate", "1e-9", "--steps", "50000000", "--save", model]
    environment = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm"}

    def listening():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stderr=terminal, env=environment, preexec_fn=listening
    ) as process:
        os.close(terminal)
        process.stdin.write(TEN.encode())
        process.stdin.close()
        shown, deadline = b"", time.monotonic() + 60
        while b"Descending" not in shown and time.monotonic() < deadline:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert b"Descending" in shown and process.returncode == 130
    assert model.read_text() == "old" and list(tmp_path.iterdir()) == [model]


def test_a_closed_pipe_is_no_error_message(command, write):
    command("fit", write(TEN), "--save", "m.json")
    new = write("x\n" + "1.5\n" * 200_000, "new.csv")
    done = subprocess.run(
        f"{' '.join(GRADFIT)} predict m.json {new} | head -n 1", shell=True, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("x,prediction,problem\n", "")


def test_a_model_remembers_what_meant_missing(command, write):
    path = write("x,y\n1,2\n2,4\n3,6\n-999,8\n")
    command("fit", path, "--na", "-999", "--missing", "drop", "--keep-summary", "--save", "m.json")
    assert rows_of(command("predict", "m.json", "--at", "x=-999")[1])[0]["problem"] == "'x' is missing"
    assert json.loads(command("score", "m.json", path, "--json")[1])["rows_used"] == 3
    assert json.loads(command("update", "m.json", path, "--save", "n.json", "--json")[1])["coefficients"] == approx(
        {"x": 2}
    )


def test_a_point_on_the_command_line_is_a_decimal_point(command, write):
    command("fit", write("x;y\n1,5;3\n2,5;5\n3,5;7\n"), "--save", "m.json")
    for setting, expected in (("x=2.125", 4.25), ('"x=2,5"', 5)):
        assert float(rows_of(command("predict", "m.json", "--at", setting)[1])[0]["prediction"]) == approx(expected)


def test_files_without_headers_match_only_if_their_columns_line_up(command, write):
    path, new = write("3,1,4\n5,2,4.5\n7,3,9\n9,4,8\n"), write("1,9\n2,3\n", "new.csv")
    command("fit", path, "--target", "column_1", "--features", "column_2", "--save", "first.json")
    status, _, err = command("predict", "first.json", new)
    assert status == 2 and "Add a header line that names 'column_2'" in err
    command("fit", path, "--save", "last.json")
    assert len(rows_of(command("predict", "last.json", new)[1])) == 2


def test_months_are_dates_and_a_bare_row_of_sums_is_left_out(command, write):
    fit = json.loads(command("fit", write("month,y\nJan 2023,0\nFebruary 2023,31\nMar 2023,59\n"), "--json")[1])
    assert fit["coefficients"] == approx({"month": 1})
    path = write("city,x,y\nA,1,2\nB,2,4\nC,3,6.5\nD,4,8\n,10,20.5\n")
    assert "Left out line 6" in command("fit", path, "--target", "y", "--features", "x")[1]
    path = write("city,x,y\nA,1,2\nB,2,4\nC,3,6.5\nD,4,8\n,10,21\n")
    assert "5 of 5 rows used" in command("fit", path, "--target", "y", "--features", "x")[1]


def test_redirected_output_is_utf_8_whatever_the_locale(write):
    arguments = [*GRADFIT, "explain", write(TEN)]
    done = subprocess.run(arguments, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "θ" in done.stdout.decode("utf-8") and b"\\u03b8" not in done.stdout


def test_patterns_are_expanded_on_windows_where_no_shell_does_it(write, tmp_path, monkeypatch, capsys):
    write(TEN, "house1.csv"), write(TEN, "house2.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["gradfit", "fit", "hous*.csv", "--json"])
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert run() == 0 and json.loads(capsys.readouterr().out)["rows_used"] == 20


def test_predict_and_explain_print_json_on_request(command, write):
    command("fit", write("x,y\n1,3\n2,5\n4,9\n"), "--save", "m.json")
    pl.DataFrame({"x": [3.0, np.nan], "day": [datetime.date(2024, 1, 2)] * 2}).write_parquet("new.parquet")
    columns = json.loads(command("predict", "m.json", "new.parquet", "--json")[1], parse_constant=pytest.fail)
    assert columns["prediction"] == [approx(7), None] and columns["day"] == ["2024-01-02"] * 2
    assert json.loads(command("predict", "m.json", "--at", "x=5", "--json")[1])["prediction"] == [approx(11)]
    assert json.loads(command("explain", "table.csv", "--json")[1])["steps"][0]["gradient"] == approx(
        [-17 / 3, -49 / 3]
    )
    assert command("predict", "m.json", "--at", "x=5", "--json", "-o", "out.csv")[0] == 2
    assert command("explain", "table.csv", "--json", "--format", "latex")[0] == 2
