import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import gradfit


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.uniform(1, 9, 80), "b": random.uniform(1, 3, 80), "g": random.choice(list("pqr"), 80)}
    )
    return frame.assign(y=np.exp(0.2 * frame.a + (frame.g == "q") + random.normal(0, 0.2, 80)))


def test_effects_hold_numbers_at_their_means_and_levels_in_their_shares(frame, tmp_path):
    gradfit.fit(frame, "log(y) ~ g + a + a:b + log(b)", keep_summary=True).save(tmp_path / "model.json")
    result = gradfit.load(tmp_path / "model.json")
    peer = smf.ols("np.log(y) ~ g + a + a:b + np.log(b)", frame).fit()
    a, b, shares = frame.a.mean(), frame.b.mean(), [(frame.g == level).mean() for level in "qr"]
    designs = {
        "b": [[1, *shares, a, a * v, np.log(v)] for v in np.linspace(frame.b.min(), frame.b.max(), 21)],
        "g": [[1, level == "q", level == "r", a, a * b, np.log(b)] for level in "pqr"],
    }
    for column, design in designs.items():
        wanted, found = peer.t_test(np.array(design, float)), result.effects(column).to_pandas()
        assert found.to_numpy() == approx(np.exp(np.column_stack([wanted.effect, wanted.conf_int()])), rel=1e-7)
        assert (found.index.name, *found) == (column, "prediction", "lower", "upper")


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ sin(a) + log(b)"])
def test_effects_of_a_frame_of_numbers_span_the_columns_range(frame, formula):
    result = gradfit.fit(frame[["a", "b", "y"]], formula)
    found = result.effects("a")
    assert (found["a"][0], found["a"][-1]) == (frame.a.min(), frame.a.max())
    assert found["prediction"] == approx(result.predict({"a": found["a"], "b": frame.b.mean()}))


def test_a_penalized_fit_has_effects_without_intervals(frame):
    found = gradfit.fit(frame, "y ~ a + g", l2=0.1).effects("a", [2, 3])
    assert (
        found.to_dict()["lower"] == [None, None] and "penalty" in str(found) and np.isfinite(found["prediction"]).all()
    )


def test_effects_that_are_not_determined_are_refused(frame):
    result = gradfit.fit(frame.assign(c=2 * frame.a), "y ~ a + b + c")
    with pytest.raises(gradfit.InputError, match="tied to 'c'"):
        result.effects("a")
    with pytest.raises(gradfit.InputError, match="no column 'z'"):
        result.effects("z")


def fieller(x, y, value, readings=1):
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    (a, b), v, t = fit.params, fit.cov_params(), stats.t.ppf(0.975, len(x) - 2)
    miss = a - value
    quadratic = [
        b**2 - t**2 * v[1, 1],
        2 * (miss * b - t**2 * v[0, 1]),
        miss**2 - t**2 * (v[0, 0] + fit.scale / readings),
    ]
    return [-miss / b, *np.sort(np.roots(quadratic))]


X = np.arange(1.0, 11)
NOISE = np.random.default_rng(1).normal(size=10)


@pytest.mark.parametrize("slope", [2, -2, 0.3])
@pytest.mark.parametrize("shift", [0, -5.5, 2000])
def test_the_inverse_of_a_line_has_fiellers_interval(slope, shift):
    x, y = X + shift, slope * X + NOISE
    values = [y[0], y.mean(), 40 * slope]
    assert gradfit.fit(x, y).invert(values) == approx(np.array([fieller(x, y, v) for v in values]), rel=1e-8, abs=1e-12)
    assert gradfit.fit(x, y).invert(1, weights=3)[0] == approx(fieller(x, y, 1, 3), rel=1e-8)


def test_the_inverse_goes_through_transformed_columns():
    y = X**1.5 * np.exp(NOISE / 10)
    found = gradfit.fit({"x": X, "y": y}, "log(y) ~ log(x)").invert([0.01, 5])
    assert found == approx(np.exp([fieller(np.log(X), np.log(y), np.log(v)) for v in (0.01, 5)]), rel=1e-8)


