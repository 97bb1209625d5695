"""The examples in the README and the docs run as they are shown.

Run this file as a script to write docs/options.md again.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from gradfit.cli.main import gradfit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPENING = """# Commands and options

This page is generated from `--help`. An option has one name: `--learning-rate 0.01` is `learning_rate=0.01` in Python,
and `--no-intercept` is `intercept=False`. Lists are comma-separated; double quotes protect a comma in a name.

Results go to standard output, and progress and errors to standard error. The exit status is 0 for success, 1 if the
descent failed, and 2 for bad input or usage.
"""


def reference():
    text, group = OPENING, click.Context(gradfit, info_name="gradfit", terminal_width=118, **gradfit.context_settings)
    gradfit.list_commands(group)  # loads them all
    for name, command in gradfit.commands.items():
        usage = command.get_help(click.Context(command, group, name))
        text += f"\n## {name}\n\n```text\n{usage}\n```\n"
    return text


def test_the_reference_is_what_help_prints():
    assert (ROOT / "docs/options.md").read_text().split() == reference().split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, section in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not section or section in sections_of(path), f"{target}#{section}"


def test_the_readme_links_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


def sections_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_session(text):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *expected = entry.splitlines()
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env=environment)
        assert done.returncode == (1 if "Diverged:" in entry else 0), done.stderr
        lines = iter(line.rstrip() for line in (done.stdout + done.stderr).splitlines())
        for line in expected:
            assert line.strip() in ("...", "") or line.rstrip() in lines, f"{command}\nlacks: {line}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "src/gradfit/houses.csv", tmp_path)
    names = {}
    for language, text in BLOCK.findall(page.read_text()):
        if "Advertising.csv" in text and not Path("Advertising.csv").exists():
            shutil.copyfile(request.getfixturevalue("public") / "real/Advertising.csv", "Advertising.csv")
        if language == "python":
            exec(text, names)
        else:
            run_session(text)


if __name__ == "__main__":
    (ROOT / "docs/options.md").write_text(reference())
