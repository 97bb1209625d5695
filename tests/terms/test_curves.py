"""Calendar terms, Fourier terms, splines and conditions, against the same terms built in pandas."""

import datetime
import math

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from oracle import note
from pytest import approx
from statsmodels.stats.anova import anova_lm

import gradfit
from gradfit.passes.stream import LocalStream
from gradfit.sources import knots


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    day = pd.Timestamp("1968-06-01") + pd.to_timedelta(random.integers(0, 24 * 1500, 400), "h")
    frame = pd.DataFrame(
        {"day": day, "x": random.lognormal(3, 0.6, 400), "zone": random.choice(["east", "north"], 400)}
    )
    frame["y"] = np.sqrt(frame.x) + np.sin(frame.day.dt.month) + random.normal(size=400)
    return frame.assign(t=(frame.day - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1))


def natural(x, knots):
    """The truncated powers of Hastie, Tibshirani and Friedman (5.4 and 5.5), which span the same curves."""
    x, knots = np.asarray(x) / knots[-1], np.array(knots) / knots[-1]
    d = [(np.maximum(x - knot, 0) ** 3 - np.maximum(x - 1, 0) ** 3) / (1 - knot) for knot in knots[:-1]]
    return np.column_stack([x, *(own - d[-1] for own in d[:-1])])


def quartiles(x):
    return np.quantile(x, [0, 0.25, 0.5, 0.75, 1]).tolist()


def waves(t, period, pairs):
    return np.column_stack([f(2 * np.pi * k * t / period) for k in range(1, pairs + 1) for f in (np.sin, np.cos)])


PEERS = {
    "month(day) + weekday(day) + x": "C(day.dt.month) + C(day.dt.day_of_week) + x",
    "quarter(day)*zone + hour(day) + year(day)": "C(day.dt.quarter)*zone + C(day.dt.hour) + day.dt.year",
    "C(year(day)) + I(month(day)):x": "C(day.dt.year) + day.dt.month:x",
    "fourier(day, 365.25, 2)*zone + day": "waves(t, 365.25, 2)*zone + t",
    "spline(x, 4)*zone": "natural(x, quartiles(frame.x))*zone",
    "spline(log(x), knots=[2.5, 3.5])": "natural(np.log(x), [np.log(frame.x.min()), 2.5, 3.5, np.log(frame.x.max())])",
    "I(zone == 'north'):x + I(day > '1970-03-15 06:00')": "I(1*(zone == 'north')):x + I(day > '1970-03-15 06:00')",
    "I(weekday(day) in ('Sat', 'Sunday')) + x": "I(day.dt.day_of_week > 4) + x",
    "I(-x % 7) + floor(x/10) + min(x, 20) + max(x, t/20, 30) + sin(pi*x)": (
        "I(-x % 7) + np.floor(x/10) + np.minimum(x, 20) + np.maximum(np.maximum(x, t/20), 30) + np.sin(np.pi*x)"
    ),
}


@pytest.mark.parametrize("terms", PEERS)
def test_fitted_values_are_those_of_terms_built_by_hand(frame, terms, tmp_path):
    result, peer = gradfit.fit(frame, f"y ~ {terms}"), smf.ols(f"y ~ {PEERS[terms]}", frame).fit()
    result.save(tmp_path / "model.json")
    frame.to_csv(tmp_path / "t.csv", index=False)
    found = gradfit.load(tmp_path / "model.json").predict(tmp_path / "t.csv")
    assert found == approx(peer.fittedvalues.to_numpy(), rel=0, abs=1e-9)
    assert len(result.terms) == len(peer.params) - 1


def test_levels_are_in_the_order_of_the_calendar(frame):
    result = gradfit.fit(
        frame, "y ~ weekday(day) + fourier(day, 365.25, 1) + spline(x, 2)", baseline={"weekday(day)": "Wed"}
    )
    assert result.terms == [
        *(f"weekday(day)[{name}]" for name in ("Mon", "Tue", "Thu", "Fri", "Sat", "Sun")),
        *("fourier(day, 365.25, 1)[sin1]", "fourier(day, 365.25, 1)[cos1]", "spline(x, 2)[1]", "spline(x, 2)[2]"),
    ]


