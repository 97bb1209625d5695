import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gradfit

TABLE = {"x": [1, 2, 3, 4], "y": [2.0, 3.0, 5.0, 6.0]}  # the line is 0.5 + 1.4x
RESIDUALS = [0.1, -0.3, 0.3, -0.1]


def test_a_residual_is_the_target_less_the_prediction(write):
    result = gradfit.fit(TABLE)
    assert result.residuals(TABLE) == approx(RESIDUALS) == result.residuals(TABLE["x"], TABLE["y"])
    assert result.residuals(write("X,Y\n1,2\n2,\n,5\n")) == approx([0.1, np.nan, np.nan], nan_ok=True)
    with pytest.raises(gradfit.InputError, match="need its targets"):
        result.residuals(TABLE["x"])
    with pytest.raises(gradfit.InputError, match="needs the column 'y'"):
        result.residuals({"x": [1]})


def test_residuals_of_a_transformed_target_are_in_the_units_of_the_predictions():
    line = np.polyfit(TABLE["x"], np.log(TABLE["y"]), 1)
    assert gradfit.fit(TABLE, "log(y) ~ x").residuals(TABLE) == approx(
        TABLE["y"] - np.exp(np.polyval(line, TABLE["x"]))
    )


def test_the_predict_command_adds_residuals_and_takes_a_bare_value(command):
    pd.DataFrame(TABLE).to_csv("t.csv", index=False)
    command("fit", "t.csv", "--save", "m.json")
    command("predict", "m.json", "t.csv", "--residuals", "-o", "out.csv")
    assert pd.read_csv("out.csv").residual.tolist() == approx(RESIDUALS)
    assert float(command("predict", "m.json", "--at", "3.5")[1].splitlines()[1].split(",")[1]) == approx(5.4)


def test_a_single_value_in_a_dict_stands_in_every_row():
    result = gradfit.fit({"x": [1, 2, 1, 2], "g": list("aabb"), "y": [1, 2, 11, 12]}, target="y")
    assert result.predict({"x": [1, 3], "g": "b"}) == approx([11, 13])
