"""`time` and `panel`: Newey-West errors, holdouts and folds go by the periods, and not by the order of the rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from panels import careers

import gradfit
from gradfit import InputError
from gradfit.passes import timeline

PANEL = careers(workers=40, years=9, kept=0.8).query("year != 2004")
HAC = {"std_errors": "hac", "time": "year", "panel": "worker"}


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def newey_west(table, lags, dummies=(), weights=None, period="year"):
    """Of a and b, from every pair of rows."""
    effects = [pd.get_dummies(table[name], drop_first=True) for name in dummies]
    root = np.sqrt(table[weights].to_numpy()) if weights else np.ones(len(table))
    x = np.column_stack([table[["a", "b"]], np.ones(len(table)), *effects]).astype(float) * root[:, None]
    inverse, y = np.linalg.pinv(x), table.y.to_numpy() * root
    influence = inverse[:2] * (y - x @ (inverse @ y))
    times, units = table[period].to_numpy(), table.worker.to_numpy()
    kernel = np.maximum(0, 1 - abs(times[:, None] - times) / (lags + 1)) * (units[:, None] == units)
    return np.sqrt(np.diag(influence @ kernel @ influence.T) * len(x) / (len(x) - np.linalg.matrix_rank(x)))


def errors(result):
    return result.to_pandas().std_error[["a", "b"]]


def test_a_small_panel_asks_for_time_and_panel_and_then_has_one_answer():
    table = pd.DataFrame({"firm": [1] * 4 + [2] * 4, "year": [1, 2, 3, 4] * 2})
    table = table.assign(x=[1, 2, 3, 4, 2, 3, 5, 6], y=[1, 2, 5, 6, 3, 3, 4, 4])
    for rows in (table, table.sort_values("year")):
        for formula in ("y ~ x | firm", "y ~ x", "y ~ x + C(firm)"):
            with pytest.raises(InputError, match=r"time.*panel"):
                gradfit.fit(rows, formula, std_errors="hac", lags=1)
        with pytest.raises(InputError, match=r"have the same 'year'.*panel"):
            gradfit.fit(rows, "y ~ x | firm", std_errors="hac", lags=1, time="year")
        found = gradfit.fit(rows, "y ~ x | firm", std_errors="hac", lags=1, time="year", panel="firm")
        assert found.to_pandas().std_error["x"] == pytest.approx(0.3949, abs=5e-5)


@pytest.mark.parametrize("lags", [0, 1, 3, 8])
@pytest.mark.parametrize(("absorb", "weights"), [((), None), (("worker", "year"), "w")])
def test_errors_match_the_sum_over_pairs_in_any_order_and_with_gaps(lags, absorb, weights, monkeypatch):
    monkeypatch.setattr(timeline, "_CELLS_AT_ONCE", 100)
    found = gradfit.fit(shuffled(PANEL), "y ~ a + b", absorb=absorb or None, weights=weights, lags=lags, **HAC)
    np.testing.assert_allclose(errors(found), newey_west(PANEL, lags, absorb, weights), rtol=1e-9)


CALENDARS = {
    "every fifth year": 1900 + 5 * np.arange(9),
    "decimal months": np.round(2000 + np.arange(9) / 12, 3),
    "days": pd.date_range("2024-02-26", periods=9),
    "working days": pd.bdate_range("2024-02-27", periods=9),
    "ends of months": pd.date_range("2023-10-31", periods=9, freq="ME"),
    "quarters": pd.date_range("2023-01-01", periods=9, freq="QS"),
    "labelled quarters": pd.period_range("2023Q3", periods=9, freq="Q"),
    "coded months": np.array([202310, 202311, 202312, *range(202401, 202407)]),
    "hours": pd.date_range("2024-02-27 20:00", periods=9, freq="h"),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_lag_is_one_step_of_the_calendar(calendar):
    table = shuffled(PANEL.assign(year=CALENDARS[calendar][PANEL.year - 2000], worker="w" + PANEL.worker.astype(str)))
    np.testing.assert_allclose(errors(gradfit.fit(table, "y ~ a + b", lags=2, **HAC)), newey_west(PANEL, 2), rtol=1e-9)


def test_irregular_times_are_ranked_and_time_may_be_an_expression():
    table = PANEL.assign(worker=0, rank=np.arange(len(PANEL)), day=np.arange(len(PANEL)) ** 1.5)
    table = table.assign(year=table["rank"] // 12, month=table["rank"] % 12)
    for time in ("day", "year + month/12"):
        found = gradfit.fit(shuffled(table), "y ~ a + b", std_errors="hac", lags=4, time=time)
        np.testing.assert_allclose(errors(found), newey_west(table, 4, period="rank"), rtol=1e-9)


def test_a_streamed_file_a_dask_frame_and_a_group_have_the_same_errors(tmp_path, monkeypatch):
    table = shuffled(PANEL.assign(a=PANEL.a.where(PANEL.index % 17 > 0), half=PANEL.worker % 2))
    truth, options = newey_west(table.dropna().query("half == 1"), 2), {"lags": 2, **HAC}
    np.testing.assert_allclose(errors(gradfit.fit(table, "y ~ a + b", by="half", **options)[1]), truth, rtol=1e-9)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    monkeypatch.setattr("gradfit.tables.table.is_small", lambda *_: False)
    for data in (path, dd.from_pandas(table.reset_index(drop=True), npartitions=3)):
        found = gradfit.fit(data, "y ~ a + b", where="half == 1", **options)
        np.testing.assert_allclose(errors(found), truth, rtol=1e-9)


SERIES = PANEL.head(60).assign(day=pd.date_range("2024-01-01", periods=60))[["day", "a", "b", "y"]]


@pytest.mark.parametrize("options", [{"std_errors": "hac"}, {"holdout": 10}, {"holdout": "last:0.2"}], ids=str)
def test_dates_out_of_order_ask_for_time_which_restores_the_order(options):
    with pytest.raises(InputError, match="time='day'"):
        gradfit.fit(shuffled(SERIES), "y ~ a + b", **options)
    ordered = gradfit.fit(SERIES, "y ~ a + b", diagnostics=True, **options)
    found = gradfit.fit(shuffled(SERIES), "y ~ a + b", time="day", diagnostics=True, **options)
    np.testing.assert_allclose(found.to_pandas(), ordered.to_pandas(), rtol=1e-7)
    assert found.model.diagnostics.durbin_watson == pytest.approx(ordered.model.diagnostics.durbin_watson)


def test_a_holdout_takes_whole_periods():
    found = gradfit.fit(shuffled(PANEL), "y ~ a + b", holdout=40, time="year", cluster="worker")
    early = gradfit.fit(PANEL.query("year < 2007"), "y ~ a + b")
    np.testing.assert_allclose(found.coefficients, early.coefficients)
    assert found.model.holdout.rmse == pytest.approx(early.score(PANEL.query("year >= 2007")).rmse)


@pytest.mark.parametrize("formula", ["y ~ a + b", "log(w) ~ a", "y ~ a + late"])
def test_each_fold_is_scored_by_the_fit_on_the_earlier_ones(formula):
    table = PANEL.assign(late=np.where((PANEL.year > 2005) & (PANEL.worker < 9), "c", np.where(PANEL.b > 0, "a", "b")))
    found, squares = gradfit.fit(shuffled(table), formula, folds=3, time="year").model, 0.0
    for first, stop in ((2002, 2005), (2005, 2007), (2007, 2009)):
        fitted, fold = gradfit.fit(table[table.year < first], formula), table[table.year.between(first, stop - 1)]
        squares += len(fold) * fitted.score(fold, unseen="average").rmse ** 2
    assert found.folds == 3
    assert found.cross_validation.rmse == pytest.approx(np.sqrt(squares / (table.year >= 2002).sum()))


def test_a_search_for_a_penalty_runs_forward():
    path = gradfit.fit(shuffled(SERIES), "y ~ a + b", l2="cv", folds=2, time="day").workings.path
    for at in (0, len(path.strengths) // 2):
        fits = (gradfit.fit(SERIES[:stop], "y ~ a + b", l2=path.strengths[at]) for stop in (20, 40))
        truth = [fit.score(SERIES[stop : stop + 20]).rmse ** 2 for fit, stop in zip(fits, (20, 40), strict=True)]
        np.testing.assert_allclose(path.errors[:, at], truth, rtol=1e-6)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PANEL, {"time": "year"}, "time applies only with"),
        (PANEL, {"time": "year", "holdout": 0.2}, "last:0.2"),
        (PANEL, {"std_errors": "hac", "panel": "worker"}, "panel applies only with time"),
        (PANEL, HAC | {"panel": "firm"}, "the same 'year' and 'firm'"),
        (PANEL, HAC | {"lags": 9}, "too many for 9 periods"),
        (PANEL, HAC | {"time": "yaer"}, "Did you mean 'year'"),
        (PANEL, {"time": "year", "folds": 8}, "8 periods cannot fill 8"),
        (PANEL.assign(year="spring"), HAC, "needs numbers or dates"),
        (PANEL.assign(year=PANEL.year.where(PANEL.index != 2)), HAC, "time is missing in row 3"),
        (PANEL.assign(worker=PANEL.worker.where(PANEL.index != 2)), HAC, "panel is missing in row 3"),
    ],
)
def test_a_misuse_gets_a_message_that_names_its_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(table, "y ~ a + b", **options)


def test_arrays_have_no_column_of_time():
    with pytest.raises(InputError, match="time applies to tables"):
        gradfit.fit(PANEL[["a"]].to_numpy(), PANEL.y.to_numpy(), std_errors="hac", time="year")