def test_the_band_of_a_curve_gives_the_value_at_the_ends_of_its_inverse():
    result = gradfit.fit(X, 5 * X - 0.2 * X**2 + NOISE / 10, degree=2)
    found = result.invert(20)[0]
    band = result.predict(found, "prediction")
    assert [band[0, 0], band[1, 2], band[2, 1]] == approx([20] * 3, rel=1e-9) and 1 < found[0] < 10


def test_a_slope_that_is_too_uncertain_has_no_finite_interval():
    with pytest.warns(gradfit.GradfitWarning, match="too uncertain for a finite interval"):
        found = gradfit.fit(X, 0.02 * X + NOISE).invert([0.3, 30])
    assert found[:, 1:].tolist() == [[-np.inf, np.inf]] * 2 and np.isfinite(found[:, 0]).all()


@pytest.mark.parametrize(("value", "message"), [(4, "meets 4 twice"), (-3, "does not reach -3")])
def test_a_value_that_the_curve_meets_twice_or_never_has_no_inverse(value, message):
    with pytest.warns(gradfit.GradfitWarning, match=message):
        assert np.isnan(gradfit.fit(X, (X - 5) ** 2 + NOISE / 10, degree=2).invert(value)).all()


def test_an_inverse_needs_one_column_and_the_weights_of_its_values(frame):
    with pytest.raises(gradfit.InputError, match="one numeric column"):
        gradfit.fit(frame, "y ~ a + b").invert(3)
    with pytest.raises(gradfit.InputError, match="Give weights"):
        gradfit.fit(frame, "y ~ a", weights="b").invert(3)


def test_the_invert_command_takes_negative_values_and_asks_for_the_summary(command):
    pd.DataFrame({"dose": X, "signal": NOISE - 2 * X}).to_csv("t.csv", index=False)
    command("fit", "t.csv", "--save", "m.json")
    assert "--keep-summary" in command("invert", "m.json", "-7")[2]
    command("fit", "t.csv", "--save", "m.json", "--keep-summary")
    found = json.loads(command("invert", "m.json", "-7", "--json")[1])
    assert [found[name][0] for name in ("dose", "lower", "upper")] == approx(fieller(X, NOISE - 2 * X, -7))


@pytest.mark.parametrize("missing", ["fill", "auto", "drop"])
def test_effects_take_ranges_and_means_from_the_rows_that_the_fit_used(frame, missing):
    rows = frame.assign(a=frame.a.where(frame.b < 2), g=frame.g.where(frame.a > 2))
    result = gradfit.fit(rows, "y ~ log(a) + log(b) + g", missing=missing)
    used = rows.dropna() if missing == "drop" else rows
    assert result.rows_used == len(used)
    for name in "ab":
        assert result.effects(name)[name][[0, -1]].tolist() == [used[name].min(), used[name].max()]
    at_means = result.predict({"a": used.a.mean(), "b": used.b.mean(), "g": "p"})
    assert result.effects("g")["prediction"][0] == approx(at_means[0])


def test_the_effect_of_a_date_is_asked_for_and_drawn_in_dates(frame):
    rows = frame.assign(day=pd.date_range("2020-01-01", periods=80, freq="30D"))
    result = gradfit.fit(rows, "y ~ day")
    for values in ["2020-01-01", "2020-01-31"], rows.day[:2], list(rows.day[:2].dt.date):
        assert result.effects("day", values)["prediction"] == approx(result.predict(rows[:2]))
    with pytest.raises(gradfit.InputError, match="must be dates"):
        result.effects("day", ["soon"])
    assert "2022" in [tick.get_text() for tick in result.plot(panels=["effects"]).axes[0].get_xticklabels()]


def test_a_column_named_p_is_printed_as_a_number_and_not_as_a_probability():
    result = gradfit.fit({"p": [-2.0, -1, 0, 1, 2], "y": [1.0, 3, 2, 5, 4]}, target="y")
    rows = [line.split() for line in str(result.effects("p", [-1.5, 0, 1.2345])).splitlines()[2:5]]
    assert [row[:2] for row in rows] == [["-1.5", "1.8"], ["0", "3"], ["1.2345", "3.9876"]]  # y = 3 + 0.8 p
    assert str(result.anova()).splitlines()[2].split()[-1] == "0.104"  # F = 16/3, on 1 and 3 degrees of freedom