def test_a_spline_has_the_coefficients_that_r_gives():
    # lm(weight ~ ns(height, df = 5), data = women), the example in R's own manual
    weight = [115, 117, 120, 123, 126, 129, 132, 135, 139, 142, 146, 150, 154, 159, 164]
    result = gradfit.fit({"height": np.arange(58, 73), "weight": weight}, "weight ~ spline(height, df=5)")
    assert [result.intercept, *result.coefficients] == approx(
        [114.7447, 15.9474, 25.1695, 33.2582, 50.7894, 45.0363], abs=1e-4
    )


def test_a_spline_goes_on_as_a_straight_line(frame):
    far = gradfit.fit(frame, "y ~ spline(x, 4)").predict({"x": [-30, -20, -10, 300, 400, 500]})
    assert np.diff(far.reshape(2, 3), 2).ravel() == approx([0, 0], abs=1e-10)


def by_hand(training, rows):
    return smf.ols(f"y ~ natural(x, {quartiles(training.x)})", training).fit().predict(rows).to_numpy()


@pytest.mark.parametrize("route", ["held", "streamed", "dask"])
def test_knots_come_from_the_training_rows_alone(frame, route, tmp_path, monkeypatch):
    frame = frame[["x", "y"]].assign(y=frame.y.where(frame.x < 50))
    data = dd.from_pandas(frame, 4) if route == "dask" else frame
    if route != "held":
        monkeypatch.setattr(knots, "_MOST_VALUES", 40)
    if route == "streamed":
        monkeypatch.setattr("gradfit.tables.table.is_small", lambda size, columns: False)
        data = [tmp_path / f"{part}.csv" for part in range(4)]
        for part, path in enumerate(data):
            frame[100 * part : 100 * part + 100].to_csv(path, index=False)
    result, training, held = (
        gradfit.fit(data, "y ~ spline(x, 4)", holdout="last:80"),
        frame[:320].dropna(),
        frame[320:].dropna(),
    )
    assert result.predict(held) == approx(expected := by_hand(training, held), abs=1e-9)
    assert result.to_dict()["holdout"]["rmse"] == approx(np.sqrt(np.mean((held.y - expected) ** 2)))


def test_each_fold_has_knots_of_its_own(frame):
    frame = frame[:20]
    errors = [frame.y[row] - by_hand(frame.drop(row), frame[row : row + 1])[0] for row in range(20)]
    result = gradfit.fit(frame, "y ~ spline(x, 4)", folds=20)
    assert result.to_dict()["cross_validation"]["rmse"] == approx(np.sqrt(np.mean(np.square(errors))))


def test_singletons_have_no_say_in_the_knots(frame):
    frame = frame.assign(firm=np.where(frame.x > 40, np.arange(400) + 9, np.arange(400) % 9))
    kept = frame[frame.x <= 40]
    peer = smf.ols("y ~ natural(x, quartiles(kept.x)) + C(firm)", kept).fit()
    assert gradfit.fit(frame, "y ~ spline(x, 4) | firm").predict(kept) == approx(peer.fittedvalues.to_numpy())


@pytest.mark.parametrize("seed", range(12))
def test_quantiles_are_exact_however_little_is_held(seed, monkeypatch):
    monkeypatch.setattr(knots, "_MOST_VALUES", 64)
    random = np.random.default_rng(seed)
    values = [random.normal(size=5000), np.arange(3001.0), random.poisson(1, 4000) * 1.0][seed % 3]
    parts = np.split(values, np.sort(random.integers(0, len(values), 40)))
    assert knots.quantiles(LocalStream(items=parts), 7) == approx(np.quantile(values, np.arange(8) / 7), abs=1e-11)


def test_an_update_keeps_the_knots_and_gains_the_months(frame):
    early = frame.day.dt.month.between(3, 7)
    result = gradfit.fit(frame[early], "y ~ spline(x, 4) + month(day)").update(frame[~early])
    peer = smf.ols("y ~ natural(x, quartiles(frame.x[early])) + C(day.dt.month)", frame).fit()
    assert result.predict(frame) == approx(peer.fittedvalues.to_numpy())
    assert result.terms[4] == "month(day)[Feb]"


