"""A column's name stays plain text in every output."""

import csv
import html
import json
import re
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib import rc_context

import gradfit
from gradfit.cli.main import run

NAMES = ["<script>alert(1)</script>", "[red]", "cost $a$", "a_b%|c", "\x1b[31mred\x07"]
SHOWN = [*NAMES[:-1], r"\x1b[31mred\x07"]
IN_LATEX = [
    r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
    "{[}red{]}",
    r"cost \$a\$",
    r"a\_b\%\textbar{}c",
    r"\textbackslash{}x1b{[}31mred\textbackslash{}x07",
]
TABLE = dict(zip(NAMES, np.random.default_rng(0).normal(size=(5, 12)), strict=True))
each_as_target = pytest.mark.parametrize(("target", "shown"), list(zip(NAMES, SHOWN, strict=True)), ids=range(5))


@pytest.fixture
def file(tmp_path):
    with (path := tmp_path / "names.csv").open("w", newline="") as lines:
        csv.writer(lines).writerows([NAMES, *zip(*TABLE.values(), strict=True)])
    return str(path)


def text_of(markup):
    assert "<script" not in markup
    return html.unescape(re.sub("<[^>]*>", "", markup))


@each_as_target
@pytest.mark.parametrize("command", ["fit", "explain", "compare"])
def test_a_terminal_shows_names_and_gets_no_escapes(file, capsys, command, target, shown):
    assert run([command, file, "--target", target, *["--steps", "2"] * (command != "fit")]) == 0
    printed = capsys.readouterr().out
    assert all(name in printed for name in ([shown] if command == "compare" else SHOWN))
    assert not {"\x1b", "\x07"} & set(printed)


@pytest.mark.parametrize("command", [["fit", "--json"], ["explain", "--format", "json"]])
def test_json_holds_the_exact_names(file, capsys, command):
    assert run([*command, file, "--target", NAMES[0]]) == 0
    printed = capsys.readouterr().out
    assert [json.loads(printed)["target"], *json.loads(printed)["coefficients"]] == NAMES
    assert "\x1b" not in printed


def test_the_history_file_holds_the_exact_names(file, tmp_path):
    assert run(["fit", file, "--target", NAMES[1], "--history", str(tmp_path / "steps.csv")]) == 0
    with (tmp_path / "steps.csv").open(newline="") as lines:
        assert next(csv.reader(lines))[3:] == [NAMES[0], *NAMES[2:]]


@each_as_target
def test_markdown_renders_names_as_text(target, shown):
    markdown = gradfit.explain(TABLE, target=target).to_markdown()
    rendered = MarkdownIt("commonmark").enable("table").render(markdown)
    assert shown in text_of(re.search("<h1>.*</h1>", rendered)[0])
    assert {text_of(cell) for cell in re.findall("<td.*</td>", rendered)} >= set(SHOWN)
    assert "$a$" not in markdown


def test_latex_escapes_names():
    latex = gradfit.explain(TABLE | {"温度": np.arange(12.0) ** 2}, target=NAMES[2]).to_latex()
    assert all(name in latex for name in IN_LATEX)
    assert latex.isascii()


@each_as_target
def test_a_notebook_shows_names_as_text(target, shown):
    for result in (gradfit.fit(TABLE, target=target), gradfit.explain(TABLE, target=target)):
        assert all(name in text_of(result._repr_html_()) for name in SHOWN)
        assert "$a$" not in result._repr_html_()
    assert shown in text_of(gradfit.compare(TABLE, target=target, steps=1)._repr_html_())


def test_plots_draw_names_as_they_are_written(tmp_path):
    # As mathematics, the last name would not even parse.
    table = TABLE | {r"_$\nonsense$": np.arange(12.0)}
    with rc_context({"svg.fonttype": "none"}):
        gradfit.fit(table, target=NAMES[2], l2="cv").plot(tmp_path / "fit.svg", "fit,contours,path")
    drawing = ElementTree.parse(tmp_path / "fit.svg")
    texts = {element.text for element in drawing.iterfind(".//{*}text")}
    assert texts >= {*SHOWN[:2], *SHOWN[3:], "actual cost $a$", r"_$\nonsense$"}
    assert drawing.find(".//{*}script") is None


def test_the_page_shows_names_as_text(visit, tmp_path):
    gradfit.fit(TABLE, target=NAMES[0]).report(tmp_path / "fit.html")
    page = visit(tmp_path / "fit.html")
    assert all(name in page.inner_text(part) for name in SHOWN for part in ("#model", "#lesson"))
    assert f"actual {NAMES[0]}" in page.text_content("#fit")
    assert NAMES[0] in page.title()
    assert page.locator("script").count() == 3  # the runs, Plotly and the page's own
