import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import gradfit


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(120) // 6, "time": np.arange(120) % 6 - 3, "x": random.normal(size=120)})
    frame["treat"] = frame.id % 2
    return frame.assign(y=frame.x + frame.id + 2 * frame.treat * (frame.time >= 0) + random.normal(size=120))


def intervals(axes, side):
    return np.array(axes.collections[0].get_segments())[:, :, side]


def test_an_event_study_is_drawn_in_order_of_time_with_its_baseline_at_zero(study):
    result = gradfit.fit(study, "y ~ x + treat:C(time) | id + time", baseline={"time": -1})
    others, event = result.plot(panels="coefficients").axes
    dummies = {f"d{time + 3}": study.treat * (study.time == time) for time in (-3, -2, 0, 1, 2)}
    peer = smf.ols(f"y ~ x + {' + '.join(dummies)} + C(id) + C(time)", study.assign(**dummies)).fit()
    assert [tick.get_text() for tick in event.get_xticklabels()] == ["-3", "-2", "-1", "0", "1", "2"]
    assert event.lines[0].get_xydata() == approx(np.column_stack([[0, 1, 3, 4, 5], peer.params[list(dummies)]]))
    assert intervals(event, 1) == approx(peer.conf_int().loc[list(dummies)].to_numpy())
    assert event.lines[-1].get_xydata().tolist() == [[2, 0]]
    assert intervals(others, 0) == approx(peer.conf_int().loc[["x"]].to_numpy())


def test_a_loaded_model_and_a_penalized_one_have_their_coefficients_drawn(study, tmp_path):
    gradfit.fit(study, "y ~ x + treat", confidence=0.9).save(tmp_path / "model.json")
    (axes,) = gradfit.load(tmp_path / "model.json").plot(panels="coefficients").axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["x", "treat"]
    assert intervals(axes, 0) == approx(smf.ols("y ~ x + treat", study).fit().conf_int(0.1).to_numpy()[1:])
    ridge = gradfit.fit(study, "y ~ x + treat", l2=1)
    axes = ridge.plot(tmp_path / "ridge.png", panels="coefficients,cost").axes[0]
    assert axes.lines[0].get_xdata() == approx(ridge.coefficients) and axes.texts[0].get_text() == "no intervals"


def test_an_event_study_is_one_command(study, command, tmp_path):
    study.to_csv(tmp_path / "study.csv", index=False)
    arguments = "fit", "study.csv", "--formula", "y ~ treat:C(time) | id + time", "--plot", "study.png"
    assert "--panels coefficients" in command(*arguments)[2]
    assert command(*arguments, "--panels", "coefficients", "--baseline", "time=-1", "--cluster", "id")[0] == 0
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")