def test_a_family_of_curves_is_tested_as_one_term(frame):
    result = gradfit.fit(frame, "y ~ spline(x, 4)*zone + fourier(day, 365.25, 2) + weekday(day)")
    peer = smf.ols("y ~ natural(x, quartiles(frame.x))*zone + waves(t, 365.25, 2) + C(day.dt.day_of_week)", frame).fit()
    table, expected = result.anova().to_pandas(), anova_lm(peer, typ=2)[:-1]
    assert list(table.index) == ["spline(x, 4)", "zone", "fourier(day, 365.25, 2)", "weekday(day)", "spline(x, 4):zone"]
    assert sorted(table.f) == approx(sorted(expected.F))
    assert result.test("fourier(day, 365.25, 2)").f == approx(expected.F["waves(t, 365.25, 2)"])
    assert result.test("weekday(day)").f == approx(expected.F["C(day.dt.day_of_week)"])


def test_effects_hold_calendar_terms_and_conditions_at_their_shares(frame):
    result = gradfit.fit(frame, "y ~ spline(x, 3) + month(day) + I(zone == 'north'):x")

    def found(column, values=None):
        return result.effects(column, values).to_pandas()["prediction"].to_numpy()

    middle = frame.assign(x=frame.x.mean())
    assert found("x", [10, 30]) == approx([result.predict(frame.assign(x=x)).mean() for x in (10, 30)])
    months = [result.predict(middle.assign(day=pd.Timestamp(1970, month, 9))).mean() for month in range(1, 13)]
    assert found("month(day)") == approx(months)
    assert found("day", ["1970-02-01", "1971-11-30"]) == approx([months[1], months[10]])
    assert found("zone") == approx([result.predict(middle.assign(zone=zone)).mean() for zone in ("north", "east")])


def test_each_group_has_the_fit_of_its_own_rows(frame):
    frame = frame.assign(day=frame.day.where(frame.index % 9 > 0))
    fits = gradfit.fit(frame, "y ~ quarter(day) + x", by="zone", missing="fill")
    alone = gradfit.fit(frame, "y ~ quarter(day) + x", where="zone == 'north'", missing="fill")
    assert alone.terms[3] == "quarter(day)[(missing)]" and fits["north"].coefficients == approx(alone.coefficients)
    assert fits["north"].effects("x").to_pandas().to_numpy() == approx(alone.effects("x").to_pandas().to_numpy())


ZONES = ["America/New_York", "dateutil/Europe/Paris", "+02:00", "-03:30", "+05:45", "UTC"]
CALENDAR = "y ~ hour(day) + weekday(day) + I(month(day) == 3):x + day"


