import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import gradfit

WEIGHTED = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "w": [1, 3, 2, 1]}
AT_WEIGHT_4 = [3.2, -1.4985677, 7.8985677]
strictly = pytest.mark.filterwarnings("error::gradfit.GradfitWarning")


def test_a_prediction_interval_takes_the_new_row_s_weight(tmp_path):
    gradfit.fit(WEIGHTED, weights="w", keep_summary=True).save(tmp_path / "model.json")
    result = gradfit.load(tmp_path / "model.json")
    assert str(result).startswith("Weighted least squares for y")
    for data, weights in (({"x": 3, "w": 4}, None), ({"x": 3, "v": 4}, "v"), ({"x": 3, "w": 1}, 4), ([3], [4])):
        assert result.predict(data, "prediction", weights=weights)[0] == approx(AT_WEIGHT_4)


@pytest.mark.parametrize("named", [True, False])
def test_without_a_weight_a_prediction_interval_asks_for_one(named):
    result = (
        gradfit.fit(WEIGHTED, weights="w")
        if named
        else gradfit.fit(WEIGHTED["x"], WEIGHTED["y"], weights=WEIGHTED["w"])
    )
    with pytest.raises(gradfit.InputError, match=r"fitted with weights.*give weights"):
        result.predict({"x": 3}, "prediction")
    assert result.predict({"x": 3}, "prediction", weights=4)[0] == approx(AT_WEIGHT_4)
    assert result.predict({"x": 3}, "confidence")[0, 0] == approx(3.2)


def test_weights_that_cannot_serve_are_refused_or_leave_a_blank():
    result = gradfit.fit(WEIGHTED, weights="w")
    with pytest.raises(gradfit.InputError, match="weights applies only with interval='prediction'"):
        result.predict({"x": 3}, weights=4)
    for data in ({"x": [1, 2, 3]}, [1, 2, 3]):
        with pytest.raises(gradfit.InputError, match="3 rows, and weights has 2"):
            result.predict(data, "prediction", weights=[1, 2])
    with pytest.warns(gradfit.GradfitWarning, match="row 2: its interval needs a weight above zero"):
        found = result.predict({"x": [3, 3, 3], "w": [4, 0, None]}, "prediction")
    assert found.ravel() == approx([*AT_WEIGHT_4, *[3.2, np.nan, np.nan] * 2], nan_ok=True)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x*g", "y ~ 0 + g + x", "y ~ g*h + x"])
def test_an_unseen_level_can_take_the_mean_effect_over_the_training_rows(formula, tmp_path):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"x": draw.normal(size=50), "y": draw.normal(size=50)})
    frame = frame.assign(g=draw.choice(list("abc"), 50, p=[0.6, 0.2, 0.2]), h=draw.choice(list("uv"), 50))
    gradfit.fit(frame, formula=formula, keep_summary=True).save(tmp_path / "model.json")
    result, peer = gradfit.load(tmp_path / "model.json"), smf.ols(formula, frame).fit()
    rows = smf.ols(formula, pd.concat([frame.assign(x=0.5, h="v"), frame])).exog
    mean = peer.t_test(rows[:50].mean(axis=0))
    new = {"x": [0.5, 0.5], "g": ["new", "b"], "h": ["v", "v"], "y": [1, 2]}
    found = result.predict(new, "confidence", unseen="average")
    assert found[0] == approx([*mean.effect, *mean.conf_int()[0]]) and found[1] == approx(
        result.predict(new, "confidence")[1]
    )
    score = result.score(new, unseen="average")
    assert (score.rows_used, score.rows_averaged, score.mae) == (2, 1, approx(np.abs(found[:, 0] - [1, 2]).mean()))


@strictly
@pytest.mark.parametrize("rows", [51, 300_000])
def test_rows_far_outside_the_training_data_are_predicted_and_counted(rows, tmp_path):
    frame = pd.DataFrame({"z": np.sin(np.arange(rows)), "x": np.linspace(0, 50, rows)})
    gradfit.fit(frame, 2 * frame.x.to_numpy() + np.cos(np.arange(rows)) / 1e6).save(tmp_path / "model.json")
    result = gradfit.load(tmp_path / "model.json")
    result.predict(frame.assign(x=frame.x + 20))
    far = frame.assign(x=frame.x.mask(frame.index.isin([7, rows - 1]), 5000))
    for data in (far, np.ascontiguousarray(far), far.assign(remark="text")):
        with pytest.warns(
            gradfit.GradfitWarning, match=f"^2 of {rows:,} rows lie far outside the training data, in 'x'"
        ):
            assert result.predict(data)[7] == approx(10_000)


@strictly
def test_training_rows_are_not_far_outside_however_skewed():
    draw = np.random.default_rng(0)
    x = np.column_stack([draw.lognormal(size=200_000), np.arange(200_000) == 77, draw.normal(size=200_000)])
    y = x @ [1, 2, 3] + draw.normal(size=len(x))
    assert np.std(gradfit.fit(x, y).predict(x) - y) == approx(1, abs=0.01)


def test_many_rows_of_timestamps_keep_their_digits():
    x = 1.6e12 + np.column_stack([np.arange(100_000.0), np.arange(100_000) % 7])
    y = (x - 1.6e12) @ [0.25, 0.5]
    assert gradfit.fit(x, y).predict(x) == approx(y, abs=1e-8)


@pytest.mark.parametrize("rows", [1000, 300_000])
def test_far_outside_means_the_same_at_every_size(rows):
    x = np.random.default_rng(0).uniform(0, 50, rows)
    result = gradfit.fit(x, x + np.cos(np.arange(rows)))
    with pytest.warns(gradfit.GradfitWarning, match="^2 of 4 rows lie far outside"):
        result.predict([400, 130, 95, -45])


def test_a_frame_with_a_gap_has_each_of_its_rows_counted_once():
    result = gradfit.fit({"x": [1.0, 2, 3], "y": [2.0, 5, 6]}, target="y")
    with pytest.warns(gradfit.GradfitWarning) as caught:
        result.predict(pd.DataFrame({"x": [2.0, np.nan, 100.0]}))
    assert [str(warning.message)[:18] for warning in caught] == ["1 of 3 rows could ", "1 of 3 rows lies f"]
