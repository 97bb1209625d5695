import json
from pathlib import Path

import pytest

from gradfit.cli.main import run

POINTS = "x,y\n1,2\n2,4\n4,7\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("points.csv").write_text(POINTS)


@pytest.mark.parametrize(
    ("form", "expected"),
    [("text", "= -40.44\n"), ("markdown", "## Step 2"), ("latex", r"\end{document}"), ("json", "[-26.0, -76.0]")],
)
def test_explain_prints_each_format(capsys, form, expected):
    assert run(f"explain points.csv --learning-rate 0.01 --cost ssr --steps 2 --matrix --format {form}".split()) == 0
    assert expected in capsys.readouterr().out


def test_divergence_is_a_lesson_and_exits_with_zero(capsys):
    assert run(["explain", "points.csv", "--learning-rate", "1"]) == 0
    assert "add --standardize" in capsys.readouterr().out
    assert run(["compare", "points.csv", "--learning-rates", "0.1,1", "--json", "--plot", "rates.pdf"]) == 0
    assert [each["status"] for each in json.loads(capsys.readouterr().out)["runs"]] == ["converged", "diverged"]
    assert Path("rates.pdf").read_bytes().startswith(b"%PDF")


def test_fit_writes_a_plot_and_a_report_and_prints_what_it_would_without_them(capsys):
    Path("points.csv").write_text(POINTS + "5,7\n6,12\n")
    run(["fit", "points.csv"])
    alone = capsys.readouterr().out
    assert run(["fit", "points.csv", "--plot", "fit.png", "--panels", "fit,cost", "--report", "fit.html"]) == 0
    assert capsys.readouterr().out == alone
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert "Durbin-Watson" in Path("fit.html").read_text("utf-8")


def test_a_run_that_diverges_still_gets_its_pictures_but_no_model(capsys):
    outputs = "--plot fit.png --panels cost --animate fit.gif --history steps.csv --save model.json"
    assert run(f"fit points.csv --learning-rate 1 --anova {outputs}".split()) == 1
    assert capsys.readouterr().err.startswith("Diverged")
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG") and Path("fit.gif").read_bytes().startswith(b"GIF")
    assert Path("steps.csv").exists() and not Path("model.json").exists()


@pytest.mark.parametrize(
    ("command", "status", "reason"),
    [
        ("fit points.csv --save old.json --learning-rate 1", 1, "Diverged"),
        ("fit points.csv --plot old.png --report old.html --history steps.parquet.gz", 2, "format"),
        ("fit points.csv --save old.json --plot fit.gif", 2, ".png, .svg or .pdf"),
        ("fit points.csv --plot old.png --report fit.pdf", 2, ".html"),
        ("fit points.csv --plot old.png --report nowhere/fit.html", 2, "does not exist"),
        ("fit points.csv --save old.json --plot old.png --panels path", 2, "--l1 cv"),
        ("fit points.csv --save old.png --plot old.png", 2, "Two outputs"),
        ("fit points.csv --plot old.png --animate fit.mp4", 2, ".gif"),
        ("explain points.csv --notation phi", 2, "--notation must be one of"),
        ("fit points.csv --panels fit", 2, "only with --plot"),
        ("fit old.html --report old.html", 2, "is an input"),
        ("compare old.png --plot old.png", 2, "is an input"),
        ("compare points.csv --plot old.png --optimizers newton", 2, "--optimizers must be one of"),
        ("explain points.csv --format pdf", 2, "--format must be one of"),
        ("explain points.csv --steps 1e6", 2, "At most 5,000 --steps"),
    ],
)
def test_a_failed_command_says_why_and_leaves_every_file_as_it_was(capsys, command, status, reason):
    for name in ("old.json", "old.png", "old.html"):
        Path(name).write_text(POINTS)
    assert run(command.split()) == status
    assert reason in capsys.readouterr().err
    assert [path.read_text() for path in Path().iterdir()] == [POINTS] * 4