def hourly(zone):
    """Over a change to summer time, with a gap; and the same with columns for the clock's own parts."""
    day = pd.Series(pd.date_range("2024-02-25", periods=450, freq="127min", tz=zone))
    random = np.random.default_rng(1)
    table = pd.DataFrame({"day": day.where(day.index != 7), "x": random.normal(size=450), "y": random.normal(size=450)})
    t = (table.day - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return table, table.assign(h=day.dt.hour, w=day.dt.day_of_week, march=1 * (day.dt.month == 3), t=t)


@pytest.mark.parametrize("zone", ZONES)
def test_calendar_terms_go_by_the_clock_that_a_cell_shows_and_a_trend_by_the_instant(zone, tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # as it is once a file has needed that
    table, parts = hourly(zone)
    expected = smf.ols("y ~ C(h) + C(w) + march:x + t", parts).fit().predict(parts).to_numpy()
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_csv(tmp_path / "am.csv", index=False, date_format="%d %b %Y %I:%M %p %z")
    table.to_parquet(tmp_path / "t.parquet")
    sources = [table, pa.table(table), table.to_dict("list"), *map(tmp_path.joinpath, ["t.csv", "am.csv", "t.parquet"])]
    gradfit.fit(dd.from_pandas(table, 2), CALENDAR).save(tmp_path / "m.json")
    for data in sources:
        assert gradfit.fit(data, CALENDAR).predict(table) == approx(expected, abs=1e-8, nan_ok=True)
        assert gradfit.load(tmp_path / "m.json").predict(data) == approx(expected, abs=1e-8, nan_ok=True)
    mornings = gradfit.fit(table, "y ~ x", where="hour(day) < 9 & weekday(day) == 'Mon'")
    assert mornings.coefficients[0] == approx(smf.ols("y ~ x", parts.query("h < 9 & w == 0")).fit().params.x)


def test_an_export_goes_by_the_cells_clock_or_gives_a_blank():
    table = hourly(ZONES[0])[0].dropna()
    result = gradfit.fit(table, CALENDAR)
    with pytest.warns(gradfit.GradfitWarning):
        code, sql = compile(result.equation("python"), "", "eval"), result.equation("sql")
    found = [eval(code, {"row": row, "math": math, "datetime": datetime}) for row in table[::9].to_dict("records")]
    assert found == approx(result.predict(table[::9]), abs=1e-8)
    assert duckdb.from_df(table).select(sql).distinct().fetchall() == [(None,)]


def test_marginal_effects_go_by_the_clock():
    table, parts = (own.dropna() for own in hourly(ZONES[0]))
    found = gradfit.fit(table, "y ~ I(hour(day) < 9):x").marginal_effects(table).to_dict()
    expected = gradfit.fit(parts, "y ~ I(h < 9):x").marginal_effects(parts).to_dict()
    assert found == expected


def test_a_date_in_arithmetic_bends_a_trend(frame, tmp_path):
    result = gradfit.fit(frame, "y ~ I(day - '1969-01-01') + max(day - '1970-03-01', 0)")
    peer = smf.ols("y ~ I(t + 365) + np.maximum(t - 59, 0)", frame).fit()
    assert [result.intercept, *result.coefficients] == approx(peer.params.to_numpy())
    result.save(tmp_path / "m.json")
    assert gradfit.load(tmp_path / "m.json").terms == ["I(day-'1969-01-01')", "max(day-'1970-03-01', 0)"]


def test_a_sine_that_is_zero_in_every_row_explains_nothing():
    t = np.arange(48)
    result = gradfit.fit({"t": t, "y": np.cos(t) + t % 4}, "y ~ fourier(t, 4, 2)")
    assert result.coefficients[2] == 0


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("month(x)", "needs a column of dates"),
        ("I(month(day) == 'Smarch')", "no level 'Smarch'"),
        ("spline(x)", "number of terms or its knots"),
        ("spline(x, 2.5)", "number of terms or its knots"),
        ("spline(x, 5000)", "limit is 200"),
        ("spline(x, knots=[40, 20])", "must rise"),
        ("spline(x, knots=[1e6])", "inside the range"),
        ("spline(floor(x/60), 4)", "share a value"),
        ("spline(zone, 3)", "is a category"),
        ("log(spline(x, 3))", "cannot be part of"),
        ("fourier(day, 0, 3)", "a period and a number of pairs"),
        ("ns(x, 3)", r"spline\(x, 4\)"),
        ("max(x)", "two values or more"),
        ("x % 2", r"I\(x%2\)"),
    ],
)
def test_a_term_that_makes_no_sense_is_explained(frame, terms, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(frame, f"y ~ {terms}")


def test_a_weekday_that_is_counted_from_zero_is_refused(frame):
    with pytest.raises(gradfit.InputError, match=r"no level 0\. Its levels are Mon, .* which count from 1"):
        gradfit.fit(frame, "y ~ x", where="weekday(day) in (0, 1)")


def test_a_date_that_is_named_gets_no_advice_to_exclude_it(frame):
    assert "exclude" not in note(gradfit.fit(frame, "y ~ day"), "date")
    assert "exclude" in note(gradfit.fit(frame[["y", "day"]], target="y"), "date")


def test_weights_may_be_made_of_dates(frame):
    result = gradfit.fit(frame, "y ~ x", weights="exp((day - '1970-01-01')/365) + hour(day)")
    peer = smf.wls("y ~ x", frame, weights=np.exp(frame.t / 365) + frame.day.dt.hour).fit()
    assert [result.intercept, *result.coefficients] == approx(peer.params.to_numpy())
