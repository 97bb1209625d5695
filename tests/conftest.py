from pathlib import Path

import pytest

from gradfit import loading
from gradfit.cli.main import run
from gradfit.passes import compiled

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def kernels_for_large_tables(monkeypatch):
    """Whichever tests ran before, a large table takes the compiled kernels and a small one does not."""
    monkeypatch.setattr(compiled, "LOADING_SECONDS", 5e-4)
    loading._forgone.clear()


@pytest.fixture(scope="session")
def public():
    """The folder of public reference tables, which are other people's and so not part of the project."""
    if not DATA.is_dir():
        pytest.skip("the public reference data is not in ../shared/data")
    return DATA


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `gradfit ...` in an empty folder: (exit status, standard output, standard error)."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return invoke


@pytest.fixture
def write(tmp_path):
    def to_file(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return to_file
