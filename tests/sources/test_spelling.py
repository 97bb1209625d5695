"""New rows may spell a model's columns in another letter case."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import gradfit
from gradfit.cli.main import gradfit as command


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame({"x": random.normal(size=40), "code": random.choice(["1.1", "1.10"], 40), "y": range(40)})


def test_a_score_and_an_update_take_the_columns_and_the_condition_in_any_case(frame):
    result, shouted = gradfit.fit(frame, "y ~ x + C(code)"), frame.rename(columns=str.upper)
    rows = frame[frame.x > 0]
    for data in shouted, dd.from_pandas(shouted, 2):
        assert result.score(data, where="X > 0").rmse == approx(np.mean((rows.y - result.predict(rows)) ** 2) ** 0.5)
        assert result.update(data).coefficients == approx(result.coefficients)
    assert result.residuals(shouted) == approx(frame.y - result.predict(frame))


def test_written_rows_keep_their_own_names_and_their_labels(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gradfit.fit(frame, "y ~ x + C(code)").save("m.json")
    frame.rename(columns=str.upper).to_csv("new.csv", index=False)
    assert CliRunner().invoke(command, ["predict", "m.json", "new.csv", "--output", "out.xlsx"]).exit_code == 0
    written = pd.read_excel("out.xlsx", dtype=object)
    assert list(written)[:4] == ["X", "CODE", "Y", "prediction"] and list(written.CODE) == list(frame.code)
